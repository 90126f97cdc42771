package place

import (
	"fmt"

	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// step is what became of one move.
type step int

const (
	taken step = iota
	// deferred moves wait for the budget, and stuck ones for a node.
	deferred
	stuck
	// forbidden ones fit only in place of a task that may not be unavailable.
	forbidden
)

// moveAll replaces what the budget allows. It returns what is in the way, if nothing moves or is about to.
func (w *work) moveAll(plan *workload.Plan) schemas.Pending {
	var blocked *workload.Start
	var why step
	moving := plan.Busy
	for i, move := range plan.Moves {
		if outcome := w.job(move.Revision).move(move, plan.Budget); outcome == taken {
			moving = true
		} else if outcome != deferred && blocked == nil {
			blocked, why = &plan.Moves[i], outcome
		}
	}
	// What has no other way off a node that is being emptied stops.
	for i, idle := 0, !moving && plan.Budget.Pulls > 0; idle && i < len(plan.Moves); i++ {
		if move := plan.Moves[i]; move.Cause == schemas.CauseDrain && move.Replaces.Node.Availability == schemas.Emptying {
			w.stop(workload.Stop{Task: move.Replaces, Cause: schemas.CauseEmptied})
			moving = true
		}
	}
	switch {
	case moving:
		return schemas.Pending{}
	case blocked == nil && plan.Budget.Pulls > 0:
		return schemas.Pending{Count: 1, Refusals: []schemas.Refusal{{
			Reason: "no further task may be replaced until those that are not ready are; bring those back, or raise strategy.rollingUpdate.maxUnavailable",
		}}}
	case blocked == nil:
		return schemas.Pending{}
	}
	return w.job(blocked.Revision).unblock(*blocked, why, plan.Budget)
}

// move starts a successor beside the task that it replaces or, where only one of the two fits or may run, stops that task first.
func (j *job) move(move workload.Start, budget *workload.Budget) step {
	works := move.Replaces.Serving()
	maySurge, mayStop := budget.MaySurge(move.Group), !works || budget.MayStop(move.Group)
	// Unless the app is willing, nothing is stopped while waiting might do.
	mayStop = mayStop && (!works || !budget.Beside || !budget.Surging(move.Group) || budget.Willing && move.Cause == schemas.CauseUpdate)
	if !maySurge && !mayStop && (!budget.Never || budget.Beside) {
		return deferred
	}
	group, obstacle := j.home(move)
	if obstacle != "" {
		return stuck
	}
	j.begin()
	old := j.residentOf(move.Replaces)
	j.setLeaving(old, true)
	// Where a task may stop first, that comes before a detour through a later tier.
	if j.aim(move); j.tiers != nil && move.Cause == schemas.CauseUpdate && (budget.Willing || !works) {
		j.holdTier(group, old)
	}
	s := j.surveyNear(group, move)
	beside := budget.Beside && len(s.feasible) > 0
	if beside && j.inherits(move) {
		beside = !j.without(old, func() bool { s = j.surveyNear(group, move); return s.feasibleNode(old.node) })
		s = j.surveyNear(group, move)
	}
	if inPlace := beside && s.favours(old.node); beside && maySurge && (inPlace || budget.Pulls > 0) {
		j.start(&s, move)
		if budget.Surge(move.Group); !inPlace {
			budget.Pulls--
		}
		return taken
	}
	// To go faster, an app that is willing also stops some first, once its revision has been seen to work.
	eager := !works || budget.Willing && move.Cause == schemas.CauseUpdate && !maySurge && j.proven()
	fits := (!beside || eager) && j.without(old, func() bool { return len(j.pool(group).survey().feasible) > 0 })
	j.setLeaving(old, false)
	switch {
	case beside && (!fits || !mayStop):
		return deferred
	case !fits:
		return stuck
	case works && (budget.Never || move.Cause == schemas.CauseDrain && !budget.Willing):
		return forbidden
	case !mayStop:
		return deferred
	}
	j.makeRoom(move, budget)
	return taken
}

func (j *job) makeRoom(move workload.Start, budget *workload.Budget) {
	data := schemas.EventData{Reason: schemas.CauseMakeRoom, Message: stopMessages[schemas.CauseMakeRoom]}
	if move.Cause == schemas.CauseDrain {
		data.Message = "its node is drained, and its successor cannot start beside it"
	}
	if j.emitStop(move.Replaces, data); move.Replaces.Serving() {
		budget.Stop(move.Group)
	}
}

// proven reports whether a task of the job's template is ready, and has never had to be restarted.
func (j *job) proven() bool {
	for _, r := range j.cohort.residents {
		if r.task != nil && r.task.Serving() && r.task.Status.Restarts == 0 {
			return true
		}
	}
	return false
}

// surveyNear keeps the successor of an update in its site if it can be, where sites differ in what they run, or when.
func (j *job) surveyNear(group workload.Group, start workload.Start) survey {
	if group.Site == "" && start.Cause == schemas.CauseUpdate && len(j.app.Revision.Sites)+len(j.app.Spec.Strategy.Waves) > 0 {
		if s := j.pool(workload.Group{Site: start.Replaces.Node.ID.Site}).survey(); len(s.feasible) > 0 {
			return s
		}
	}
	return j.pool(group).survey()
}

// unblock says what is in the way of a move, and makes room for it if it may.
func (j *job) unblock(move workload.Start, why step, budget *workload.Budget) schemas.Pending {
	group, obstacle := j.home(move)
	if obstacle != "" {
		return schemas.Pending{Count: 1, Refusals: []schemas.Refusal{{Reason: obstacle}}}
	}
	j.aim(move)
	all := refusals{}
	s := j.pool(group).survey()
	s.addRefusals(all)
	pending := schemas.Pending{Count: 1, Refusals: j.list(all)}
	if why == forbidden {
		reason := fmt.Sprintf("the successor of %s can start only once that has stopped, and the budget lets no task be unavailable; "+
			"set strategy.rollingUpdate.maxUnavailable to 1", move.Replaces.ID)
		if budget.Beside && !j.inherits(move) {
			reason += ", or add a node"
		}
		pending.Refusals = append([]schemas.Refusal{{Reason: reason}}, pending.Refusals...)
	}
	if budget.Beside && (why != forbidden || !j.inherits(move)) && j.claim(group) {
		pending.Waiting = 1
		return pending
	}
	// A successor that needs both its predecessor's room and that of others claims the rest once its slot is empty.
	if old := j.residentOf(move.Replaces); why == stuck && budget.MayStop(move.Group) && j.mayEvict() && j.without(old, func() bool { return j.evictionOn(old.node) != nil }) {
		j.makeRoom(move, budget)
		return schemas.Pending{}
	}
	return pending
}
