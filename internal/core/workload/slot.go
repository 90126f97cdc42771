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

func (p *planner) current(task *state.Task) bool {
	return task.Revision.Hash == p.app.Revision.Hash && !lost(task) && !task.Stopping()
}

// tend moves one slot towards holding a single ready task of the app's revision.
// A task that may be working, on a lost node too, stops only for one that is ready.
func (p *planner) tend(group Group, s *slot) {
	if done := s.find(func(t *state.Task) bool { return p.current(t) && t.Serving() }); done != nil {
		for _, task := range s.tasks {
			if task != done {
				p.stop(task, p.causeOfLeaving(task))
			}
		}
		return
	}

	working, starting := s.find((*state.Task).Serving), s.find(func(t *state.Task) bool { return p.current(t) && t.Troubled.IsZero() })
	for _, task := range slices.Backward(s.tasks) {
		if starting == nil && p.current(task) {
			starting = task
		}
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
			p.stop(task, p.causeOfLeaving(task))
		}
	}

	switch {
	case starting != nil:
		p.unsettled = true
		p.retry(group, starting)
	case waiting:
	case working == nil:
		p.Starts = append(p.Starts, Start{Group: group, Slot: s.number, Cause: schemas.CauseNodeLost, Replaces: s.newest()})
	case working.Node.State == schemas.NodeReady:
		p.Updates = append(p.Updates, Start{Group: group, Slot: s.number, Cause: schemas.CauseUpdate, Replaces: working})
	}
}

func (p *planner) causeOfLeaving(task *state.Task) string {
	switch {
	case lost(task):
		return schemas.CauseNodeLost
	case !p.current(task):
		return schemas.CauseUpdate
	case !task.Troubled.IsZero():
		return schemas.CauseUnfit
	}
	return schemas.CauseSurplus
}

// trim keeps n of a group's slots and stops the rest: first those that work
// least, then those that share a host, then those that share a site.
func (p *planner) trim(slots []*slot, n int) []*slot {
	if len(slots) <= n {
		return slots
	}
	type ranked struct {
		*slot
		trouble, onHost, inSite int
	}
	ranks := make([]ranked, len(slots))
	for i, s := range slots {
		ranks[i] = ranked{slot: s, trouble: p.trouble(s)}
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

	var keep []*slot
	for i, rank := range ranks {
		if i < n {
			keep = append(keep, rank.slot)
		} else {
			p.drop(rank.slot)
		}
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
