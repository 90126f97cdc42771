package netpolicy_test

import (
	"encoding/json"
	"net/netip"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/schemas"
)

var ip = netip.MustParseAddr

func asJSON(t require.TestingT, text string) []byte {
	var fields map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(text), &fields), text)
	encoded, err := json.Marshal(fields)
	require.NoError(t, err)
	return encoded
}

// admit decodes a spec, from its inside in YAML, as the centre would store it.
func admit[Spec any](t require.TestingT, kind, text string) (spec Spec) {
	m, err := kinds.Admit(schemas.Manifest{APIVersion: schemas.APIVersion, Kind: kind, Metadata: schemas.Metadata{Name: "x"}, Spec: asJSON(t, "{"+text+"}")})
	require.NoError(t, err, text)
	require.NoError(t, json.Unmarshal(m.Spec, &spec))
	return spec
}

// twoNodes is a site of the nodes a and b, with some tenants in YAML.
func twoNodes(t require.TestingT, tenants string) *schemas.SiteNetwork {
	network := new(schemas.SiteNetwork)
	require.NoError(t, json.Unmarshal(asJSON(t, `
nodes:
- {host: a, mode: routed, speaker: "192.168.0.1:179", addresses: [100.64.0.1, 192.168.0.1], blocks: [10.88.0.0/26]}
- {host: b, mode: routed, speaker: "192.168.0.2:179", addresses: [100.64.0.2, 192.168.0.2], blocks: [10.88.0.64/26]}
tenants:`+tenants), network))
	return network
}

// packet opens a connection. Without a protocol it is of one that has no ports.
type packet struct {
	from, to netip.Addr
	protocol schemas.Protocol
	port     int
}

// checked is what Check says of a packet.
func checked(site *netpolicy.Site, p packet) bool {
	return slices.ContainsFunc(site.Check(p.from, p.to), func(w netpolicy.Way) bool {
		return p.protocol == "" && w.Open().Portless() || !w.Open().And(netpolicy.PortsOf(p.protocol, p.port, p.port)).Empty()
	})
}

// wire carries a packet as the nodes' firewalls would, by their plans alone.
type wire struct {
	network *schemas.SiteNetwork
	plans   map[string]netpolicy.Plan
}

func wired(network *schemas.SiteNetwork) wire {
	w := wire{network, map[string]netpolicy.Plan{}}
	for _, node := range network.Nodes {
		w.plans[node.Host] = netpolicy.Compile(network).Plan(node.Host)
	}
	return w
}

func (p packet) within(spans []schemas.PortSpan) bool {
	return slices.ContainsFunc(spans, func(s schemas.PortSpan) bool {
		return s.Protocol == p.protocol && s.First <= p.port && p.port <= s.Last && (s.IP == "" || s.IP == p.to.String())
	})
}

func (p packet) passes(allows []netpolicy.Allow, peer netip.Addr) bool {
	return slices.ContainsFunc(allows, func(a netpolicy.Allow) bool {
		return (a.Ports == nil || p.within(a.Ports)) && slices.ContainsFunc(a.Peers, func(r netpolicy.Range) bool { return !peer.Less(r.First) && !r.Last.Less(peer) })
	})
}

// owner is the node with an address in its blocks, and the address's group there.
func (w wire) owner(address netip.Addr) (*schemas.SiteNode, netpolicy.Group) {
	for i, node := range w.network.Nodes {
		if plan := w.plans[node.Host]; slices.ContainsFunc(plan.Own, func(b netip.Prefix) bool { return b.Contains(address) }) {
			for _, group := range plan.Groups {
				if slices.Contains(group.Addresses, address) {
					return &w.network.Nodes[i], group
				}
			}
			return &w.network.Nodes[i], netpolicy.Group{}
		}
	}
	return nil, netpolicy.Group{}
}

// forward translates a packet for a port that a node has published of a task with an address.
func (w wire) forward(node *schemas.SiteNode, p *packet) bool {
	if !slices.Contains(node.Addresses, p.to) {
		return false
	}
	for _, tenant := range w.network.Tenants {
		for _, group := range tenant.Groups {
			for _, task := range group.Tasks {
				for i, port := range group.Ports {
					open := task.Started && !port.Private && (port.HostIP != "" || len(task.Lines) == 0 || slices.Contains(task.Lines, p.to))
					if task.Host == node.Host && task.Address.IsValid() && open && p.within([]schemas.PortSpan{port.Span(task.HostPorts[i])}) {
						if p.to = task.Address; port.ContainerPort != 0 {
							p.port = port.ContainerPort
						}
						return true
					}
				}
			}
		}
	}
	return false
}

func (w wire) carries(p packet) bool {
	public := false
	if node, group := w.owner(p.from); node != nil {
		plan := w.plans[node.Host]
		if i := slices.IndexFunc(plan.Aliases, func(a netpolicy.Alias) bool { return a.Address == p.to && a.Protocol == p.protocol && a.Port == p.port }); i >= 0 {
			p.port = plan.Aliases[i].Target
		}
		public = w.forward(node, &p)
		host := slices.IndexFunc(plan.Hosts, func(h netpolicy.Host) bool { return h.Address == p.to })
		if p.to.IsLinkLocalUnicast() || host >= 0 && !p.within(plan.Hosts[host].Published) || !p.passes(group.Egress, p.to) {
			return false
		}
		if host >= 0 && !plan.Hosts[host].Routed {
			p.from = node.Speaker.Addr()
		}
	}
	for i := range w.network.Nodes {
		public = public || w.forward(&w.network.Nodes[i], &p)
	}
	node, group := w.owner(p.to)
	return node == nil || group.Addresses != nil && slices.Contains(node.Addresses, p.from) || public && group.Public || p.passes(group.Ingress, p.from)
}

func TestASiteWithNothingInItPlansAndFindsNothing(t *testing.T) {
	site := netpolicy.Compile(nil)
	require.Empty(t, site.Plan("a").Groups)
	require.Zero(t, site.Lookup(ip("10.88.0.1"), "web", nil))
}

func TestNamedTargetsMakeOnlySoManyRules(t *testing.T) {
	network := twoNodes(t, " [{name: t, services: [{name: s, app: web, ports: [{port: 80, targetPort: p}]}], groups: [{app: web, ports: [{name: p}], tasks: []}]}]")
	group, address := &network.Tenants[0].Groups[0], ip("10.90.0.0")
	for i := range 2 * netpolicy.MaxTranslations {
		address = address.Next()
		group.Tasks = append(group.Tasks, schemas.SiteTask{Host: "a", Address: address, HostPorts: []int{20000 + i}, Started: true})
	}
	plan := netpolicy.Compile(network).Plan("a")
	require.Len(t, plan.Aliases, netpolicy.MaxTranslations)
	require.Empty(t, plan.Published, "a port that leads to a task's own address is none of the machine's")
}
