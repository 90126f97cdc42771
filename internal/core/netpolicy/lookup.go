package netpolicy

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// Domain ends the full name of every app and Service.
const Domain = "svc.cluster.local"

// Answer is what a name means to one task. The names in it have no final dot.
type Answer struct {
	// Found is set if the name is the site's, even if it has no ready task.
	Found bool
	// Doubtful is set for the short form of another tenant's name, which is a public name too if that tenant is named like a top-level domain.
	Doubtful  bool
	Addresses []netip.Addr
	CNAME     string
	Services  []SRV
	// Names answers the reverse of an address.
	Names []string
}

// SRV is a port of one task.
type SRV struct {
	Target string
	Port   int
}

// query is one Lookup, within one tenant.
type query struct {
	asker  *task
	tenant *tenant
	ready  func(netip.Addr) bool
}

// member is a task that a name stands for, and the Service by which it does, if any.
type member struct {
	*task
	service *service
}

// Lookup answers the task at an address. The name is in lower case, without the final dot.
func (s *Site) Lookup(from netip.Addr, name string, ready func(netip.Addr) bool) Answer {
	asker := s.taskAt(from)
	if asker == nil {
		return Answer{}
	}
	q := query{asker, asker.group.tenant, ready}
	if reversed, isReverse := strings.CutSuffix(name, ".in-addr.arpa"); isReverse {
		return s.reverse(q, reversed)
	}
	if answer := q.relative(name); answer.Found {
		return answer
	}
	short := strings.TrimSuffix(strings.TrimSuffix(name, "."+Domain), ".svc")
	// A tenant may itself be called svc.
	for _, qualified := range slices.Compact([]string{strings.TrimSuffix(name, "."+Domain), short, name}) {
		if dot := strings.LastIndexByte(qualified, '.'); dot >= 0 && s.tenants[qualified[dot+1:]] != nil {
			q.tenant = s.tenants[qualified[dot+1:]]
			if answer := q.relative(qualified[:dot]); answer.Found {
				answer.Doubtful = q.foreign() && qualified == name
				return answer
			}
		}
	}
	return Answer{}
}

func (q query) foreign() bool { return q.tenant != q.asker.group.tenant }

// relative answers NAME, TASK.NAME or _PORT._PROTOCOL.NAME.
func (q query) relative(name string) Answer {
	if members, cname, found := q.members(name); found {
		answer := q.answer(members, name, nil)
		answer.CNAME = cname
		return answer
	}
	first, rest, _ := strings.Cut(name, ".")
	second, owner, _ := strings.Cut(rest, ".")
	if port, isPort := strings.CutPrefix(first, "_"); isPort && (second == "_tcp" || second == "_udp") {
		members, _, found := q.members(owner)
		answer := q.answer(members, owner, &portName{port, schemas.Protocol(strings.ToUpper(second[1:]))})
		return Answer{Found: found, Services: answer.Services}
	}
	members, _, _ := q.members(rest)
	if members = slices.DeleteFunc(members, func(m member) bool { return first != m.label() && first != dashed(m.reachedAt()) }); len(members) == 0 {
		return Answer{}
	}
	return q.answer(members, rest, nil)
}

// members has the tasks of a name. Of another tenant's it has only those that let the asker in.
func (q query) members(name string) (members []member, cname string, found bool) {
	services := q.tenant.named[name]
	if q.foreign() {
		services = slices.DeleteFunc(slices.Clone(services), func(s *service) bool { return s.Name != name || s.ExternalName != "" })
	}
	for _, s := range services {
		if s.ExternalName != "" {
			return nil, s.ExternalName, true
		}
	}
	outranked := slices.ContainsFunc(q.tenant.named[name], func(s *service) bool { return s.Name == name })
	found = len(services) > 0
	for _, g := range q.tenant.groups {
		var by *service
		if i := slices.IndexFunc(services, func(s *service) bool { return s.selects(g) }); i >= 0 {
			by = services[i]
		} else if outranked || g.App != name {
			continue
		}
		found = true
		// Those of a group that have addresses all have the same policies.
		welcome, asked := !q.foreign(), !q.foreign()
		for i := range g.tasks {
			t := &g.tasks[i]
			if t.number != 0 && !asked {
				welcome, asked = t.welcomes(q.asker), true
			}
			if t.number != 0 && welcome || t.number == 0 && t.reachedAt().IsValid() && (!q.foreign() || t.welcomes(q.asker)) {
				members = append(members, member{t, by})
			}
		}
	}
	return members, "", len(members) > 0 || found && !q.foreign()
}

// answer has the ready members, each with the port of some name or else its first.
func (q query) answer(members []member, name string, port *portName) Answer {
	answer := Answer{Found: true}
	for _, m := range members {
		// Only the nodes' routes say who is ready, and a task without an address has none.
		ready := m.number == 0 && (m.Started || len(m.group.Ports) == 0) || m.number != 0 && q.ready(m.Address)
		if !ready && (m.service == nil || !m.service.PublishNotReadyAddresses) {
			continue
		}
		address := m.reachedAt()
		if m.task == q.asker && m.service != nil && len(m.aliases(m.group.translated())) > 0 && slices.ContainsFunc(m.service.Ports, translates) {
			address = Self
		}
		answer.Addresses = append(answer.Addresses, address)
		if number := m.port(port); number != 0 {
			answer.Services = append(answer.Services, SRV{m.fullName(name), number})
		}
	}
	slices.SortFunc(answer.Addresses, netip.Addr.Compare)
	slices.SortFunc(answer.Services, func(a, b SRV) int { return cmp.Or(cmp.Compare(a.Target, b.Target), cmp.Compare(a.Port, b.Port)) })
	answer.Addresses, answer.Services = slices.Compact(answer.Addresses), slices.Compact(answer.Services)
	return answer
}

// port is where the task listens for its Service's port of some name or, without a Service, its own. It is 0 if there is none.
func (m member) port(name *portName) int {
	if m.service != nil && len(m.service.Ports) > 0 {
		for _, port := range m.service.Ports {
			if name == nil || *name == (portName{port.Name, cmp.Or(port.Protocol, schemas.TCP)}) {
				return m.target(port)
			}
		}
		return 0
	}
	for i, port := range m.group.Ports {
		if name == nil || *name == (portName{port.Name, cmp.Or(port.Protocol, schemas.TCP)}) {
			return m.inside(i)
		}
	}
	return 0
}

// reverse names a task that lets the asker in, or is of its tenant.
func (s *Site) reverse(q query, reversed string) Answer {
	parts := strings.Split(reversed, ".")
	slices.Reverse(parts)
	address, _ := netip.ParseAddr(strings.Join(parts, "."))
	t := s.taskAt(address)
	if address == Self {
		t = q.asker
	}
	if t == nil || t.group.tenant != q.tenant && !t.welcomes(q.asker) {
		return Answer{}
	}
	// A Service of the app's name may stand for other tasks, so one that selects this task is preferred.
	name, services := t.group.App, t.group.tenant.services
	if i := slices.IndexFunc(services, func(s *service) bool { return s.selects(t.group) }); i >= 0 && !slices.ContainsFunc(services, func(s *service) bool { return s.Name == name && s.selects(t.group) }) {
		name = services[i].Name
	}
	return Answer{Found: true, Names: []string{t.fullName(name)}}
}

// welcomes reports whether t lets another task in on any port, at the address that its names give.
func (t *task) welcomes(sender *task) bool {
	if t.number != 0 {
		return !end{t.Address, t}.admits(end{sender.Address, sender}, false).Ports.Empty()
	}
	return slices.ContainsFunc(t.published(), func(p publication) bool { return p.at(t.reachedAt()) })
}

// reachedAt is the task's address or, if it has none, its node's. It is unset if the node maps the task's ports to others.
func (t *task) reachedAt() netip.Addr {
	if t.number != 0 {
		return t.Address
	}
	for i := range t.group.Ports {
		if t.inside(i) != t.outside(i) {
			return netip.Addr{}
		}
	}
	return t.node.lan()
}

// label is the task's own name within its app's, or a Service's.
func (t *task) label() string {
	if label := t.group.App + "-" + strconv.Itoa(t.Slot); len(label) <= schemas.MaxNameLength {
		return label
	}
	return dashed(t.reachedAt())
}

func (t *task) fullName(within string) string {
	return t.label() + "." + within + "." + t.group.tenant.name + "." + Domain
}

func dashed(address netip.Addr) string { return strings.ReplaceAll(address.String(), ".", "-") }
