// Package workload works out which tasks of an app should start and stop. It is
// the one place that does, whether for scaling, an update or a lost node.
//
// An app's tasks fall into groups, each of which wants a number of replicas:
// the whole fleet for replicas, a site for perSite, a node for everyNode. A
// replica is a slot, which holds one task, or two while one replaces the other.
package workload

import (
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Group is a node, a site (with no Host) or the whole fleet (with neither).
type Group = schemas.NodeID

// GroupOf is the group that a task of the app belongs to on the given node.
func GroupOf(app *state.App, node schemas.NodeID) Group {
	switch {
	case app.Spec.EveryNode:
		return node
	case app.Spec.PerSite != nil:
		return Group{Site: node.Site}
	}
	return Group{}
}

// Reach says whether a group wants replicas.
type Reach int

// The reaches, in rising order: a group has the highest of its nodes'.
const (
	// Excluded groups want none.
	Excluded Reach = iota
	// Away groups would, but their nodes are lost. Their tasks are left as they are.
	Away
	// Included groups want the app's number.
	Included
)

// Plan is what an app needs next.
type Plan struct {
	Desired int
	Stops   []Stop
	// Starts are replicas that have no working task.
	Starts []Start
	// Updates are successors for working tasks of an older revision. At most one
	// may be acted on, and only if none of Starts was.
	Updates []Start
	// Retries are successors for tasks that keep failing. One is worth starting only on a node where none has.
	Retries []Start
	// Withheld counts the starts that wait for other tasks to end, as the app may never have a copy too many.
	Withheld int
	// Again is when the plan changes by the passing of time alone, or zero.
	Again time.Time
}

// Stop is a task that should stop.
type Stop struct {
	Task  *state.Task
	Cause string
	// Taint is the one that evicts it, if that is the cause.
	Taint *schemas.Taint
}

// Start is a task that should start.
type Start struct {
	Group    Group
	Slot     int
	Cause    string
	Replaces *state.Task
}

// For plans an app, given the reach of each group that is not Excluded.
func For(app *state.App, reach map[Group]Reach, now time.Time) Plan {
	p := planner{app: app, now: now, exclusive: app.Revision.Template.Leased()}
	groups := p.collect()
	if app.Deleted {
		return p.Plan
	}
	each := perGroup(app.Spec)
	for group, r := range reach {
		if r == Included {
			p.Desired += each
			if groups[group] == nil {
				groups[group] = []*slot{} // it has replicas to start
			}
		}
	}
	for _, group := range slices.SortedFunc(maps.Keys(groups), Group.Compare) {
		slots := groups[group]
		switch reach[group] {
		case Excluded:
			p.leave(slots)
		case Included:
			kept := p.trim(slots, each)
			for _, slot := range kept {
				p.tend(group, slot)
			}
			p.fill(group, each-len(kept))
		case Away:
		}
	}
	if p.unsettled || len(p.Stops) > 0 {
		p.Updates = nil
	}
	// An update that has emptied a slot and cannot fill it must not empty the next.
	if slices.ContainsFunc(p.Starts, func(s Start) bool { return s.Cause == schemas.CauseUpdate || s.Cause == schemas.CauseFailed }) {
		p.Updates = nil
	}
	if p.exclusive {
		p.withhold(reach, each)
	}
	return p.Plan
}

// withhold keeps the tasks that have not ended within what each group, and the app, wants.
func (p *planner) withhold(reach map[Group]Reach, each int) {
	held, all := map[Group]int{}, 0
	for _, task := range p.app.Tasks {
		if group := GroupOf(p.app, task.Node.ID); reach[group] != Away {
			held[group], all = held[group]+1, all+1
		}
	}
	p.Starts = slices.DeleteFunc(p.Starts, func(s Start) bool {
		if held[s.Group] >= each || all >= p.Desired {
			p.Withheld++
			return true
		}
		held[s.Group], all = held[s.Group]+1, all+1
		return false
	})
}

func perGroup(spec *schemas.AppSpec) int {
	switch {
	case spec.PerSite != nil:
		return *spec.PerSite
	case spec.Replicas != nil:
		return *spec.Replicas
	}
	return 1
}

type planner struct {
	Plan
	app *state.App
	now time.Time
	// exclusive is set if no task may start before the one that it replaces has ended.
	exclusive bool
	// slots has those with tasks, in order. No number below nextSlot is free.
	slots    []slot
	nextSlot int
	vacated  map[Group][]*state.Task
	// serving counts the slots with a ready task.
	serving int
	// proven is set if a task of the app's revision is ready somewhere.
	proven bool
	// unsettled is set while a task is starting or stopping, which holds back the next update.
	unsettled bool
	// evicting is set if the plan evicts. Slots are filled by the next, which knows them as vacated.
	evicting bool
}

// collect sorts the app's tasks into groups of slots, and stops those of a deleted app.
func (p *planner) collect() map[Group][]*slot {
	// Most slots have one task, and borrow it from the sorted list.
	sorted := state.SortedTasks(p.app.Tasks)
	slots := make([]slot, 0, len(sorted))
	for i, task := range sorted {
		if task.Stopping() && task.Node.State == schemas.NodeReady {
			p.unsettled = true
		}
		p.proven = p.proven || !task.Orphan && task.Serving() && p.current(task)
		switch {
		case task.Orphan && !task.Stopping():
			p.stop(task, schemas.CauseDeleted)
		case task.Orphan, task.Stopping() && task.StopCause != schemas.CauseMakeRoom:
		case p.evict(task):
		case len(slots) > 0 && slots[len(slots)-1].number == task.Placement.Slot:
			last := &slots[len(slots)-1]
			last.tasks = append(last.tasks, task)
		default:
			slots = append(slots, slot{number: task.Placement.Slot, tasks: sorted[i : i+1 : i+1]})
		}
	}
	p.slots = slots
	p.vacated = map[Group][]*state.Task{}
	for _, number := range slices.Sorted(maps.Keys(p.app.Vacated)) {
		if ended := p.app.Vacated[number]; !p.used(number) {
			group := GroupOf(p.app, ended.Node.ID)
			p.vacated[group] = append(p.vacated[group], ended)
		}
	}
	groups := map[Group][]*slot{}
	for i := range slots {
		group := GroupOf(p.app, slots[i].newest().Node.ID)
		groups[group] = append(groups[group], &slots[i])
		if slots[i].serving() {
			p.serving++
		}
	}
	return groups
}

func (p *planner) used(number int) bool {
	_, found := slices.BinarySearchFunc(p.slots, number, func(s slot, number int) int { return s.number - number })
	return found
}

func (p *planner) stop(task *state.Task, cause string) {
	if !task.Stopping() {
		p.Stops = append(p.Stops, Stop{Task: task, Cause: cause})
	}
}

func (p *planner) drop(s *slot) {
	if s.serving() {
		p.serving--
	}
	for _, task := range s.tasks {
		p.stop(task, schemas.CauseScale)
	}
}

// leave empties a group that the app no longer wants, but stops a working
// replica only while enough others work: the app may be moving elsewhere.
func (p *planner) leave(slots []*slot) {
	for _, slot := range slots {
		if !slot.serving() || p.serving > p.Desired || p.exclusive {
			p.drop(slot)
		}
	}
}

// fill starts n more replicas in a group, first in the slots that were vacated there.
func (p *planner) fill(group Group, n int) {
	if n <= 0 || p.evicting {
		return
	}
	for _, ended := range p.vacated[group] {
		number := ended.Placement.Slot
		if n == 0 {
			return
		}
		cause := schemas.CauseFailed
		switch {
		case ended.Evicted():
			cause = ended.StopCause
		case ended.Stopping():
			cause = schemas.CauseUpdate
		case ended.Status.State == schemas.TaskLost:
			cause = schemas.CauseNodeLost
		}
		p.Starts = append(p.Starts, Start{Group: group, Slot: number, Cause: cause, Replaces: ended})
		n--
	}
	for ; n > 0; n-- {
		for p.used(p.nextSlot) || p.app.Vacated[p.nextSlot] != nil {
			p.nextSlot++
		}
		p.Starts = append(p.Starts, Start{Group: group, Slot: p.nextSlot, Cause: schemas.CauseScale})
		p.nextSlot++
	}
}
