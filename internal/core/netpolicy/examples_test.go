package netpolicy_test

import (
	"cmp"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/schemas"
)

const exampleTenants = `
- name: default
  groups:
  - app: db
    labels: {role: db}
    ports: [{name: redis, containerPort: 6379, protocol: TCP}, {name: admin, containerPort: 9000, protocol: TCP, private: true}]
    tasks: [{id: db, host: a, address: 10.88.0.1, hostPorts: [30000, 30001], started: true}]
  - {app: front, labels: {role: frontend}, tasks: [{id: front, host: b, address: 10.88.0.65}]}
  - {app: client, labels: {role: client}, tasks: [{id: client, host: a, address: 10.88.0.2}]}
- name: alice
  labels: {user: alice, project: myproject}
  groups:
  - {app: client, labels: {role: client}, tasks: [{id: alice, host: b, address: 10.88.0.66}]}
  - {app: other, tasks: [{id: other, host: a, address: 10.88.0.3}]}
- name: bob
  groups:
  - {app: front, labels: {role: frontend}, tasks: [{id: bob, host: b, address: 10.88.0.67}]}
`

var exampleEnds = map[string]string{
	"db": "10.88.0.1", "front": "10.88.0.65", "client": "10.88.0.2", "alice": "10.88.0.66", "other": "10.88.0.3", "bob": "10.88.0.67",
	"a": "192.168.0.1", "b": "192.168.0.2", "world": "203.0.113.9",
}

// The policies are those of Kubernetes' page "Network Policies", in its order. Each packet is FROM>TO:PORT.
func TestKubernetesExamplesAndTheDefaults(t *testing.T) {
	for name, c := range map[string]struct{ policies, allowed, denied string }{
		"no policy": {
			"", "front>db:6379 front>db:1/udp client>db:0 db>world:443 world>a:30000 bob>a:30000 other>a:30000 a>db:9000",
			"bob>db:6379 other>db:6379 db>alice:80 world>db:6379 b>db:6379 front>a:30001 front>a:22 db>a:22 db>169.254.169.254:80 db>10.88.0.9:80",
		},
		"test-network-policy": {
			`podSelector: {matchLabels: {role: db}}, policyTypes: [Ingress, Egress],
			ingress: [{from: [{ipBlock: {cidr: 172.17.0.0/16, except: [172.17.1.0/24]}}, {namespaceSelector: {matchLabels: {project: myproject}}},
			{podSelector: {matchLabels: {role: frontend}}}], ports: [{protocol: TCP, port: 6379}]}],
			egress: [{to: [{ipBlock: {cidr: 10.0.0.0/24}}], ports: [{protocol: TCP, port: 5978}]}]`,
			"front>db:6379 alice>db:6379 other>db:6379 172.17.0.255>a:30000 172.17.2.0>db:6379 db>10.0.0.7:5978 front>client:80",
			"front>db:6380 front>db:6379/udp client>db:6379 bob>db:6379 172.17.1.0>a:30000 172.17.1.255>db:6379 world>a:30000 db>10.0.1.7:5978 db>10.0.0.7:80 db>front:80",
		},
		"both selectors in one peer": {
			"ingress: [{from: [{namespaceSelector: {matchLabels: {user: alice}}, podSelector: {matchLabels: {role: client}}}]}]",
			"alice>db:80 alice>db:0", "other>db:80 client>db:80",
		},
		"two peers": {
			"ingress: [{from: [{namespaceSelector: {matchLabels: {user: alice}}}, {podSelector: {matchLabels: {role: client}}}]}]",
			"alice>db:80 other>db:80 client>db:80", "front>db:80 bob>db:80",
		},
		"deny all ingress":  {"policyTypes: [Ingress]", "db>world:80 a>db:6379", "front>db:6379 world>a:30000"},
		"allow all ingress": {"ingress: [{}] | policyTypes: [Ingress]", "bob>db:1 world>db:1 world>a:30000", "db>bob:1"},
		"deny all egress":   {"policyTypes: [Egress]", "world>a:30000 bob>a:30000", "db>world:80 front>db:6379 front>a:30000 client>a:30000"},
		"allow all egress":  {"policyTypes: [Egress], egress: [{}] | policyTypes: [Egress]", "db>world:80 front>db:80", "db>bob:80 db>b:22 db>169.254.169.254:80"},
		"deny both":         {"policyTypes: [Ingress, Egress]", "alice>other:80", "db>world:80 front>db:6379 world>a:30000"},
		"a range of ports": {
			"podSelector: {matchLabels: {role: db}}, policyTypes: [Egress], egress: [{to: [{ipBlock: {cidr: 10.0.0.0/24}}], ports: [{port: 32000, endPort: 32768}]}]",
			"db>10.0.0.1:32000 db>10.0.0.1:32768", "db>10.0.0.1:31999 db>10.0.0.1:32769 db>10.0.0.1:32000/udp",
		},
		"tenants by name": {
			"ingress: [{from: [{namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: In, values: [bob, nobody]}]}}]}]",
			"bob>db:80", "alice>db:80 front>db:80",
		},
		"a named port is the receiver's": {
			"ingress: [{ports: [{port: admin}]}], egress: [{ports: [{port: admin}, {port: redis}]}]",
			"front>db:9000 bob>db:9000", "front>db:6379 db>front:9000 front>world:9000",
		},
		"IPv6 matches nothing": {"ingress: [{from: [{ipBlock: {cidr: '::/0'}}]}]", "a>db:1", "front>db:1 world>a:30000"},
	} {
		network := twoNodes(t, exampleTenants)
		for i, text := range strings.FieldsFunc(strings.ReplaceAll(c.policies, "\t", " "), func(r rune) bool { return r == '|' }) {
			spec := admit[schemas.NetworkPolicySpec](t, schemas.KindNetworkPolicy, text)
			network.Tenants[0].Policies = append(network.Tenants[0].Policies, schemas.NamedPolicy{Name: strconv.Itoa(i), NetworkPolicySpec: spec})
		}
		site, wire := netpolicy.Compile(network), wired(network)
		for want, packets := range map[bool]string{true: c.allowed, false: c.denied} {
			for text := range strings.FieldsSeq(packets) {
				assert.Equal(t, want, checked(site, written(text)), "Check, with %s: %s", name, text)
				assert.Equal(t, want, wire.carries(written(text)), "Plan, with %s: %s", name, text)
			}
		}
	}
}

func written(text string) packet {
	parts := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(">:/", r) })
	address := func(name string) netip.Addr { return ip(cmp.Or(exampleEnds[name], name)) }
	p := packet{from: address(parts[0]), to: address(parts[1]), protocol: schemas.TCP}
	if p.port, _ = strconv.Atoi(parts[2]); p.port == 0 {
		p.protocol = ""
	} else if len(parts) > 3 {
		p.protocol = schemas.UDP
	}
	return p
}

// crowd has 10,000 tasks on 200 nodes, of 500 apps in 10 tenants, mixed so that no two neighbours are of one tenant.
func crowd(t require.TestingT, policy string) *schemas.SiteNetwork {
	network := new(schemas.SiteNetwork)
	for i := range 10 {
		tenant := schemas.SiteTenant{Name: fmt.Sprint("t", i), Policies: []schemas.NamedPolicy{{Name: "p", NetworkPolicySpec: admit[schemas.NetworkPolicySpec](t, schemas.KindNetworkPolicy, policy)}}}
		for app := range 50 {
			tenant.Groups = append(tenant.Groups, schemas.TaskGroup{App: fmt.Sprint("a", app), Labels: map[string]string{"tier": strconv.Itoa(app % 2)}})
		}
		network.Tenants = append(network.Tenants, tenant)
	}
	for n := range 200 {
		host, block := fmt.Sprint("n", n), [4]byte{10, 88, byte(n), 0}
		network.Nodes = append(network.Nodes, schemas.SiteNode{Host: host, Mode: schemas.NetworkRouted, Blocks: []netip.Prefix{netip.PrefixFrom(netip.AddrFrom4(block), 26)}})
		for i := range 50 {
			block[3]++
			group := &network.Tenants[i%10].Groups[(n+i/10)%50]
			group.Tasks = append(group.Tasks, schemas.SiteTask{Host: host, Address: netip.AddrFrom4(block)})
		}
	}
	return network
}

const tiers = "podSelector: {matchLabels: {tier: '0'}}, ingress: [{from: [{podSelector: {matchLabels: {tier: '1'}}}]}, {from: [{namespaceSelector: {}}], ports: [{port: 80}]}]"

func TestTasksWithTheSameRulesShareAGroupAndNeighboursARange(t *testing.T) {
	plan := netpolicy.Compile(crowd(t, tiers)).Plan("n0")
	require.Len(t, plan.Groups, 20)
	require.Len(t, plan.Tasks, 10_000)
	require.Len(t, plan.Others, 199)
	require.Empty(t, plan.Closed)
	require.Equal(t, []int{500, 200}, []int{len(plan.Groups[0].Ingress[0].Peers), len(plan.Groups[0].Ingress[1].Peers)})
}

func TestPoliciesThatWouldSwampANodeShutOffOnlyTheTasksThatTheySelect(t *testing.T) {
	var ports []string
	for i := range 64 {
		ports = append(ports, fmt.Sprintf("{port: %d}", 2*i+1))
	}
	network := crowd(t, tiers)
	rule := "{from: [{podSelector: {}}], ports: [" + strings.Join(ports, ",") + "]}"
	network.Tenants[0].Policies[0].NetworkPolicySpec = admit[schemas.NetworkPolicySpec](t, schemas.KindNetworkPolicy,
		"podSelector: {matchLabels: {tier: '0'}}, ingress: ["+rule+","+rule+"]")
	site := netpolicy.Compile(network)
	plan := site.Plan("n0")
	require.Equal(t, []string{"t0"}, plan.Closed)
	require.Equal(t, netpolicy.Group{Addresses: []netip.Addr{ip("10.88.0.1"), ip("10.88.0.21"), ip("10.88.0.41")}}, plan.Groups[1])
	require.True(t, plan.Groups[0].Public)
	require.Equal(t, []bool{true, false, false}, []bool{site.ShutOff(ip("10.88.0.1")), site.ShutOff(ip("10.88.0.11")), site.ShutOff(ip("10.88.0.2"))})
}

func BenchmarkPlanTenThousandAddresses(b *testing.B) {
	network := crowd(b, tiers)
	for b.Loop() {
		netpolicy.Compile(network).Plan("n0")
	}
}
