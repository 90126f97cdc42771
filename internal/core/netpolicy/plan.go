// Package netpolicy turns a site's network into what each node enforces and answers, and says who may reach whom.
package netpolicy

import (
	"net/netip"

	"github.com/skerry-edge/skerry/schemas"
)

// Every task has Gateway as its router and its resolver. A name stands for Self where a task
// must reach itself through one of the Aliases, which it would not by its own address.
var (
	Gateway = netip.AddrFrom4([4]byte{169, 254, 1, 1})
	Self    = netip.AddrFrom4([4]byte{169, 254, 1, 2})
)

// Plan is what one node's firewall enforces on new connections, after their addresses have been translated.
//
// Whatever it says, a task sends only from its own address, reaches its resolver, and reaches no other
// link-local address, and of the Hosts only what is Published. An own address that no Group has neither sends nor receives.
type Plan struct {
	// Own has the node's blocks, and Others those of the rest of its site.
	Own, Others []netip.Prefix
	// Hosts has the addresses of the site's nodes, each once.
	Hosts []Host
	// Published has the ports of the node's tasks that have no address, at any of the machine's.
	Published []schemas.PortSpan
	// Tasks has the addresses of all the site's, in order.
	Tasks   []netip.Addr
	Groups  []Group
	Aliases []Alias
	// Closed has the tenants whose policies come to over MaxEntries. The tasks that those select are allowed nothing.
	Closed []string
}

// Host is an address of a node.
type Host struct {
	Address   netip.Addr
	Published []schemas.PortSpan
	// Routed is set where a routed node of the same LAN speaks. A task keeps its address on the way there, and takes its node's on the way to any other.
	Routed bool
}

// Group is those of the node's tasks that have the same rules.
type Group struct {
	Addresses       []netip.Addr
	Ingress, Egress []Allow
	// Public lets anyone in who comes by a published port.
	Public bool
}

// Allow lets through what matches both its lists.
type Allow struct {
	// Peers are the other end. They are in order, and neither overlap nor touch. It is never empty.
	Peers []Range
	// Ports are the receiver's, and have no IP. With none, any protocol and port match.
	Ports []schemas.PortSpan
}

// Range is the IPv4 addresses from First to Last, both included.
type Range struct{ First, Last netip.Addr }

// Anyone is every address.
var Anyone = Range{netip.IPv4Unspecified(), netip.AddrFrom4([4]byte{255, 255, 255, 255})}

// Alias sends what the node's tasks address to a Port of any task in the site to its Target.
type Alias struct {
	Address      netip.Addr
	Protocol     schemas.Protocol
	Port, Target int
}
