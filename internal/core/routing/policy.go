package routing

import (
	"cmp"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// Policy is how a Route's traffic is treated. Its fields mean what those of schemas.RouteSpec do, and a 0 turns that thing off.
type Policy struct {
	ConnectTimeout  time.Duration `json:"connectTimeout"`
	ResponseTimeout time.Duration `json:"responseTimeout,omitempty"`
	IdleTimeout     time.Duration `json:"idleTimeout"`

	Retries            int           `json:"retries,omitempty"`
	RetryStatuses      []int         `json:"retryStatuses,omitempty"`
	PerTryTimeout      time.Duration `json:"perTryTimeout,omitempty"`
	RetryBudgetPercent int           `json:"retryBudgetPercent"`

	// RateLimit has its Burst filled in.
	RateLimit   schemas.RateLimit `json:"rateLimit,omitzero"`
	MaxRequests int               `json:"maxRequests"`
	Check       Check             `json:"check,omitzero"`

	EjectAfter        int           `json:"ejectAfter,omitempty"`
	EjectFor          time.Duration `json:"ejectFor"`
	MaxEjectedPercent int           `json:"maxEjectedPercent"`

	// Primary is empty unless the Route has a failover.
	Primary       []string      `json:"primary,omitempty"`
	Standby       []string      `json:"standby,omitempty"`
	FailbackAfter time.Duration `json:"failbackAfter,omitempty"`
}

// Check is a health check. Interval is 0 for a Route that has none.
type Check struct {
	Path      string        `json:"path,omitempty"`
	Interval  time.Duration `json:"interval"`
	Timeout   time.Duration `json:"timeout"`
	Unhealthy int           `json:"unhealthy"`
	Healthy   int           `json:"healthy"`
}

// duration reads one that was admitted, or gives the usual one.
func duration(text string, usual time.Duration) time.Duration {
	if d, err := time.ParseDuration(text); err == nil {
		return d
	}
	return usual
}

// PolicyOf fills in the defaults of an admitted spec.
func PolicyOf(spec *schemas.RouteSpec) Policy {
	idle := 5 * time.Minute
	switch spec.Protocol {
	case schemas.RouteTCP:
		idle = time.Hour
	case schemas.RouteUDP:
		idle = 30 * time.Second
	default:
	}
	p := Policy{
		ConnectTimeout:  duration(spec.Timeouts.Connect, 2*time.Second),
		ResponseTimeout: duration(spec.Timeouts.Response, time.Minute),
		IdleTimeout:     duration(spec.Timeouts.Idle, idle),

		Retries: *cmp.Or(spec.Retries.Attempts, new(3)), RetryStatuses: spec.Retries.Statuses,
		PerTryTimeout: duration(spec.Retries.PerTryTimeout, 0), RetryBudgetPercent: cmp.Or(spec.Retries.BudgetPercent, 20),
		MaxRequests: cmp.Or(spec.CircuitBreaker.MaxRequests, 4096),

		EjectAfter: *cmp.Or(spec.OutlierDetection.ConsecutiveErrors, new(5)), EjectFor: duration(spec.OutlierDetection.EjectFor, 10*time.Second),
		MaxEjectedPercent: cmp.Or(spec.OutlierDetection.MaxEjectedPercent, 50),
	}
	if limit := spec.RateLimit; limit != nil {
		p.RateLimit = *limit
		p.RateLimit.Burst = cmp.Or(limit.Burst, limit.RequestsPerSecond)
	}
	if check := spec.HealthCheck; check != nil {
		p.Check = Check{
			Path: check.Path, Interval: duration(check.Interval, 2*time.Second), Timeout: duration(check.Timeout, time.Second),
			Unhealthy: cmp.Or(check.UnhealthyThreshold, 2), Healthy: cmp.Or(check.HealthyThreshold, 2),
		}
	}
	if failover := spec.Failover; failover != nil {
		p.Primary, p.Standby, p.FailbackAfter = failover.Primary, failover.Standby, duration(failover.FailbackAfter, time.Minute)
	}
	return p
}
