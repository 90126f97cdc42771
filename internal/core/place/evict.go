package place

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"math"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// maxTrials bounds the sets of tasks that are tried on one node, in search of a smaller one.
const maxTrials = 300

// eviction is a way to make room on one node.
type eviction struct {
	node *node
	// going has the tasks that are stopping anyway, and victims those that would have to.
	going, victims []*resident
	// highest is the priority of the most important victim.
	highest int
	// foreign is set if some of going were stopped for another app, and own if some were for this one.
	foreign, own bool
}

// compare puts first the eviction whose victims matter least, as Kubernetes does, and then the one with the fewest.
func (e *eviction) compare(other *eviction) int {
	rank := func(e *eviction) int {
		if e.own {
			return 0
		} else if e.foreign {
			return 2
		}
		return 1
	}
	return cmp.Or(cmp.Compare(e.highest, other.highest), len(e.victims)-len(other.victims), rank(e)-rank(other))
}

// priorityOf is that of a task's app as it is now, so that raising it takes effect at once.
func (p *pass) priorityOf(r *resident) int { return p.State.Apps[r.task.App].Spec.Priority }

func (j *job) mayEvict() bool {
	if j.app.Spec.PreemptionPolicy == schemas.PreemptNever {
		return false
	}
	if j.lowest == nil {
		j.lowest = new(math.MaxInt)
		for _, app := range j.State.Apps {
			if len(app.Tasks) > 0 {
				*j.lowest = min(*j.lowest, app.Spec.Priority)
			}
		}
	}
	return *j.lowest < j.app.Spec.Priority
}

// claim sets room aside for a replica that does not fit now, and stops the tasks that hold it, unless they
// are stopping already. Each pass claims it afresh, ahead of any lesser app, until the replica is placed.
//
// Only tasks of a strictly lower priority are stopped, so no chain of evictions comes back to where it began.
func (j *job) claim(group workload.Group) bool {
	if !j.mayEvict() {
		return false
	}
	best := j.evictionByTier(j.in(group))
	if best == nil && j.topology != nil && len(j.evictions) > 0 {
		clear(j.evictions) // the claims since may have evened a spread
		best = j.evictionByTier(j.in(group))
	}
	if best == nil {
		return false
	}
	for _, r := range best.victims {
		r.evictedFor, r.node.emptying = j.app.Key.String(), true
		data := schemas.EventData{Reason: schemas.CausePreempted, Message: "an app of another tenant needs the room, and has a higher priority"}
		if r.task.App.Tenant == j.app.Key.Tenant {
			data.For, data.Message = r.evictedFor, fmt.Sprintf("%s needs the room, and has priority %d against %d", j.app.Key, j.app.Spec.Priority, j.priorityOf(r))
		}
		j.emitStop(r.task, data).StopFor = r.evictedFor
		j.setLeaving(r, true)
	}
	gone := slices.Concat(best.going, best.victims)
	j.liftAll(gone, true)
	hostPorts, _ := pickPorts(best.node, j.template, func(int) int { return 0 })
	j.liftAll(gone, false)
	j.settle(best.node, hostPorts)
	return true
}

func (j *job) liftAll(residents []*resident, lifted bool) {
	for _, r := range residents {
		j.lift(r, lifted)
	}
}

func (r *resident) stopping() bool { return r.evictedFor != "" || r.task != nil && r.task.Stopping() }

func (j *job) bestEviction(nodes []*node) *eviction {
	if j.evictions == nil {
		j.evictions = map[*node]*eviction{}
	}
	for len(nodes) > 0 {
		var best *eviction
		consider := func(n *node) {
			e, known := j.evictions[n]
			if !known {
				e = j.evictionOn(n)
				j.evictions[n] = e
			}
			if e != nil && (best == nil || e.compare(best) < 0) {
				best = e
			}
		}
		for _, n := range nodes {
			if n.emptying {
				consider(n)
			}
		}
		// Where nothing is stopping, nothing beats one victim of the lowest priority. Each app starts
		// looking somewhere else, but always at the same node, so that the next pass claims what this one did.
		for i, from := 0, int(crc32.ChecksumIEEE([]byte(j.cohort.Hash))>>1); i < len(nodes) && (best == nil || len(best.victims) > 1 || best.highest > *j.lowest); i++ {
			consider(nodes[(from+i)%len(nodes)])
		}
		if best == nil || j.topology == nil {
			return best
		}
		// A claim on another node may have changed what this one needs.
		again := j.evictionOn(best.node)
		if j.evictions[best.node] = again; again != nil && again.compare(best) <= 0 {
			return again
		}
	}
	return nil
}

func (j *job) fitsOn(n *node) bool {
	if j.topology.refusal(n.index).obstacle != fits {
		return false
	}
	_, r := j.judge(n)
	return r.obstacle == fits
}

// evictionOn finds the fewest tasks, of the lowest priorities that will do, without which the app fits a node.
func (j *job) evictionOn(n *node) *eviction {
	if j.firstOf(standingChecks, n).obstacle != fits || !(room{Resources: n.Resource.Capacity}).holds(room{Resources: j.need.Resources}) {
		return nil
	}
	e := &eviction{node: n, highest: math.MinInt}
	var lesser []*resident
	for _, r := range n.residents {
		switch {
		case r.task == nil || r.absent:
		case r.stopping():
			stoppedFor := cmp.Or(r.evictedFor, r.task.StopFor)
			e.going, e.own = append(e.going, r), e.own || stoppedFor == j.app.Key.String()
			e.foreign = e.foreign || stoppedFor != ""
		case j.priorityOf(r) < j.app.Spec.Priority:
			lesser = append(lesser, r)
		}
	}
	if len(e.going)+len(lesser) == 0 {
		return nil
	}
	j.liftAll(e.going, true)
	defer j.liftAll(e.going, false)

	// Those that are least missed come first: the lowest priority, what does not work, the youngest.
	slices.SortFunc(lesser, func(a, b *resident) int {
		return cmp.Or(cmp.Compare(j.priorityOf(a), j.priorityOf(b)), cmp.Compare(serving(a), serving(b)),
			cmp.Compare(b.task.Placed, a.task.Placed), cmp.Compare(a.task.ID, b.task.ID))
	})
	lifted := 0
	for !j.fitsOn(n) {
		if lifted == len(lesser) {
			j.liftAll(lesser, false)
			return nil
		}
		for e.highest = j.priorityOf(lesser[lifted]); lifted < len(lesser) && j.priorityOf(lesser[lifted]) == e.highest; lifted++ {
			j.lift(lesser[lifted], true)
		}
	}
	e.victims = j.fewest(n, lesser[:lifted])
	return e
}

func serving(r *resident) int {
	if r.task.Serving() {
		return 1
	}
	return 0
}

// fewest is given lifted tasks without which the app fits. It puts them back, and returns as few as will do.
func (j *job) fewest(n *node, lifted []*resident) []*resident {
	// Sparing the smallest first leaves a set in which each is needed, and usually the smallest.
	bySize := slices.Clone(lifted)
	slices.Reverse(bySize)
	slices.SortStableFunc(bySize, func(a, b *resident) int { return cmp.Compare(j.share(a), j.share(b)) })
	var needed []*resident
	for _, r := range bySize {
		if j.lift(r, false); !j.fitsOn(n) {
			j.lift(r, true)
			needed = append(needed, r)
		}
	}
	j.liftAll(needed, false)

	trials := 0
	var chosen []*resident
	var search func(from, more int) bool
	search = func(from, more int) bool {
		if more == 0 {
			trials++
			return j.fitsOn(n)
		}
		for i := from; i <= len(lifted)-more && trials < maxTrials; i++ {
			if i > from && lifted[i].cohort == lifted[i-1].cohort && len(lifted[i].hostPorts) == 0 {
				continue // its twin has been tried in this place
			}
			j.lift(lifted[i], true)
			found := search(i+1, more-1)
			if j.lift(lifted[i], false); found {
				chosen = append(chosen, lifted[i])
				return true
			}
		}
		return false
	}
	for size := 1; size <= len(needed) && (size < len(needed) || size == 1); size++ {
		if search(0, size) {
			return chosen
		}
	}
	return needed
}

// share is how much of what the app needs one task holds.
func (j *job) share(r *resident) float64 {
	part := func(held, need int64) float64 { return float64(min(held, need)) / float64(max(need, 1)) }
	held := &r.cohort.Template
	sum := part(held.Resources.CPUMillis, j.need.CPUMillis) + part(held.Resources.MemoryBytes, j.need.MemoryBytes) +
		part(held.Resources.DiskBytes, j.need.DiskBytes) + part(held.BandwidthBits, j.template.BandwidthBits)
	for _, name := range j.extendedNames {
		sum += part(held.Extended[name], j.template.Extended[name])
	}
	return sum
}
