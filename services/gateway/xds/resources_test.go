package xds_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	ratelimit "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
)

// route takes headers as a name and a value each.
func (e *standIn) route(method, host, path string, headers ...string) (found *route.Route) {
	all := map[string]string{":method": method, "x-forwarded-proto": "http"}
	for pair := range slices.Chunk(headers, 2) {
		all[pair[0]] = pair[1]
	}
	e.look(func() { found = e.pick(host, path, all) })
	return found
}

// tiers has a line for each endpoint, with its priority and site.
func (e *standIn) tiers(pool string) (lines []string) {
	e.look(func() {
		for _, locality := range e.endpoints[pool].Endpoints {
			for _, one := range locality.LbEndpoints {
				lines = append(lines, fmt.Sprint(locality.Priority, " ", locality.Locality.Zone, " ", addressOf(one)))
			}
		}
	})
	return lines
}

func served(t *testing.T, config *routing.Config, prepare ...func(*standIn, *core.Node)) (*centre, *standIn, routing.Report) {
	t.Helper()
	c := start(t)
	e := c.envoy("eu", prepare...)
	return c, e, c.serve(config)
}

func TestEndpointsAreRankedFromTheClientsSiteAndOnlyThoseThatItCanDial(t *testing.T) {
	t.Parallel()
	hidden := routingtest.At("d", "near", "10.0.0.4:80")
	hidden.Seen = false
	home := routingtest.At("a", "eu", "203.0.113.1:80")
	home.LAN = netip.MustParseAddrPort("192.168.0.1:80")
	config := routingtest.WithTasks(shop(t, ""), "web", home, hidden, routing.Endpoint{Task: "private", Site: "eu"},
		routingtest.At("b", "far", "203.0.113.2:80"), routingtest.At("twin", "far", "203.0.113.2:80"), routingtest.At("c", "unknown", "203.0.113.3:80"))
	config.Latency = &routing.Latency{Sites: map[string]map[string]time.Duration{"eu": {"near": time.Millisecond, "far": time.Second}}}
	c, e, _ := served(t, config)
	require.Equal(t, []string{"0 eu 192.168.0.1:80", "1 far 203.0.113.2:80", "2 unknown 203.0.113.3:80"}, e.tiers("acme/shop/web"))

	config = routingtest.Next(config)
	config.Latency = &routing.Latency{Sites: map[string]map[string]time.Duration{"eu": {"unknown": time.Millisecond, "far": time.Second}}}
	c.serve(config)
	require.Equal(t, []string{"0 eu 192.168.0.1:80", "1 unknown 203.0.113.3:80", "2 far 203.0.113.2:80"}, e.tiers("acme/shop/web"))
}

func TestAPoolInMoreTiersThanEnvoyHasPrioritiesIsStillValid(t *testing.T) {
	t.Parallel()
	var endpoints []routing.Endpoint
	trips, trip := map[string]time.Duration{}, time.Millisecond
	for i := range 135 {
		site := fmt.Sprint("s", i)
		trip += max(6*time.Millisecond, trip/5+1)
		endpoints, trips[site] = append(endpoints, routingtest.At(site, site, fmt.Sprint("127.0.0.1:", 1000+i))), trip
	}
	config := routingtest.WithTasks(shop(t, ""), "web", endpoints...)
	config.Latency = &routing.Latency{Sites: map[string]map[string]time.Duration{"eu": trips}}
	_, e, _ := served(t, config)
	require.Equal(t, "128 s134 127.0.0.1:1134", e.tiers("acme/shop/web")[134])
}

func TestAFailedTaskOfAFailoverMustPassItsChecksUntilFailback(t *testing.T) {
	t.Parallel()
	_, e, _ := served(t, shop(t, "failover: {primary: [eu], failbackAfter: 61s}"))
	cluster := e.clusters["acme/shop/web"]
	require.EqualValues(t, 31, cluster.HealthChecks[0].HealthyThreshold.Value)
	require.Equal(t, 2*time.Second, cluster.HealthChecks[0].NoTrafficInterval.AsDuration())
	require.True(t, cluster.IgnoreHealthOnHostRemoval)
}

func TestOnlyAnIdempotentRequestIsRepeatedOnceItMayHaveArrived(t *testing.T) {
	t.Parallel()
	_, e, _ := served(t, shop(t, "retries: {attempts: 2, statuses: [503]}, timeouts: {response: 9s}"))
	get, post := e.route("GET", "shop.test", "/").GetRoute(), e.route("POST", "shop.test", "/").GetRoute()
	require.Contains(t, strings.Split(get.RetryPolicy.RetryOn, ","), "reset")
	require.Equal(t, []uint32{503}, get.RetryPolicy.RetriableStatusCodes)
	require.Equal(t, "connect-failure,refused-stream,reset-before-request", post.RetryPolicy.RetryOn)
	require.EqualValues(t, 2, post.RetryPolicy.NumRetries.Value)
	require.Equal(t, 9*time.Second, post.RetryPolicy.PerTryTimeout.AsDuration())
	require.Zero(t, post.Timeout.Seconds, "a long response is not cut off")
}

func TestACallReachesItsTaskInHTTP2(t *testing.T) {
	t.Parallel()
	_, e, _ := served(t, shop(t, ""))
	call, post := e.route("POST", "shop.test", "/a", "content-type", "application/grpc"), e.route("POST", "shop.test", "/a")
	require.Len(t, e.clusters[call.GetRoute().GetCluster()].TypedExtensionProtocolOptions, 1)
	require.Empty(t, e.clusters[post.GetRoute().GetCluster()].TypedExtensionProtocolOptions)
}

func TestARoutesRulesShareOneRateLimit(t *testing.T) {
	t.Parallel()
	_, e, _ := served(t, shop(t, "rateLimit: {requestsPerSecond: 5, burst: 7, perClient: true}, rules: [{path: {prefix: /a}, backends: [{app: a}]}]"))
	var limit ratelimit.LocalRateLimit
	require.NoError(t, e.routes["routes"].VirtualHosts[0].TypedPerFilterConfig["envoy.filters.http.local_ratelimit"].UnmarshalTo(&limit))
	require.Len(t, limit.Descriptors, 1)
	bucket, keys := limit.Descriptors[0].TokenBucket, limit.Descriptors[0].Entries
	require.Equal(t, []uint32{7, 5}, []uint32{bucket.MaxTokens, bucket.TokensPerFill.Value})
	for _, path := range []string{"/", "/a"} {
		actions := e.route("GET", "shop.test", path).GetRoute().RateLimits[0].Actions
		require.Equal(t, keys[0].Value, actions[0].GetGenericKey().DescriptorValue)
		require.NotNil(t, actions[1].GetRemoteAddress())
	}
}

func TestAHostIsRedirectedOnceItHasACertificateButItsChallengeIsNot(t *testing.T) {
	t.Parallel()
	config := shop(t, "tls: [{secretName: tls}], httpsRedirect: true")
	config.Routes["acme/shop"].Challenges = []routing.Challenge{
		{Host: "shop.test", Token: "abc", Value: "abc.def"}, {Host: "shop.test", Token: "big", Value: strings.Repeat("a", 5000)}, {Host: "shop.test", Value: "dns"},
	}
	c, e, _ := served(t, config)
	require.NotNil(t, e.route("GET", "shop.test", "/").GetRoute())
	require.NotContains(t, e.listeners, "https")

	config = routingtest.Next(config)
	config.Certificates["acme/tls"] = certificateFor(t, "shop.test")
	c.serve(config)
	require.EqualValues(t, 8443, e.route("GET", "shop.test", "/").GetRedirect().GetPortRedirect())
	require.NotNil(t, e.route("GET", "shop.test", "/", "x-forwarded-proto", "https").GetRoute())
	require.Equal(t, "abc.def", e.route("GET", "shop.test", routing.ChallengePath+"abc").GetDirectResponse().GetBody().GetInlineString())
	require.Nil(t, e.route("GET", "shop.test", routing.ChallengePath+"big").GetDirectResponse(), "Envoy would reject so long a body")

	e.news()
	config = routingtest.Next(config)
	config.Certificates["acme/tls"], config.Certificates["acme/unused"] = certificateFor(t, "shop.test"), certificateFor(t, "other.test")
	c.serve(config)
	require.Equal(t, []string{"Secret acme/tls"}, e.news(), "a renewal drains no connection, and what is not asked for is not sent")
}

func TestWhatEnvoyWouldRejectIsLeftOutAndHarmsNoOtherTenant(t *testing.T) {
	t.Parallel()
	config := shop(t, "")
	hosts, rules := make([]string, 100), strings.Repeat("{path: {exact: /a}, backends: [{app: a}]},", 200)
	for i := range hosts {
		hosts[i] = fmt.Sprintf("h%d.test", i)
	}
	for name, spec := range map[string]string{
		"acme/rest":  `{hosts: ["*"], backends: [{app: web}]}`,
		"evil/port":  "{protocol: TCP, port: 8443, backends: [{app: a}]}",
		"evil/regex": `{hosts: [regex.test], rules: [{path: {regex: '/\pL{90}'}, backends: [{app: a}]}]}`,
		"evil/vast":  fmt.Sprintf("{hosts: [%s], rules: [%s]}", strings.Join(hosts, ","), rules),
		"evil/split": "{protocol: UDP, port: 8080, backends: [{app: a}, {app: b}]}",
	} {
		config = routingtest.WithRoute(t, config, name, spec)
	}
	_, edwards, _ := ed25519.GenerateKey(rand.Reader)
	short, err := rsa.GenerateKey(rand.Reader, 1024)
	require.NoError(t, err)
	named := x509.Certificate{DNSNames: []string{"a.test"}}
	for name, certificate := range map[string]*routing.Certificate{
		"edwards": certify(t, edwards, named), "short": certify(t, short, named), "nameless": certify(t, p256(t), x509.Certificate{}),
		"usage":  certify(t, p256(t), x509.Certificate{DNSNames: named.DNSNames, KeyUsage: x509.KeyUsageKeyAgreement}),
		"staple": certify(t, p256(t), x509.Certificate{DNSNames: named.DNSNames, ExtraExtensions: []pkix.Extension{{Id: []int{1, 3, 6, 1, 5, 5, 7, 1, 24}, Value: []byte{48, 3, 2, 1, 5}}}}),
	} {
		config = routingtest.WithRoute(t, config, "evil/"+name, fmt.Sprintf("{hosts: [%s.test], backends: [{app: a}], tls: [{secretName: %[1]s}]}", name))
		config.Certificates["evil/"+name] = certificate
	}
	_, e, report := served(t, config)
	says := map[string]string{
		"evil/port": "Envoy's own", "evil/regex": "spec.rules[0]: the regex", "evil/vast": "over 16 MiB", "evil/split": "cannot split UDP",
		"evil/edwards": "another type", "evil/short": "another type or size", "evil/nameless": "names no host", "evil/usage": "may not sign", "evil/staple": "OCSP",
	}
	require.ElementsMatch(t, slices.Collect(maps.Keys(says)), slices.Collect(maps.Keys(report.Failing)))
	for id, text := range says {
		require.Contains(t, report.Failing[id], text)
	}
	require.ElementsMatch(t, []string{"http", "udp-8080"}, slices.Collect(maps.Keys(e.listeners)))
	require.Equal(t, "acme/shop", e.route("GET", "shop.test", "/").GetName())
	require.Nil(t, e.route("GET", "regex.test", "/"), "its requests do not fall to another tenant")
}

func TestARegexIsJudgedByTheLimitThatTheNodeDeclares(t *testing.T) {
	t.Parallel()
	config := shop(t, `rules: [{path: {regex: '/(?P<a>.{20})/(?P<a>\p{Greek})'}, backends: [{app: web}]}]`)
	_, e, report := served(t, config)
	require.Empty(t, report.Failing)
	require.NotRegexp(t, "Greek|P<", e.route("GET", "shop.test", "/01234567890123456789/λ").Match.GetSafeRegex().Regex, "RE2 knows fewer names than Go")
	_, _, report = served(t, config, func(_ *standIn, node *core.Node) { node.Metadata = nil })
	require.Contains(t, report.Failing["acme/shop"], "whose limit is 100")
}

func TestAPortThatEnvoyCannotOpenFailsOnlyItsRoute(t *testing.T) {
	t.Parallel()
	config := routingtest.WithRoute(t, shop(t, ""), "evil/ssh", "{protocol: TCP, port: 22, backends: [{app: a}]}")
	c, e, report := served(t, config, func(e *standIn, _ *core.Node) {
		e.judge = func(r *discovery.DiscoveryResponse) string {
			if r.TypeUrl == lds && strings.Contains(r.String(), "tcp-22") {
				return "Error adding/updating listener(s) tcp-22: cannot bind '0.0.0.0:22': Address already in use\n"
			}
			return ""
		}
	})
	require.Empty(t, report.Troubles)
	require.Contains(t, report.Failing["evil/ssh"], "Address already in use")
	require.Empty(t, c.serve(routingtest.WithRoute(t, config, "evil/ssh", "{protocol: TCP, port: 2022, backends: [{app: a}]}")).Failing)
	require.Contains(t, e.listeners, "tcp-2022")
}

func TestARejectedCertificateHoldsUpNoOtherAndIsNeverQuoted(t *testing.T) {
	t.Parallel()
	config := routingtest.WithRoute(t, shop(t, "tls: [{secretName: tls}]"), "evil/odd", "{hosts: [odd.test], backends: [{app: a}], tls: [{secretName: odd}]}")
	config.Certificates["acme/tls"], config.Certificates["evil/odd"] = certificateFor(t, "shop.test"), certificateFor(t, "odd.test")
	c, e, report := served(t, config, func(e *standIn, _ *core.Node) {
		e.judge = func(r *discovery.DiscoveryResponse) string {
			if r.TypeUrl == sds && strings.Contains(r.String(), "evil/odd") {
				return "bad: " + config.Certificates["evil/odd"].Key
			}
			return ""
		}
	})
	require.Equal(t, []string{"it rejected the certificate evil/odd; its own log says why"}, report.Troubles)
	require.ElementsMatch(t, []string{"Secret acme/tls evil/odd", "Secret acme/tls", "Secret evil/odd"},
		slices.DeleteFunc(e.news(), func(line string) bool { return !strings.HasPrefix(line, "Secret") }))
	require.Contains(t, e.secrets, "acme/tls")
	require.NotContains(t, c.logged.String(), "PRIVATE")
}
