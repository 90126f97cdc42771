package place

import (
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// lookBackEvery is how often a displaced task looks for room in an earlier tier.
const lookBackEvery = 5 * time.Second

// displaces reports whether a task that starts in a tier is to go back by itself: an update or a drain has pushed it, or its predecessor, out.
func (j *job) displaces(start workload.Start, tier int) bool {
	old := start.Replaces
	if old == nil || tier == 0 || j.template.Job || j.template.Pinned() {
		return false
	}
	planned := start.Cause == schemas.CauseUpdate || start.Cause == schemas.CauseDrain || start.Cause == schemas.CauseEmptied
	return old.Placement.Displaced || planned && tier > j.tierOf(old)
}

// holdTier keeps a successor out of the later tiers if its own has room once the task that it replaces has gone.
func (j *job) holdTier(group workload.Group, old *resident) {
	t := j.tiers
	if own := t.of[old.node.site]; j.without(old, func() bool { j.pool(group).survey(); return t.chosen == own }) {
		t.last = own
	}
}

// surveyEarlier looks at the tiers before that of a task which is leaving, and reports whether one has a node worth moving to.
func (j *job) surveyEarlier(old *resident) (survey, bool) {
	t := j.tiers
	if t == nil || t.of[old.node.site] == 0 || j.template.Pinned() {
		return survey{}, false
	}
	own, last := t.own, t.last
	t.own, t.last = noTier, t.of[old.node.site]-1
	s := j.pool(workload.Group{}).survey()
	t.own, t.last = own, last
	return s, len(s.feasible) > 0 && s.resort < failing
}

// costliestFirst orders the tasks of an app with tiers, and otherwise leaves them as they are.
func (w *work) costliestFirst(tasks []*state.Task) {
	if len(w.app.Spec.Tiers) > 0 {
		j := w.job(w.app.Revision)
		j.begin()
		slices.SortStableFunc(tasks, func(x, y *state.Task) int { return j.tierOf(y) - j.tierOf(x) })
	}
}

// bringBack moves displaced tasks to earlier tiers, within the app's budget. Where the app may
// have no task too many, one at a time stops first, and its successor then goes to the first tier with room.
func (w *work) bringBack(plan *workload.Plan) {
	if again := w.Now.Add(lookBackEvery); plan.Again.IsZero() || again.Before(plan.Again) {
		w.due[w.app.Key] = again
	}
	var fleet workload.Group
	budget := plan.Budget
	stopsFirst := !budget.Beside && !plan.Busy && budget.MayStop(fleet)
	w.costliestFirst(plan.Settled)
	for _, task := range plan.Settled {
		if !stopsFirst && !budget.MaySurge(fleet) {
			return
		}
		j, move := w.job(w.app.Revision), workload.Start{Slot: task.Placement.Slot, Cause: schemas.CauseRebalance, Replaces: task}
		j.aim(move)
		old := j.residentOf(task)
		j.setLeaving(old, true)
		switch s, found := j.surveyEarlier(old); {
		case !found:
			j.setLeaving(old, false)
		case stopsFirst:
			j.emitStop(task, schemas.EventData{Reason: schemas.CauseMakeRoom, Message: "an earlier tier has room again, and its successor cannot start beside it"})
			return
		default:
			j.start(&s, move)
			budget.Surge(fleet)
		}
	}
}
