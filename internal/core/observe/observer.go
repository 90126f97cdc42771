// Package observe concludes what is so from what agents say: which nodes are
// alive, how their tasks are doing, and what is missing or should not be there.
package observe

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

// Observer holds what one leader has heard. It starts from nothing: all that
// must last is in the events that Conclude returns.
type Observer struct {
	nodes map[schemas.NodeID]*heard
	// touched has the nodes with something to conclude; ticked stands for all of them.
	touched map[schemas.NodeID]bool
	ticked  bool
	// clock counts only the time during which offers could have arrived.
	clock time.Duration
}

// heard is what one node has said.
type heard struct {
	liveness
	stamp    schemas.Stamp
	resource *schemas.Resource
	// unread has the updates and lists that Conclude has yet to see, in order.
	unread []schemas.Report
	// listHash is that of the latest list, and doubted an offer's hash that differed from it.
	listHash, doubted string
}

// New returns an Observer that has heard nothing.
func New() *Observer {
	return &Observer{nodes: map[schemas.NodeID]*heard{}, touched: map[schemas.NodeID]bool{}}
}

func (o *Observer) node(id schemas.NodeID) *heard {
	h := o.nodes[id]
	if h == nil {
		h = &heard{liveness: liveness{since: o.clock}}
		o.nodes[id] = h
	}
	return h
}

// Report takes a checked report. One that is no newer than the node's last is a repeat.
func (o *Observer) Report(id schemas.NodeID, report schemas.Report) {
	h := o.node(id)
	if !report.Stamp.After(h.stamp) {
		return
	}
	h.stamp = report.Stamp
	switch {
	case report.Resource != nil:
		h.resource = report.Resource
	case report.Containers != nil:
		h.listHash = report.Containers.Hash
		h.unread = append(h.unread, report)
	case report.Update != nil:
		h.unread = append(h.unread, report)
	}
	o.touched[id] = true
}

// Touch has Conclude look at a node again, as the state has changed for it.
func (o *Observer) Touch(id schemas.NodeID) { o.touched[id] = true }

// HasNews reports whether Conclude may have anything to say.
func (o *Observer) HasNews() bool { return o.ticked || len(o.touched) > 0 }

// Conclude returns the events that follow from what was heard since its last
// call. s must hold that call's events, and every record that was in the log
// when the latest report arrived: else a new task would look like a zombie.
func (o *Observer) Conclude(s *state.State) []state.Event {
	if o.ticked {
		for id, node := range s.Nodes {
			if o.node(id).state(node, o.clock, s.Timings) != node.State {
				o.touched[id] = true
			}
		}
	}
	var events []state.Event
	for _, id := range slices.SortedFunc(maps.Keys(o.touched), schemas.NodeID.Compare) {
		node := s.Nodes[id]
		if node == nil {
			delete(o.nodes, id)
			continue
		}
		c := conclusion{node: node}
		c.about(o.node(id), o.clock, s.Timings)
		events = append(events, c.events...)
	}
	clear(o.touched)
	o.ticked = false
	return events
}

// conclusion gathers the events about one node.
type conclusion struct {
	node   *state.Node
	events []state.Event
	// statuses has the tasks whose status these events change.
	statuses map[string]schemas.TaskStatus
}

func (c *conclusion) about(h *heard, clock time.Duration, timings schemas.Timings) {
	node := c.node
	unread := h.unread
	h.unread = nil
	if !node.Removed {
		if h.resource != nil && !reflect.DeepEqual(normalised(h.resource), node.Resource) {
			c.aboutNode(schemas.EventNodeDescribed, schemas.EventData{Resource: normalised(h.resource), Message: describe(h.resource)})
		}
		if next := h.state(node, clock, timings); next != node.State {
			kind, message := livenessEvent(next, node, timings)
			c.aboutNode(kind, schemas.EventData{Message: message})
		}
		c.readReports(unread)
	}
	if h.state(node, clock, timings) == schemas.NodeLost {
		c.giveUpStops()
	}
}

func (c *conclusion) aboutNode(kind schemas.EventType, data schemas.EventData) {
	data.Actor, data.Site, data.Node = string(state.Reconciler), c.node.ID.Site, c.node.ID.Host
	c.events = append(c.events, state.Event{Type: kind, EventData: data})
}

// normalised is a resource as it comes back from the log, where empty is absent.
func normalised(r *schemas.Resource) *schemas.Resource {
	clone := *r
	if len(clone.Labels) == 0 {
		clone.Labels = nil
	}
	if len(clone.Extended) == 0 {
		clone.Extended = nil
	}
	if len(clone.TakenPorts) == 0 {
		clone.TakenPorts = nil
	}
	return &clone
}

func describe(r *schemas.Resource) string {
	text := r.Runtime + " runtime, cpu " + units.CPU(r.Capacity.CPUMillis) + ", memory " + units.Bytes(r.Capacity.MemoryBytes)
	if n := len(r.TakenPorts); n > 0 {
		text += ", " + units.Count(n, "port") + " taken by others"
	}
	if r.Trouble != "" {
		text += "; " + r.Trouble
	}
	return text
}
