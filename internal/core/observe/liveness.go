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

const askEvery = 30 * time.Second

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
	if elapsed > max(timings.SilentAfter()/3, time.Second) {
		for _, h := range o.nodes {
			h.liveness, h.lostAt = liveness{since: o.clock}, o.clock
		}
	}
}

// Offer takes a node's heartbeat, and returns what to signal to it, if anything. It should
// send its reports again if, twice running, it has named a list that never arrived.
func (o *Observer) Offer(id schemas.NodeID, offer schemas.Offer) schemas.Signal {
	h := o.node(id)
	if !h.offered || !h.ready {
		o.touched[id] = true
	}
	// The offer came at some time before the next probe; erring late never cuts a timeout short.
	h.liveness = liveness{since: o.clock + ProbeEvery, offered: true}

	switch offer.ListHash {
	case h.listHash:
		h.doubted = ""
	case h.doubted:
		if h.doubted = ""; offer.ListHash != "" {
			return schemas.SignalRelist
		}
	default:
		h.doubted = offer.ListHash
	}
	// Nothing else would make up for a report on its images that was lost.
	if !h.pulling {
		h.askedAt = o.clock
	} else if o.clock >= h.askedAt+askEvery {
		h.askedAt = o.clock
		return schemas.SignalRelist
	}
	if h.keyDue {
		return schemas.SignalRenew
	}
	return ""
}

// quietAt is when a node or a cluster will have been quiet for a time. One that has yet to be heard gets twice as long.
func (l liveness) quietAt(quiet time.Duration) time.Duration {
	if !l.offered {
		quiet *= 2
	}
	return l.since + quiet
}

// patience is how long a node may be quiet before it is lost. One that keeps coming back
// gets four times as long, and then sixteen, so that its tasks stop moving.
func patience(node *state.Node, timings schemas.Timings) time.Duration {
	return timings.LostAfter() << (2 * min(max(node.Losses-1, 0), 2))
}

// judge returns what the node's offers say that it is, and has the observer look again when time alone may change that.
func (c *conclusion) judge() schemas.NodeState {
	h, node := c.heard, c.node
	frozen := c.state.SiteHeld(node.ID.Site)
	if c.held = !node.Removed && !node.Evacuated && (frozen || c.holding); c.held {
		h.heldAt = c.clock
	}
	silent := c.reached(h.quietAt(c.timings.SilentAfter()))
	switch {
	case node.Removed:
		return schemas.NodeLost
	case !silent && h.offered && (h.resource != nil || node.Resource != nil):
		return schemas.NodeReady
	case node.State == schemas.NodeReady && !silent:
		return schemas.NodeReady
	case node.State == schemas.NodeLost && !frozen, node.Evacuated:
		return schemas.NodeLost
	// Nodes come back one by one, so the end of a hold starts the wait afresh.
	case !c.held && c.reached(max(h.quietAt(patience(node, c.timings)), h.heldAt+c.timings.LostAfter())):
		return schemas.NodeLost
	}
	return schemas.NodeSilent
}

func (c *conclusion) aboutLiveness(next schemas.NodeState) {
	kind, message := schemas.EventNodeReady, "it offers, and can take tasks"
	switch node := c.node; {
	case next == schemas.NodeSilent && node.State == schemas.NodeLost:
		kind, message = schemas.EventNodeSilent, "its site is held, so its tasks stay"
	case next == schemas.NodeSilent:
		kind, message = schemas.EventNodeSilent, "no offer for "+c.timings.SilentAfter().String()+"; it gets no new tasks"
	case next == schemas.NodeLost && node.Evacuated:
		kind, message = schemas.EventNodeLost, "its site was evacuated; its tasks are replaced where their apps allow"
	case next == schemas.NodeLost:
		kind, message = schemas.EventNodeLost, "no offer for "+patience(node, c.timings).String()+"; its tasks are replaced where their apps allow"
	case node.State == schemas.NodeLost:
		message = "it is back after being lost"
	}
	c.aboutNode(kind, schemas.EventData{Message: message})
}

func (c *conclusion) keyDue() bool { return c.now.Sub(c.node.KeySince) > c.keyLife/3 }

func (c *conclusion) keyOver() bool { return !c.node.Expired && c.now.Sub(c.node.KeySince) > c.keyLife }

// judgeKey has a key renewed after a third of its life. It expires only on a node that is lost, which no outage of the centre brings about.
func (c *conclusion) judgeKey(next schemas.NodeState) {
	node := c.node
	if c.heard.keyDue = c.keyDue(); c.keyOver() && next == schemas.NodeLost {
		c.aboutNode(schemas.EventNodeExpired, schemas.EventData{Message: "its credential expired while it was away; it must join again"})
		last := &c.events[len(c.events)-1]
		last.NodeKey, last.Generation = node.Key, node.Joined
	}
}
