package intent

import (
	"cmp"
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// maxMetrics bounds the MetricLabels, as each adds to every node.
const maxMetrics = 64

// touchOf is one for all of a tenant's apps, as they share a quota. A record thus has one change of each tenant's, and none waits for another's many.
func touchOf(key state.ObjectKey) string {
	if key.Tenant != "" {
		key = state.ObjectKey{Kind: schemas.KindTenant, Name: key.Tenant}
	}
	return key.Kind + " " + key.Name
}

// Batch is one apply.
type Batch struct {
	// Manifests are admitted, and their secrets sealed.
	Manifests []schemas.Manifest
	// Digests has what the centre found the tags of some apps to stand for.
	Digests map[state.AppKey]map[string]string
	// Prune, if set, is a source. Its objects that are not among Manifests are deleted, in the tenants of those.
	Prune string
	// DryRun stores nothing.
	DryRun bool
}

// Apply stores a batch, all or none. Its changes are those of the manifests in order, and then of other objects.
func (w *Writer) Apply(ctx context.Context, by state.Token, batch Batch) ([]schemas.Change, error) {
	manifests := batch.Manifests
	if err := Permit(by, manifests); err != nil {
		return nil, err
	}
	var touches []string
	for _, m := range manifests {
		touches = append(touches, touchOf(state.KeyOf(m)))
	}
	touches = slices.Compact(touches)
	changes := make([]schemas.Change, len(manifests))
	asked := func(*state.State) []schemas.Manifest { return manifests }
	return changes, w.admitted(ctx, asked, func(stillAdmitted func(*state.State) error) error {
		return w.submit(ctx, by.Actor(), touches, func(s *state.State) ([]state.Event, error) {
			if err := stillAdmitted(s); err != nil {
				return nil, err
			}
			events, metrics := make([]state.Event, 0, len(manifests)), len(s.Metrics)
			for i, m := range manifests {
				event, change, err := s.Put(m)
				if err != nil {
					return nil, Refuse(Invalid, "%v", err)
				}
				if changes[i] = change; change.Outcome != schemas.OutcomeUnchanged {
					events = append(events, event)
				}
				if m.Kind == schemas.KindMetricLabel && change.Outcome == schemas.OutcomeCreated {
					if metrics++; metrics > maxMetrics {
						return nil, Refuse(Conflict, "a fleet takes up to %d MetricLabels; delete one first", maxMetrics)
					}
				}
			}
			return events, withinQuota(s, by, events)
		})
	})
}

// Missing is the refusal for an object that does not exist. It tells a tenant nothing of others.
func Missing(s *state.State, by state.Token, key state.ObjectKey) error {
	kind, elsewhere := strings.ToLower(key.Kind), ""
	for other := range s.Objects {
		if by.Tenant == "" && other.Kind == key.Kind && other.Name == key.Name && (elsewhere == "" || other.Tenant < elsewhere) {
			elsewhere = other.Tenant
		}
	}
	if key.Tenant == "" {
		return Refuse(NotFound, "%s %.80q not found; see skerry get %[1]ss", kind, key.Name)
	}
	if elsewhere != "" {
		return Refuse(NotFound, "%s %q not found in tenant %.80q; there is one in %s, so add -n %[4]s", kind, key.Name, key.Tenant, elsewhere)
	}
	return Refuse(NotFound, "%s %.80q not found in tenant %.80q; see skerry get %[1]ss -A", kind, key.Name, key.Tenant)
}

// Delete removes an object. An app's tasks then stop.
func (w *Writer) Delete(ctx context.Context, by state.Token, key state.ObjectKey) (schemas.Change, error) {
	change := schemas.Change{Kind: key.Kind, Tenant: key.Tenant, Name: key.Name, Outcome: schemas.OutcomeDeleted}
	if err := mayChange(by, key); err != nil {
		return change, err
	}
	return change, w.submit(ctx, by.Actor(), []string{touchOf(key)}, func(s *state.State) ([]state.Event, error) {
		if s.Objects[key] == nil {
			return nil, Missing(s, by, key)
		}
		return []state.Event{state.Deletion(key)}, nil
	})
}

// Scale sets the replicas of an app that has a number of them. The policy has a say
// only in raising it, so that an app which a newer policy refuses can still be shrunk.
func (w *Writer) Scale(ctx context.Context, by state.Token, key state.AppKey, replicas int) (schemas.Change, error) {
	var change schemas.Change
	var judged []schemas.Manifest
	growing := func(s *state.State) []schemas.Manifest {
		if m, err := scaled(s, by, key, replicas); err == nil && replicas > *s.Apps[key].Spec.Replicas {
			return []schemas.Manifest{m}
		}
		return nil
	}
	asked := func(s *state.State) []schemas.Manifest {
		judged = growing(s)
		return judged
	}
	err := w.admitted(ctx, asked, func(stillAdmitted func(*state.State) error) error {
		return w.submit(ctx, by.Actor(), []string{touchOf(key.Object())}, func(s *state.State) ([]state.Event, error) {
			if !reflect.DeepEqual(judged, growing(s)) {
				return nil, errJudgeAgain
			}
			m, err := scaled(s, by, key, replicas)
			if err := cmp.Or(err, stillAdmitted(s)); err != nil {
				return nil, err
			}
			var event state.Event
			if event, change, err = s.Put(m); err != nil || change.Outcome == schemas.OutcomeUnchanged {
				return nil, err
			}
			return []state.Event{event}, withinQuota(s, by, []state.Event{event})
		})
	})
	return change, err
}

func scaled(s *state.State, by state.Token, key state.AppKey, replicas int) (schemas.Manifest, error) {
	app := s.LiveApp(key)
	if app == nil {
		return schemas.Manifest{}, Missing(s, by, key.Object())
	}
	m, spec := s.Objects[key.Object()].Manifest, *app.Spec
	if spec.Replicas == nil {
		return m, Refuse(Conflict, "app %s runs %s, and has no replicas to set; change its manifest and apply that", key, kinds.DescribeScale(app.Spec))
	}
	spec.Replicas = &replicas
	m.Spec, _ = json.Marshal(spec) // it was decoded from JSON
	m, err := kinds.Admit(m)
	if err != nil {
		return m, Refuse(Invalid, "%v", err)
	}
	return m, nil
}
