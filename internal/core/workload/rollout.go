package workload

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

// Rollout says how far an app's latest change is.
func Rollout(s *state.State, app *state.App, now time.Time) schemas.Rollout {
	return rollout(s, app, now, new(Progress(app, s.Objects[app.Key.Object()])))
}

func rollout(s *state.State, app *state.App, now time.Time, progress *schemas.App) schemas.Rollout {
	view := schemas.Rollout{
		Tenant: app.Key.Tenant, App: app.Key.Name, Revision: app.Revision.Number, Failure: app.Rollout.Failure,
		Desired: progress.Desired, Ready: progress.Ready, Updated: progress.Updated, Sites: []schemas.SiteRollout{},
	}
	p := planner{World: World{State: s, Now: now}, app: app}
	tasks := state.SortedTasks(app.Tasks)
	p.sites = p.survey(tasks)
	going := map[string]bool{}
	for _, task := range tasks {
		if task.Node.State == schemas.NodeReady && (task.Stopping() || !task.Orphan && !app.Current(task) && !p.held(task) && (task.Ahead == nil || task.Ahead.Error == "")) {
			going[task.Node.ID.Site] = true
		}
	}
	p.clustersGoing(going)
	var deferred []schemas.SiteRollout
	for _, site := range p.sites.ordered() {
		one := site.view(going[site.name], now)
		if view.Sites = append(view.Sites, one); one.State == schemas.RolloutDeferred {
			deferred = append(deferred, one)
		} else if one.State == schemas.RolloutProgressing {
			going[site.name] = true
		}
	}
	// A pull that has failed everywhere is about to fail the revision.
	undecided := app.Counted != app.Generation || app.Undivided() || app.Rollout.Active() && p.pulledNowhere(tasks)

	switch {
	case app.Halted():
		view.State, view.Message = schemas.RolloutHalted, "apply another revision, or run skerry rollout undo or resume"
	case app.Rollout.Paused:
		view.State, view.Message = schemas.RolloutPaused, "skerry rollout resume goes on"
	case app.Run != nil && progress.Converged, len(deferred) == 0 && progress.Converged && !app.Rollout.Active():
		view.State = schemas.RolloutComplete
	case app.Run == nil && len(deferred) > 0 && len(going) == 0 && !undecided:
		view.State = schemas.RolloutDeferred
		view.Message = fmt.Sprintf("%s deferred, such as %s: %s", units.Count(len(deferred), "site"), deferred[0].Site, deferred[0].Message)
	default:
		if view.State = schemas.RolloutProgressing; len(progress.Reasons) > 0 {
			view.Message = progress.Reasons[0]
		}
	}
	if app.RolledBack() && !app.Rollout.Paused {
		if view.Message = view.Failure.Message; view.State == schemas.RolloutProgressing {
			view.State = schemas.RolloutRollingBack
		} else {
			view.State = schemas.RolloutRolledBack
		}
	}
	return view
}

// pulledNowhere reports whether a pull has failed, and none has worked.
func (p *planner) pulledNowhere(tasks []*state.Task) bool {
	return slices.ContainsFunc(tasks, func(t *state.Task) bool { return t.Ahead != nil && t.Ahead.Error != "" }) &&
		!slices.ContainsFunc(tasks, func(t *state.Task) bool { return p.fresh(t) || t.Ahead != nil && t.Ahead.Done })
}

func (s *site) view(going bool, now time.Time) schemas.SiteRollout {
	view := schemas.SiteRollout{Site: s.name, Wave: s.wave + 1, State: schemas.RolloutDeferred, Updated: s.updated, Outdated: s.outdated, Pulling: s.pulling}
	switch {
	case going || s.busy > 0:
		view.State, view.Message = schemas.RolloutProgressing, s.trouble
	case s.outdated == 0 && s.soaked.After(now):
		view.State, view.Message = schemas.RolloutProgressing, "soaking until "+s.soaked.UTC().Format(time.RFC3339)
	case s.outdated == 0:
		view.State = schemas.RolloutComplete
	case s.reachable == 0:
		view.Message = cmp.Or(s.pullError, "it is out of touch, and is updated when it returns")
	case s.closed:
		view.Message = "its update window opens at " + s.opens.UTC().Format(time.RFC3339)
	default:
		view.State = schemas.RolloutWaiting
	}
	return view
}

// History lists an app's revisions, oldest first.
func History(app *state.App) []schemas.AppRevision {
	var history []schemas.AppRevision
	for _, v := range app.History {
		entry := schemas.AppRevision{
			Revision: v.Revision.Number, Time: v.Created, Actor: v.Actor, Cause: cmp.Or(v.Cause, "applied"), Image: v.Revision.Template.Image,
			Digests: v.Digests, Current: v.Revision == app.Revision, Failure: v.Failure,
		}
		history = append(history, entry)
	}
	slices.SortFunc(history, func(a, b schemas.AppRevision) int { return a.Revision - b.Revision })
	return history
}
