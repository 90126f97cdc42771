package kinds

import (
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxRetries     = 10
	maxStatuses    = 32
	maxPerSecond   = 10_000_000
	maxInARow      = 100
	leastRouteTime = 10 * time.Millisecond
	day            = 24 * time.Hour
)

// admitRoutePolicy fills in no default, so that a Route reads as it was written.
func admitRoutePolicy(spec *schemas.RouteSpec, errs *FieldErrors) {
	admitGivenDuration("spec.timeouts.connect", &spec.Timeouts.Connect, 2*time.Second, leastRouteTime, time.Minute, errs)
	admitGivenDuration("spec.timeouts.response", &spec.Timeouts.Response, time.Minute, 0, day, errs)
	admitGivenDuration("spec.timeouts.idle", &spec.Timeouts.Idle, 5*time.Minute, leastRouteTime, day, errs)

	retries := &spec.Retries
	if retries.Attempts != nil {
		errs.checkRange("spec.retries.attempts", *retries.Attempts, 0, maxRetries)
	}
	eachOf("spec.retries.statuses", retries.Statuses, maxStatuses, errs, func(path Path, status *int) { errs.checkRange(path, *status, 400, 599) })
	retries.Statuses = asSet(retries.Statuses)
	admitGivenDuration("spec.retries.perTryTimeout", &retries.PerTryTimeout, time.Second, leastRouteTime, day, errs)
	errs.checkRange("spec.retries.budgetPercent", retries.BudgetPercent, 0, 100)

	if limit := spec.RateLimit; limit != nil {
		errs.checkRange("spec.rateLimit.requestsPerSecond", limit.RequestsPerSecond, 1, maxPerSecond)
		errs.checkRange("spec.rateLimit.burst", limit.Burst, 0, maxPerSecond)
	}
	errs.checkRange("spec.circuitBreaker.maxRequests", spec.CircuitBreaker.MaxRequests, 0, maxPerSecond)

	if check := spec.HealthCheck; check != nil {
		checkMatchedPath("spec.healthCheck.path", check.Path, errs)
		admitGivenDuration("spec.healthCheck.interval", &check.Interval, 2*time.Second, 100*time.Millisecond, time.Hour, errs)
		admitGivenDuration("spec.healthCheck.timeout", &check.Timeout, time.Second, leastRouteTime, time.Minute, errs)
		errs.checkRange("spec.healthCheck.unhealthyThreshold", check.UnhealthyThreshold, 0, maxInARow)
		errs.checkRange("spec.healthCheck.healthyThreshold", check.HealthyThreshold, 0, maxInARow)
	}

	outliers := &spec.OutlierDetection
	if outliers.ConsecutiveErrors != nil {
		errs.checkRange("spec.outlierDetection.consecutiveErrors", *outliers.ConsecutiveErrors, 0, maxPerSecond)
	}
	admitGivenDuration("spec.outlierDetection.ejectFor", &outliers.EjectFor, 10*time.Second, leastRouteTime, time.Hour, errs)
	errs.checkRange("spec.outlierDetection.maxEjectedPercent", outliers.MaxEjectedPercent, 0, 100)

	if spec.Failover != nil {
		admitFailover(spec.Failover, errs)
	}
}

func admitFailover(failover *schemas.Failover, errs *FieldErrors) {
	if len(failover.Primary) == 0 {
		errs.add("spec.failover.primary", "is required", "name the sites that serve while they can")
	}
	for i, site := range failover.Standby {
		if slices.Contains(failover.Primary, site) {
			errs.add(Path("spec.failover.standby").Index(i), "is also a primary site", "keep it in one list")
		}
	}
	admitSites("spec.failover.primary", &failover.Primary, errs)
	admitSites("spec.failover.standby", &failover.Standby, errs)
	admitGivenDuration("spec.failover.failbackAfter", &failover.FailbackAfter, time.Minute, 0, day, errs)
}

func admitGivenDuration(path Path, text *string, example, least, most time.Duration, errs *FieldErrors) {
	if *text != "" {
		admitDuration(path, text, example, least, most, errs)
	}
}
