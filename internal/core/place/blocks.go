package place

import (
	"slices"

	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// Those who send to a block of ports are seldom told of another, so an update keeps it where it is.

// inherits reports whether a start is the update of a task that has one of the template's blocks.
func (j *job) inherits(start workload.Start) bool {
	return start.Cause == schemas.CauseUpdate && slices.ContainsFunc(j.template.Ports, func(port schemas.Port) bool {
		return port.Size() > 1 && formerPort(start, port) != 0
	})
}

// formerPort is the (first) host port that the task to be replaced has for a port, or 0.
func formerPort(start workload.Start, port schemas.Port) int {
	for i, old := range start.Replaces.Revision.Template.Ports {
		if old.Name == port.Name && old.Protocol == port.Protocol {
			return start.Replaces.Placement.HostPorts[i]
		}
	}
	return 0
}

// portsFor picks a start's host ports, and keeps those that it inherits if they are free.
func (j *job) portsFor(n *node, start workload.Start) []int {
	if j.inherits(start) && n.ID == start.Replaces.Node.ID {
		fixed := schemas.Template{ISPs: j.template.ISPs, Ports: slices.Clone(j.template.Ports)}
		for i, port := range fixed.Ports {
			first := formerPort(start, port)
			within := func(r schemas.PortRange) bool { return r.First <= first && port.Span(first).Last <= r.Last }
			if port.HostPort == 0 && slices.ContainsFunc(freeRanges(n, &fixed, closedTo(n, port, heldOn(n)), port.Protocol), within) {
				fixed.Ports[i].HostPort = first
			}
		}
		if ports, problem := pickPorts(n, &fixed, j.random.IntN); problem == "" {
			return ports
		}
	}
	ports, _ := pickPorts(n, j.template, j.random.IntN)
	return ports
}
