package nodenet

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/schemas"
)

const dnsPort = 53

// arrive decides where a new connection goes. It comes before Docker's own translation.
func (f firewall) arrive() {
	in := f.hooked("arrive", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, *nftables.ChainPriorityNATDest-10)
	in.add(f.fromTask, jump("arrive_task"))
	in.add(ipv4, destination.under(loopback), accept)
	in.add(ipv4, destination.under(linkLocal), accept)
	in.add(jump("line_in"))
	in.add(jump("published"))
	// These are the only ports of the machine itself that are open to tasks, whichever node's they are.
	f.markPublished(in, toMachine, f.plan.Published)
	in.add(f.fromTask, jump("line_out"))
	local := f.hooked("arrive_local", nftables.ChainTypeNAT, nftables.ChainHookOutput, *nftables.ChainPriorityNATDest-10)
	local.add(ipv4, destination.under(linkLocal), accept)
	local.add(jump("published"))

	task := f.chain("arrive_task")
	for _, protocol := range protocols {
		task.add(ipv4, destination.at(netpolicy.Gateway), destinationPort.ports(protocol, dnsPort, dnsPort), redirect(destination, toPort(f.ResolverPort)))
	}
	f.aliases(task)
	task.add(ipv4, destination.at(netpolicy.Self), redirect(source, nil))
	task.add(ipv4, destination.under(linkLocal), back)
	task.add(ipv4, destination.in(f.site), back)
	// Another node may claim an address that this machine has too.
	task.add(toMachine, back)
	for _, host := range f.plan.Hosts {
		f.markPublished(task, destination.at(host.Address), host.Published)
	}
}

// markPublished marks what goes to one of the spans, at an address that where matches.
func (f firewall) markPublished(c *chain, where clause, spans []schemas.PortSpan) {
	byAddress := map[string][]schemas.PortSpan{}
	for _, span := range spans {
		byAddress[span.IP] = append(byAddress[span.IP], span)
	}
	for _, ip := range slices.Sorted(maps.Keys(byAddress)) {
		var narrowed clause
		if address, err := netip.ParseAddr(ip); err == nil && address.Is4() {
			narrowed = destination.at(address)
		} else if ip != "" {
			continue
		}
		for _, ports := range f.ports(byAddress[ip]) {
			c.add(ipv4, where, narrowed, ports, marking(markPublished), back)
		}
	}
}

// aliases has two rules for each translation of a port, however many tasks it is for.
func (f firewall) aliases(c *chain) {
	addresses := map[netpolicy.Alias][]netip.Addr{}
	for _, alias := range f.plan.Aliases {
		kind := netpolicy.Alias{Protocol: alias.Protocol, Port: alias.Port, Target: alias.Target}
		addresses[kind] = append(addresses[kind], alias.Address)
	}
	for _, kind := range slices.SortedFunc(maps.Keys(addresses), func(a, b netpolicy.Alias) int {
		return cmp.Or(cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Target, b.Target))
	}) {
		tasks, port := f.addresses("alias", addresses[kind]), destinationPort.ports(kind.Protocol, kind.Port, kind.Port)
		c.add(ipv4, port, destination.in(tasks), redirect(destination, toPort(kind.Target)))
		c.add(ipv4, port, destination.at(netpolicy.Self), source.in(tasks), redirect(source, toPort(kind.Target)))
	}
}

// publish has one rule for each span, or with ISPs one for each of their addresses.
func (f firewall) publish(tasks []Task) {
	c := f.chain("published")
	for _, task := range tasks {
		for _, port := range task.Ports {
			inside := f.insidePort(port)
			for _, span := range f.spansOf(task, port) {
				where := toMachine
				if address, err := netip.ParseAddr(span.IP); err == nil && f.isPublic(address) {
					where = destination.at(address)
				} else if err == nil {
					where = slices.Concat(destination.at(address), toMachine)
				}
				c.note(portNote(span), ipv4, destinationPort.ports(span.Protocol, span.First, span.Last), where,
					marking(markPublished), redirect(constant(task.Address.AsSlice()), inside))
			}
		}
	}
}

func (f firewall) insidePort(port Port) clause {
	switch port.First {
	case port.Inside:
		return nil
	case port.Last:
		return toPort(port.Inside)
	}
	// nftables cannot add to a port.
	shift := set{key: nftables.TypeInetService, value: nftables.TypeInetService}
	for i := range port.Last - port.First + 1 {
		shift.elements = append(append(shift.elements, portBytes(port.First+i)...), portBytes(port.Inside+i)...)
	}
	return clause{destinationPort(second), &expr.Lookup{SourceRegister: second, DestRegister: second, IsDestRegSet: true, SetName: f.set("shift", shift)}}
}

// chooseLines marks connections with their line, and then their packets, which routing rules act on.
func (f firewall) chooseLines(tasks []Task) {
	in, out := f.chain("line_in"), f.chain("line_out")
	if len(f.machineState.Slots) == 0 {
		return
	}
	choose := func(line Line) clause {
		return slices.Concat(marking(uint32(f.machineState.Slots[line.ISP])<<slotShift), back)
	}
	out.add(ipv4, destination.in(f.site), back)
	out.add(mark.has(markPublished), back)
	out.add(toMachine, back)
	var spans []schemas.PortSpan
	for _, task := range tasks {
		if line := f.lineOut(task); line.Device != "" {
			out.add(ipv4, source.at(task.Address), choose(line))
		}
		for _, port := range task.Ports {
			spans = append(spans, port.PortSpan)
		}
	}
	in.add(ipv4, source.in(f.site), back)
	for _, line := range f.Lines {
		if line.Device == "" {
			continue
		}
		where := toMachine
		if line.Local.IsValid() && slices.ContainsFunc(f.Lines, func(other Line) bool { return other.Device == line.Device && other != line }) {
			where = destination.at(line.Local)
		}
		for _, ports := range f.ports(spans) {
			in.add(ipv4, inLink.named(line.Device), ports, where, choose(line))
		}
	}

	steer := slices.Concat(mark.has(markLine),
		clause{mark(first), masked(native(markLine|markPublished), native(0)), &expr.Meta{Key: expr.MetaKeyMARK, Register: first, SourceRegister: true}})
	f.hooked("steer", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, *nftables.ChainPriorityNATDest+10).add(f.fromTask, steer)
	// The machine's own errors about a connection, such as that a packet is too large, go back the same way.
	f.hooked("steer_errors", nftables.ChainTypeRoute, nftables.ChainHookOutput, *nftables.ChainPriorityMangle).
		add(related, mark.has(markPublished), connection(expr.CtKeyDIRECTION).is([]byte{replying}), steer)
}

// leave gives a new connection the source that its answers can return to.
func (f firewall) leave(tasks []Task) {
	c := f.hooked("leave", nftables.ChainTypeNAT, nftables.ChainHookPostrouting, *nftables.ChainPriorityNATSource-10)
	var anyPort schemas.PortRange
	c.add(f.toTask, fromMachine, marking(markReceived))
	c.add(f.toTask, ipv4, source.under(loopback), disguise(netpolicy.Gateway, anyPort))
	c.add(ipv4, paired(outLink, source, f.links), disguise(netpolicy.Self, anyPort))
	c.add(ipv4, source.in(f.own), destination.outside(f.site), goTo("leave_site"))

	out := f.chain("leave_site")
	out.add(mark.has(markPublished), redirected, accept)
	var routed []netip.Addr
	for _, host := range f.plan.Hosts {
		if host.Routed {
			routed = append(routed, host.Address)
		}
	}
	out.add(ipv4, destination.in(f.addresses("routed", routed)), accept)

	// A task that could send from any port of the machine would get what its peer sends to another's.
	// So it keeps those that it has published at the address that it leaves from, and otherwise has ephemeral ones.
	ephemeral := ephemeralPorts()
	hide := func(who clause, address netip.Addr, task Task) {
		for _, port := range task.Ports {
			there := func(span schemas.PortSpan) bool { return span.IP == "" || span.IP == address.String() }
			if port.Inside == port.First && slices.ContainsFunc(f.spansOf(task, port), there) {
				out.add(ipv4, who, sourcePort.ports(port.Protocol, port.First, port.Last), disguise(address, anyPort))
			}
		}
	}
	hideRest := func(who clause, address netip.Addr) {
		for _, protocol := range protocols {
			out.add(ipv4, who, carries(protocol), disguise(address, ephemeral))
		}
		out.add(ipv4, who, disguise(address, anyPort))
	}
	for _, task := range tasks {
		if line := f.lineOut(task); line.Device != "" && line.Local.IsValid() {
			onLine := slices.Concat(source.at(task.Address), outLink.named(line.Device))
			hide(onLine, line.Local, task)
			hideRest(onLine, line.Local)
		}
		hide(source.at(task.Address), netip.Addr{}, task)
	}
	hideRest(nil, netip.Addr{})
}
