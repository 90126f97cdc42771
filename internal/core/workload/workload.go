// Package workload works out which tasks of an app should start and stop. It is
// the one place that does, whether for scaling, an update, a drain, a job or a lost node.
//
// An app's tasks fall into groups, each of which wants a number of replicas:
// the whole fleet for replicas, a site for perSite, a node for everyNode. A
// replica is a slot, which holds one task, or two while one replaces the other.
package workload

import (
	"cmp"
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
	// Moves are successors for tasks that are outdated or being drained, and whose turn has come. They may be
	// acted on within Budget, and only if none of Starts was. So may Settled tasks be moved, for a rebalance
	// or, without one, because they are displaced from their tier.
	Moves   []Start
	Settled []*state.Task
	Budget  *Budget
	// Pulls has the tasks whose nodes are to fetch the images of their successors.
	Pulls []*state.Task
	// Retries are successors for tasks that keep failing. One is worth starting only on a node where none has.
	Retries []Start
	// Withheld counts the starts that wait for other tasks to end, as the app may never have a copy too many.
	Withheld int
	// Busy is set while a task is on its way, in or out, on a node that is in touch. It is known only if there is something to move, or a rebalance.
	Busy bool
	// Failure is set if the app's revision is to be given up, and RolledOut if its rollout is over.
	Failure   *schemas.Failure
	RolledOut bool
	Run       *RunStep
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
	// Revision is as the group's site has it.
	Revision *state.Revision
}

// World is what a plan depends on beside its app.
type World struct {
	State *state.State
	Now   time.Time
	// Awake is since when the centre has been able to hear of tasks. No deadline counts from before.
	Awake time.Time
}

// For plans an app, given the reach of each group that is not Excluded.
func For(w World, app *state.App, reach map[Group]Reach) Plan {
	template := &app.Revision.Template
	p := planner{World: w, app: app, reach: reach, exclusive: template.Leased() || template.Pinned()}
	if app.Run != nil {
		if p.Run = cmp.Or(p.endRun(), p.stepRun()); p.Run != nil {
			return Plan{Run: p.Run}
		}
	}
	tasks := state.SortedTasks(app.Tasks)
	groups := p.collect(tasks)
	if app.Deleted {
		return p.Plan
	}
	if app.Run == nil && (app.Rollout.Active() || slices.ContainsFunc(tasks, func(t *state.Task) bool { return !app.Current(t) })) {
		p.sites = p.survey(tasks)
	}
	if p.judge(tasks); p.Failure != nil {
		return Plan{Failure: p.Failure}
	}

	desired := map[string]int{}
	for group, r := range reach {
		if r == Included {
			p.Desired, desired[group.Site] = p.Desired+p.wants(group), desired[group.Site]+p.wants(group)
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
			kept := p.trim(slots, p.wants(group))
			for _, slot := range kept {
				p.tend(group, slot)
			}
			p.fill(group, p.wants(group)-len(kept))
		case Away:
		}
	}
	p.finish(tasks, desired)
	return p.Plan
}

// finish gives the starts their revisions, and holds them and the moves to what the app allows.
func (p *planner) finish(tasks []*state.Task, desired map[string]int) {
	for _, starts := range [][]Start{p.Starts, p.Moves, p.Retries} {
		for i := range starts {
			starts[i].Revision = p.revisionFor(&starts[i])
		}
	}
	pulls := schemas.DefaultMaxPulls
	if p.sites != nil {
		pulls = p.pullAhead(tasks)
		for _, s := range p.sites {
			if s.closed && s.outdated > 0 && !s.opens.IsZero() {
				p.due(s.opens)
			}
		}
	}
	// A task that has taken too long is waited for no more.
	if len(p.Moves)+len(p.Settled) > 0 || p.app.Rebalancing {
		p.Busy = p.Busy || slices.ContainsFunc(p.arriving, func(t *state.Task) bool { return !p.past(t.Created, t.Node, p.deadline(&t.Revision.Template)) })
	}
	// The next plan counts what this one stops.
	if p.Busy = p.Busy || len(p.Stops) > 0; len(p.Stops) > 0 {
		p.Moves, p.Settled = nil, nil
	}
	if len(p.Moves)+len(p.Settled) > 0 {
		p.Budget = p.budget(desired)
		p.Budget.Pulls = pulls
	}
	if p.recreates() && p.sites != nil {
		p.recreate()
	}
	if p.exclusive {
		p.withhold()
	}
	if run := p.app.Run; run != nil && slices.ContainsFunc(tasks, func(t *state.Task) bool { return !run.Owns(t) && !lost(t) }) {
		p.holdBack(func(Start) bool { return true })
	}
}

// wants is how many replicas a group should have.
func (p *planner) wants(group Group) int {
	switch {
	case p.app.Run == nil:
		return p.app.Wants(group.Site)
	case p.suspended():
		return 0
	}
	return min(p.app.Wants(group.Site), p.left(group))
}

type planner struct {
	Plan
	World
	app   *state.App
	reach map[Group]Reach
	// exclusive is set if no task may start before the one that it replaces has ended.
	exclusive bool
	// slots has those with tasks, in order. No number below nextSlot is free.
	slots    []slot
	nextSlot int
	vacated  map[Group][]*state.Task
	homed    map[int]bool
	homes    map[Group][]int
	sites    sites
	// arriving has the tasks that are on their way to being ready.
	arriving []*state.Task
	// hasRoom is by site: whether it has a node that is not drained.
	hasRoom map[string]bool
	// tiers has that of each site that has been asked about.
	tiers   map[string]int
	tallies []tally
	// done counts the tasks of a job that have completed.
	done map[Group]int
	// serving counts the slots with a ready task.
	serving int
	// proven is set if a task of the app's revision is ready somewhere.
	proven bool
	// evicting is set if the plan evicts. Slots are filled by the next, which knows them as vacated.
	evicting bool
}

// collect sorts the app's tasks into groups of slots, and stops those of a deleted app or a past run.
func (p *planner) collect(sorted []*state.Task) map[Group][]*slot {
	// Most slots have one task, and borrow it from the sorted list.
	slots := make([]slot, 0, len(sorted))
	for i, task := range sorted {
		if task.Stopping() && task.Node.State == schemas.NodeReady {
			if p.Busy = true; task.StopCause != schemas.CauseMakeRoom {
				p.note(task, 1, 0)
			}
		}
		p.proven = p.proven || task.Serving() && p.app.Current(task)
		switch {
		case task.Orphan && !task.Stopping():
			p.stop(task, schemas.CauseDeleted)
		case task.Orphan, task.Stopping() && task.StopCause != schemas.CauseMakeRoom:
		case p.app.Run != nil && (!p.app.Run.Owns(task) || p.completed(task.Placement.Slot)):
			p.stop(task, schemas.CauseJob)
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
		if ended := p.app.Vacated[number]; !p.used(number) && !p.completed(number) && (number < p.app.Wants("") || !p.numbered()) {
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
