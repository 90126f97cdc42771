package xds_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/textproto"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/schemas"
)

func TestMain(m *testing.M) {
	_, _ = flag.Set("rapid.seed", "7"), flag.Set("rapid.checks", "40") // the command line may say otherwise
	os.Exit(m.Run())
}

func oneOf[T any](t *rapid.T, choices ...T) T { return rapid.SampledFrom(choices).Draw(t, "choice") }

func someOf(t *rapid.T, least int, choices ...string) []string {
	return rapid.SliceOfNDistinct(rapid.SampledFrom(choices), least, min(3, len(choices)), rapid.ID).Draw(t, "some")
}

const awkward = `%REQ(x)% "é" {{.}}\`

func drawBackends(t *rapid.T, protocols ...string) (backends []schemas.Backend) {
	for _, app := range someOf(t, 1, "a", "b", "c") {
		backends = append(backends, schemas.Backend{App: app, Weight: new(oneOf(t, 1, 9, 1_000_000)), Protocol: oneOf(t, protocols...)})
	}
	return backends
}

func drawSpec(t *rapid.T) *schemas.RouteSpec {
	spec := &schemas.RouteSpec{
		Protocol:  oneOf(t, "", "", "", schemas.RouteTCP, schemas.RouteUDP),
		Timeouts:  schemas.RouteTimeouts{Connect: oneOf(t, "", "10ms", "1m"), Idle: oneOf(t, "", "10ms", "24h")},
		Retries:   schemas.Retries{Attempts: oneOf(t, nil, new(0), new(10)), BudgetPercent: oneOf(t, 0, 100)},
		RateLimit: oneOf(t, nil, &schemas.RateLimit{RequestsPerSecond: 1}, &schemas.RateLimit{RequestsPerSecond: 10_000_000, Burst: 1, PerClient: true}),
		Failover:  oneOf(t, nil, &schemas.Failover{Primary: []string{"us"}}, &schemas.Failover{Primary: []string{"us"}, Standby: []string{"asia"}, FailbackAfter: "0s"}),
	}
	if spec.Protocol != schemas.RouteUDP {
		spec.HealthCheck = oneOf(t, nil, &schemas.HealthCheck{}, &schemas.HealthCheck{Path: "/%20$&", Interval: "100ms", Timeout: "1m"})
	}
	if spec.Protocol != "" {
		spec.Port, spec.Backends = oneOf(t, 1, 5432, 8080, 8443, 65535), drawBackends(t, "")
		return spec
	}
	spec.Hosts = someOf(t, 1, "*", "a.test", "A.b.test", "*.test", "*.b.test")
	spec.Timeouts.Response, spec.Retries.PerTryTimeout = oneOf(t, "", "0s", "1ns", "24h"), oneOf(t, "", "10ms")
	spec.Retries.Statuses = oneOf(t, nil, []int{400, 599})
	spec.OutlierDetection = oneOf(t, schemas.OutlierDetection{}, schemas.OutlierDetection{ConsecutiveErrors: new(0)}, schemas.OutlierDetection{EjectFor: "1h", MaxEjectedPercent: 100})
	if oneOf(t, false, true) {
		spec.TLS, spec.HTTPSRedirect = []schemas.RouteTLS{{SecretName: oneOf(t, "one", "two", "missing")}}, oneOf(t, false, true)
	}
	for range oneOf(t, 0, 1, 3) {
		rule := schemas.RouteRule{
			Hosts: someOf(t, 0, spec.Hosts...), Methods: someOf(t, 0, "GET", "PUT", "POST", "M-SEARCH"), Backends: drawBackends(t, "", schemas.BackendHTTP2),
			Path: oneOf(t, []schemas.TextMatch{{}, {Exact: "/a"}, {Prefix: "/"}, {Prefix: "/a"}, {Prefix: "/a/b/"}, {Regex: `/a|/(?i)AB?`}, {Regex: `^/(a)/[^/]+$`}}...),
		}
		for _, name := range someOf(t, 0, "X-One", "x-%~") {
			text := oneOf(t, []schemas.TextMatch{{}, {Exact: awkward}, {Prefix: "%R"}, {Regex: `.*\pL.*\\`}, {Regex: "v|w"}}...)
			rule.Headers = append(rule.Headers, schemas.HeaderMatch{Name: name, Exact: text.Exact, Prefix: text.Prefix, Regex: text.Regex})
		}
		spec.Rules = append(spec.Rules, rule)
	}
	if len(spec.Rules) == 0 || oneOf(t, true, false) {
		spec.Backends = drawBackends(t, "", schemas.BackendHTTP2)
	}
	return spec
}

func drawChange(t *rapid.T, outer *testing.T, c *routing.Config, certificates []*routing.Certificate) *routing.Config {
	switch id := oneOf(t, "acme/x", "acme/y", "acme/z"); oneOf(t, "route", "route", "route", "tasks", "tasks", "certificate", "delete") {
	case "route":
		spec, _ := json.Marshal(drawSpec(t))
		return routingtest.WithRoute(outer, c, id, string(spec))
	case "tasks":
		var endpoints []routing.Endpoint
		for _, task := range someOf(t, 0, "1", "2", "3", "4") {
			endpoints = append(endpoints, routingtest.At(task, oneOf(t, "eu", "us", "asia"), oneOf(t, "127.0.0.1:1", "203.0.113.1:2", "[2001:db8::1]:3", "0.0.0.0:4")))
		}
		return routingtest.WithTasks(c, oneOf(t, "a", "b", "c"), endpoints...)
	case "certificate":
		c = routingtest.Next(c)
		c.Certificates[oneOf(t, "acme/one", "acme/two")] = oneOf(t, certificates...)
		maps.DeleteFunc(c.Certificates, func(_ string, certificate *routing.Certificate) bool { return certificate == nil })
		return c
	default:
		return routingtest.Without(c, id)
	}
}

func requireSame[M proto.Message](t *rapid.T, want, got map[string]M) {
	require.True(t, maps.EqualFunc(want, got, func(a, b M) bool { return proto.Equal(a, b) }), "want %v\ngot %v", want, got)
}

// The stand-in validates each response, and that traffic has somewhere to go after each.
func TestAnyRoutesGiveValidResourcesThatRouteAsTheTableDoes(outer *testing.T) {
	outer.Parallel()
	certificates := []*routing.Certificate{certificateFor(outer, "a.test"), certificateFor(outer, "b.test"), nil}
	c, config := start(outer), empty()
	e := c.envoy("eu")
	rapid.Check(outer, func(t *rapid.T) {
		seq := config.Seq
		config = empty()
		config.Seq, config.Certificates["acme/one"] = seq+1, certificates[0]
		for range 10 {
			if config = drawChange(t, outer, config, certificates); oneOf(t, false, false, true) {
				c.serve(config)
			} else {
				c.Update(config)
			}
		}
		c.serve(config)
		other := start(outer)
		fresh := other.envoy("eu")
		other.serve(config)
		e.look(func() {
			require.Empty(t, e.faults)
			routes, secrets := e.named()
			require.Subset(t, slices.Collect(maps.Keys(e.routes)), routes)
			require.Subset(t, slices.Collect(maps.Keys(e.secrets)), secrets)
			// What was reached by changes is what a newcomer gets.
			requireSame(t, fresh.listeners, e.listeners)
			requireSame(t, fresh.routes, e.routes)
			requireSame(t, fresh.clusters, e.clusters)
			requireSame(t, fresh.endpoints, e.endpoints)
			requireSame(t, fresh.secrets, e.secrets)
		})
		table := routing.NewTable(config.Routes)
		for range 30 {
			compareRequest(t, e, table)
		}
	})
}

func compareRequest(t *rapid.T, e *standIn, table *routing.Table) {
	method, path := oneOf(t, "GET", "PUT", "POST", "PATCH", "M-SEARCH"), oneOf(t, "/", "/a", "/ab", "/a/", "/a/b", "/a/b/c")
	name := oneOf(t, "a.test", "a.b.test", "c.d.b.test", "b.test", "elsewhere")
	pairs, headers := []string{"x-forwarded-proto", "https", "content-type", oneOf(t, "text/plain", "application/grpc")}, map[string][]string{}
	for _, key := range someOf(t, 0, "x-one", "x-%~") {
		value := oneOf(t, awkward, "v", "vw")
		pairs, headers[textproto.CanonicalMIMEHeaderKey(key)] = append(pairs, key, value), []string{value}
	}
	var want *routing.Entry
	if host := table.Host(name); host != nil {
		want = host.Match(method, path, headers)
	}
	got, request := e.route(method, name, path, pairs...), fmt.Sprint(method, " ", name, path, pairs)
	require.Equal(t, want == nil, got == nil, request)
	if want == nil {
		return
	}
	require.Equal(t, want.Route.ID, got.Name, request)
	var all, live, reached []string
	for _, target := range want.Rule.Targets {
		if all = append(all, target.Pool); len(e.tiers(target.Pool)) > 0 {
			live = append(live, target.Pool)
		}
	}
	for _, cluster := range clustersOf(got) {
		reached = append(reached, strings.TrimSuffix(cluster, "+grpc"))
	}
	if live == nil {
		live = all[:1]
	}
	require.Equal(t, live, reached, request)
}
