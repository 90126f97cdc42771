package state

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// MaxHistory is how many versions an app remembers, beside those that it still needs.
const MaxHistory = 10

// Version is a revision, and all that it takes to go back to it. What it points to never changes.
type Version struct {
	Revision *Revision `json:"-"`
	// Manifest is as it was last applied under this number.
	Manifest *schemas.Manifest `json:"manifest,omitzero"`
	Inputs   *kinds.Inputs     `json:"inputs,omitzero"`
	// Digests has what its tags stand for, by image.
	Digests map[string]string `json:"digests,omitzero"`
	Created time.Time         `json:"created,omitzero"`
	Actor   string            `json:"actor,omitzero"`
	Cause   string            `json:"cause,omitzero"`
	// Failure is why it was given up. Its tasks, and those of one that was Undone, are replaced whatever the time.
	Failure string `json:"failure,omitzero"`
	Undone  bool   `json:"undone,omitzero"`
}

// Rollout is how an app's latest change of revision stands.
type Rollout struct {
	// Stable is the number of the last revision that worked, or 0.
	Stable int `json:"stable,omitzero"`
	// Began is when it did, or was last resumed. Ended is when no more was left that could be done.
	Began time.Time `json:"began,omitzero"`
	Ended time.Time `json:"ended,omitzero"`
	// Paused holds it still. So does a Failure of the app's own revision, until the operator has Insisted.
	Paused   bool             `json:"paused,omitzero"`
	Insisted bool             `json:"insisted,omitzero"`
	Failure  *schemas.Failure `json:"failure,omitzero"`
}

// Active reports whether it is under way.
func (r *Rollout) Active() bool { return !r.Began.IsZero() && r.Ended.IsZero() }

// Halted reports whether the app's revision has failed, and was not rolled back.
func (a *App) Halted() bool {
	return a.Rollout.Failure != nil && a.Rollout.Failure.Revision == a.Revision.Number
}

// RolledBack reports whether the app's latest change has failed, and was.
func (a *App) RolledBack() bool { return a.Rollout.Failure != nil && !a.Halted() }

// Lacks names a Secret that a version used, and whose key has been destroyed, or is "".
func (s *State) Lacks(v *Version) string {
	secrets := inputsOr(v.Inputs).Secrets
	if len(secrets) == 0 {
		return ""
	}
	held := s.SecretVersions()
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		if !held[secrets[name].Version] {
			return name
		}
	}
	return ""
}

// Version is that of the app's revision.
func (a *App) Version() *Version { return &a.History[len(a.History)-1] }

// Numbered finds a version in the app's history, or returns nil.
func (a *App) Numbered(number int) *Version {
	for i := len(a.History) - 1; i >= 0; i-- {
		if a.History[i].Revision.Number == number {
			return &a.History[i]
		}
	}
	return nil
}

func (a *App) latest() (number int) {
	for i := range a.History {
		number = max(number, a.History[i].Revision.Number)
	}
	return number
}

// Current reports whether a task has the template that the app's revision gives its site.
func (a *App) Current(task *Task) bool {
	return !task.Orphan && task.Revision.Hash == a.Revision.At(task.Node.ID.Site).Hash
}

// Restored is an earlier version as the app would go back to it. It keeps the app's annotations, and its
// clusters if it can run there. If keepCount is set and both count their tasks in the same way, it keeps the number of those.
func (a *App) Restored(v Version, keepCount bool) Version {
	var spec schemas.AppSpec
	m := *v.Manifest
	_ = json.Unmarshal(m.Spec, &spec) // it was admitted
	if keepCount && (spec.Replicas == nil) == (a.Spec.Replicas == nil) && spec.EveryNode == a.Spec.EveryNode {
		spec.Replicas, spec.PerSite = a.Spec.Replicas, a.Spec.PerSite
	}
	if spec.Clusters = a.Spec.Clusters; spec.Clusters != nil && len(kinds.SitesOnly(&spec)) > 0 {
		spec.Clusters = nil
	}
	m.Spec, _ = json.Marshal(spec) // it was decoded from JSON
	m.Metadata.Annotations = a.Version().Manifest.Metadata.Annotations
	v.Manifest = &m
	return v
}

// Probation is how long after a rollout's end its revision may still be given up.
const Probation = time.Minute

// worked reports whether the app's revision is one to go back to. One that has proved itself is so even if nothing works at present.
func (a *App) worked(now time.Time) bool {
	own, others, proved := 0, 0, !a.Rollout.Ended.IsZero() && now.Sub(a.Rollout.Ended) > Probation
	for _, task := range a.Tasks {
		if task.Serving() && a.Current(task) {
			own++
		} else if task.Serving() && a.Rollout.Active() {
			others++
		}
		proved = proved || a.Rollout.Began.IsZero() && !task.ReadySince.IsZero() && task.Troubled.IsZero() && a.Current(task)
	}
	for _, share := range a.Division.OnClusters() {
		pods := a.Division.Found[share.Cluster].Against(a.Revision)
		if own += pods.Updated; a.Rollout.Active() {
			others += pods.Ready - pods.Updated
		}
	}
	return (proved || own > others) && !a.Halted()
}

// revise gives an app the revision of an event, which may be one that it has had before.
func (s *State) revise(app *App, a *Applied) {
	e := a.Event
	next := Version{Revision: e.Object.revision, Digests: e.Object.Digests, Created: a.Time, Actor: e.Actor, Cause: e.Object.Cause}
	at := slices.IndexFunc(app.History, func(v Version) bool { return v.Revision.Number == e.Revision })
	if len(app.History) > 0 {
		s.beginRollout(app, a, at >= 0)
	}
	if at >= 0 {
		next = app.History[at]
		next.Failure, next.Undone, app.History = "", false, slices.Delete(app.History, at, at+1)
	}
	app.Revision, app.Failed = next.Revision, nil

	needed := map[int]bool{app.Rollout.Stable: true}
	for _, number := range app.Division.Revisions() {
		needed[number] = true
	}
	for _, task := range app.Tasks {
		// A task whose template stays the same is kept, and so is what its tags stand for.
		if old := app.Numbered(task.Revision.Number); app.Current(task) {
			if old != nil {
				next.Digests = inherit(next.Digests, old.Digests, &task.Revision.Template)
			}
			task.Revision = app.Revision.At(task.Node.ID.Site)
			s.command(a, task.Node)
		}
		if needed[task.Revision.Number] = true; task.Ahead != nil {
			task.Ahead = nil
			s.command(a, task.Node)
		}
	}
	spare := len(app.History) + 1 - MaxHistory
	app.History = append(slices.DeleteFunc(app.History, func(v Version) bool {
		spare--
		return spare >= 0 && !needed[v.Revision.Number]
	}), next)
}

func (s *State) beginRollout(app *App, a *Applied, back bool) {
	old, next := app.Version(), Rollout{Stable: app.Rollout.Stable, Paused: app.Rollout.Paused && !back, Failure: a.Event.Failure}
	switch {
	case next.Failure != nil:
		s.fail(app, next.Failure)
	case back:
		old.Undone = true
	case app.worked(a.Time):
		next.Stable = app.Revision.Number
	}
	if old.Revision.Template.Job || a.Event.Object.revision.Template.Job {
		next.Stable = 0
	} else if len(app.Tasks)+len(app.Division.OnClusters()) > 0 {
		next.Began = a.Time
	}
	app.Rollout = next
}

func (s *State) fail(app *App, failure *schemas.Failure) {
	app.Version().Failure = failure.Message
	if task := s.Tasks[failure.Task]; task != nil && !task.Stopping() {
		task.Keep = true
	}
}

// inherit returns digests with what from has for a template's images.
func inherit(digests, from map[string]string, template *schemas.Template) map[string]string {
	if len(from) == 0 {
		return digests
	}
	for _, c := range template.Containers() {
		if digest, known := from[c.Image]; known && digests[c.Image] != digest {
			digests = with(digests, c.Image, digest)
		}
	}
	return digests
}

// with returns a copy of a map, with one more entry.
func with[K comparable, V any](values map[K]V, key K, value V) map[K]V {
	next := make(map[K]V, len(values)+1)
	maps.Copy(next, values)
	next[key] = value
	return next
}

// command marks a change to a node's command, by an event that does not name the node.
func (s *State) command(a *Applied, node *Node) {
	if node.Revision != s.Seq {
		node.Revision, a.Commanded = s.Seq, append(a.Commanded, node)
	}
}

func (s *State) commandAll(a *Applied, app *App) {
	for _, task := range app.Tasks {
		s.command(a, task.Node)
	}
}

// steer folds what changes how an app is run, but not its manifest.
func (s *State) steer(a *Applied) bool {
	e := a.Event
	app := s.LiveApp(e.AppKey())
	if app == nil || e.Generation != 0 && e.Generation != app.Generation {
		return false
	}
	switch rollout := &app.Rollout; e.Type {
	case schemas.EventAppPaused, schemas.EventAppResumed:
		if rollout.Paused = e.Type == schemas.EventAppPaused; !rollout.Paused && rollout.Active() {
			rollout.Began = a.Time
		}
		if !rollout.Paused && app.Halted() {
			rollout.Failure, rollout.Insisted, app.Version().Failure = nil, true, ""
		}
		app.Generation = s.Seq
		s.divideAlone(app)
	case schemas.EventAppHalted:
		rollout.Failure = e.Failure
		s.fail(app, e.Failure)
	case schemas.EventAppRolledOut:
		if rollout.Ended = a.Time; rollout.Failure == nil {
			s.release(a, app)
		}
	case schemas.EventAppResolved:
		version := app.Numbered(e.Revision)
		if version == nil || version.Digests[e.Image] != "" {
			return false
		}
		version.Digests = with(version.Digests, e.Image, e.Digest)
		s.commandAll(a, app)
	case schemas.EventAppScaled:
		app.Scale.Auto = with(app.Scale.Auto, e.Site, *e.Desired)
	case schemas.EventAppRebalancing, schemas.EventAppRebalanced:
		s.setRebalancing(app, e.Type == schemas.EventAppRebalancing)
		s.askRebalance(app, e)
	default:
		return s.applyRun(app, a)
	}
	return true
}

func (s *State) setRebalancing(app *App, on bool) {
	if app.Rebalancing, s.Rebalancing[app.Key] = on, true; !on {
		delete(s.Rebalancing, app.Key)
	}
}
