// Package plan answers what would happen, by running placement itself on a copy of the state.
package plan

import (
	"cmp"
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
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// maxRounds bounds the steps that a plan follows. An update takes two or three for each replica.
	maxRounds = 3000
	// maxNearest bounds the apps for which the nearest miss is looked for, as that judges every node in full.
	maxNearest = 20
	longAgo    = 365 * 24 * time.Hour
)

// Fleet is a state that may be changed freely, and the load of its nodes.
type Fleet struct {
	State  *state.State
	Offers map[schemas.NodeID]place.Heard
	// Loads has that of each cluster which reports one.
	Loads map[string]*schemas.ClusterLoad
	Now   time.Time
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
	sharesBefore  map[state.AppKey][]schemas.Share
}

// Run follows a request until the fleet is at rest, or ctx ends. It does not read the request's Policy.
// The same fleet and request give the same plan, but an apply draws afresh among equally good nodes.
// The events, such as those of a drain, are taken as given too.
func (f Fleet) Run(ctx context.Context, under *policy.Policy, request schemas.PlanRequest, events ...state.Event) (schemas.Plan, error) {
	r := &run{Fleet: f, apps: map[state.AppKey]*schemas.PlannedApp{}, pendingBefore: map[state.AppKey]int{}, sharesBefore: map[state.AppKey][]schemas.Share{}}
	for key := range f.State.Pending {
		r.pendingBefore[key] = f.State.Apps[key].Pending.Count
	}
	for key, app := range f.State.Apps {
		if app.Division != nil {
			r.sharesBefore[key] = app.Division.Shares
		}
	}
	gone, err := r.lose(request.Without)
	if err != nil {
		return schemas.Plan{}, err
	}
	if err := under.AdmitAll(ctx, request.Manifests); err != nil {
		return schemas.Plan{}, err
	}
	var drained []*state.Node
	for _, a := range r.assume(state.Intents, events) {
		if node := f.State.Nodes[a.Event.NodeID()]; node != nil && node.Draining() {
			drained = append(drained, node)
		}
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
	divide := r.divider(ctx, under)
	divide()
	for round := 0; !r.todo.Empty() && round < maxRounds && ctx.Err() == nil; round++ {
		for _, a := range r.assume(state.Placement, placer.Decide(ctx, in, r.todo.Take(f.State))) {
			if r.record(a); a.Event.Type == schemas.EventTaskPlaced || a.Event.Type == schemas.EventTaskStopping {
				delete(in.Witness, a.Event.AppKey())
			}
		}
		// What waits for a task to have been ready for a while does not hold a plan up.
		r.todo.Note(f.State, f.State.Assume(state.Reconciler, f.Now.Add(-longAgo), r.outcomes()...))
		divide()
	}

	for _, node := range slices.Concat(gone, drained) {
		for _, task := range state.SortedTasks(node.Tasks) {
			app := r.app(task.App)
			app.Stranded = append(app.Stranded, schemas.PlannedTask{Site: node.ID.Site, Node: node.ID.Host, Task: task.ID, Cause: r.strandedBecause(task)})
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
			if planned.Note, planned.SharesBefore = r.note(app), r.sharesBefore[key]; app.Division != nil {
				planned.Desired, planned.Pending, planned.Division = app.Whole(), app.Pending.Count+app.Division.Unplaced, workload.Shares(app)
			}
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

// lose takes sites, nodes and clusters as lost, and returns the nodes in order.
func (r *run) lose(names []string) ([]*state.Node, error) {
	gone := map[schemas.NodeID]bool{}
	for _, name := range names {
		kind, rest, _ := strings.Cut(name, "/")
		if kind == "cluster" {
			if err := r.loseCluster(rest); err != nil {
				return nil, err
			}
			continue
		}
		if kind != "site" && kind != "node" {
			return nil, fmt.Errorf("--without is %.130q; write site/SITE or node/SITE/HOST, or cluster/NAME", name)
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

// apply returns the apps among some manifests, in their order, and then those that their config changes.
func (r *run) apply(manifests []schemas.Manifest) ([]state.AppKey, error) {
	manifests = slices.DeleteFunc(slices.Clone(manifests), func(m schemas.Manifest) bool { return m.Metadata.Namespace == "" })
	events, changes, err := r.State.PutAll(state.Batch{Manifests: manifests, Lenient: true})
	if err != nil {
		return nil, err
	}
	var order []state.AppKey
	for _, change := range changes {
		key := state.AppKey{Tenant: change.Tenant, Name: change.Name}
		if change.Kind != schemas.KindApp {
			continue
		}
		if r.app(key).Outcome != "" {
			return nil, errors.New("the app " + key.String() + " is given twice; remove one")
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
	case schemas.EventTaskPullingAhead:
		r.app(e.AppKey())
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
				if task.Ahead != nil && !task.Ahead.Done {
					event := task.Event(schemas.EventTaskPulledAhead, state.Reconciler)
					event.Revision = app.Revision.Number
					events = append(events, event)
				}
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

// note says what an app's update would be left waiting for.
func (r *run) note(app *state.App) string {
	switch rollout := workload.Rollout(r.State, app, r.Now); {
	case rollout.State == schemas.RolloutPaused, rollout.State == schemas.RolloutDeferred, rollout.State == schemas.RolloutHalted:
		return fmt.Sprintf("the update would be %s: %s", rollout.State, rollout.Message)
	case app.Rollout.Active() && rollout.Message != "":
		return "the update would not finish: " + rollout.Message
	}
	return ""
}

// Why a task is stranded: the Cause of a PlannedTask. There are also those of workload.Stays.
const (
	StrandedKept   = "kept"
	StrandedLocal  = workload.StaysLocal
	StrandedBudget = "budget"
	StrandedNoRoom = "no-room"
)

func (r *run) strandedBecause(task *state.Task) string {
	app := r.State.Apps[task.App]
	switch lost := task.Node.State == schemas.NodeLost; {
	case task.Revision.Template.Pinned():
		return workload.StaysVolume
	case lost && task.Revision.Template.WhenDisconnected == schemas.DisconnectedKeep:
		return StrandedKept
	case lost && app.Spec.Replicas == nil && app.Pending.Count == 0:
		return StrandedLocal
	case lost:
	case len(app.Pending.Refusals) > 0 && strings.Contains(app.Pending.Refusals[0].Reason, "maxUnavailable"):
		return StrandedBudget
	case app.Pending.Count == 0:
		return cmp.Or(workload.Stays(r.State, task), StrandedBudget)
	default:
		return cmp.Or(workload.Stays(r.State, task), StrandedNoRoom)
	}
	return StrandedNoRoom
}
