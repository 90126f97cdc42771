package workload

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Progress is an app as users see it, with how far its tasks are.
func Progress(app *state.App, object *state.Object) schemas.App {
	view := schemas.App{
		Tenant: app.Key.Tenant, Name: app.Key.Name, Image: app.Spec.Image, Revision: app.Revision.Number,
		Desired: app.Desired, Pending: app.Pending.Count, Created: object.Created, Manifest: object.Manifest,
	}
	for _, refusal := range app.Pending.Refusals {
		view.Reasons = append(view.Reasons, refusal.String())
	}
	reachable := 0
	for _, task := range app.Tasks {
		if lost(task) && !task.Stopping() {
			continue
		}
		reachable++
		current := !task.Stopping() && app.Current(task)
		if !current {
			view.Retiring++
		}
		if task.Serving() && !task.Orphan {
			view.Ready++
			if current {
				view.Updated++
			}
		}
	}
	nowhere := view.Desired == 0 && app.Spec.Replicas == nil && len(view.Reasons) > 0
	view.Converged = app.Counted == app.Generation && view.Updated == view.Desired && reachable == view.Desired && !nowhere
	if app.Division != nil {
		addClusters(&view, app)
	}
	if view.Failure = app.Rollout.Failure; app.Run != nil {
		view.Run = new(app.Run.Run)
		view.Converged = !app.Run.Due && reachable == 0 && (view.Run.State == schemas.RunSucceeded || view.Run.State != schemas.RunActive && app.Spec.Job.Schedule != "")
		if job := app.Spec.Job; job.Suspend && job.Schedule == "" || app.Spec.Replicas != nil && *app.Spec.Replicas == 0 {
			view.Converged = reachable == 0
		}
		if app.Run.Due {
			view.Run = &schemas.Run{Number: app.Run.Number, State: schemas.RunWaiting}
		}
	}
	return view
}

// Describe is Progress, with what depends on the rest of the fleet and on the time.
func Describe(s *state.State, app *state.App, now time.Time) schemas.App {
	view := Progress(app, s.Objects[app.Key.Object()])
	if view.Rollout = schemas.RolloutComplete; !view.Converged || app.Rollout != (state.Rollout{}) {
		view.Rollout = rollout(s, app, now, &view).State
	}
	if view.Moving = app.Rebalancing || shifting(app); view.Run != nil {
		view.Run.Next = NextRun(app, now)
	}
	p := planner{World: World{State: s}, app: app}
	stuck := len(app.Pending.Refusals) > 0 && app.Pending.Waiting == 0
	for _, task := range app.Tasks {
		if view.Moving || task.Node.State != schemas.NodeReady {
			continue
		}
		arriving := task.Cause == schemas.CauseDrain && !task.Stopping() && task.ReadySince.IsZero()
		view.Moving = arriving || task.Node.Draining() && (task.Stopping() || task.Node.Availability == schemas.Emptying || !stuck && p.immovable(task) == "")
	}
	return view
}

// Masked is an app's spec with each variable's value, which is often a password, replaced by a text.
func Masked(app *state.App, text string) json.RawMessage {
	mask := func(env map[string]string) map[string]string {
		masked := map[string]string{}
		for name := range env {
			masked[name] = text
		}
		return masked
	}
	spec := *app.Spec
	spec.Env, spec.Sidecars, spec.InitContainers, spec.Overrides = mask(spec.Env), slices.Clone(spec.Sidecars), slices.Clone(spec.InitContainers), slices.Clone(spec.Overrides)
	for _, containers := range [][]schemas.ContainerSpec{spec.Sidecars, spec.InitContainers} {
		for i := range containers {
			containers[i].Env = mask(containers[i].Env)
		}
	}
	for i := range spec.Overrides {
		spec.Overrides[i].Env = mask(spec.Overrides[i].Env)
	}
	encoded, _ := json.Marshal(spec) // it was decoded from JSON
	return encoded
}
