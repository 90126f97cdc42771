// Package plan answers what would happen, by running placement itself on a copy of the state.
package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/place"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// maxRounds bounds the steps that a plan follows. An update takes two or three for each replica.
	maxRounds = 3000
	// maxNearest bounds the apps for which the nearest miss is looked for, as that judges every node in full.
	maxNearest = 20
)

// Fleet is a state that may be changed freely, and the load of its nodes.
type Fleet struct {
	State  *state.State
	Offers map[schemas.NodeID]place.Heard
	Now    time.Time
	// Discreet is as in place.Input.
	Discreet bool
}

// Placer returns one that has heard the offers, and its input under a policy.
func (f Fleet) Placer(under *policy.Policy) (*place.Placer, place.Input) {
	placer := place.New()
	for id, heard := range f.Offers {
		placer.Hear(id, heard)
	}
	return placer, place.Input{State: f.State, Policy: under, Now: f.Now, Discreet: f.Discreet}
}

// run is one plan in the making.
type run struct {
	Fleet
	todo place.Backlog
	apps map[state.AppKey]*schemas.PlannedApp
	// pendingBefore tells the apps that the plan leaves waiting from those that already were.
	pendingBefore map[state.AppKey]int
}

// Run follows a request until the fleet is at rest, or ctx ends. It does not read the request's Policy.
// The same fleet and request give the same plan, but an apply draws afresh among equally good nodes.
func (f Fleet) Run(ctx context.Context, under *policy.Policy, request schemas.PlanRequest) (schemas.Plan, error) {
	r := &run{Fleet: f, apps: map[state.AppKey]*schemas.PlannedApp{}, pendingBefore: map[state.AppKey]int{}}
	for key := range f.State.Pending {
		r.pendingBefore[key] = f.State.Apps[key].Pending.Count
	}
	gone, err := r.lose(request.Without)
	if err != nil {
		return schemas.Plan{}, err
	}
	if err := under.AdmitAll(ctx, request.Manifests); err != nil {
		return schemas.Plan{}, err
	}
	order, err := r.apply(request.Manifests)
	if err != nil {
		return schemas.Plan{}, err
	}

	placer, in := f.Placer(under)
	if request.Explain {
		in.Witness = map[state.AppKey]func([]schemas.Candidate){}
		for _, key := range order {
			in.Witness[key] = func(candidates []schemas.Candidate) { r.apps[key].Candidates = candidates }
		}
	}
	r.todo.Fleet = true
	for round := 0; !r.todo.Empty() && round < maxRounds && ctx.Err() == nil; round++ {
		for _, a := range r.assume(state.Placement, placer.Decide(ctx, in, r.todo.Take(f.State))) {
			if r.record(a); a.Event.Type == schemas.EventTaskPlaced || a.Event.Type == schemas.EventTaskStopping {
				delete(in.Witness, a.Event.AppKey())
			}
		}
		r.assume(state.Reconciler, r.outcomes())
	}

	for _, node := range gone {
		for _, task := range state.SortedTasks(node.Tasks) {
			app := r.app(task.App)
			app.Stranded = append(app.Stranded, schemas.PlannedTask{Site: node.ID.Site, Node: node.ID.Host, Task: task.ID, Cause: strandedBecause(f.State.Apps[task.App], task)})
		}
	}
	plan := schemas.Plan{Apps: []schemas.PlannedApp{}, Policy: under.Version(), Unfinished: !r.todo.Empty()}
	for _, key := range slices.SortedFunc(maps.Keys(r.apps), state.AppKey.Compare) {
		if r.apps[key].Outcome == "" {
			order = append(order, key)
		}
	}
	explained := 0
	for _, key := range order {
		planned := r.apps[key]
		if app := f.State.LiveApp(key); app != nil {
			planned.Desired, planned.Pending, planned.Refusals = app.Desired, app.Pending.Count, app.Pending.Refusals
			if len(planned.Refusals) > 0 && explained < maxNearest {
				planned.Nearest, explained = placer.Nearest(ctx, in, app), explained+1
			}
		}
		plan.Apps = append(plan.Apps, *planned)
	}
	return plan, nil
}

func (r *run) app(key state.AppKey) *schemas.PlannedApp {
	if r.apps[key] == nil {
		none := []schemas.PlannedTask{}
		r.apps[key] = &schemas.PlannedApp{Tenant: key.Tenant, Name: key.Name, Placed: none, Stopped: none, Stranded: none}
	}
	return r.apps[key]
}

func (r *run) assume(writer state.Writer, events []state.Event) []state.Applied {
	applied := r.State.Assume(writer, r.Now, events...)
	r.todo.Note(r.State, applied)
	return applied
}

// lose takes sites and nodes as lost, and returns the nodes in order.
func (r *run) lose(names []string) ([]*state.Node, error) {
	gone := map[schemas.NodeID]bool{}
	for _, name := range names {
		kind, rest, _ := strings.Cut(name, "/")
		if kind != "site" && kind != "node" {
			return nil, fmt.Errorf("--without is %.130q; write site/SITE or node/SITE/HOST", name)
		}
		found := 0
		for id := range r.State.Nodes {
			if kind == "site" && id.Site == rest || kind == "node" && (id.String() == rest || id.Host == rest) {
				gone[id], found = true, found+1
			}
		}
		if found == 0 {
			return nil, fmt.Errorf("--without: the fleet has no %s %.130q; see skerry get nodes", kind, rest)
		}
		if kind == "node" && found > 1 {
			return nil, fmt.Errorf("--without: %d sites have a node %s; write node/SITE/HOST", found, rest)
		}
	}
	var nodes []*state.Node
	var events []state.Event
	for _, id := range slices.SortedFunc(maps.Keys(gone), schemas.NodeID.Compare) {
		nodes = append(nodes, r.State.Nodes[id])
		events = append(events, state.Event{Type: schemas.EventNodeLost, EventData: schemas.EventData{Site: id.Site, Node: id.Host}})
	}
	r.assume(state.Reconciler, events)
	// Grace periods and leases are taken to have run out.
	events = nil
	for _, node := range nodes {
		for _, task := range state.SortedTasks(node.Tasks) {
			r.app(task.App)
			event := task.Event(schemas.EventTaskOverdue, state.Reconciler)
			if task.Leased() {
				event.Type, event.Status = schemas.EventTaskEnded, &schemas.TaskStatus{State: schemas.TaskLost}
				app := r.app(task.App)
				app.Stopped = append(app.Stopped, schemas.PlannedTask{Site: node.ID.Site, Node: node.ID.Host, Task: task.ID, Cause: schemas.CauseNodeLost})
			}
			events = append(events, event)
		}
	}
	r.assume(state.Reconciler, events)
	return nodes, nil
}

// apply returns the apps among some manifests, in their order.
func (r *run) apply(manifests []schemas.Manifest) ([]state.AppKey, error) {
	var order []state.AppKey
	var events []state.Event
	for _, m := range manifests {
		if m.Kind != schemas.KindApp {
			continue
		}
		event, change, err := r.State.Put(m)
		if err != nil {
			return nil, err
		}
		key := event.AppKey()
		if r.app(key).Outcome != "" {
			return nil, errors.New("the app " + key.String() + " is given twice; remove one")
		}
		if change.Outcome != schemas.OutcomeUnchanged {
			events = append(events, event)
		}
		r.apps[key].Outcome, order = change.Outcome, append(order, key)
		r.todo.Mark(key)
	}
	r.assume(state.Intents, events)
	return order, nil
}

func (r *run) record(a state.Applied) {
	e := a.Event
	task := schemas.PlannedTask{Site: e.Site, Node: e.Node, Cause: e.Reason}
	switch e.Type {
	case schemas.EventTaskPlaced:
		app := r.app(e.AppKey())
		app.Placed = append(app.Placed, task)
	case schemas.EventTaskStopping:
		app := r.app(e.AppKey())
		task.Task = e.Task
		app.Stopped = append(app.Stopped, task)
	case schemas.EventAppPending:
		if e.Pending.Count != r.pendingBefore[e.AppKey()] {
			r.app(e.AppKey())
		}
	default:
	}
}

// outcomes has the tasks of the plan's apps do as they are told: stop, or become ready.
func (r *run) outcomes() []state.Event {
	var events []state.Event
	conclude := func(task *state.Task, kind schemas.EventType, status schemas.TaskStatus) {
		event := task.Event(kind, state.Reconciler)
		event.Status = &status
		events = append(events, event)
	}
	for key := range r.apps {
		if app := r.State.Apps[key]; app != nil {
			for _, task := range app.Tasks {
				if task.Stopping() {
					conclude(task, schemas.EventTaskEnded, schemas.TaskStatus{State: schemas.TaskStopped})
				} else if !task.Status.Ready && task.Troubled.IsZero() && task.Node.State == schemas.NodeReady {
					conclude(task, schemas.EventTaskReady, schemas.TaskStatus{State: schemas.TaskRunning, Ready: true})
				}
			}
		}
	}
	return events
}

// Why a task is stranded: the Cause of a PlannedTask.
const (
	StrandedKept   = "kept"
	StrandedLocal  = "local"
	StrandedNoRoom = "no-room"
)

func strandedBecause(app *state.App, task *state.Task) string {
	switch {
	case task.Revision.Template.WhenDisconnected == schemas.DisconnectedKeep:
		return StrandedKept
	case app.Spec.Replicas == nil && app.Pending.Count == 0:
		return StrandedLocal
	}
	return StrandedNoRoom
}
