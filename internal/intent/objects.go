package intent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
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
	} else if key.Kind == schemas.KindAddressPool {
		key.Name = "" // each is checked against all the others
	}
	return key.Kind + " " + key.Name
}

// Batch is one apply.
type Batch = state.Batch

// Apply stores a batch, all or none.
func (w *Writer) Apply(ctx context.Context, by state.Token, batch Batch) (changes []schemas.Change, err error) {
	if err := Permit(by, batch.Manifests); err != nil {
		return nil, err
	}
	var touches []string
	for _, m := range batch.Manifests {
		var secret schemas.SecretSpec
		if m.Kind == schemas.KindSecret && !batch.DryRun && (json.Unmarshal(m.Spec, &secret) != nil || secret.Sealed == nil || len(secret.Data)+len(secret.StringData) > 0) {
			return nil, Refuse(Invalid, "the secret %s was not sealed", m.Metadata.Name)
		}
		if touches = append(touches, touchOf(state.KeyOf(m))); m.Kind == schemas.KindRoute {
			touches = append(touches, touchRoutes)
		}
	}
	actor, weigh, judged := by.Actor(), Weigh, batch.Manifests
	if batch.Sync != nil {
		actor, weigh, touches = batch.Sync.Source.Actor(), weighSync, append(touches, touchesOfSync(batch.Sync.Source)...)
	}
	// Manifests that come with a policy are judged by that, and not by the one that it replaces.
	if batch.Policy != nil {
		if err := admitUnder(ctx, by, *batch.Policy, batch.Manifests); err != nil {
			return nil, err
		}
		judged, touches = nil, append(touches, touchPolicy)
	}
	touches = slices.Compact(slices.Sorted(slices.Values(touches)))
	if !batch.DryRun {
		ctx = AnsweringWith(ctx, &changes)
	}
	asked := func(*state.State) []schemas.Manifest { return judged }
	err = w.admitted(ctx, asked, func(stillAdmitted func(*state.State) error) error {
		return w.submit(ctx, actor, touches, func(s *state.State) (events []state.Event, err error) {
			if batch.Sync != nil && s.Overtaken(batch.Sync) {
				return nil, ErrOvertaken
			}
			if err := stillAdmitted(s); err != nil {
				return nil, err
			}
			if batch.Provided != nil {
				if err := batch.Provided(s); err != nil {
					return nil, err
				}
			}
			if events, changes, err = weigh(s, by, batch); batch.DryRun {
				events = nil
			}
			return events, err
		})
	})
	return changes, err
}

// Weigh is what a batch comes to, or the refusal that it meets apart from the policy's.
func Weigh(s *state.State, by state.Token, batch Batch) ([]state.Event, []schemas.Change, error) {
	batch.ByAdmin = by.Role == schemas.RoleAdmin
	events, changes, err := s.PutAll(batch)
	if _, inUse := errors.AsType[*state.InUseError](err); inUse {
		return nil, nil, Refuse(Conflict, "%v", err)
	} else if err != nil {
		return nil, nil, Refuse(Invalid, "%v", err)
	}
	metrics := len(s.Metrics)
	for _, change := range changes {
		if change.Kind == schemas.KindMetricLabel && change.Outcome == schemas.OutcomeCreated {
			if metrics++; metrics > maxMetrics {
				return nil, nil, Refuse(Conflict, "a fleet takes up to %d MetricLabels; delete one first", maxMetrics)
			}
		}
	}
	if err := cmp.Or(withinSourceRights(s, by, events), withinWebhookRights(s, by, events), withinQuota(s, by, events), withinNetworkBounds(s, events), withinRouteBounds(s, by, events)); err != nil {
		return events, changes, err
	}
	return events, changes, cmp.Or(withinRouteClaims(s, by, events), mayLabelClusters(s, by, events))
}

// Missing is the refusal for an object that does not exist. It tells a tenant nothing of others.
func Missing(s *state.State, by state.Token, key state.ObjectKey) error {
	kind, elsewhere := strings.ToLower(key.Kind), ""
	known, _ := kinds.Lookup(key.Kind)
	for other := range s.Objects {
		if by.Tenant == "" && other.Kind == key.Kind && other.Name == key.Name && (elsewhere == "" || other.Tenant < elsewhere) {
			elsewhere = other.Tenant
		}
	}
	if key.Tenant == "" {
		return Refuse(NotFound, "%s %.80q not found; see skerry get %s", kind, key.Name, known.Plural)
	}
	if elsewhere != "" {
		return Refuse(NotFound, "%s %q not found in tenant %.80q; there is one in %s, so add -n %[4]s", kind, key.Name, key.Tenant, elsewhere)
	}
	return Refuse(NotFound, "%s %.80q not found in tenant %.80q; see skerry get %s -A", kind, key.Name, key.Tenant, known.Plural)
}

// Delete removes an object. An app's tasks then stop.
func (w *Writer) Delete(ctx context.Context, by state.Token, key state.ObjectKey) (schemas.Change, error) {
	change := schemas.Change{Kind: key.Kind, Tenant: key.Tenant, Name: key.Name, Outcome: schemas.OutcomeDeleted}
	if err := mayChange(by, key); err != nil {
		return change, err
	}
	return change, w.submit(AnsweringWith(ctx, &change), by.Actor(), []string{touchOf(key)}, func(s *state.State) ([]state.Event, error) {
		if s.Objects[key] == nil {
			return nil, Missing(s, by, key)
		}
		events, _, err := Weigh(s, by, Batch{Deletes: []state.ObjectKey{key}})
		return events, err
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
		return w.submit(AnsweringWith(ctx, &change), by.Actor(), []string{touchOf(key.Object())}, func(s *state.State) ([]state.Event, error) {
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
			events := []state.Event{event}
			return events, cmp.Or(withinQuota(s, by, events), withinRouteBounds(s, by, events))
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
	if spec.Autoscale != nil {
		return m, Refuse(Conflict, "app %s scales by itself; change the bounds of its autoscale, and apply that", key)
	}
	spec.Replicas = &replicas
	m.Spec, _ = json.Marshal(spec) // it was decoded from JSON
	m, err := kinds.Admit(m)
	if err != nil {
		return m, Refuse(Invalid, "%v", err)
	}
	return m, nil
}
