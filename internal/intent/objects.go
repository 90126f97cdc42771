package intent

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

func touchOf(key state.ObjectKey) string { return key.Kind + "/" + key.Tenant + "/" + key.Name }

// Apply stores admitted manifests, all or none.
func (w *Writer) Apply(ctx context.Context, actor string, manifests []schemas.Manifest) ([]schemas.Change, error) {
	touches := make([]string, len(manifests))
	for i, m := range manifests {
		touches[i] = touchOf(state.KeyOf(m))
	}
	changes := make([]schemas.Change, len(manifests))
	return changes, w.submit(ctx, actor, touches, func(s *state.State) ([]state.Event, error) {
		var events []state.Event
		for i, m := range manifests {
			event, change, err := put(s, m)
			if err != nil {
				return nil, err
			}
			if changes[i] = change; change.Outcome != schemas.OutcomeUnchanged {
				events = append(events, event)
			}
		}
		return events, nil
	})
}

func objectEvent(key state.ObjectKey, verb string) state.Event {
	event := state.Event{Type: schemas.EventType(strings.ToLower(key.Kind) + "." + verb), Object: &state.ObjectChange{Key: key}}
	if event.Tenant = key.Tenant; key.Kind == schemas.KindApp {
		event.App = key.Name
	}
	return event
}

func put(s *state.State, m schemas.Manifest) (state.Event, schemas.Change, error) {
	key := state.KeyOf(m)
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

	resolved, err := kinds.ResolveApp(m)
	if err != nil {
		return event, change, Refuse(Invalid, "%v", err)
	}
	change.Revision = 1
	if app := s.LiveApp(event.AppKey()); app != nil {
		change.Revision = app.Revision.Number
		if state.NewRevision(0, resolved.Template).Hash != app.Revision.Hash {
			change.Revision++
		}
	}
	event.Revision, event.Image = change.Revision, resolved.Spec.Image
	event.Message = fmt.Sprintf("revision %d, %s, %s", change.Revision, resolved.Spec.Image, kinds.DescribeScale(resolved.Spec))
	return event, change, nil
}

// Missing is the refusal for an object that does not exist.
func Missing(s *state.State, key state.ObjectKey) error {
	kind, elsewhere := strings.ToLower(key.Kind), ""
	for other := range s.Objects {
		if other.Kind == key.Kind && other.Name == key.Name && (elsewhere == "" || other.Tenant < elsewhere) {
			elsewhere = other.Tenant
		}
	}
	if elsewhere != "" {
		return Refuse(NotFound, "%s %q not found in tenant %.80q; there is one in %s, so add -n %[4]s", kind, key.Name, key.Tenant, elsewhere)
	}
	return Refuse(NotFound, "%s %.80q not found in tenant %.80q; see skerry get %[1]ss -A", kind, key.Name, key.Tenant)
}

// Delete removes an object. An app's tasks then stop.
func (w *Writer) Delete(ctx context.Context, actor string, key state.ObjectKey) (schemas.Change, error) {
	change := schemas.Change{Kind: key.Kind, Tenant: key.Tenant, Name: key.Name, Outcome: schemas.OutcomeDeleted}
	return change, w.submit(ctx, actor, []string{touchOf(key)}, func(s *state.State) ([]state.Event, error) {
		if s.Objects[key] == nil {
			return nil, Missing(s, key)
		}
		return []state.Event{objectEvent(key, "deleted")}, nil
	})
}

// Scale sets the replicas of an app that has a number of them.
func (w *Writer) Scale(ctx context.Context, actor string, key state.AppKey, replicas int) (schemas.Change, error) {
	var change schemas.Change
	err := w.submit(ctx, actor, []string{touchOf(key.Object())}, func(s *state.State) ([]state.Event, error) {
		app := s.LiveApp(key)
		if app == nil {
			return nil, Missing(s, key.Object())
		}
		if app.Spec.Replicas == nil {
			return nil, Refuse(Conflict, "app %s runs %s, and has no replicas to set; change its manifest and apply that", key, kinds.DescribeScale(app.Spec))
		}
		m, spec := s.Objects[key.Object()].Manifest, app.Spec
		spec.Replicas = &replicas
		m.Spec, _ = json.Marshal(spec) // it was decoded from JSON
		m, err := kinds.Admit(m)
		if err != nil {
			return nil, Refuse(Invalid, "%v", err)
		}
		var event state.Event
		if event, change, err = put(s, m); err != nil || change.Outcome == schemas.OutcomeUnchanged {
			return nil, err
		}
		return []state.Event{event}, nil
	})
	return change, err
}
