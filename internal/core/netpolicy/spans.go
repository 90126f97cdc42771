package netpolicy

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

// span is the numbers from first to last, which stand for addresses or for ports.
type span struct{ first, last int64 }

// spans are in order, and neither overlap nor touch. None is changed once it is made.
type spans []span

// merged puts some spans in order, in place.
func merged(list []span) spans {
	slices.SortFunc(list, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	all := spans(list[:0])
	for _, next := range list {
		all = all.then(next)
	}
	return slices.Clip(all)
}

// then appends a span that starts no earlier than the last.
func (s spans) then(next span) spans {
	if end := len(s) - 1; end >= 0 && next.first <= s[end].last+1 {
		s[end].last = max(s[end].last, next.last)
		return s
	}
	return append(s, next)
}

func (s spans) or(other spans) spans { return merged(slices.Concat(s, other)) }

func (s spans) and(other spans) (both spans) {
	for len(s) > 0 && len(other) > 0 {
		if first, last := max(s[0].first, other[0].first), min(s[0].last, other[0].last); first <= last {
			both = append(both, span{first, last})
		}
		if s[0].last < other[0].last {
			s = s[1:]
		} else {
			other = other[1:]
		}
	}
	return both
}

func (s spans) without(other spans) spans {
	var gaps spans
	var next int64
	for _, taken := range other {
		gaps, next = append(gaps, span{next, taken.first - 1}), taken.last+1
	}
	return s.and(append(gaps, span{next, everyAddress[0].last}))
}

var everyAddress = spans{{0, 1<<32 - 1}}

func number(address netip.Addr) int64 {
	bytes := address.As4()
	return int64(binary.BigEndian.Uint32(bytes[:]))
}

func addressOf(n int64) netip.Addr {
	return netip.AddrFrom4([4]byte{byte(n >> 24), byte(n >> 16), byte(n >> 8), byte(n)})
}

func (s spans) ranges() []Range {
	ranges := make([]Range, len(s))
	for i, each := range s {
		ranges[i] = Range{addressOf(each.first), addressOf(each.last)}
	}
	return ranges
}

// Ports is a set of ports. It numbers TCP's, then UDP's, and then has one for all other protocols.
type Ports struct{ spans spans }

const (
	lastPort = 65535
	portless = 2*lastPort + 1
)

// AllPorts is every port of every protocol.
var AllPorts = Ports{spans{{1, portless}}}

// PortsOf is the ports from first to last. It is empty unless the protocol is known.
func PortsOf(protocol schemas.Protocol, first, last int) Ports {
	base := slices.Index([]schemas.Protocol{schemas.TCP, schemas.UDP}, cmp.Or(protocol, schemas.TCP)) * lastPort
	if last = min(last, lastPort); base < 0 || first < 1 || last < first {
		return Ports{}
	}
	return Ports{spans{{int64(base + first), int64(base + last)}}}
}

// Or is the ports that either has.
func (p Ports) Or(other Ports) Ports { return Ports{p.spans.or(other.spans)} }

// And is the ports that both have.
func (p Ports) And(other Ports) Ports { return Ports{p.spans.and(other.spans)} }

// Without is the ports that only p has.
func (p Ports) Without(other Ports) Ports { return Ports{p.spans.without(other.spans)} }

// Empty reports whether there is none.
func (p Ports) Empty() bool { return len(p.spans) == 0 }

// Portless reports whether it has the protocols without ports, such as ICMP.
func (p Ports) Portless() bool { return !p.Empty() && p.spans[len(p.spans)-1].last == portless }

// Spans lists TCP's, and then UDP's.
func (p Ports) Spans() (list []schemas.PortSpan) {
	for i, protocol := range []schemas.Protocol{schemas.TCP, schemas.UDP} {
		for _, each := range p.And(PortsOf(protocol, 1, lastPort)).spans {
			list = append(list, schemas.PortSpan{Protocol: protocol, PortRange: schemas.PortRange{First: int(each.first) - i*lastPort, Last: int(each.last) - i*lastPort}})
		}
	}
	return list
}

// Shifted adds a number to each port, and drops those that it takes out of range.
func (p Ports) Shifted(by int) Ports {
	if by == 0 {
		return p
	}
	var moved []span
	for _, each := range p.Spans() {
		moved = append(moved, PortsOf(each.Protocol, max(1, each.First+by), each.Last+by).spans...)
	}
	return Ports{merged(moved)}
}
