package netpolicy

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"sync"

	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/schemas"
)

// Site is a SiteNetwork, indexed. It is safe for concurrent use, and shares much with that, which must not change.
type Site struct {
	nodes   []*node
	byHost  map[string]*node
	tenants map[string]*tenant
	groups  []*group
	// tasks has those with an address, in its order.
	tasks []*task
}

type node struct {
	*schemas.SiteNode
	tasks []*task
}

type tenant struct {
	name   string
	labels map[string]string
	groups []*group
	// tasks is as a Site's.
	tasks    []*task
	policies []*policy
	// services are in the order of their names.
	services []*service
	named    map[string][]*service
	// translates is set if any has a port that leads to another.
	translates bool
	// translations has the Aliases that its tasks may have, without their addresses.
	listing      sync.Once
	translations map[Alias]bool
}

type group struct {
	*schemas.TaskGroup
	index  int
	tenant *tenant
	tasks  []task

	selecting sync.Once
	selected  []*policy
}

type task struct {
	*schemas.SiteTask
	group *group
	node  *node
	// number is its address, or 0 if it has none.
	number int64
}

// Compile indexes a site's network. What is unsound in it matches nothing.
func Compile(network *schemas.SiteNetwork) *Site {
	s := &Site{byHost: map[string]*node{}, tenants: map[string]*tenant{}}
	if network == nil {
		return s
	}
	for i := range network.Nodes {
		n := &node{SiteNode: &network.Nodes[i]}
		s.nodes, s.byHost[n.Host] = append(s.nodes, n), n
	}
	for i := range network.Tenants {
		s.addTenant(&network.Tenants[i])
	}
	slices.SortFunc(s.tasks, func(a, b *task) int { return cmp.Compare(a.number, b.number) })
	for _, t := range s.tasks {
		t.group.tenant.tasks = append(t.group.tenant.tasks, t)
	}
	return s
}

func (s *Site) addTenant(from *schemas.SiteTenant) {
	t := &tenant{name: from.Name, labels: map[string]string{}}
	maps.Copy(t.labels, from.Labels)
	t.labels[schemas.LabelTenant], s.tenants[t.name] = t.name, t
	for i := range from.Policies {
		t.policies = append(t.policies, compilePolicy(t, &from.Policies[i]))
	}
	t.addServices(from.Services)
	for i := range from.Groups {
		g := &group{TaskGroup: &from.Groups[i], index: len(s.groups), tenant: t}
		s.groups, t.groups, g.tasks = append(s.groups, g), append(t.groups, g), make([]task, len(g.Tasks))
		for j := range g.Tasks {
			added := &g.tasks[j]
			*added = task{SiteTask: &g.Tasks[j], group: g, node: s.byHost[g.Tasks[j].Host]}
			if added.node == nil {
				added.node = &node{SiteNode: &schemas.SiteNode{Host: added.Host, Mode: schemas.NetworkRouted}}
			}
			if added.node.tasks = append(added.node.tasks, added); added.Address.Is4() {
				added.number, s.tasks = number(added.Address), append(s.tasks, added)
			}
		}
	}
}

func (s *Site) taskAt(address netip.Addr) *task {
	if address = address.Unmap(); address.Is4() {
		if i, found := slices.BinarySearchFunc(s.tasks, number(address), func(t *task, n int64) int { return cmp.Compare(t.number, n) }); found {
			return s.tasks[i]
		}
	}
	return nil
}

// policies has those that select the group, in either direction.
func (g *group) policies() []*policy {
	g.selecting.Do(func() {
		for _, p := range g.tenant.policies {
			if matches(p.selector, g.Labels) {
				g.selected = append(g.selected, p)
			}
		}
	})
	return g.selected
}

func matches(selector match.Selector, labels map[string]string) bool {
	return selector.Unmet(labels) == nil
}

// outside is the first host port of one of the task's ports, and inside the first that it listens on. Either is 0 if it is unknown.
func (t *task) outside(port int) int {
	if port < len(t.HostPorts) {
		return t.HostPorts[port]
	}
	return 0
}

func (t *task) inside(port int) int {
	return cmp.Or(t.group.Ports[port].ContainerPort, t.outside(port), t.group.Ports[port].HostPort)
}

// listens is the ports that one of the task's stands for inside it.
func (t *task) listens(port int) Ports {
	declared := t.group.Ports[port].Span(t.inside(port))
	return PortsOf(declared.Protocol, declared.First, declared.Last)
}

// portNamed is the index of one of the group's ports, or -1.
func (g *group) portNamed(name portName) int {
	return slices.IndexFunc(g.Ports, func(p schemas.Port) bool {
		return p.Name == name.name && cmp.Or(p.Protocol, schemas.TCP) == name.protocol
	})
}

// publication is one port, or block, that leads from a node to a task.
type publication struct {
	schemas.PortSpan
	task *task
	port int
}

func (p publication) ports() Ports { return PortsOf(p.Protocol, p.First, p.Last) }

func (p publication) at(address netip.Addr) bool { return p.IP == "" || p.IP == address.String() }

func (t *task) published() (all []publication) {
	for i, port := range t.group.Ports {
		bound, _ := netip.ParseAddr(port.HostIP)
		hidden := port.Private || port.HostIP != "" && (!bound.Is4() || bound.IsLoopback())
		if t.Started && t.outside(i) != 0 && !hidden {
			port.Protocol = cmp.Or(port.Protocol, schemas.TCP)
			if port.HostIP != "" || len(t.Lines) == 0 {
				all = append(all, publication{port.Span(t.outside(i)), t, i})
				continue
			}
			for _, line := range t.Lines {
				port.HostIP = line.String()
				all = append(all, publication{port.Span(t.outside(i)), t, i})
			}
		}
	}
	return all
}

func (n *node) published() (all []publication) {
	for _, t := range n.tasks {
		all = append(all, t.published()...)
	}
	return all
}

// beside reports whether two nodes are routed and share a LAN, and so have routes to each other's tasks.
func (n *node) beside(other *node) bool {
	reaches := func(a, b *node) bool { return netip.PrefixFrom(a.Speaker.Addr(), a.LANBits).Contains(b.Speaker.Addr()) }
	return n != nil && reaches(n, other) && reaches(other, n)
}

// lan is the address by which the site knows the node, if it has any.
func (n *node) lan() netip.Addr {
	if n.Speaker.IsValid() || len(n.Addresses) == 0 {
		return n.Speaker.Addr()
	}
	return n.Addresses[0]
}
