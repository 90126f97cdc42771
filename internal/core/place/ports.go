package place

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// singlesShare is the part of the free ports, from the top, among which a single
// port is drawn. Chance keeps agents that share a machine from colliding, and
// the rest of the range stays whole for blocks, which fill it from the bottom.
const singlesShare = 8

// pickPorts finds the host ports for a task, or says why there are none. Whether
// it succeeds does not depend on draw, which returns a number below its argument.
func pickPorts(n *node, template *schemas.Template, draw func(int) int) ([]int, string) {
	ports := template.Ports
	if len(ports) == 0 {
		return nil, ""
	}
	held := heldOn(n)
	order := make([]int, len(ports))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(ports[b].HostPort, ports[a].HostPort), cmp.Compare(ports[b].Size(), ports[a].Size()))
	})

	picked := make([]int, len(ports))
	for _, i := range order {
		port := ports[i]
		first := port.HostPort
		switch {
		case first != 0:
			if slices.ContainsFunc(held, port.Span(first).Overlaps) {
				return nil, fmt.Sprintf("host port %s is in use", port.Span(first))
			}
		case port.Size() > 1:
			if first = firstFit(freeRanges(n, template, closedTo(n, port, held), port.Protocol), port.Size()); first == 0 {
				problem := fmt.Sprintf("no free block of %d %s ports", port.Size(), port.Protocol)
				if firstFit(freeRanges(n, template, held, port.Protocol), port.Size()) != 0 {
					problem += " outside its ephemeral range"
				}
				return nil, problem
			}
		default:
			if first = drawSingle(freeRanges(n, template, held, port.Protocol), draw); first == 0 {
				return nil, fmt.Sprintf("no free %s port", port.Protocol)
			}
		}
		picked[i] = first
		held = append(held, port.Span(first))
	}
	return picked, ""
}

func heldOn(n *node) []schemas.PortSpan {
	held := slices.Clone(n.usage.Ports)
	for _, taken := range n.Resource.TakenPorts {
		held = append(held, taken.Span())
	}
	return held
}

// closedTo adds, for a block, the ports from which the machine's own connections come.
func closedTo(n *node, port schemas.Port, held []schemas.PortSpan) []schemas.PortSpan {
	if network := n.Resource.Network; port.Size() > 1 && network != nil && network.Ephemeral.First > 0 {
		return append(slices.Clone(held), schemas.PortSpan{PortRange: network.Ephemeral, Protocol: port.Protocol})
	}
	return held
}

// freeRanges is the ports that every line of the template offers and nothing holds.
func freeRanges(n *node, template *schemas.Template, held []schemas.PortSpan, protocol schemas.Protocol) []schemas.PortRange {
	lines := state.LinesOf(template)
	offered := n.Resource.Lines[n.Line(lines[0])].Ports
	for _, isp := range lines[1:] {
		offered = intersect(offered, n.Resource.Lines[n.Line(isp)].Ports)
	}
	slices.SortFunc(held, schemas.PortSpan.Compare)
	var free []schemas.PortRange
	for _, r := range offered {
		for _, span := range held {
			if span.Protocol != protocol || span.Last < r.First || span.First > r.Last {
				continue
			}
			if span.First > r.First {
				free = append(free, schemas.PortRange{First: r.First, Last: span.First - 1})
			}
			r.First = span.Last + 1
		}
		if r.First <= r.Last {
			free = append(free, r)
		}
	}
	return free
}

func intersect(as, bs []schemas.PortRange) []schemas.PortRange {
	var both []schemas.PortRange
	for _, a := range as {
		for _, b := range bs {
			if r := (schemas.PortRange{First: max(a.First, b.First), Last: min(a.Last, b.Last)}); r.First <= r.Last {
				both = append(both, r)
			}
		}
	}
	return both
}

func size(r schemas.PortRange) int { return r.Last - r.First + 1 }

func firstFit(free []schemas.PortRange, count int) int {
	for _, r := range free {
		if size(r) >= count {
			return r.First
		}
	}
	return 0
}

func drawSingle(free []schemas.PortRange, draw func(int) int) int {
	total := 0
	for _, r := range free {
		total += size(r)
	}
	skip := draw(total/singlesShare + 1)
	for _, r := range slices.Backward(free) {
		if skip < size(r) {
			return r.Last - skip
		}
		skip -= size(r)
	}
	return 0
}

// plentyOfPorts is a quick way to see, for the usual app, that pickPorts would succeed.
func plentyOfPorts(n *node, template *schemas.Template) bool {
	lines := state.LinesOf(template)
	if len(lines) > 1 || len(n.Resource.TakenPorts) > 0 || slices.ContainsFunc(template.Ports, func(p schemas.Port) bool { return p.HostPort != 0 || p.Size() > 1 }) {
		return false
	}
	spare := -len(template.Ports)
	for _, offered := range n.Resource.Lines[n.Line(lines[0])].Ports {
		spare += size(offered)
	}
	for _, held := range n.usage.Ports {
		spare -= size(held.PortRange)
	}
	return spare >= 0
}
