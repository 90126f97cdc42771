package nodenet

import (
	"encoding/binary"
	"maps"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/schemas"
)

var (
	loopback  = netip.MustParsePrefix("127.0.0.0/8")
	linkLocal = netip.MustParsePrefix("169.254.0.0/16")
)

// under matches the addresses of a prefix of whole bytes.
func (f field) under(prefix netip.Prefix) clause {
	mask := make([]byte, 4)
	copy(mask, slices.Repeat([]byte{0xff}, prefix.Bits()/8))
	return clause{f(first), masked(mask, make([]byte, 4)), equals(prefix.Addr().AsSlice())}
}

// firewall builds a node's ruleset.
type firewall struct {
	*ruleset
	*network
	plan netpolicy.Plan

	fromTask, toTask clause
	// The names of sets: the node's blocks, the site's, and each task's link with its address.
	own, site, links string
}

// policyRules is the part of the ruleset that depends on the plan alone.
func (n *network) policyRules(plan netpolicy.Plan, salt string) firewall {
	f := firewall{
		ruleset: &ruleset{salt: salt, chains: map[string]*chain{}, sets: map[string]set{}}, network: n, plan: plan,
		fromTask: inLink.is([]byte(n.owner.links())), toTask: outLink.is([]byte(n.owner.links())),
	}
	f.own, f.site = f.intervals("own", nftables.TypeIPAddr, blockRuns(plan.Own)), f.intervals("site", nftables.TypeIPAddr, blockRuns(plan.Own, plan.Others))
	links := set{key: nftables.MustConcatSetType(nftables.TypeIFName, nftables.TypeIPAddr)}
	for _, address := range planned(plan) {
		links.elements = append(append(links.elements, nameBytes(n.owner.link(address))...), address.AsSlice()...)
	}
	f.links = f.set("links", links)
	f.guard()
	f.forward()
	f.machine()
	f.groups()
	f.arrive()
	return f
}

// withTasks returns the whole ruleset, and leaves f as it is.
func (f firewall) withTasks(tasks []Task) *ruleset {
	f.ruleset = &ruleset{salt: f.salt, chains: maps.Clone(f.chains), sets: maps.Clone(f.sets)}
	f.publish(tasks)
	f.chooseLines(tasks)
	f.leave(tasks)
	// A link that is named like Docker's is closed from the first, and another once it has been seen.
	containers := f.chain("containers")
	for _, name := range f.bridges.open {
		containers.add(outLink.named(name), back)
	}
	for _, prefix := range []string{"docker", bridgePrefix} {
		containers.add(outLink.is([]byte(prefix)), drop)
	}
	for _, name := range f.bridges.closed {
		containers.add(outLink.named(name), drop)
	}
	notes := f.chain("notes")
	for _, name := range slices.Sorted(maps.Keys(f.machineState.Sysctls)) {
		notes.note(sysctlNote(name, f.machineState.Sysctls[name]), back)
	}
	return f.ruleset
}

// planned lists, in order, the addresses that a plan has rules for.
func planned(plan netpolicy.Plan) []netip.Addr {
	var addresses []netip.Addr
	for _, group := range plan.Groups {
		addresses = append(addresses, group.Addresses...)
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}

// guard drops forged packets before they can touch a tracked connection.
func (f firewall) guard() {
	task := f.chain("guard_task")
	task.add(ipv4, destination.under(loopback), drop)
	task.add(ipv4, paired(inLink, source, f.links), accept)
	task.add(drop)

	c := f.hooked("guard", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, *nftables.ChainPriorityRaw-10)
	c.add(f.fromTask, goTo("guard_task"))
	c.add(inLink.named("lo"), accept)
	c.add(ipv4, source.between(netpolicy.Gateway.AsSlice(), netpolicy.Self.AsSlice()), drop)
	for _, own := range fromBlocks(f.own, f.plan.Own) {
		c.add(ipv4, own, drop)
	}
	for _, site := range fromBlocks(f.site, f.plan.Own, f.plan.Others) {
		c.add(ipv4, site, astray, drop)
	}
}

// fromBlocks returns tests of which one matches a source in the blocks, which are also in a set.
// Every packet meets them, and a few comparisons cost less than a lookup.
func fromBlocks(set string, blocks ...[]netip.Prefix) []clause {
	const few = 3
	runs := blockRuns(blocks...)
	if len(runs) > few {
		return []clause{source.in(set)}
	}
	var tests []clause
	for _, r := range runs {
		tests = append(tests, source.between(binary.BigEndian.AppendUint32(nil, r.low), binary.BigEndian.AppendUint32(nil, r.high)))
	}
	return tests
}

func (f firewall) forward() {
	c := f.hooked("forward", nftables.ChainTypeFilter, nftables.ChainHookForward, *nftables.ChainPriorityFilter-10)
	c.add(established, accept)
	c.add(related, goTo("related"))
	c.add(f.fromTask, jump("sending"))
	c.add(f.toTask, goTo("receiving"))
	c.add(ipv4, destination.in(f.own), drop)

	sending := f.chain("sending")
	sending.add(invalid, drop)
	sending.add(ipv4, paired(inLink, destination, f.links), marking(markSent|markReceived), accept)
	sending.add(ipv4, destination.under(linkLocal), drop)
	sending.add(jump("closed"))
	sending.add(jump("egress"))
	sending.add(marking(markSent))

	var hosts []netip.Addr
	for _, host := range f.plan.Hosts {
		hosts = append(hosts, host.Address)
	}
	closed := f.chain("closed")
	closed.add(mark.has(markPublished), redirected, back)
	closed.add(mark.bits(markPublished, 0), ipv4, destination.in(f.addresses("hosts", hosts)), drop)
	closed.add(goTo("containers"))

	// An ICMP error counts as related to whichever connection it quotes. A task may speak only of its own.
	telling := f.chain("related")
	for _, end := range []field{caller, callee} {
		telling.add(ipv4, paired(inLink, end, f.links), accept)
	}
	telling.add(f.fromTask, drop)
	telling.add(accept)

	receiving := f.chain("receiving")
	receiving.add(invalid, drop)
	receiving.add(jump("ingress"))
	receiving.add(marking(markReceived))
}

// machine keeps tasks from the machine's own ports, and all others from the resolver.
func (f firewall) machine() {
	task := f.chain("input_task")
	in := f.hooked("input", nftables.ChainTypeFilter, nftables.ChainHookInput, *nftables.ChainPriorityFilter-10)
	in.add(established, accept)
	in.add(related, goTo("related"))
	in.add(f.fromTask, goTo("input_task"))
	in.add(inLink.is([]byte(linkMark)), accept) // its own node's table decides
	for _, protocol := range protocols {
		resolver := slices.Concat(ipv4, destination.at(netpolicy.Gateway), destinationPort.ports(protocol, f.ResolverPort, f.ResolverPort))
		in.add(resolver, drop)
		task.add(resolver, redirected, marking(markSent), accept)
	}
	// Tasks of other machines come with their own addresses.
	in.add(ipv4, source.in(f.site), mark.bits(markPublished, 0), drop)
	task.add(invalid, drop)
	task.add(mark.bits(markPublished, 0), drop)
	task.add(jump("egress"))
	task.add(marking(markSent))

	// While the agent is away its resolver is silent. A refusal would end a lookup that a retry could save.
	const portUnreachable, reset = "\x03\x03", 0x04
	out := f.chain("output_task")
	fromGateway := slices.Concat(ipv4, source.at(netpolicy.Gateway))
	out.add(fromGateway, transport.is([]byte{unix.IPPROTO_ICMP}), sourcePort.is([]byte(portUnreachable)), drop)
	out.add(fromGateway, sourcePort.ports(schemas.TCP, f.ResolverPort, f.ResolverPort),
		clause{header(expr.PayloadBaseTransportHeader, 13, 1)(first), masked([]byte{reset}, []byte{0}), differs([]byte{0})}, drop)
	f.hooked("output", nftables.ChainTypeFilter, nftables.ChainHookOutput, *nftables.ChainPriorityFilter-10).add(f.toTask, goTo("output_task"))
}

// groups makes the chains "ingress" and "egress", which return what they allow and drop the rest.
func (f firewall) groups() {
	ingress, egress := f.chain("ingress"), f.chain("egress")
	for _, group := range f.plan.Groups {
		members := f.addresses("group", group.Addresses)
		ingress.add(ipv4, destination.in(members), goTo(f.allowing("from_", source, group.Ingress, group.Public)))
		egress.add(ipv4, source.in(members), goTo(f.allowing("to_", destination, group.Egress, false)))
	}
	ingress.add(drop)
	egress.add(drop)
}

func (f firewall) allowing(prefix string, peer field, allows []netpolicy.Allow, public bool) string {
	c := &chain{}
	if public {
		c.add(mark.has(markPublished), back)
	}
	for _, allow := range allows {
		tests := []clause{nil}
		if len(allow.Ports) > 0 {
			tests = f.ports(allow.Ports)
		}
		peers := f.peers(peer, allow.Peers)
		for _, ports := range tests {
			c.add(ipv4, peers, ports, back)
		}
	}
	c.add(drop)
	return f.shared(prefix, c)
}
