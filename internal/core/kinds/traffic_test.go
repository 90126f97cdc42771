package kinds_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

func requireMistakes(t *testing.T, kind string, mistakes map[string]string) {
	t.Helper()
	for spec, want := range mistakes {
		_, err := kinds.Admit(written(t, kind, "main", spec))
		require.ErrorContains(t, err, want, "%.200s", spec)
	}
}

func TestMistakesInATrafficMapNameTheirField(t *testing.T) {
	one := func(fields string) string { return "clients: [{cidrs: [10.0.0.0/8], " + fields + "}]" }
	requireMistakes(t, schemas.KindTrafficMap, map[string]string{
		"clients: []":                                         "spec.clients: is required",
		"clients: [{isp: a}]":                                 "spec.clients[0].cidrs: is required",
		"clients: [{isp: a, cidrs: [10.0.0.1]}]":              `spec.clients[0].cidrs[0]: "10.0.0.1" is not a range`,
		"clients: [{isp: a, cidrs: ['::ffff:10.0.0.0/104']}]": "spec.clients[0].cidrs[0]: ",
		"clients: [{isp: a, cidrs: [10.0.0.0/8]}, {isp: b, cidrs: [10.1.1.1/8]}]": "spec.clients[1].cidrs[0]: 10.0.0.0/8 is listed twice",
		"clients: [" + strings.Repeat("{isp: a},", 2001) + "]":                    "at most 2000",
		one(""):                                 "spec.clients[0]: is incomplete",
		one("isp: 'A b'"):                       "spec.clients[0].isp: ",
		one("sites: [a, B_]"):                   "spec.clients[0].sites[1]: ",
		one("sites: [a, b, a]"):                 `spec.clients[0].sites[2]: "a" is listed twice`,
		one("sites: [a], probe: '10.0.0.1:80'"): "spec.clients[0].probe: cannot be set together with sites",
	})
	for _, target := range []string{"example.com:443", "10.0.0.1", "10.0.0.1:0", "0.0.0.0:80", "169.254.0.1:80", "[::ffff:169.254.0.1]:80", "224.0.0.1:80", "[fe80::1%eth0]:80"} {
		requireMistakes(t, schemas.KindTrafficMap, map[string]string{one("probe: '" + target + "'"): "is not a machine's address and port"})
	}
}

func TestMistakesInADNSZoneNameTheirField(t *testing.T) {
	servers := func(list string) string { return "domain: example.com, nameservers: [" + list + "]" }
	requireMistakes(t, schemas.KindDNSZone, map[string]string{
		"nameservers: [{name: ns.example.net}]":                          "spec.domain: ",
		"domain: '*.example.com', nameservers: [{name: ns.example.net}]": "spec.domain: ",
		servers(""):                       "spec.nameservers: is required",
		servers("{name: 192.0.2.1}"):      "spec.nameservers[0].name: ",
		servers("{name: NS.Example.com}"): "spec.nameservers[0].addresses: is required",
		servers("{name: ns.myexample.com, addresses: [192.0.2.1]}"):  "spec.nameservers[0].addresses: has no effect",
		servers("{name: ns.example.com, addresses: [192.0.2.0/24]}"): "spec.nameservers[0].addresses[0]: ",
		servers("{name: ns.example.com, addresses: [0.0.0.0]}"):      "spec.nameservers[0].addresses[0]: ",
		servers("{name: ns.example.net}, {name: NS.example.net.}"):   `spec.nameservers[1].name: "ns.example.net" is listed twice`,
		servers(strings.Repeat("{name: ns.example.net},", 14)):       "at most 13",
		servers("{name: ns.example.net}") + ", ttl: 10ms":            "spec.ttl: ",
		servers("{name: ns.example.net}") + ", ttl: 25h":             "spec.ttl: ",
	})
}

func TestMistakesInACertificateIssuerNameTheirField(t *testing.T) {
	requireMistakes(t, schemas.KindCertificateIssuer, map[string]string{
		"email: ops@example.com":                                         "spec.directory: ",
		"directory: 'http://ca.example/dir'":                             "spec.directory: is plain HTTP",
		"directory: 'https://ca.example', email: 'Ops <ops@ca.example>'": "spec.email: ",
		"directory: 'https://ca.example', caBundle: text":                "spec.caBundle: holds no certificate",
	})
	admitted(t, schemas.KindCertificateIssuer, "main", "directory: 'https://ca.example/dir', email: ops@example.com")
}

func TestTrafficKindsAreStoredInOneSpelling(t *testing.T) {
	require.JSONEq(t, `{"clients": [{"cidrs": ["10.0.0.0/8", "2001:db8::/32"], "probe": "192.0.2.1:443"}, {"cidrs": ["0.0.0.0/0"], "sites": ["b", "a"]}]}`,
		string(admitted(t, schemas.KindTrafficMap, "main",
			"clients: [{cidrs: [10.1.2.3/8, '2001:DB8::1/32'], probe: '[::ffff:192.0.2.1]:443'}, {cidrs: [0.0.0.0/0], sites: [b, a]}]").Spec))
	require.JSONEq(t, `{"domain": "example.com", "nameservers": [{"name": "ns.example.com", "addresses": ["192.0.2.1"]}]}`,
		string(admitted(t, schemas.KindDNSZone, "main", "domain: Example.COM., nameservers: [{name: NS.example.com., addresses: ['::ffff:192.0.2.1']}]").Spec))
}
