package schemas

import (
	"cmp"
	"fmt"
)

// PortSpan is a run of host ports.
type PortSpan struct {
	PortRange
	Protocol Protocol `json:"protocol"`
	// IP is empty for all of the node's addresses.
	IP string `json:"ip,omitempty"`
}

// Span is the host ports that p takes when it starts at first.
func (p Port) Span(first int) PortSpan {
	return PortSpan{PortRange: PortRange{First: first, Last: first + p.Size() - 1}, Protocol: p.Protocol, IP: p.HostIP}
}

// Span is the ports that are taken.
func (t TakenPort) Span() PortSpan { return Port{Count: t.Count, Protocol: t.Protocol}.Span(t.Port) }

// Overlaps reports whether two spans share a port.
func (s PortSpan) Overlaps(other PortSpan) bool {
	return s.Protocol == other.Protocol && s.First <= other.Last && other.First <= s.Last && (s.IP == "" || other.IP == "" || s.IP == other.IP)
}

func (s PortSpan) String() string {
	if s.First == s.Last {
		return fmt.Sprintf("%d/%s", s.First, s.Protocol)
	}
	return fmt.Sprintf("%d-%d/%s", s.First, s.Last, s.Protocol)
}

// Compare orders spans by first port.
func (s PortSpan) Compare(other PortSpan) int {
	return cmp.Or(cmp.Compare(s.First, other.First), cmp.Compare(s.Protocol, other.Protocol))
}
