package kinds_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

func TestMistakesInARouteNameTheirField(t *testing.T) {
	const backends = "backends: [{app: web}]"
	hosts := func(host string) string { return "hosts: ['" + host + "'], " + backends }
	with := func(fields string) string { return hosts("a.test") + ", " + fields }
	rule := func(fields string) string { return with("rules: [{" + backends + ", " + fields + "}]") }
	to := func(list string) string { return "hosts: [a.test], backends: [" + list + "]" }
	requireMistakes(t, schemas.KindRoute, map[string]string{
		backends:                                 "spec.hosts: is required",
		"hosts: [a.test]":                        "spec.backends: is required",
		hosts("https://a.test"):                  "spec.hosts[0]: \"https://a.test\" is not a host name",
		hosts("a.test:80"):                       "is not a host name",
		hosts("a.*.test"):                        "is not a host name",
		hosts("*a.test"):                         "is not a host name",
		hosts("a..test"):                         "is not a host name",
		hosts(strings.Repeat("a", 64) + ".test"): "is not a host name",
		hosts(strings.Repeat("a.", 16) + "test"): "has 17 labels",
		hosts("192.0.2.1"):                       "is an address",
		hosts("\u212aelvin.test"):                "write it in Punycode",
		hosts("Skerry.Invalid"):                  "gateways keep for themselves",

		to("{}"):                               "spec.backends[0]: is incomplete",
		to("{app: a, service: b}"):             "spec.backends[0].service: cannot be set together with app",
		to("{app: a, port: 70000}"):            "spec.backends[0].port: 70000 is out of range",
		to("{app: a, weight: -1}"):             "spec.backends[0].weight: -1 is out of range",
		to("{app: a, weight: 0}"):              "spec.backends: all have the weight 0",
		to("{app: a}, {app: a, weight: 2}"):    "spec.backends[1]: is listed twice",
		to("{app: a, protocol: grpc}"):         "use HTTP2",
		with("protocol: SCTP"):                 "spec.protocol: ",
		with("port: 80"):                       "spec.port: is for TCP and UDP",
		with("protocol: TCP"):                  "spec.port: is required for TCP",
		rule("path: {}") + ", protocol: TCP":   "spec.rules: has no effect with TCP",
		with("protocol: UDP, healthCheck: {}"): "spec.healthCheck: cannot try a UDP port",

		rule("hosts: [b.test]"):                       "spec.rules[0].hosts[0]: b.test is not one of the Route's hosts",
		rule("path: {prefix: api}"):                   "spec.rules[0].path.prefix: \"api\" is not a plain path",
		rule("path: {exact: /a/../b}"):                "is not a plain path",
		rule("path: {exact: '/a?b'}"):                 "is not a plain path",
		rule("path: {exact: /a, prefix: /a}"):         "cannot be set together",
		rule("path: {regex: '('}"):                    "spec.rules[0].path.regex: missing closing )",
		rule("path: {regex: 'a)|(b'}"):                "spec.rules[0].path.regex: ",
		rule("path: {regex: 'a{999}'}"):               "and the limit is 200",
		rule("methods: [get]"):                        "in capitals",
		rule("headers: [{name: 'a b'}]"):              "spec.rules[0].headers[0].name: ",
		rule("headers: [{name: Forwarded}]"):          "spec.rules[0].headers[0].name: gateways remove forwarded",
		rule("headers: [{name: X-Real-IP}]"):          "gateways remove x-real-ip",
		rule("headers: [{name: X-Forwarded-For}]"):    "gateways remove x-forwarded-for",
		rule("headers: [{name: x_forwarded_host}]"):   "gateways remove x_forwarded_host",
		rule("path: {regex: '/café/.*'}"):             "spec.rules[0].path.regex: is not in ASCII",
		rule("headers: [{name: Host}]"):               "use the rule's hosts",
		rule(`headers: [{name: a, exact: "b\r\nc"}]`): "holds a control character",

		with("tls: [{}]"): "spec.tls[0]: is incomplete",
		with("tls: [{secretName: a}, {secretName: b}]"): "spec.tls[1].hosts: a.test has a certificate from an earlier entry",
		hosts("*") + ", tls: [{issuer: a}]":             `no issuer certifies "*"`,
		with("httpsRedirect: true"):                     "needs a certificate",
		with("timeouts: {connect: '5'}"):                "spec.timeouts.connect: ",
		with("retries: {attempts: 11}"):                 "spec.retries.attempts: ",
		with("retries: {statuses: [200]}"):              "spec.retries.statuses[0]: ",
		with("rateLimit: {}"):                           "spec.rateLimit.requestsPerSecond: ",
		with("healthCheck: {interval: 1ms}"):            "spec.healthCheck.interval: ",
		with("failover: {}"):                            "spec.failover.primary: is required",
		with("failover: {primary: [a], standby: [a]}"):  "spec.failover.standby[0]: is also a primary site",
	})
}

func TestRoutesOfEqualMeaningHaveEqualBytes(t *testing.T) {
	one := admitted(t, schemas.KindRoute, "web", `hosts: [B.test., a.test, b.test], protocol: HTTP, tls: [{issuer: acme}], timeouts: {response: 60s},
		rules: [{path: {prefix: /api/}, headers: [{name: X-A}], backends: [{app: web, port: "80", weight: 1}]}]`)
	other := admitted(t, schemas.KindRoute, "web", `hosts: [a.test, b.test], tls: [{issuer: acme, secretName: web-tls}], timeouts: {response: 1m},
		rules: [{path: {prefix: /api}, headers: [{name: x-a}], backends: [{app: web, port: 80}]}]`)
	require.JSONEq(t, string(other.Spec), string(one.Spec))
	again, err := kinds.Admit(one)
	require.NoError(t, err)
	require.Equal(t, one, again)
}
