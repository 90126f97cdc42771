package state

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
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

	// Desired is how many tasks should run, and Pending those of them that fit nowhere.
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

// Revision is one numbered template of an app. It never changes.
type Revision struct {
	Number   int
	Template schemas.Template
	Hash     string
	// Bytes is the template's size in a command.
	Bytes int
}

// NewRevision numbers and hashes a template.
func NewRevision(number int, template schemas.Template) *Revision {
	encoded, _ := json.Marshal(template) // strings and numbers always encode
	sum := sha256.Sum256(encoded)
	return &Revision{Number: number, Template: template, Hash: hex.EncodeToString(sum[:12]), Bytes: len(encoded)}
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

func (s *State) applyKind(a *Applied) bool {
	switch change := a.Event.Object; change.Key.Kind {
	case schemas.KindApp:
		return s.applyApp(a.Event)
	case schemas.KindMetricLabel:
		return s.applyMetric(a)
	case schemas.KindTenant:
		if delete(s.Tenants, change.Key.Name); change.Manifest != nil {
			s.Tenants[change.Key.Name], _ = kinds.ResolveTenant(*change.Manifest) // it was admitted
		}
	case schemas.KindIdentityProvider:
		s.endSessions(change.Key.Name)
	}
	return true
}

func (s *State) applyApp(e *Event) bool {
	key := e.AppKey()
	app := s.Apps[key]
	if e.Object.Manifest == nil {
		app.Deleted, app.Generation, app.Desired, app.Pending, app.Vacated = true, s.Seq, 0, schemas.Pending{}, nil
		delete(s.Pending, key)
		for _, task := range app.Tasks {
			task.Orphan = true
		}
		s.forgetIfDone(app)
		return true
	}

	if e.Object.resolve(func(string) int { return e.Revision }) != nil {
		return false
	}
	if app == nil {
		app = &App{Key: key, Tasks: map[string]*Task{}}
		s.Apps[key] = app
	}
	if app.Revision == nil || app.Deleted || app.Revision.Number != e.Revision {
		app.Revision, app.Failed = e.Object.revision, nil
		// Going back to an earlier template keeps the tasks that still run it.
		for _, task := range app.Tasks {
			if !task.Orphan && task.Revision.Hash == app.Revision.Hash {
				task.Revision = app.Revision
			}
		}
	}
	app.Deleted, app.Generation, app.Spec, app.Vacated = false, s.Seq, e.Object.spec, nil
	if replicas := app.Spec.Replicas; replicas != nil {
		app.Desired, app.Counted = *replicas, s.Seq
	}
	return true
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
