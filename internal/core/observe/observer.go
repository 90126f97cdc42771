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
	// touched has the nodes with something to conclude.
	touched map[schemas.NodeID]bool
	// clock counts only the time during which offers could have arrived. At due, every node is looked at.
	clock, due time.Duration
	// holding is set while over half of the fleet is silent.
	holding bool
	keyLife time.Duration
	// resolved has the tags that the present call of Conclude has a digest for.
	resolved map[resolving]bool
}

// lookEvery bounds the time between two looks at every node.
const lookEvery = time.Second

// heard is what one node has said.
type heard struct {
	liveness
	stamp    schemas.Stamp
	resource *schemas.Resource
	// images has the latest of its pulls ahead and digests, if it has any.
	images *schemas.Images
	// unread has the updates and lists that Conclude has yet to see, in order.
	unread []schemas.Report
	// listHash is that of the latest list, and doubted an offer's hash that differed from it.
	listHash, doubted string
	// These are when it was last seen held, last seen not to be lost, last given its leases, and last began to be awaited.
	heldAt, lostAt, leasedAt, awaitedAt time.Duration
	// pulling is set while it owes word of a pull ahead. It was last asked for that at askedAt.
	pulling       bool
	askedAt       time.Duration
	ready, keyDue bool
}

// New returns an Observer that has heard nothing. keyLife is how long a node's key lasts unless it is renewed.
func New(keyLife time.Duration) *Observer {
	return &Observer{keyLife: keyLife, nodes: map[schemas.NodeID]*heard{}, touched: map[schemas.NodeID]bool{}, resolved: map[resolving]bool{}}
}

func (o *Observer) node(id schemas.NodeID) *heard {
	h := o.nodes[id]
	if h == nil {
		h = &heard{liveness: liveness{since: o.clock}, lostAt: o.clock, leasedAt: o.clock, awaitedAt: o.clock}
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
	case report.Images != nil:
		if h.images = nil; len(report.Images.Ahead)+len(report.Images.Digests) > 0 {
			h.images = &schemas.Images{Ahead: report.Images.Ahead, Digests: report.Images.Digests}
		}
	case report.Update != nil:
		h.unread = append(h.unread, report)
	}
	o.touched[id] = true
}

// Note has Conclude look again at what some events bear on.
func (o *Observer) Note(applied []state.Applied) {
	for _, a := range applied {
		switch a.Event.Type {
		case schemas.EventTaskStopping, schemas.EventTaskPullingAhead, schemas.EventNodeRemoved, schemas.EventNodeRevoked, schemas.EventNodeRenewed:
			o.touched[a.Event.NodeID()] = true
		case schemas.EventSiteHeld, schemas.EventSiteReleased, schemas.EventSiteEvacuated:
			o.due = 0
		case schemas.EventSiteConfigured:
			// Its nodes have yet to hear how often they should now offer.
			for id, h := range o.nodes {
				if id.Site == a.Event.Site && h.ready {
					h.since = max(h.since, o.clock)
				}
			}
			o.due = 0
		default:
		}
	}
}

// HasNews reports whether Conclude may have anything to say.
func (o *Observer) HasNews() bool { return o.clock >= o.due || len(o.touched) > 0 }

// Conclude returns the events that follow from what was heard since its last
// call. s must hold that call's events, and every record that was in the log
// when the latest report arrived: else a new task would look like a zombie.
// Only the ends of holds and of keys go by now.
func (o *Observer) Conclude(s *state.State, now time.Time) []state.Event {
	var events []state.Event
	about := func(node *state.Node) conclusion {
		return conclusion{Observer: o, state: s, now: now, node: node, heard: o.node(node.ID), timings: s.TimingsOf(node.ID.Site)}
	}
	if o.clock >= o.due {
		o.due = o.clock + min(lookEvery, s.Timings.OfferEvery())
		events = append(endHolds(s, now), o.census(s)...)
		for id, node := range s.Nodes {
			c := about(node)
			if c.judge() != node.State || node.State == schemas.NodeLost && (len(node.Tasks) > 0 || node.Awaited || c.keyOver()) || c.keyDue() != c.heard.keyDue {
				o.touched[id] = true
			}
		}
	}
	back := map[string][]*state.Node{}
	for _, id := range slices.SortedFunc(maps.Keys(o.touched), schemas.NodeID.Compare) {
		if s.Nodes[id] == nil {
			delete(o.nodes, id)
			continue
		}
		c := about(s.Nodes[id])
		c.conclude()
		if events = append(events, c.events...); c.heard.ready && c.node.State == schemas.NodeLost {
			back[id.Site] = append(back[id.Site], c.node)
		}
	}
	clear(o.touched)
	clear(o.resolved)
	return append(events, o.awaitNeighbours(s, back)...)
}

// reached reports whether the clock has, and otherwise has every node looked at when it does.
func (o *Observer) reached(at time.Duration) bool {
	if at > o.clock {
		o.due = min(o.due, at)
	}
	return at <= o.clock
}

// conclusion gathers the events about one node.
type conclusion struct {
	*Observer
	state   *state.State
	now     time.Time
	node    *state.Node
	heard   *heard
	timings schemas.Timings
	// held is set if nothing may be moved off the node.
	held   bool
	events []state.Event
	// statuses has the tasks whose status these events change.
	statuses map[string]schemas.TaskStatus
}

func (c *conclusion) conclude() {
	node, h := c.node, c.heard
	next, unread := c.judge(), h.unread
	if h.unread, h.ready = nil, next == schemas.NodeReady; node.State != schemas.NodeLost {
		h.lostAt = c.clock
	}
	if !node.Removed {
		if h.resource != nil && !reflect.DeepEqual(normalised(h.resource), node.Resource) {
			c.aboutNode(schemas.EventNodeDescribed, schemas.EventData{Resource: normalised(h.resource), Message: describe(h.resource)})
		}
		if next != node.State {
			c.aboutLiveness(next)
		}
		c.judgeKey(next)
		c.readImages()
		c.readReports(unread)
	}
	if next == schemas.NodeLost {
		c.aboutLostTasks()
		c.endAwaiting()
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
	if len(clone.Lacks) == 0 {
		clone.Lacks = nil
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
