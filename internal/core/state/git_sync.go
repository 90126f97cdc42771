package state

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

// Sync says which commit a Batch comes from.
type Sync struct {
	// Source is as it stood before the repository was asked for its commit, and Epoch is that of the leader
	// that asked. If either has changed since, a newer commit may have been applied, and this one is not.
	Source *Source
	Epoch  uint64
	// Status is the source's afterwards.
	Status schemas.GitStatus
	// Corrects is set if the batch has only some objects that have drifted. Otherwise it is the whole commit.
	Corrects []schemas.Drift
}

// Overtaken reports whether a sync was decided on what no longer holds.
func (s *State) Overtaken(sync *Sync) bool {
	now := s.Git.Sources[sync.Source.ID()]
	return now == nil || now.Changed != sync.Source.Changed || s.Epochs[GitOps] != sync.Epoch
}

// Declared has the keys of a batch's manifests and its policy, in order.
func (b Batch) Declared() []ObjectKey {
	keys := make([]ObjectKey, 0, len(b.Manifests)+1)
	for _, m := range b.Manifests {
		keys = append(keys, KeyOf(m))
	}
	if b.Policy != nil {
		keys = append(keys, PolicyKey)
	}
	slices.SortFunc(keys, CompareKeys)
	return keys
}

// Claim is what it takes for a source to hold just some objects.
type Claim struct {
	Inventory
	// Adopted exist, and were not the source's.
	Adopted []ObjectKey
	Deletes []ObjectKey
}

// Claim takes keys in order. An object stays with the first source that declares it, unless
// that is a tenant's and the other the fleet's: no tenant can hold up the fleet's commits so.
func (s *State) Claim(source *Source, declared []ObjectKey) (Claim, error) {
	claim := Claim{Inventory: Inventory{Held: declared}}
	var rivals []*Source
	for _, other := range s.Git.Sources {
		if other.Key != source.Key && (other.OfFleet() || !source.OfFleet() && other.Key.Tenant == source.Key.Tenant) {
			rivals = append(rivals, other)
		}
	}
	for _, key := range declared {
		if source.Holds(key) {
			continue
		}
		if at := slices.IndexFunc(rivals, func(other *Source) bool { return other.Holds(key) }); at >= 0 {
			return claim, fmt.Errorf("%s belongs to the GitSource %s, which declares it too; take it out of one of them", Spoken(key), rivals[at].ID())
		}
		if s.Objects[key] != nil && !s.stillFrom(source, key) || key == PolicyKey && len(s.Policy.Files) > 0 {
			claim.Adopted = append(claim.Adopted, key)
		}
	}
	var gone []ObjectKey
	for _, key := range slices.Concat(source.Held, source.Unpruned) {
		if !hasKey(declared, key) && source.Reaches(key.Tenant) && (source.Holds(key) && s.Objects[key] != nil || s.stillFrom(source, key)) {
			gone = append(gone, key)
		}
	}
	switch slices.SortFunc(gone, CompareKeys); {
	case !source.Spec.Prune:
		claim.Unpruned = gone
	case source.Spec.PruneLimit > 0 && len(gone) > source.Spec.PruneLimit:
		return claim, fmt.Errorf("the commit would delete %d objects, starting with %s, and spec.pruneLimit is %d; if that is meant, raise the limit",
			len(gone), Spoken(gone[0]), source.Spec.PruneLimit)
	default:
		claim.Deletes = gone
	}
	return claim, nil
}

// stillFrom reports whether an object exists, and nobody has applied it from elsewhere since the source did.
func (s *State) stillFrom(source *Source, key ObjectKey) bool {
	object := s.Objects[key]
	return object != nil && object.Manifest.Metadata.Annotations[schemas.AnnotationSource] == source.Actor()
}

// Drift lists the objects of a source that differ from its commit, whose Secrets are sealed as an apply would seal them.
func (s *State) Drift(source *Source, commit Batch) (drift []schemas.Drift) {
	for _, m := range commit.Manifests {
		if key := KeyOf(m); source.Holds(key) {
			if how := s.differs(source, m); how != "" {
				drift = append(drift, schemas.Drift{ObjectRef: schemas.ObjectRef(key), How: how})
			}
		}
	}
	if commit.Policy != nil && source.Holds(PolicyKey) && !slices.Equal(s.Policy.Files, commit.Policy.Files) {
		drift = append(drift, schemas.Drift{ObjectRef: schemas.ObjectRef(PolicyKey), How: schemas.DriftChanged})
	}
	return drift
}

func (s *State) differs(source *Source, m schemas.Manifest) string {
	key := KeyOf(m)
	object := s.Objects[key]
	if object == nil {
		return schemas.DriftDeleted
	}
	same := sameButForSource(object.Manifest, m)
	if key.Kind == schemas.KindApp {
		// An app forgets its failure when it is next scaled or applied, so the source's status remembers.
		app := s.LiveApp(AppKey{Tenant: key.Tenant, Name: key.Name})
		failed := app.RolledBack() || slices.Contains(source.Status.Drift, schemas.Drift{ObjectRef: schemas.ObjectRef(key), How: schemas.DriftRolledBack})
		if failed && (!same || s.hasEarlierConfig(app, m)) {
			return schemas.DriftRolledBack
		}
		if !same && onlyScaled(object.Manifest, m) {
			return schemas.DriftScaled
		}
	}
	if same {
		return ""
	}
	return schemas.DriftChanged
}

// hasEarlierConfig reports whether the manifest that an app has would give it another revision.
func (s *State) hasEarlierConfig(app *App, m schemas.Manifest) bool {
	_, changes, err := s.PutAll(Batch{Manifests: []schemas.Manifest{m}})
	return err == nil && changes[0].Revision != app.Revision.Number
}

func onlyScaled(a, b schemas.Manifest) bool {
	if bytes.Equal(a.Spec, b.Spec) || !maps.Equal(a.Metadata.Labels, b.Metadata.Labels) {
		return false
	}
	rest := func(m schemas.Manifest) []byte {
		var spec schemas.AppSpec
		_ = json.Unmarshal(m.Spec, &spec) // it was admitted
		spec.Replicas = nil
		encoded, _ := json.Marshal(spec) // it was decoded from JSON
		return encoded
	}
	return bytes.Equal(rest(a), rest(b))
}
