package place

import (
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// nominalCPUMillis is the least that a new task is assumed to use.
	nominalCPUMillis = 100
	// An offer is stale once missedOffers more should have come.
	missedOffers = 3
	// A node with maxFaults is a last resort for every app, and one where an
	// app's task has failed is for that app, until avoidFor has passed.
	maxFaults = 3
	avoidFor  = 10 * time.Minute
)

// node is a node as placement sees it: with what the pass has placed so far.
type node struct {
	*state.Node
	free        room
	index, site int
	// replicas counts the tasks of the app that is being decided, and failed is set if one has failed here.
	replicas int
	failed   bool

	// read is Changed as of the last reading, or 0 once a pass has assumed anything of the node.
	read      uint64
	doubted   bool
	usage     *state.Usage
	residents []*resident
	// blocks has the addresses that the pass has given too. starved says why there are no more, if so.
	blocks  []state.Block
	supply  *supply
	starved string
	// emptying is set if any of them is stopping.
	emptying bool

	// offer is nil unless it is fresh. It, and why the node is suspect, hold until validUntil.
	offer      *schemas.Offer
	suspect    string
	validUntil time.Time
	// unseen is what tasks will use that the offer cannot show yet.
	unseen state.Usage
	input  *policy.Node
}

// room is the part of a node that apps differ most in asking for.
type room struct {
	schemas.Resources
	commandBytes int
}

func (r room) holds(need room) bool {
	return need.CPUMillis <= r.CPUMillis && need.MemoryBytes <= r.MemoryBytes && need.DiskBytes <= r.DiskBytes && need.commandBytes <= r.commandBytes
}

func (r room) least(other room) room {
	return room{schemas.Resources{
		CPUMillis: min(r.CPUMillis, other.CPUMillis), MemoryBytes: min(r.MemoryBytes, other.MemoryBytes), DiskBytes: min(r.DiskBytes, other.DiskBytes),
	}, min(r.commandBytes, other.commandBytes)}
}

// measure follows a change of usage. A task that asks for none of a resource fits even where too much is reserved.
func (n *node) measure() {
	free := n.Resource.Capacity.Minus(n.usage.Resources)
	n.free = room{
		schemas.Resources{CPUMillis: max(free.CPUMillis, 0), MemoryBytes: max(free.MemoryBytes, 0), DiskBytes: max(free.DiskBytes, 0)},
		MaxCommandBytes - n.usage.CommandBytes,
	}
	n.input = nil
}

// readLoad reports whether the node may now be judged otherwise.
func (n *node) readLoad(heard Heard, ok bool, s *state.State, now time.Time) bool {
	before, suspect := n.input, n.suspect
	n.readRecord(s, now)
	n.expectLoad(heard, ok, s.TimingsOf(n.ID.Site), now)
	n.input = nil
	if after := n.policyInput(); before == nil || suspect != n.suspect || !slices.Equal(before.Lines, after.Lines) ||
		(before.Load == nil) != (after.Load == nil) || before.Load != nil && *before.Load != *after.Load {
		return true
	}
	n.input = before // the policy knows it
	return false
}

// readRecord makes a node a last resort for what has happened to it of late.
func (n *node) readRecord(s *state.State, now time.Time) {
	switch until := n.LastFault.Add(avoidFor); {
	case n.Faults >= maxFaults && now.Before(until):
		n.suspect, n.validUntil = "tasks that work elsewhere keep failing on it", until
	case s.SiteHeld(n.ID.Site):
		n.suspect, n.validUntil = "its site is held", time.Time{}
	case n.Flapping(now):
		n.suspect, n.validUntil = "it has been lost more than once of late", n.Since.Add(state.FlapWindow)
	default:
		n.suspect, n.validUntil = "", time.Time{}
	}
}

func (n *node) expectLoad(heard Heard, ok bool, timings schemas.Timings, now time.Time) {
	n.offer, n.unseen = nil, state.Usage{}
	stale := heard.At.Add(missedOffers * timings.OfferEvery())
	if !ok || n.State != schemas.NodeReady || !now.Before(stale) {
		return
	}
	if n.offer = &heard.Offer; n.validUntil.IsZero() || stale.Before(n.validUntil) {
		n.validUntil = stale
	}
	// An offer averages over the interval before it.
	shownSince := heard.At.Add(-timings.OfferEvery())
	for _, r := range n.residents {
		if task := r.task; !task.Stopping() && (task.Status.RuntimeID == "" || task.Created.After(shownSince)) {
			n.expect(&task.Revision.Template)
		}
	}
}

func (n *node) expect(template *schemas.Template) {
	use := template.Resources
	use.CPUMillis = max(use.CPUMillis, nominalCPUMillis)
	n.unseen.Resources = n.unseen.Resources.Plus(use)
	n.unseen.AddBandwidth(template, 1)
}

// reserve counts a task's share of the node, or gives it back, without touching the state.
func (n *node) reserve(r *resident, held bool) {
	if n.usage == &n.Usage {
		n.usage, n.read = n.Usage.Clone(), 0
	}
	if held {
		n.usage.Add(r.cohort.Revision, r.hostPorts)
	} else {
		n.usage.Remove(r.cohort.Revision, r.hostPorts)
	}
	n.measure()
}

// reserved is the bandwidth that usage holds on one of the node's lines.
func (n *node) reserved(usage *state.Usage, line int) int64 {
	bits := usage.Bandwidth[n.Resource.Lines[line].ISP]
	if line == 0 {
		bits += usage.Bandwidth[""]
	}
	return bits
}

func (n *node) policyInput() *policy.Node {
	if n.input != nil {
		return n.input
	}
	capacity := n.Resource.Capacity
	n.input = &policy.Node{
		Site: n.ID.Site, Name: n.ID.Host, Runtime: n.Resource.Runtime, Labels: n.Labels, Taints: n.Taints,
		Capacity: capacity, Free: capacity.Minus(n.usage.Resources), Extended: n.Resource.Extended, Tasks: n.usage.Tasks,
	}
	var traffic []schemas.Traffic
	if offer := n.offer; offer != nil {
		cpu := percent(n.unseen.Resources.CPUMillis, capacity.CPUMillis)
		n.input.Load = &policy.Load{
			CPUPercent:    min(100, offer.CPUPercent+cpu),
			MemoryPercent: min(100, offer.MemoryPercent+percent(n.unseen.Resources.MemoryBytes, capacity.MemoryBytes)),
			DiskPercent:   offer.DiskPercent,
			LoadPercent:   offer.LoadPercent + cpu,
		}
		traffic = offer.Traffic
	}
	for i, line := range n.Resource.Lines {
		reserved := n.reserved(n.usage, i)
		used := reserved
		if i < len(traffic) {
			used = max(used, max(traffic[i].InBits, traffic[i].OutBits)+n.reserved(&n.unseen, i))
		}
		n.input.Lines = append(n.input.Lines, policy.Line{
			ISP: line.ISP, BandwidthBits: line.BandwidthBits,
			ReservedPercent: percent(reserved, line.BandwidthBits), UsedPercent: percent(used, line.BandwidthBits),
		})
	}
	return n.input
}

func percent(part, whole int64) int {
	if whole <= 0 {
		return 0
	}
	return int(min(part, whole) * 100 / whole)
}
