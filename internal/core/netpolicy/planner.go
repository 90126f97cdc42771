package netpolicy

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// MaxEntries bounds what one tenant's policies come to on one node: over its Groups, each Allow's Peers times its Ports.
const MaxEntries = 100_000

// allowEntries is what an Allow counts for besides, as it is a rule that each new connection may have to pass.
const allowEntries = 25

// Plan is what one of the site's nodes enforces. For a host that the site lacks, it has no Groups.
func (s *Site) Plan(host string) Plan {
	var plan Plan
	published, routed := map[netip.Addr][]span{}, map[netip.Addr]bool{}
	for _, n := range s.nodes {
		all := n.published()
		routed[n.Speaker.Addr()] = routed[n.Speaker.Addr()] || s.byHost[host].beside(n)
		if n.Host == host {
			plan.Own = n.Blocks
			for _, p := range all {
				if p.task.number == 0 {
					plan.Published = append(plan.Published, p.PortSpan)
				}
			}
			slices.SortStableFunc(plan.Published, schemas.PortSpan.Compare)
			s.planGroups(n, &plan)
		} else {
			plan.Others = append(plan.Others, n.Blocks...)
		}
		for _, address := range n.Addresses {
			ports := published[address]
			for _, p := range all {
				if p.at(address) {
					ports = append(ports, p.ports().spans...)
				}
			}
			published[address] = ports
		}
	}
	for _, address := range slices.SortedFunc(maps.Keys(published), netip.Addr.Compare) {
		plan.Hosts = append(plan.Hosts, Host{address, Ports{merged(published[address])}.Spans(), routed[address]})
	}
	plan.Tasks = make([]netip.Addr, len(s.tasks))
	for i, t := range s.tasks {
		plan.Tasks[i] = t.Address
	}
	plan.Aliases = s.aliases()
	return plan
}

// planner makes one tenant's Groups on one node.
type planner struct {
	*Site
	tenant *tenant
	own    spans
	// peers has the addresses that each rule matches.
	peers map[*rule]spans
	// named has the site's tasks that have a port of some name, by what that stands for.
	named   map[portName][]passage
	entries int
}

// passage is an Allow in the making.
type passage struct {
	peers spans
	ports Ports
}

func (s *Site) planGroups(n *node, plan *Plan) {
	local, named := map[string]bool{}, map[portName][]passage{}
	for _, t := range n.tasks {
		local[t.group.tenant.name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(local)) {
		groups, closed := s.planTenant(s.tenants[name], n, named)
		if plan.Groups = append(plan.Groups, groups...); closed {
			plan.Closed = append(plan.Closed, name)
		}
	}
}

// planTenant shuts off every task that a policy selects, if together they would take too much.
func (s *Site) planTenant(of *tenant, n *node, named map[portName][]passage) (groups []Group, closed bool) {
	p := planner{Site: s, tenant: of, own: addresses(of.tasks, func(*task) bool { return true }), peers: map[*rule]spans{}, named: named}
	alike := map[string]int{}
	var selected []netip.Addr
	for _, t := range of.tasks {
		if t.node != n {
			continue
		}
		key := likeness(t)
		if key != "" {
			selected = append(selected, t.Address)
		}
		if _, known := alike[key]; !known {
			alike[key], groups = len(groups), append(groups, p.group(t))
		}
		groups[alike[key]].Addresses = append(groups[alike[key]].Addresses, t.Address)
	}
	if p.entries <= MaxEntries {
		return groups, false
	}
	if usual, found := alike[""]; found {
		return []Group{groups[usual], {Addresses: selected}}, true
	}
	return []Group{{Addresses: selected}}, true
}

// likeness is the same for those tasks of a tenant that have the same rules, and empty if no policy selects them.
func likeness(t *task) string {
	var key strings.Builder
	byName := false
	for _, p := range t.group.policies() {
		key.WriteString(p.name + " ")
		byName = byName || slices.ContainsFunc(p.rules[schemas.Ingress], func(r *rule) bool { return r.names != nil })
	}
	for i, port := range t.group.Ports {
		if byName {
			fmt.Fprint(&key, ",", port.Name, t.listens(i))
		}
	}
	return key.String()
}

func (p *planner) group(t *task) Group {
	g := Group{Ingress: []Allow{{Peers: p.own.ranges()}}, Egress: []Allow{{Peers: []Range{Anyone}}}, Public: true}
	if allows, governed := p.allows(t, schemas.Ingress); governed {
		g.Ingress, g.Public = allows, false
	} else if len(t.group.policies()) > 0 {
		p.entries += len(p.own)
	}
	if allows, governed := p.allows(t, schemas.Egress); governed {
		g.Egress = allows
	}
	return g
}

// allows has one Allow for each set of ports.
func (p *planner) allows(t *task, direction schemas.PolicyType) (allows []Allow, governed bool) {
	var passages []passage
	add := func(peers spans, ports Ports) {
		if len(peers) > 0 && !ports.Empty() {
			passages, p.entries = append(passages, passage{peers, ports}), p.entries+len(peers)*len(ports.spans)
		}
	}
	for _, policy := range t.group.policies() {
		rules, governs := policy.rules[direction]
		governed = governed || governs
		for _, r := range rules {
			if p.entries > MaxEntries {
				return nil, true
			}
			if direction == schemas.Ingress {
				add(p.peersOf(r), r.portsAt(t))
				continue
			}
			add(p.peersOf(r), r.ports)
			for _, name := range r.names {
				for _, having := range p.having(name) {
					add(p.peersOf(r).and(having.peers), having.ports)
				}
			}
		}
	}
	for _, each := range byPorts(passages) {
		allow := Allow{Peers: each.peers.ranges()}
		if !each.ports.Portless() {
			allow.Ports = each.ports.Spans()
		}
		allows, p.entries = append(allows, allow), p.entries+allowEntries
	}
	return allows, governed
}

// byPorts joins the passages that have the same ports.
func byPorts(passages []passage) (joined []passage) {
	compare := func(a, b passage) int {
		return slices.CompareFunc(a.ports.spans, b.ports.spans, func(a, b span) int { return cmp.Or(cmp.Compare(a.first, b.first), cmp.Compare(a.last, b.last)) })
	}
	slices.SortFunc(passages, compare)
	var peers []span
	for i, each := range passages {
		if peers = append(peers, each.peers...); i+1 == len(passages) || compare(each, passages[i+1]) != 0 {
			joined, peers = append(joined, passage{merged(peers), each.ports}), nil
		}
	}
	return joined
}

func (p *planner) peersOf(r *rule) spans {
	if r.peers == nil {
		return r.blocks
	}
	if peers, known := p.peers[r]; known {
		return peers
	}
	groups, tasks := p.tenant.groups, p.tenant.tasks
	if slices.ContainsFunc(r.peers, func(each peer) bool { return each.abroad }) {
		groups, tasks = p.groups, p.tasks
	}
	selected := make([]bool, len(p.groups))
	for _, g := range groups {
		selected[g.index] = r.selects(g)
	}
	p.peers[r] = addresses(tasks, func(t *task) bool { return selected[t.group.index] }).or(r.blocks)
	return p.peers[r]
}

func (p *planner) having(name portName) []passage {
	if _, known := p.named[name]; !known {
		var all []passage
		for _, t := range p.tasks {
			if i := t.group.portNamed(name); i >= 0 {
				all = append(all, passage{spans{{t.number, t.number}}, t.listens(i)})
			}
		}
		p.named[name] = byPorts(all)
	}
	return p.named[name]
}

// addresses has those of some tasks, which are in their order.
func addresses(tasks []*task, wanted func(*task) bool) (all spans) {
	for _, t := range tasks {
		if wanted(t) {
			all = all.then(span{t.number, t.number})
		}
	}
	return all
}

// ShutOff reports whether the task at an address is allowed nothing, as its tenant is Closed on its node. Check does not know of that.
func (s *Site) ShutOff(address netip.Addr) bool {
	t := s.taskAt(address)
	if t == nil || len(t.group.policies()) == 0 {
		return false
	}
	_, closed := s.planTenant(t.group.tenant, t.node, map[portName][]passage{})
	return closed
}
