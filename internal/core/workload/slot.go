package workload

import (
	"cmp"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// slot is one replica. Its tasks are oldest first.
type slot struct {
	number int
	tasks  []*state.Task
}

func (s *slot) newest() *state.Task { return s.tasks[len(s.tasks)-1] }

func (s *slot) serving() bool { return slices.ContainsFunc(s.tasks, (*state.Task).Serving) }

func (s *slot) find(match func(*state.Task) bool) *state.Task {
	if i := slices.IndexFunc(s.tasks, match); i >= 0 {
		return s.tasks[i]
	}
	return nil
}

func lost(task *state.Task) bool { return task.Node.State == schemas.NodeLost }

// kept reports whether a task is on a lost node and must not be replaced there, or not yet.
func kept(task *state.Task) bool { return lost(task) && task.KeptBecause() != "" }

// Replaceable reports whether a task is on a lost node and may be replaced. It must not keep its successor away.
func Replaceable(task *state.Task) bool { return lost(task) && !kept(task) }

func live(task *state.Task) bool { return !lost(task) && !task.Stopping() }

func (p *planner) current(task *state.Task) bool { return live(task) && p.app.Current(task) }

// moved returns the task that was started to take another's place on a better node, if there is one.
func (s *slot) moved(task *state.Task) *state.Task {
	return s.find(func(t *state.Task) bool {
		return t.Placed > task.Placed && live(t) && (t.Cause == schemas.CauseDrain || t.Cause == schemas.CauseRebalance || task.Node.Draining() && !t.Node.Draining())
	})
}

// stays reports whether a task is one that its slot could be left with.
func (p *planner) stays(s *slot, task *state.Task) bool {
	// One that was given an earlier revision on purpose gets to take over its slot, wherever it has landed.
	meant := task.Placed > p.app.Generation && task.Troubled.IsZero() && (task.ReadySince.IsZero() || task != s.tasks[0])
	return live(task) && s.moved(task) == nil && (p.app.Current(task) || (meant || p.held(task)) && s.find(p.current) == nil)
}

// tend moves one slot towards holding a single ready task of the app's revision.
// A task that may be working, on a lost node too, stops only for one that is ready.
func (p *planner) tend(group Group, s *slot) {
	if done := s.find(func(t *state.Task) bool { return t.Serving() && p.stays(s, t) && (t == s.tasks[0] || p.available(t)) }); done != nil {
		for _, task := range s.tasks {
			if task != done {
				p.stop(task, p.causeOfLeaving(s, task))
			}
		}
		if !p.available(done) {
			p.Busy = true
			p.note(done, 0, 1)
		}
		p.settle(group, done)
		return
	}

	working, starting := s.find((*state.Task).Serving), s.find(func(t *state.Task) bool { return p.stays(s, t) && t.Troubled.IsZero() })
	for _, task := range slices.Backward(s.tasks) {
		if starting == nil && p.stays(s, task) {
			starting = task
		}
	}
	if working == nil {
		// One that has worked may do so again, and so waits for its successor's image.
		working = s.find(func(t *state.Task) bool {
			return live(t) && t != starting && !t.ReadySince.IsZero() && t.Troubled.IsZero()
		})
	}
	waiting := s.find(func(t *state.Task) bool { return t.Stopping() || kept(t) }) != nil
	for _, task := range s.tasks {
		switch {
		case task == working || task == starting:
		case task.Node.Removed, p.exclusive && Replaceable(task):
			p.stop(task, schemas.CauseNodeLost)
		case lost(task):
		case working == nil && starting == nil && !waiting:
			// It is outdated and serves nobody, so its successor need not wait its turn.
			p.stop(task, schemas.CauseMakeRoom)
			waiting = true
		default:
			p.stop(task, p.causeOfLeaving(s, task))
		}
	}

	serves := working != nil && working.Serving()
	switch {
	case starting != nil:
		p.note(starting, count(working != nil && working != starting), count(!serves))
		p.await(group, starting, working)
	case waiting:
		p.note(s.newest(), 0, count(!serves))
	case working == nil:
		p.Starts = append(p.Starts, Start{Group: group, Slot: s.number, Cause: schemas.CauseNodeLost, Replaces: s.newest()})
	default:
		p.note(working, 0, count(!serves))
		if !p.drain(group, working) && working.Node.State == schemas.NodeReady && p.pulled(working) {
			p.Moves = append(p.Moves, Start{Group: group, Slot: s.number, Cause: schemas.CauseUpdate, Replaces: working})
		}
	}
}

// await looks after a task that is not yet available. working is the one that it is to replace, if any.
func (p *planner) await(group Group, starting, working *state.Task) {
	switch alone := working == nil || working == starting; {
	case !alone && starting.Cause == schemas.CauseRebalance && (!starting.Troubled.IsZero() || p.late(starting)):
		p.stop(starting, schemas.CauseUnfit)
	case !alone && starting.Node.Draining() && !working.Node.Draining():
		p.stop(starting, schemas.CauseDrain)
	case !alone && working.Node.Availability == schemas.Emptying && p.late(starting):
		p.stop(working, schemas.CauseEmptied)
	case !alone || !p.drain(group, starting):
		if p.retry(group, starting); starting.Node.State == schemas.NodeReady && starting.Troubled.IsZero() {
			p.arriving = append(p.arriving, starting)
		}
	}
}

func (p *planner) settle(group Group, task *state.Task) {
	if !p.drain(group, task) && (p.app.Rebalancing || p.displaced(task)) && p.sites == nil && task.Node.State == schemas.NodeReady && group.Host == "" && p.app.Run == nil {
		p.Settled = append(p.Settled, task)
	}
}

func (p *planner) causeOfLeaving(s *slot, task *state.Task) string {
	switch successor := s.moved(task); {
	case lost(task):
		return schemas.CauseNodeLost
	case successor != nil && successor.Cause == schemas.CauseRebalance:
		return schemas.CauseRebalance
	case successor != nil:
		return schemas.CauseDrain
	case !p.current(task):
		return schemas.CauseUpdate
	case !task.Troubled.IsZero():
		return schemas.CauseUnfit
	}
	return schemas.CauseSurplus
}

// numbered reports whether the app's slots must be those from 0 up, as its data is found by their numbers.
func (p *planner) numbered() bool {
	return p.app.Spec.Replicas != nil && p.app.Run == nil &&
		slices.ContainsFunc(p.app.Revision.Template.Volumes, func(v schemas.TaskVolume) bool { return v.Kind == schemas.VolumeReplica })
}

// trim keeps n of a group's slots and stops the rest: first those that work least, then those of
// the last tier, then those that share a host, then those that share a site. Slots with volumes go from the last.
func (p *planner) trim(slots []*slot, n int) []*slot {
	if p.numbered() {
		slots = slices.DeleteFunc(slots, func(s *slot) bool {
			surplus := s.number >= n && s.newest().Revision.Template.Pinned()
			if surplus {
				p.drop(s)
			}
			return surplus
		})
	}
	if len(slots) <= n {
		return slots
	}
	if p.app.Revision.Template.Pinned() {
		for _, s := range slots[n:] {
			p.drop(s)
		}
		return slots[:n]
	}
	type ranked struct {
		*slot
		trouble, onHost, inSite int
	}
	ranks := make([]ranked, len(slots))
	for i, s := range slots {
		if ranks[i] = (ranked{slot: s, trouble: p.trouble(s)}); len(p.app.Spec.Tiers) > 0 {
			ranks[i].trouble = p.tieredRank(s, ranks[i].trouble)
		}
	}
	order := func() {
		slices.SortFunc(ranks, func(a, b ranked) int {
			return cmp.Or(cmp.Compare(a.trouble, b.trouble), cmp.Compare(a.onHost, b.onHost),
				cmp.Compare(a.inSite, b.inSite), cmp.Compare(a.number, b.number))
		})
	}
	order()
	ahead := map[Group]int{}
	for i := range ranks {
		host := ranks[i].newest().Node.ID
		ranks[i].onHost = ahead[host]
		ahead[host]++
	}
	order()
	for i := range ranks {
		site := Group{Site: ranks[i].newest().Node.ID.Site}
		ranks[i].inSite = ahead[site]
		ahead[site]++
	}
	order()

	for i, rank := range ranks {
		slots[i] = rank.slot
	}
	keep, surplus := slots[:n:n], slots[n:]
	if len(p.app.Spec.Tiers) > 0 {
		var spared []*slot
		spared, surplus = p.spare(keep, surplus)
		keep = append(keep, spared...)
	}
	for _, s := range surplus {
		p.drop(s)
	}
	return keep
}

func (p *planner) trouble(s *slot) int {
	newest := s.newest()
	switch {
	case s.serving() && p.current(newest) && newest.Node.State == schemas.NodeReady:
		return 0
	case s.serving():
		return 1
	case !lost(newest):
		return 2
	}
	return 3
}
