package netpolicy

import (
	"net/netip"
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

// Basis is what decides one end of a connection.
type Basis int

// The bases. Those before Policies refuse everything, and those after it allow everything.
const (
	// Stranger is the default for whoever is not of the receiver's tenant.
	Stranger Basis = iota
	// NodeService is a port of a node that no task publishes.
	NodeService
	LinkLocal
	// Vacant is an address in a node's blocks that no task has.
	Vacant
	Policies
	OwnTenant
	// Public is the default for a published port, and Outbound that for what a task sends.
	Public
	Outbound
	// Local is a task that reaches itself, or a node its own task.
	Local
	Resolver
	// Unguarded is an end that is no task with an address, so that no firewall of Skerry's speaks for it.
	Unguarded
)

// Ruling is what the firewall at one end says.
type Ruling struct {
	Basis Basis
	// Policies has those that govern that end, and Rules those of theirs that match the other.
	Policies []string
	Rules    []Rule
	Ports    Ports
}

// Rule is one of a policy's, by its index, with the ports that it opens.
type Rule struct {
	Policy string
	Index  int
	Ports  Ports
}

// Way is some ports of an address that lead to the same place. All its ports are those that the sender dials.
type Way struct {
	Ports Ports
	// Shift is what is added to a port by the time that it arrives.
	Shift     int
	Published bool
	// Tenant, App and Task are the receiver's, if that is a task.
	Tenant, App, Task string
	Egress, Ingress   Ruling
}

// Open is the ports on which both ends allow a connection.
func (w *Way) Open() Ports { return w.Egress.Ports.And(w.Ingress.Ports) }

// end is one end of a connection, with its task if it has the address to itself.
type end struct {
	address netip.Addr
	task    *task
}

// Check says who may reach whom, from the policies and not from any Plan. Each port is in one of its Ways.
func (s *Site) Check(from, to netip.Addr) []Way {
	sender, receiver := end{from, s.taskAt(from)}, end{to, s.taskAt(to)}
	var ways []Way
	rest := AllPorts
	add := func(way Way) {
		if way.Ports = way.Ports.And(rest); !way.Ports.Empty() {
			way.Egress, way.Ingress, rest = way.Egress.within(way.Ports, 0), way.Ingress.within(way.Ports, 0), rest.Without(way.Ports)
			ways = append(ways, way)
		}
	}
	egress, ingress := plainly(Unguarded), plainly(Unguarded)
	hosts := slices.DeleteFunc(slices.Clone(s.nodes), func(n *node) bool { return !slices.Contains(n.Addresses, to) })
	switch {
	case receiver.task != nil:
		plain := direct(sender, receiver)
		for _, alias := range receiver.task.aliases(receiver.task.group.translated()) {
			if sender.task != nil && sender != receiver {
				add(plain.through(PortsOf(alias.Protocol, alias.Port, alias.Port), alias.Target-alias.Port))
			}
		}
		add(plain)
		return ways
	case slices.ContainsFunc(s.nodes, func(n *node) bool {
		return slices.ContainsFunc(n.Blocks, func(b netip.Prefix) bool { return b.Contains(to) })
	}):
		egress, ingress = sender.rules(schemas.Egress, receiver), plainly(Vacant)
	case sender.task != nil && to.IsLinkLocalUnicast():
		if egress = plainly(LinkLocal); to == Gateway {
			add(Way{Ports: PortsOf(schemas.TCP, 53, 53).Or(PortsOf(schemas.UDP, 53, 53)), Egress: plainly(Resolver), Ingress: ingress})
		}
	case len(hosts) > 0:
		for _, n := range hosts {
			for _, p := range n.published() {
				if p.at(to) {
					add(published(sender, to, p))
				}
			}
		}
		if sender.task != nil {
			egress = plainly(NodeService)
		}
	default:
		egress = sender.rules(schemas.Egress, receiver)
	}
	add(Way{Ports: rest, Egress: egress, Ingress: ingress})
	return ways
}

// direct is the way to a task's own address.
func direct(sender, receiver end) Way {
	way := receiver.task.way(AllPorts)
	if way.Egress, way.Ingress = plainly(Local), plainly(Local); sender != receiver {
		way.Egress, way.Ingress = sender.rules(schemas.Egress, receiver), receiver.admits(sender, false)
	}
	return way
}

// published is a way by a node's address. The sender's node knows where that leads only if it is that node.
func published(sender end, at netip.Addr, p publication) Way {
	way := p.task.way(p.ports())
	way.Published, way.Egress, way.Ingress = true, sender.rules(schemas.Egress, end{address: at}), plainly(Unguarded)
	if p.task.number == 0 {
		return way
	}
	receiver := end{p.task.Address, p.task}
	way.Shift = p.task.inside(p.port) - p.First
	switch {
	case sender.task == nil:
	case sender.task.node == p.task.node:
		way.Egress = sender.rules(schemas.Egress, receiver).within(way.Ports, way.Shift)
	case at != p.task.node.Speaker.Addr() || !sender.task.node.beside(p.task.node):
		sender = end{address: sender.task.node.lan()}
	}
	way.Ingress = receiver.admits(sender, true).within(way.Ports, way.Shift)
	return way
}

func (t *task) way(ports Ports) Way {
	return Way{Ports: ports, Tenant: t.group.tenant.name, App: t.group.App, Task: t.ID}
}

func (w Way) through(dialled Ports, shift int) Way {
	w.Ports, w.Shift, w.Egress, w.Ingress = dialled, shift, w.Egress.within(dialled, shift), w.Ingress.within(dialled, shift)
	return w
}

func plainly(basis Basis) Ruling {
	if basis > Policies {
		return Ruling{Basis: basis, Ports: AllPorts}
	}
	return Ruling{Basis: basis}
}

// within narrows a ruling to some dialled ports, which it judges as they are once shifted.
func (r Ruling) within(dialled Ports, shift int) Ruling {
	narrow := func(ports Ports) Ports { return ports.Shifted(-shift).And(dialled) }
	narrowed := Ruling{Basis: r.Basis, Policies: r.Policies, Ports: narrow(r.Ports)}
	for _, rule := range r.Rules {
		if rule.Ports = narrow(rule.Ports); !rule.Ports.Empty() {
			narrowed.Rules = append(narrowed.Rules, rule)
		}
	}
	return narrowed
}

func (e end) admits(sender end, public bool) Ruling {
	switch ruling := e.rules(schemas.Ingress, sender); {
	case slices.Contains(e.task.node.Addresses, sender.address):
		return plainly(Local)
	case ruling.Basis == Policies:
		return ruling
	case sender.task != nil && sender.task.group.tenant == e.task.group.tenant:
		return plainly(OwnTenant)
	case public:
		return plainly(Public)
	}
	return plainly(Stranger)
}

// rules is what e's policies say of the other end. If none governs the direction, it is the default for sending.
func (e end) rules(direction schemas.PolicyType, other end) Ruling {
	if e.task == nil {
		return plainly(Unguarded)
	}
	ruling, receiver := Ruling{Basis: Policies}, other.task
	if direction == schemas.Ingress {
		receiver = e.task
	}
	var open []span
	for _, p := range e.task.group.policies() {
		rules, governs := p.rules[direction]
		if governs {
			ruling.Policies = append(ruling.Policies, p.name)
		}
		for i, r := range rules {
			if other.within(r.blocks) || other.task != nil && r.selects(other.task.group) {
				ports := r.portsAt(receiver)
				ruling.Rules, open = append(ruling.Rules, Rule{p.name, i, ports}), append(open, ports.spans...)
			}
		}
	}
	if ruling.Ports = (Ports{merged(open)}); ruling.Policies == nil {
		return plainly(Outbound)
	}
	return ruling
}

func (e end) within(blocks spans) bool {
	return e.address.Is4() && slices.ContainsFunc(blocks, func(s span) bool { return s.first <= number(e.address) && number(e.address) <= s.last })
}
