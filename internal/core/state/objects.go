package state

import (
	"cmp"
	"maps"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// ObjectKey identifies an object of any kind.
type ObjectKey struct {
	Kind   string `json:"kind"`
	Tenant string `json:"tenant,omitempty"`
	Name   string `json:"name"`
}

// KeyOf is the key of the object that m declares.
func KeyOf(m schemas.Manifest) ObjectKey {
	return ObjectKey{Kind: m.Kind, Tenant: m.Metadata.Namespace, Name: m.Metadata.Name}
}

// Object is the latest manifest of something that a user declared.
type Object struct {
	Manifest schemas.Manifest `json:"manifest"`
	Created  time.Time        `json:"created"`
}

// AppKey identifies an app.
type AppKey struct {
	Tenant string `json:"tenant"`
	Name   string `json:"name"`
}

func (k AppKey) String() string { return k.Tenant + "/" + k.Name }

// Compare orders apps by tenant, then name.
func (k AppKey) Compare(other AppKey) int {
	return cmp.Or(cmp.Compare(k.Tenant, other.Tenant), cmp.Compare(k.Name, other.Name))
}

// Object is the key of the app's manifest.
func (k AppKey) Object() ObjectKey {
	return ObjectKey{Kind: schemas.KindApp, Tenant: k.Tenant, Name: k.Name}
}

// AppKey is the app that the event is about.
func (e *Event) AppKey() AppKey { return AppKey{Tenant: e.Tenant, Name: e.App} }

// App is an app and its tasks. A deleted app stays until its last task has ended.
type App struct {
	Key     AppKey `json:"key,omitzero"`
	Deleted bool   `json:"deleted,omitzero"`
	// Generation is the record that last changed the app.
	Generation uint64           `json:"generation,omitzero"`
	Spec       *schemas.AppSpec `json:"spec,omitzero"`
	Revision   *Revision        `json:"-"`
	Tasks      map[string]*Task `json:"-"`
	// History ends with the version of Revision.
	History []Version `json:"history,omitzero"`
	Rollout Rollout   `json:"rollout,omitzero"`
	Scale   Scale     `json:"scale,omitzero"`
	// Run is set for a job.
	Run         *Run `json:"run,omitzero"`
	Rebalancing bool `json:"rebalancing,omitzero"`
	// Kept is set if a node may keep one of its tasks.
	Kept bool `json:"kept,omitzero"`

	// Division is set for an app on clusters.
	Division *Division `json:"division,omitzero"`

	// Desired is how many tasks should run on the sites, and Pending those of them that fit nowhere.
	Desired int             `json:"desired,omitzero"`
	Pending schemas.Pending `json:"pending,omitzero"`
	// Counted is the generation for which Desired is known. Placement works it
	// out for perSite and everyNode, where it depends on the fleet and the policy.
	Counted uint64 `json:"counted,omitzero"`
	// Vacated has, by slot, each task that ended or was evicted without a successor, and should get one.
	Vacated map[int]*Task `json:"-"`
	// Failed has the nodes on which a task of this revision was blocked or crashing, and when it last was.
	Failed map[schemas.NodeID]time.Time `json:"-"`
}

// Scale is how many tasks an app wants, beside what its spec says plainly. Its maps are replaced, never changed.
type Scale struct {
	PerSite    map[string]int `json:"perSite,omitzero"`
	TargetBits int64          `json:"targetBits,omitzero"`
	// Auto has what autoscaling has come to, by site or, for the fleet, under "".
	Auto map[string]int `json:"auto,omitzero"`
}

// Wants is the app's replicas: in the fleet, in a site, or on a node. It leaves out the shares of clusters.
func (a *App) Wants(site string) int {
	if a.Spec.Clusters != nil {
		return min(a.Division.Share("").Runs(), *a.Spec.Replicas)
	}
	count := 1
	if a.Spec.Replicas != nil {
		count, site = *a.Spec.Replicas, ""
	} else if own, overridden := a.Scale.PerSite[site]; overridden {
		count = own
	} else if a.Spec.PerSite != nil {
		count = *a.Spec.PerSite
	}
	if auto := a.Spec.Autoscale; auto != nil {
		count = min(max(cmp.Or(a.Scale.Auto[site], count), auto.MinReplicas, 1), auto.MaxReplicas)
	}
	return count
}

// LiveApp returns an app unless it is unknown or deleted.
func (s *State) LiveApp(key AppKey) *App {
	if app := s.Apps[key]; app != nil && !app.Deleted {
		return app
	}
	return nil
}

func (s *State) applyObject(a *Applied) bool {
	change := a.Event.Object
	object := s.Objects[change.Key]
	if change.Manifest == nil && object == nil {
		return false
	}
	if !s.applyKind(a) {
		return false
	}
	switch {
	case change.Manifest == nil:
		delete(s.Objects, change.Key)
	case object == nil:
		s.Objects[change.Key] = &Object{Manifest: *change.Manifest, Created: a.Time}
	default:
		object.Manifest = *change.Manifest
	}
	return true
}

func (s *State) applyApp(a *Applied) bool {
	e := a.Event
	key, change := e.AppKey(), e.Object
	app := s.Apps[key]
	if change.Manifest == nil {
		s.deleteApp(app, a)
		return true
	}
	if e.Failure != nil && s.decidedApp(e) == nil || change.resolve(func(*Revision) int { return e.Revision }) != nil {
		return false
	}
	switch {
	case app == nil:
		app = &App{Key: key, Tasks: map[string]*Task{}}
		s.Apps[key] = app
	case app.Deleted:
		*app = App{Key: key, Tasks: app.Tasks}
	case (app.Spec.Autoscale == nil) != (change.spec.Autoscale == nil):
		s.commandAll(a, app)
	}
	followJob(app, change, a.Time)
	followClusters(app, change)
	if app.Revision == nil || app.Revision.Number != e.Revision {
		s.revise(app, a)
	} else if app.RolledBack() {
		app.Rollout.Failure = nil
	}
	scale := change.scale
	if change.spec.Autoscale != nil {
		scale.Auto = app.Scale.Auto
	}
	app.Version().Manifest, app.Version().Inputs = change.Manifest, change.Inputs
	app.Generation, app.Spec, app.Scale = s.Seq, change.spec, scale
	// A slot that an update has emptied counts against the budget until it is filled.
	maps.DeleteFunc(app.Vacated, func(_ int, task *Task) bool { return task.StopCause != schemas.CauseMakeRoom })
	if app.Spec.Replicas != nil && app.Run == nil {
		app.Desired, app.Counted = app.Wants(""), s.Seq
	}
	s.divideAlone(app)
	return true
}

func (s *State) deleteApp(app *App, a *Applied) {
	app.Deleted, app.Generation, app.Desired, app.Pending, app.Vacated, app.Run = true, s.Seq, 0, schemas.Pending{}, nil, nil
	app.History, app.Division = app.History[len(app.History)-1:], nil
	delete(s.Pending, app.Key)
	s.setRebalancing(app, false)
	s.release(a, app)
	for _, task := range app.Tasks {
		if task.Keep {
			s.command(a, task.Node)
		}
		task.Orphan, task.Keep = true, false
	}
	s.forgetIfDone(app)
}

func (s *State) forgetIfDone(app *App) {
	if app.Deleted && len(app.Tasks) == 0 {
		delete(s.Apps, app.Key)
	}
}

// decidedApp returns the app that a decision is about, unless the decision is stale.
func (s *State) decidedApp(e *Event) *App {
	if app := s.Apps[e.AppKey()]; app != nil && app.Generation == e.Generation {
		return app
	}
	return nil
}

func (s *State) countApp(e *Event) bool {
	app := s.decidedApp(e)
	switch {
	case app == nil:
		return false
	case e.Pending != nil:
		if app.Pending, s.Pending[app.Key] = *e.Pending, true; e.Pending.Count == 0 {
			delete(s.Pending, app.Key)
		}
	case e.Desired != nil:
		app.Desired, app.Counted = *e.Desired, app.Generation
	}
	return true
}
