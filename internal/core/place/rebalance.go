package place

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// maxRebalancing bounds the moves under way in the whole fleet.
const maxRebalancing = 100

// balance is a pass's view of a rebalance.
type balance struct {
	// tasks counts those of each node that are not on their way out.
	tasks map[*node]int
	// moves are under way, and busy is set if any app has yet to come to rest.
	moves int
	busy  bool
	// emptiest is no more than the crowding of any node with one more task.
	emptiest float64
}

func (p *pass) balanceOf() *balance {
	if b := &p.balance; b.tasks == nil {
		p.index()
		b.tasks, b.emptiest = map[*node]int{}, math.Inf(1)
		for _, task := range p.State.Tasks {
			if !task.Stopping() {
				b.tasks[p.byID[task.Node.ID]]++
			}
			if old := p.State.Tasks[task.Placement.Replaces]; old != nil && !old.Stopping() && !task.Stopping() {
				b.tasks[p.byID[old.Node.ID]]--
				b.moves++
			}
		}
		for _, n := range p.nodes {
			if n.State == schemas.NodeReady && n.Availability == "" {
				b.emptiest = min(b.emptiest, b.crowding(n, 1))
			}
		}
	}
	return &p.balance
}

// crowding is a node's tasks, with some more, for its size.
func (b *balance) crowding(n *node, more int) float64 {
	return float64(b.tasks[n]+more) / float64(max(n.Resource.Capacity.CPUMillis, 1))
}

// rebalance moves tasks to nodes that are no less preferred and have fewer: of the app on the node, else of the
// app in the site, else of all apps. Each move makes the spread strictly more even, so they come to an end.
// So do the moves to an earlier tier, which come first: none goes to a later one.
func (w *work) rebalance(plan *workload.Plan) {
	b := w.balanceOf()
	if b.busy = b.busy || plan.Busy || len(plan.Moves) > 0 && w.app.Pending.Count == 0; plan.Budget == nil || !plan.Budget.Beside {
		return
	}
	tasks := slices.Clone(plan.Settled)
	slices.SortStableFunc(tasks, func(x, y *state.Task) int {
		return cmp.Compare(b.crowding(w.byID[y.Node.ID], 0), b.crowding(w.byID[x.Node.ID], 0))
	})
	w.costliestFirst(tasks)
	for _, task := range tasks {
		group := workload.GroupOf(w.app, task.Node.ID)
		if !plan.Budget.MaySurge(group) || b.moves >= maxRebalancing {
			continue
		}
		j := w.job(w.app.Revision.At(group.Site))
		j.begin()
		old := j.residentOf(task)
		j.setLeaving(old, true)
		to := j.improve(workload.Start{Group: group, Slot: task.Placement.Slot, Cause: schemas.CauseRebalance, Replaces: task}, old)
		if to == nil {
			j.setLeaving(old, false)
			continue
		}
		plan.Budget.Surge(group)
		b.tasks[to], b.tasks[old.node], b.moves, b.busy = b.tasks[to]+1, b.tasks[old.node]-1, b.moves+1, true
		b.emptiest = min(b.emptiest, b.crowding(old.node, 1))
	}
}

// improve starts a successor for a task that is leaving, in an earlier tier or else on an emptier node, and returns where, if anywhere.
func (j *job) improve(move workload.Start, old *resident) *node {
	j.aim(move)
	if s, found := j.surveyEarlier(old); found {
		to, why := s.draw()
		j.place(&s, move, to, why, "")
		return to
	}
	to := j.emptier(move.Group, old)
	if to != nil {
		s := j.pool(move.Group).survey()
		_, why := s.draw()
		j.place(&s, move, to, why, "it evens the spread")
	}
	return to
}

// emptier finds the best node to which a task that is leaving could move, if any is better than its own.
func (j *job) emptier(group workload.Group, old *resident) *node {
	from, b := old.node, &j.balance
	type rank struct {
		replicas, inSite int
		crowding         float64
	}
	better := func(x, y rank) bool {
		return cmp.Or(x.replicas-y.replicas, x.inSite-y.inSite, cmp.Compare(x.crowding, y.crowding)) < 0
	}
	own := rank{from.replicas, j.inSite[from.site], b.crowding(from, 0)}
	if !better(rank{crowding: b.emptiest}, own) {
		return nil
	}
	type target struct {
		*node
		rank
	}
	var targets []target
	// Preferences are measured with the task's own node among the feasible.
	j.without(old, func() bool {
		s := j.pool(group).survey()
		preference, floor, worst := 0, math.MinInt, usual
		if m := s.member(from); m.bucket.cell != nil {
			preference, floor, worst = m.bucket.cell.preference, m.verdict.Total-Band, min(m.bucket.cell.resort, overloaded)
		}
		for _, c := range s.feasible {
			if c.resort > worst || c.preference < preference || !better(rank{c.replicas, j.inSite[c.site], b.emptiest}, own) {
				continue
			}
			for _, level := range c.levels {
				for _, index := range level.nodes {
					n := j.nodes[index]
					if r := (rank{c.replicas, j.inSite[c.site], b.crowding(n, 1)}); level.total >= floor && n != from && better(r, own) {
						targets = append(targets, target{n, r})
					}
				}
			}
		}
		return true
	})
	s := j.pool(group).survey()
	var best target
	for _, t := range targets {
		if s.feasibleNode(t.node) && (best.node == nil || better(t.rank, best.rank)) {
			best = t
		}
	}
	return best.node
}

// endRebalance does so once no app in it has a move left, as the moves of one may give another its chance.
func (p *pass) endRebalance() {
	if p.balance.busy {
		return
	}
	for _, key := range slices.SortedFunc(maps.Keys(p.State.Rebalancing), state.AppKey.Compare) {
		p.emit(p.State.Apps[key], schemas.EventAppRebalanced, schemas.EventData{Message: "no move would make the spread more even"})
	}
}
