package divide

import (
	"fmt"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

// shed is the part of its share that an overloaded cluster gives up at a time.
const shed = 4

// review takes the share of a place that may not keep it, and winds the clocks of one that may.
func (v *division) review(l *lot) {
	if why := v.eviction(l); why != "" && l.Replicas > 0 {
		l.Replicas, l.Reason = 0, why
	}
	if l.pods.Ready > l.ready || l.pods.Updated > l.updated {
		l.stuck, l.failing = time.Time{}, time.Time{}
	}
	l.ready, l.updated = l.pods.Ready, l.pods.Updated
	v.clock(&l.stuck, l.known && l.pods.Unschedulable > 0)
	v.clock(&l.failing, l.known && l.pods.Trouble != "" && l.pods.Ready < l.Replicas)
	if l.cluster != nil {
		v.clock(&l.unwelcome, !l.cluster.Hosts(v.app.Key.Tenant))
		v.examine(l)
	}
}

// eviction says why a place is to lose all its replicas, whether or not they fit elsewhere.
func (v *division) eviction(l *lot) string {
	spec := v.app.Spec
	switch c := l.cluster; {
	case c == nil && !v.app.OnSites():
		return "the app keeps off the sites"
	case c == nil:
	case !v.selects(c):
		return "the app no longer selects it"
	case !c.Hosts(v.app.Key.Tenant):
		return "it no longer hosts the tenant"
	case c.Spec.Unschedulable:
		return "it is unschedulable"
	case c.State == schemas.ClusterWaiting:
		return "its name was given to another cluster"
	case v.lasted(v.unheard[c.Name], v.endurance()):
		return "none of its agents applies anything"
	case c.State == schemas.ClusterLost && spec.WhenDisconnected != schemas.DisconnectedKeep &&
		(v.rehearsal != nil || v.State.Held.IsZero() && v.lasted(c.Since, time.Duration(spec.DisconnectedGracePeriodSeconds)*time.Second)):
		return "it is lost"
	}
	return ""
}

// reshare brings the shares to the app's number, moves those that do badly, and returns how many have no place.
func (v *division) reshare() (unplaced int) {
	d, sites := v.app.Division, v.lots[0]
	if v.app.Spec.Clusters == nil {
		sites.Replicas, sites.Reason = v.app.Whole(), "the app no longer selects clusters"
		return 0
	}
	need := v.app.Whole()
	for _, l := range v.lots {
		need -= l.Replicas
	}
	due := v.rehearsal != nil || v.Now.Sub(v.reviewed).Abs() >= v.pace()
	if need == d.Unplaced && !v.app.Undivided() && !d.Rebalance && (!due || need == 0 && !slices.ContainsFunc(v.lots, v.ailing)) {
		return need
	}
	if v.weigh(); v.unfinished {
		return need
	}
	if need < 0 {
		v.shrink(-need)
		need = 0
	}
	if need -= v.grow(need, false); need > 0 && v.app.OnSites() {
		// Placement may yet make room for them, and otherwise says what they lack.
		sites.Replicas, sites.Reason, need = sites.Replicas+need, "no other place has room", 0
	}
	for _, l := range v.lots {
		v.relieve(l)
	}
	if d.Rebalance {
		v.rebalance()
	}
	return need
}

func (v *division) ailing(l *lot) bool {
	count, _, _ := v.ailment(l)
	return count > 0
}

// ailment says how many of a place's replicas would be better off elsewhere, and why. With calm set, that is not so in a last resort.
func (v *division) ailment(l *lot) (count int, why string, calm bool) {
	proven := slices.ContainsFunc(v.lots, func(other *lot) bool {
		return other != l && other.pods.Updated > 0 && (other.cluster == nil || other.pods.Hash == v.app.Revision.Hash)
	})
	switch unready := l.Replicas - l.pods.Ready; {
	case !l.stuck.IsZero() && (v.rehearsal != nil || v.lasted(l.stuck, v.patience())):
		// Of an update, it is the Pod too many that waits.
		return min(l.pods.Unschedulable-l.Leaving, l.Replicas), "fitted no node", false
	case proven && v.lasted(l.failing, v.forbearance()):
		return unready, "did not start", false
	case v.lasted(l.overloaded, v.endurance()):
		return (l.Replicas + shed - 1) / shed, "left an overload", true
	}
	return 0, "", false
}

// relieve moves what does badly in a place, as far as others have room for it.
func (v *division) relieve(l *lot) {
	count, why, calm := v.ailment(l)
	if count <= 0 {
		return
	}
	l.most = min(l.most, l.Replicas)
	if moved := v.grow(count, calm); moved > 0 {
		l.Replicas, l.Reason = l.Replicas-moved, units.Count(moved, "replica")+" "+why+", and went elsewhere"
		l.most, l.avoided, l.hash = l.Replicas, v.Now, v.app.Revision.Hash
		l.stuck, l.failing, l.overloaded = time.Time{}, time.Time{}, time.Time{}
	}
}

// grow hands out replicas by the method of Sainte-Laguë, first where that overloads nothing, and returns how many found a place.
func (v *division) grow(count int, onlyCalm bool) (given int) {
	fill := func(limit func(*lot) int) {
		for given < count {
			var best *lot
			for _, l := range v.lots {
				if l.Replicas < limit(l) && (best == nil || l.quotient(l.Replicas) > best.quotient(best.Replicas)) {
					best = l
				}
			}
			if best == nil {
				return
			}
			step := min(v.stride(count-given), limit(best)-best.Replicas)
			best.Replicas, best.Reason, given = best.Replicas+step, best.merit, given+step
		}
	}
	if fill(func(l *lot) int { return min(l.calm, l.most) }); !onlyCalm {
		fill(func(l *lot) int { return l.most })
	}
	return given
}

// quotient is a place's claim to one more replica than so many.
func (l *lot) quotient(replicas int) float64 { return l.weight / float64(2*replicas+1) }

// stride is how many of the replicas that are left may be dealt at once, without marring the proportions.
func (v *division) stride(left int) int { return max(1, left/(16*len(v.lots))) }

// shrink takes first the replicas that are not ready, and then from where there are most for the room.
func (v *division) shrink(count int) {
	for _, floor := range []func(*lot) int{func(l *lot) int { return l.pods.Ready }, func(*lot) int { return 0 }} {
		for count > 0 {
			var worst *lot
			for _, l := range v.lots {
				if l.Replicas > floor(l) && (worst == nil || l.quotient(l.Replicas-1) <= worst.quotient(worst.Replicas-1)) {
					worst = l
				}
			}
			if worst == nil {
				break
			}
			step := min(v.stride(count), worst.Replicas-floor(worst))
			worst.Replicas, worst.Reason, count = worst.Replicas-step, fmt.Sprintf("the app was scaled down to %d", v.app.Whole()), count-step
		}
	}
}

// rebalance deals again the replicas of the places that are in touch. What finds no room stays.
func (v *division) rebalance() {
	before, count := make([]schemas.Share, len(v.lots)), 0
	for i, l := range v.lots {
		if before[i] = l.Share; l.known {
			// An overloaded place keeps its part, or the others would be next.
			l.calm, l.Replicas, count = max(l.calm, l.Replicas), 0, count+l.Replicas
		}
	}
	count -= v.grow(count, true)
	for i, l := range v.lots {
		back := min(count, max(before[i].Replicas-l.Replicas, 0))
		if l.Replicas, l.Reason, count = l.Replicas+back, before[i].Reason, count-back; l.Replicas != before[i].Replicas {
			l.Reason = "it was rebalanced: " + l.merit
			if l.merit == "" {
				l.Reason = "it was rebalanced away"
			}
		}
	}
}

// bridge has places go on running replicas that they have lost, for as many as are not ready where they belong.
func (v *division) bridge(unplaced int) {
	short := unplaced
	for _, l := range v.lots {
		// What a lost cluster keeps is waited for by nothing.
		if l.cluster == nil || l.cluster.State != schemas.ClusterLost {
			short += max(l.Replicas-l.pods.Ready, 0)
		}
	}
	left := short
	for _, l := range v.lots {
		spare := l.had.Runs() - l.Replicas
		if l.cluster == nil {
			spare = l.pods.Ready - l.Replicas
		}
		switch {
		case spare <= 0, l.cluster == nil && v.app.Spec.Clusters == nil, l.cluster != nil && l.cluster.State == schemas.ClusterWaiting, v.lasted(l.unwelcome, v.endurance()):
			l.Leaving = 0
		case !l.known:
			// Whatever it runs may serve, if it comes back in time.
			l.Leaving = min(spare, short)
		default:
			l.Leaving = max(min(spare, l.pods.Ready-l.Replicas, left), 0)
			left -= l.Leaving
		}
	}
}
