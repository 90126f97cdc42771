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

	// The folds of one process share a change, and so the work of resolving an app.
	resolving sync.Once
	spec      *schemas.AppSpec
	revision  *Revision
	err       error
}

// resolve decodes an app. Its revision gets the number that the first caller gives it.
func (c *ObjectChange) resolve(number func(hash string) int) error {
	c.resolving.Do(func() {
		var app kinds.App
		if app, c.err = kinds.ResolveApp(*c.Manifest); c.err == nil {
			c.spec, c.revision = new(app.Spec), NewRevision(0, app.Template)
			c.revision.Number = number(c.revision.Hash)
		}
	})
	return c.err
}

// App is the app that a change from Put would make, without its tasks.
func (c *ObjectChange) App() *App { return &App{Spec: c.spec, Revision: c.revision} }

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

// Put returns the event that would store an admitted manifest, and what that would change.
func (s *State) Put(m schemas.Manifest) (Event, schemas.Change, error) {
	key := KeyOf(m)
	change := schemas.Change{Kind: key.Kind, Tenant: key.Tenant, Name: key.Name, Outcome: schemas.OutcomeConfigured}
	if old := s.Objects[key]; old == nil {
		change.Outcome = schemas.OutcomeCreated
	} else if reflect.DeepEqual(old.Manifest, m) {
		change.Outcome = schemas.OutcomeUnchanged
	}
	event := objectEvent(key, "applied")
	event.Object.Manifest, event.Reason = &m, string(change.Outcome)
	if key.Kind != schemas.KindApp {
		return event, change, nil
	}

	err := event.Object.resolve(func(hash string) int {
		switch app := s.LiveApp(event.AppKey()); {
		case app == nil:
			return 1
		case app.Revision.Hash == hash:
			return app.Revision.Number
		default:
			return app.Revision.Number + 1
		}
	})
	if err != nil {
		return event, change, err
	}
	spec := event.Object.spec
	change.Revision = event.Object.revision.Number
	event.Revision, event.Image = change.Revision, spec.Image
	event.Message = fmt.Sprintf("revision %d, %s, %s", change.Revision, spec.Image, kinds.DescribeScale(spec))
	return event, change, nil
}
