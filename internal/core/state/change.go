package state

import (
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// ObjectChange sets an object of any kind or, without a Manifest, deletes it.
type ObjectChange struct {
	Key      ObjectKey         `json:"key"`
	Manifest *schemas.Manifest `json:"manifest,omitempty"`
	// Inputs, Digests and Cause are those of an app's Version.
	Inputs  *kinds.Inputs     `json:"inputs,omitempty"`
	Digests map[string]string `json:"digests,omitempty"`
	Cause   string            `json:"cause,omitempty"`

	// The folds of one process share a change, and so the work of resolving an app.
	resolving sync.Once
	spec      *schemas.AppSpec
	revision  *Revision
	scale     Scale
	// cost is the bytes of the inputs, and of all the templates that were made of them.
	cost int
	err  error
}

// resolve decodes an app. Its revision gets the number that the first caller gives it.
func (c *ObjectChange) resolve(number func(*Revision) int) error {
	c.resolving.Do(func() {
		var app kinds.App
		if app, c.err = kinds.Resolve(*c.Manifest, inputsOr(c.Inputs)); c.err != nil {
			return
		}
		c.spec, c.revision, c.scale = new(app.Spec), revisionOf(&app), Scale{PerSite: app.PerSite, TargetBits: app.TargetBits}
		c.revision.Number = number(c.revision)
		c.cost = new(inputsOr(c.Inputs)).Size() + (1+app.Alike)*c.revision.Bytes
		counted := map[*Revision]bool{}
		for _, own := range c.revision.Sites {
			if own.Number = c.revision.Number; !counted[own] {
				c.cost, counted[own] = c.cost+own.Bytes, true
			}
		}
	})
	return c.err
}

func inputsOr(inputs *kinds.Inputs) kinds.Inputs {
	if inputs == nil {
		return kinds.Inputs{}
	}
	return *inputs
}

// App is the app that a change from Put would make, without its tasks.
func (c *ObjectChange) App() *App { return &App{Spec: c.spec, Revision: c.revision, Scale: c.scale} }

// Succeed gives an app from ObjectChange.App what the one that it replaces still runs, which its Demand counts.
func (a *App) Succeed(old *App) {
	a.Tasks, a.Division, a.History = old.Tasks, old.Division, old.History
}

func objectEvent(key ObjectKey, verb string) Event {
	event := Event{Type: schemas.EventType(strings.ToLower(key.Kind) + "." + verb), Object: &ObjectChange{Key: key}}
	if event.Tenant = key.Tenant; key.Kind == schemas.KindApp {
		event.App = key.Name
	} else {
		event.Name = key.Name
	}
	return event
}

// Deletion is the event that removes an object.
func Deletion(key ObjectKey) Event { return objectEvent(key, "deleted") }

// Put returns the event that would store an admitted manifest, and what that would change. An app keeps the inputs that it has.
func (s *State) Put(m schemas.Manifest) (Event, schemas.Change, error) {
	version := Version{Manifest: &m}
	if app := s.LiveApp(AppKey{Tenant: m.Metadata.Namespace, Name: m.Metadata.Name}); app != nil && m.Kind == schemas.KindApp {
		version.Inputs = app.Version().Inputs
	}
	return s.Revise(version)
}

// Revise is Put for a Version. If that has a Revision, the app goes back to that number.
func (s *State) Revise(v Version) (Event, schemas.Change, error) {
	key := KeyOf(*v.Manifest)
	change := schemas.Change{Kind: key.Kind, Tenant: key.Tenant, Name: key.Name, Outcome: schemas.OutcomeConfigured}
	if old := s.Objects[key]; old == nil {
		change.Outcome = schemas.OutcomeCreated
	} else if reflect.DeepEqual(old.Manifest, *v.Manifest) {
		change.Outcome = schemas.OutcomeUnchanged
	}
	event := objectEvent(key, "applied")
	event.Object.Manifest, event.Reason = v.Manifest, string(change.Outcome)
	if key.Kind != schemas.KindApp {
		return event, change, nil
	}

	app := s.LiveApp(event.AppKey())
	event.Object.Inputs, event.Object.Digests, event.Object.Cause = v.Inputs, v.Digests, v.Cause
	err := event.Object.resolve(func(next *Revision) int {
		switch {
		case app == nil:
			return 1
		case v.Revision != nil:
			return v.Revision.Number
		case app.Revision.Same(next):
			return app.Revision.Number
		}
		return app.latest() + 1
	})
	if err != nil {
		return event, change, err
	}
	spec := event.Object.spec
	if change.Revision = event.Object.revision.Number; app != nil && change.Revision != app.Revision.Number {
		change.Outcome = schemas.OutcomeConfigured
	}
	event.Revision, event.Image, event.Reason = change.Revision, spec.Image, string(change.Outcome)
	event.Message = fmt.Sprintf("revision %d, %s, %s", change.Revision, spec.Image, kinds.DescribeScale(spec))
	if v.Cause != "" {
		event.Message += " (" + v.Cause + ")"
	}
	return event, change, nil
}
