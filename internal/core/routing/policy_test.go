package routing_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/schemas"
)

func TestAPolicyHasItsDefaultsWhereTheSpecSaysNothing(t *testing.T) {
	const s = time.Second
	for fields, change := range map[string]func(*routing.Policy){
		"":                          func(*routing.Policy) {},
		"protocol: TCP, port: 2000": func(p *routing.Policy) { p.IdleTimeout = time.Hour },
		"protocol: UDP, port: 2000": func(p *routing.Policy) { p.IdleTimeout = 30 * s },
		"timeouts: {connect: 1s, response: 0s, idle: 3s}": func(p *routing.Policy) { p.ConnectTimeout, p.ResponseTimeout, p.IdleTimeout = s, 0, 3*s },
		"retries: {attempts: 0, statuses: [503], perTryTimeout: 1s, budgetPercent: 5}": func(p *routing.Policy) {
			p.Retries, p.RetryStatuses, p.PerTryTimeout, p.RetryBudgetPercent = 0, []int{503}, s, 5
		},
		"rateLimit: {requestsPerSecond: 7}": func(p *routing.Policy) { p.RateLimit = schemas.RateLimit{RequestsPerSecond: 7, Burst: 7} },
		"circuitBreaker: {maxRequests: 9}":  func(p *routing.Policy) { p.MaxRequests = 9 },
		"healthCheck: {}": func(p *routing.Policy) {
			p.Check = routing.Check{Interval: 2 * s, Timeout: s, Unhealthy: 2, Healthy: 2}
		},
		"healthCheck: {path: /up, interval: 5s, timeout: 4s, unhealthyThreshold: 3, healthyThreshold: 1}": func(p *routing.Policy) {
			p.Check = routing.Check{Path: "/up", Interval: 5 * s, Timeout: 4 * s, Unhealthy: 3, Healthy: 1}
		},
		"outlierDetection: {consecutiveErrors: 0, ejectFor: 1s, maxEjectedPercent: 100}": func(p *routing.Policy) { p.EjectAfter, p.EjectFor, p.MaxEjectedPercent = 0, s, 100 },
		"failover: {primary: [a]}":                                  func(p *routing.Policy) { p.Primary, p.FailbackAfter = []string{"a"}, time.Minute },
		"failover: {primary: [a], standby: [b], failbackAfter: 0s}": func(p *routing.Policy) { p.Primary, p.Standby = []string{"a"}, []string{"b"} },
	} {
		want := routing.Policy{
			ConnectTimeout: 2 * s, ResponseTimeout: time.Minute, IdleTimeout: 5 * time.Minute, Retries: 3, RetryBudgetPercent: 20,
			MaxRequests: 4096, EjectAfter: 5, EjectFor: 10 * s, MaxEjectedPercent: 50,
		}
		change(&want)
		c := routingtest.WithRoute(t, routing.Empty(), "acme/web", "{hosts: [a.test], backends: [{app: web}], "+fields+"}")
		require.Equal(t, want, c.Routes["acme/web"].Policy, fields)
	}
}
