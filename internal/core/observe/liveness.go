package observe

import (
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// ProbeEvery is how often the reconciler sends itself a probe along the way that offers take.
const ProbeEvery = 200 * time.Millisecond

// maxStep is the most that the wait for one probe counts.
const maxStep = 2 * ProbeEvery

// liveness is when a node last offered or, if it has not, since when it could have.
type liveness struct {
	since   time.Duration
	offered bool
}

// Probe notes that a probe came back, elapsed after the one before. Only this
// moves the clock by which nodes fall silent, so an outage of the centre counts
// against nobody. After a long one agents must dial again, and all start afresh.
func (o *Observer) Probe(elapsed time.Duration, timings schemas.Timings) {
	o.clock += min(elapsed, maxStep)
	o.ticked = true
	if elapsed > max(timings.SilentAfter()/3, time.Second) {
		for _, h := range o.nodes {
			h.liveness = liveness{since: o.clock}
		}
	}
}

// Offer takes a node's heartbeat. It returns true if the node should send its
// reports again: twice running, it has named a list that never arrived.
func (o *Observer) Offer(id schemas.NodeID, offer schemas.Offer) (relist bool) {
	h := o.node(id)
	if !h.offered {
		o.touched[id] = true
	}
	// The offer came at some time before the next probe; erring late never cuts a timeout short.
	h.liveness = liveness{since: o.clock + ProbeEvery, offered: true}

	switch offer.ListHash {
	case h.listHash:
		h.doubted = ""
	case h.doubted:
		h.doubted = ""
		return offer.ListHash != ""
	default:
		h.doubted = offer.ListHash
	}
	return false
}

// state is what the node's offers say that it is. Only an offer makes it better.
func (h *heard) state(node *state.Node, clock time.Duration, timings schemas.Timings) schemas.NodeState {
	quiet := clock - h.since
	if !h.offered {
		quiet /= 2
	}
	switch {
	case node.Removed || quiet >= timings.LostAfter():
		return schemas.NodeLost
	case quiet >= timings.SilentAfter() && node.State == schemas.NodeReady:
		return schemas.NodeSilent
	case quiet < timings.SilentAfter() && h.offered && (h.resource != nil || node.Resource != nil):
		return schemas.NodeReady
	}
	return node.State
}

func livenessEvent(next schemas.NodeState, node *state.Node, timings schemas.Timings) (schemas.EventType, string) {
	switch {
	case next == schemas.NodeSilent:
		return schemas.EventNodeSilent, "no offer for " + timings.SilentAfter().String() + "; it gets no new tasks"
	case next == schemas.NodeLost:
		return schemas.EventNodeLost, "no offer for " + timings.LostAfter().String() + "; its tasks are replaced where their apps allow"
	case node.State == schemas.NodeLost:
		return schemas.EventNodeReady, "it is back after being lost"
	}
	return schemas.EventNodeReady, "it offers, and can take tasks"
}
