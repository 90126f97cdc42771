package netpolicy_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/schemas"
)

const namedTenants = `
- name: red
  groups:
  - app: web
    labels: {app: web}
    ports: [{name: http, containerPort: 8080, protocol: TCP}]
    tasks: [{host: a, address: 10.88.0.1}, {host: b, slot: 1, address: 10.88.0.65}, {host: b, slot: 2, address: 10.88.0.99}]
  - {app: db, labels: {app: db}, tasks: [{host: a, address: 10.88.0.2}]}
  - {app: cache, tasks: [{host: a, address: 10.88.0.3}]}
  - {app: agent, ports: [{name: p, containerPort: 9100, hostPort: 9100, protocol: TCP}], tasks: [{host: b, hostPorts: [9100], started: true}]}
  policies:
  - {name: open, podSelector: {matchLabels: {app: web}}, policyTypes: [Ingress], ingress: [{from: [{namespaceSelector: {matchLabels: {friend: "yes"}}}]}]}
  services:
  - {name: all, selector: {app: web}, publishNotReadyAddresses: true}
  - {name: cache, app: db, aliases: [my_db, db.example.com]}
  - {name: empty, selector: {app: none}}
  - {name: far, externalName: db.example.org}
  - {name: shop, selector: {app: web}, aliases: [www], ports: [{name: main, port: 80, targetPort: http}, {port: 8080, targetPort: 1}]}
  - {name: then, app: web, ports: [{port: 80, targetPort: 2}, {port: 80, protocol: UDP, targetPort: 3}, {port: 81, targetPort: absent}]}
- {name: blue, labels: {friend: "yes"}, groups: [{app: web, tasks: [{host: a, address: 10.88.0.4}]}]}
- {name: svc, groups: [{app: web, tasks: [{host: a, address: 10.88.0.5}]}]}
`

func TestWhatANameMeansToWhom(t *testing.T) {
	site := netpolicy.Compile(twoNodes(t, namedTenants))
	askers := map[string]string{"web": "10.88.0.1", "db": "10.88.0.2", "friend": "10.88.0.4", "stranger": "10.88.0.5", "nobody": "10.88.0.60"}
	const web, none = "10.88.0.1 10.88.0.65", "not found"
	for _, c := range [][3]string{
		{"db", "web", web}, {"db", "web.red", web}, {"db", "web.red.svc", web}, {"db", "web.red.svc.cluster.local", web}, {"web", "web", web},
		{"db", "all", web + " 10.88.0.99"}, {"db", "empty", ""}, {"db", "far", "db.example.org"}, {"db", "agent", "192.168.0.2"},
		{"db", "cache", "10.88.0.2"}, {"db", "my_db", "10.88.0.2"}, {"db", "my_db.red.svc.cluster.local", "10.88.0.2"}, {"db", "db.example.com", "10.88.0.2"},
		{"db", "web-1.shop", "10.88.0.65"}, {"db", "web-1.web.red.svc.cluster.local", "10.88.0.65"}, {"db", "web-2.shop", ""}, {"db", "web-2.all", "10.88.0.99"},
		{"db", "shop", web}, {"web", "shop", "10.88.0.65 169.254.1.2"}, {"web", "all", web + " 10.88.0.99"},
		{"db", "_main._tcp.shop", "web-0.shop.red.svc.cluster.local:8080 web-1.shop.red.svc.cluster.local:8080"},
		{"db", "_http._tcp.web.red", "web-0.web.red.svc.cluster.local:8080 web-1.web.red.svc.cluster.local:8080"},
		{"db", "_main._udp.shop", ""}, {"db", "_main._tcp.absent", none},
		{"db", "65.0.88.10.in-addr.arpa", "web-1.all.red.svc.cluster.local"}, {"db", "4.0.88.10.in-addr.arpa", none}, {"db", "x.in-addr.arpa", none},
		{"db", "web-3.shop", none}, {"db", "example.com", none}, {"db", "www.red.example.com", none}, {"db", "red", none}, {"db", "", none}, {"db", "web.blue", none},

		{"friend", "web", "10.88.0.4"}, {"friend", "web.red", "doubtful " + web}, {"friend", "shop.red.svc", web}, {"friend", "agent.red.svc", "192.168.0.2"},
		{"friend", "www.red", none}, {"friend", "db.red", none}, {"friend", "empty.red", none}, {"friend", "far.red", none}, {"friend", "shop", none},
		{"stranger", "web.red", none}, {"stranger", "web-0.web.red.svc", none}, {"stranger", "_http._tcp.web.red", none}, {"stranger", "1.0.88.10.in-addr.arpa", none},
		{"stranger", "web.svc", "10.88.0.5"}, {"stranger", "web.svc.svc.cluster.local", "10.88.0.5"}, {"nobody", "web.red", none},
	} {
		answer := site.Lookup(ip(askers[c[0]]), c[1], func(a netip.Addr) bool { return a != ip("10.88.0.99") })
		got := fmt.Sprint(answer.Addresses, answer.Names, answer.CNAME)
		if strings.HasPrefix(c[1], "_") {
			for _, srv := range answer.Services {
				got += fmt.Sprintf(" %s:%d", srv.Target, srv.Port)
			}
		}
		if !answer.Found {
			got += none
		} else if answer.Doubtful {
			got = "doubtful " + got
		}
		assert.Equal(t, strings.Fields(c[2]), strings.Fields(strings.NewReplacer("[", " ", "]", " ").Replace(got)), "%s asks for %s", c[0], c[1])
	}
}

func TestATasksOwnPortWinsOverAServicesAndThenTheFirstService(t *testing.T) {
	aliases := netpolicy.Compile(twoNodes(t, namedTenants)).Plan("b").Aliases
	require.Len(t, aliases, 6)
	require.Equal(t, []netpolicy.Alias{
		{Address: ip("10.88.0.1"), Protocol: schemas.TCP, Port: 80, Target: 8080}, {Address: ip("10.88.0.1"), Protocol: schemas.UDP, Port: 80, Target: 3},
	}, aliases[:2])
}
