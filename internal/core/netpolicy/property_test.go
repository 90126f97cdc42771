package netpolicy_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/schemas"
)

var sites = flag.Int("sites", 150, "how many random sites to try")

type dice struct{ *rand.Rand }

func (d dice) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) list(most int, item func() string) string {
	items := make([]string, d.IntN(most+1))
	for i := range items {
		items[i] = item()
	}
	return "[" + strings.Join(items, ", ") + "]"
}

func (d dice) selector() string {
	return d.pick("{}", "{matchLabels: {k: x}}", "{matchLabels: {k: z}}", "{matchExpressions: [{key: k, operator: NotIn, values: [x]}]}",
		"{matchExpressions: [{key: k, operator: DoesNotExist}]}", "{matchLabels: {kubernetes.io/metadata.name: t1}}")
}

func (d dice) rules(field string) string {
	peer := func() string {
		block := d.pick("0.0.0.0/0", "0.0.0.0/0, except: [10.88.0.0/30, 10.88.0.0/31, 203.0.113.0/24]", "10.88.0.64/30", "192.168.0.0/24, except: [192.168.0.2/32]", "100.64.0.0/10", "'::/0'")
		return d.pick("{podSelector: "+d.selector()+"}", "{namespaceSelector: "+d.selector()+"}",
			"{podSelector: "+d.selector()+", namespaceSelector: "+d.selector()+"}", "{ipBlock: {cidr: "+block+"}}")
	}
	port := func() string {
		return "{protocol: " + d.pick("TCP", "TCP", "UDP") + d.pick("", ", port: 80", ", port: 80, endPort: 82", ", port: http", ", port: block", ", port: 30001, endPort: 30011") + "}"
	}
	return d.list(2, func() string { return "{" + field + ": " + d.list(2, peer) + ", ports: " + d.list(2, port) + "}" })
}

// site has, beside the network, every address and port that may make a difference.
func (d dice) site(t *testing.T) (network *schemas.SiteNetwork, tasks []netip.Addr, ports []int) {
	network, ports = twoNodes(t, " []"), []int{22, 80, 81, 82, 83}
	next, picked := []netip.Addr{ip("10.88.0.0"), ip("10.88.0.64")}, 30000
	network.Nodes[0].LANBits = 32 * d.IntN(2)
	labels := func() map[string]string { return map[string]string{d.pick("k", "k", "other"): d.pick("x", "z")} }
	for i := range 3 {
		tenant := schemas.SiteTenant{Name: fmt.Sprint("t", i), Labels: labels()}
		for app := range 1 + d.IntN(2) {
			group := schemas.TaskGroup{App: fmt.Sprint("a", app), Labels: labels(), Ports: []schemas.Port{
				{Name: "http", ContainerPort: 80 + d.IntN(2), Protocol: schemas.TCP, Private: d.IntN(3) == 0, HostIP: d.pick("", "", "", "127.0.0.1", "192.168.0.1")},
				{Name: "block", Count: 2, Protocol: schemas.Protocol(d.pick("TCP", "UDP"))},
			}[:d.IntN(3)]}
			for range 1 + d.IntN(2) {
				node := d.IntN(2)
				task := schemas.SiteTask{Host: network.Nodes[node].Host, Started: d.IntN(5) > 0}
				if next[node] = next[node].Next(); d.IntN(6) > 0 {
					task.Address, tasks = next[node], append(tasks, next[node])
					task.Lines = network.Nodes[node].Addresses[:d.IntN(2)]
				}
				for _, port := range group.Ports {
					task.HostPorts, ports, picked = append(task.HostPorts, picked), append(ports, picked+d.IntN(port.Size())), picked+port.Size()
				}
				group.Tasks = append(group.Tasks, task)
			}
			tenant.Groups = append(tenant.Groups, group)
		}
		for p := range d.IntN(3) {
			ingress, egress := "ingress: "+d.rules("from"), "egress: "+d.rules("to")
			text := "podSelector: " + d.selector() + ", " + d.pick(ingress, ingress+", "+egress, "policyTypes: [Egress], "+egress)
			tenant.Policies = append(tenant.Policies, schemas.NamedPolicy{Name: fmt.Sprint("p", p), NetworkPolicySpec: admit[schemas.NetworkPolicySpec](t, schemas.KindNetworkPolicy, text)})
		}
		for s := range d.IntN(3) {
			text := d.pick("app: a0", "selector: {k: x}") + ", ports: [{port: " + d.pick("80", "82", "83") + ", targetPort: " + d.pick("80", "81", "http") + "}]"
			tenant.Services = append(tenant.Services, schemas.NamedService{Name: fmt.Sprint("s", s), ServiceSpec: admit[schemas.ServiceSpec](t, schemas.KindService, text)})
		}
		network.Tenants = append(network.Tenants, tenant)
	}
	return network, tasks, ports
}

func TestThePlansCarryJustWhatCheckAllows(t *testing.T) {
	outside := []netip.Addr{ip("192.168.0.1"), ip("192.168.0.2"), ip("100.64.0.2"), ip("203.0.113.9"), ip("198.51.100.1")}
	outcomes := map[bool]int{}
	for seed := range *sites {
		network, tasks, ports := dice{rand.New(rand.NewPCG(uint64(seed), 0))}.site(t)
		site, wire := netpolicy.Compile(network), wired(network)
		for _, plan := range wire.plans {
			requireTidy(t, plan)
		}
		senders := slices.Concat(tasks, outside)
		for _, from := range senders {
			for _, to := range append(slices.Clip(senders), ip("10.88.0.60"), ip("169.254.169.254")) {
				var open netpolicy.Ports
				for _, way := range site.Check(from, to) {
					open = open.Or(way.Open())
				}
				try := func(p packet, allowed bool) {
					if outcomes[allowed]++; from != to && wire.carries(p) != allowed {
						t.Fatalf("seed %d: Check says %v of %v, and the plans do not\n%+v", seed, allowed, p, network.Tenants)
					}
				}
				try(packet{from: from, to: to}, open.Portless())
				for _, port := range ports {
					for _, protocol := range []schemas.Protocol{schemas.TCP, schemas.UDP} {
						try(packet{from, to, protocol, port}, !open.And(netpolicy.PortsOf(protocol, port, port)).Empty())
					}
				}
			}
		}
	}
	require.Greater(t, min(outcomes[true], outcomes[false]), (outcomes[true]+outcomes[false])/5, "the sites are too alike")
}

// requireTidy holds a plan to what the kernel's sets of intervals need.
func requireTidy(t *testing.T, plan netpolicy.Plan) {
	for _, group := range plan.Groups {
		for _, allow := range slices.Concat(group.Ingress, group.Egress) {
			require.NotEmpty(t, allow.Peers)
			for i, r := range allow.Peers {
				require.True(t, !r.Last.Less(r.First) && (i == 0 || allow.Peers[i-1].Last.Next().Less(r.First)), allow.Peers)
			}
		}
	}
}
