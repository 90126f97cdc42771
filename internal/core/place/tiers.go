package place

import (
	"fmt"
	"math"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

const noTier = -1

// tiers is how full an app's tiers are, for all of its jobs in one pass. It narrows each survey to one of them.
// Pools know nothing of it: a cell is within one site, and so within one tier.
type tiers struct {
	spec *schemas.AppSpec
	// of has the tier of each site.
	of  []int
	all []tier
	// seats is by slot.
	seats map[int]seat

	// slot is the replica that is being placed. It stays in the tier own if it can, and goes to none after last.
	slot, own, last int
	// chosen is as of the last survey.
	chosen int
}

type tier struct {
	most int
	// present counts the slots with a task here, and staying those whose newest task is.
	present, staying int

	// As of the last survey, resort is the lowest of its nodes that fit, if any does, and refusal why they were passed over.
	fits    bool
	resort  resort
	refusal refusal
}

// seat is where a slot's tasks are. in has a bit for each of their tiers.
type seat struct {
	in     uint32
	newest int
}

func (s seat) has(tier int) bool { return s.in&(1<<tier) != 0 }

func (j *job) countTiers() *tiers {
	spec := j.app.Spec
	if j.counted != nil && j.counted.spec == spec {
		return j.counted
	}
	t := &tiers{spec: spec, of: make([]int, len(j.bySite)), all: make([]tier, len(spec.Tiers)+1), seats: map[int]seat{}, slot: -1, own: noTier, last: len(spec.Tiers)}
	for site, nodes := range j.bySite {
		t.of[nodes[0].site] = workload.TierOf(j.State, spec.Tiers, site)
	}
	for i := range t.all {
		if t.all[i].most = math.MaxInt; i < len(spec.Tiers) && spec.Tiers[i].MaxReplicas != nil {
			t.all[i].most = *spec.Tiers[i].MaxReplicas
		}
	}
	// A task on a lost node keeps its seat, as it may come back. So does one that makes room for its successor.
	for _, task := range state.SortedTasks(j.app.Tasks) {
		if n := j.byID[task.Node.ID]; n != nil && !task.Orphan && (!task.Stopping() || task.StopCause == schemas.CauseMakeRoom) {
			t.seat(task.Placement.Slot, t.of[n.site])
		}
	}
	j.counted = t
	return t
}

// seat counts a slot's newest task.
func (t *tiers) seat(slot, tier int) {
	s := t.seats[slot]
	if s.in != 0 {
		t.all[s.newest].staying--
	}
	if t.all[tier].staying++; !s.has(tier) {
		t.all[tier].present++
	}
	t.seats[slot] = seat{in: s.in | 1<<tier, newest: tier}
}

// capped reports whether a tier's maxReplicas keeps the slot out. One that is there already does not
// count against itself, and neither do those that are leaving. For any other they do, as they may yet stay.
func (t *tiers) capped(tier int) bool {
	switch s, own := t.seats[t.slot], &t.all[tier]; {
	case !s.has(tier):
		return own.present >= own.most
	case s.newest == tier:
		return own.staying > own.most
	default:
		return own.staying >= own.most
	}
}

func (j *job) tierOf(task *state.Task) int {
	if nodes := j.bySite[task.Node.ID.Site]; len(nodes) > 0 {
		return j.tiers.of[nodes[0].site]
	}
	return workload.TierOf(j.State, j.app.Spec.Tiers, task.Node.ID.Site)
}

// aim says which replica the next surveys are for. It returns the tiers in which that has a seat.
func (j *job) aim(start workload.Start) (seats uint32) {
	if len(j.app.Spec.Tiers) == 0 {
		return 0
	}
	j.begin()
	t := j.tiers
	t.slot, t.own, t.last = start.Slot, noTier, len(t.all)-1
	switch old := start.Replaces; {
	case start.Cause == schemas.CauseRebalance:
		t.own, t.last = j.tierOf(old), j.tierOf(old)
	case start.Cause == schemas.CauseUpdate && !old.Placement.Displaced:
		t.own = j.tierOf(old)
	}
	return t.seats[start.Slot].in
}

// choose finds the tier for the slot, and why it goes to no other. That is the first with a node that is
// not failing, however loaded it is. Without one it is the first with any node. The slot's own comes before all.
func (t *tiers) choose(p *pool) {
	for i := range t.all {
		t.all[i].fits, t.all[i].resort, t.all[i].refusal = false, failing, refusal{}
	}
	if t.chosen = noTier; p.job.bound {
		return // a replica goes where its volume is
	}
	for _, c := range p.cells {
		if own := &t.all[t.of[c.site]]; p.job.topology.refusal(c.sample()).obstacle == fits {
			own.fits, own.resort = true, min(own.resort, c.resort)
		}
	}
	best := math.MaxInt
	for i, own := range t.all[:t.last+1] {
		rank := 0
		if own.resort == failing {
			rank += 2
		}
		if i != t.own {
			rank++
		}
		if own.fits && !t.capped(i) && rank < best {
			t.chosen, best = i, rank
		}
	}
	for i := range t.all {
		switch own := &t.all[i]; {
		case i == t.chosen:
		case t.capped(i):
			own.refusal = refusal{tierFull, fmt.Sprintf("%s has its maxReplicas of %d", t.name(i), own.most)}
		case t.chosen != noTier:
			own.refusal = refusal{otherTier, fmt.Sprintf("is in %s, and the replica goes to %s", t.name(i), t.name(t.chosen))}
		case i > t.last:
			own.refusal = refusal{otherTier, fmt.Sprintf("is in %s, and the replica does not leave %s for that", t.name(i), t.name(t.last))}
		}
	}
}

// refuses says why the last survey passed over a site's tier, if it did.
func (t *tiers) refuses(site int) refusal { return t.all[t.of[site]].refusal }

// name counts from 1.
func (t *tiers) name(tier int) string {
	if tier == len(t.spec.Tiers) {
		return fmt.Sprintf("tier %d (all other sites)", tier+1)
	}
	return fmt.Sprintf("tier %d", tier+1)
}

// evictionByTier makes room in the first tier where it can be made.
func (j *job) evictionByTier(nodes []*node) *eviction {
	t := j.tiers
	if t == nil || j.bound {
		return j.bestEviction(nodes)
	}
	for i := range t.all {
		if t.capped(i) {
			continue
		}
		if best := j.bestEviction(slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool { return t.of[n.site] != i })); best != nil {
			return best
		}
	}
	return nil
}
