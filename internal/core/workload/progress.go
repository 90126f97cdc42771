package workload

import (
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
		current := !task.Orphan && !task.Stopping() && task.Revision.Hash == app.Revision.Hash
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
	return view
}
