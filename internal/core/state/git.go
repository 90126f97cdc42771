package state

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// Git is how each GitSource stands. It is stored in a Snapshot as JSON.
type Git struct {
	// Sources is by ID. Its values are replaced, never changed.
	Sources map[string]*Source `json:"sources,omitempty"`
}

// Source is a GitSource.
type Source struct {
	Key  ObjectKey             `json:"key"`
	Spec schemas.GitSourceSpec `json:"spec"`
	// ByAdmin is set if an admin vouches for Spec. It comes from the token of the apply, and from no manifest.
	ByAdmin bool `json:"byAdmin,omitempty"`
	// Generation is the record that last changed Spec or ByAdmin, and Changed the last to change anything here.
	Generation uint64 `json:"generation"`
	Changed    uint64 `json:"changed"`
	// Current is set once a commit has been applied in this generation.
	Current bool              `json:"current,omitempty"`
	Status  schemas.GitStatus `json:"status,omitzero"`
	Inventory
}

// Inventory is all that a source has applied, in order. No key is in that of two sources.
type Inventory struct {
	// Held has what its commit declares, and Unpruned what earlier ones did, which any source may take.
	Held     []ObjectKey `json:"held,omitempty"`
	Unpruned []ObjectKey `json:"unpruned,omitempty"`
}

// Synced is what an event says of a GitSource.
type Synced struct {
	// ByAdmin is all that gitsource.applied has. The other events have the rest.
	ByAdmin bool `json:"byAdmin,omitempty"`
	// Status is whole, but for its time.
	Status schemas.GitStatus `json:"status,omitzero"`
	// Inventory is set if it changes.
	Inventory *Inventory `json:"inventory,omitempty"`
}

// SourceID is TENANT/NAME.
func SourceID(tenant, name string) string { return tenant + "/" + name }

// ID is the source's key in Git.Sources.
func (s *Source) ID() string { return SourceID(s.Key.Tenant, s.Key.Name) }

// Actor stands for the source in events, and in the annotation of its objects.
func (s *Source) Actor() string { return "git:" + s.ID() }

// OfFleet reports whether its commits have an admin's rights.
func (s *Source) OfFleet() bool { return s.ByAdmin && s.Spec.Scope == schemas.ScopeFleet }

// Rights are those with which its commits are applied.
func (s *Source) Rights() Token {
	if s.OfFleet() {
		return Token{Role: schemas.RoleAdmin}
	}
	return Token{Role: schemas.RoleDeployer, Tenant: s.Key.Tenant}
}

// Reaches reports whether its rights cover the objects of a tenant or, for "", of the fleet.
func (s *Source) Reaches(tenant string) bool { return s.OfFleet() || tenant == s.Key.Tenant }

// Secret is the key of the one that it names, or the zero key.
func (s *Source) Secret() ObjectKey {
	if s.Spec.SecretRef == nil {
		return ObjectKey{}
	}
	return ObjectKey{Kind: schemas.KindSecret, Tenant: s.Key.Tenant, Name: s.Spec.SecretRef.Name}
}

// Holds reports whether an object is among those of its commit.
func (s *Source) Holds(key ObjectKey) bool { return hasKey(s.Held, key) }

// CompareKeys is the order of an Inventory.
func CompareKeys(a, b ObjectKey) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Name, b.Name))
}

func hasKey(sorted []ObjectKey, key ObjectKey) bool {
	_, found := slices.BinarySearchFunc(sorted, key, CompareKeys)
	return found
}

// PolicyKey stands for the Rego policy in an Inventory.
var PolicyKey = ObjectKey{Kind: schemas.KindPolicy, Name: "rego"}

// Spoken is an object as a message names it.
func Spoken(key ObjectKey) string {
	if key == PolicyKey {
		return "the policy"
	}
	return strings.ToLower(key.Kind) + " " + strings.TrimPrefix(key.Tenant+"/"+key.Name, "/")
}

// SpokenDrift is a sentence.
func SpokenDrift(d schemas.Drift) string {
	return Spoken(ObjectKey(d.ObjectRef)) + " was " + strings.ReplaceAll(d.How, "-", " ")
}

// clone shares only what the fold never changes in place. That of the zero value is ready for use.
func (g Git) clone() Git {
	sources := make(map[string]*Source, len(g.Sources))
	maps.Copy(sources, g.Sources)
	return Git{Sources: sources}
}

// vouch notes on a GitSource's event whether an admin stands behind it, and reports whether that is news.
// Anyone else's apply leaves that as it is only if it leaves the spec so.
func (b *batch) vouch(event *Event) (news bool) {
	key, m := event.Object.Key, event.Object.Manifest
	if key.Kind != schemas.KindGitSource || m == nil {
		return false
	}
	old := b.Git.Sources[SourceID(key.Tenant, key.Name)]
	event.Synced = &Synced{ByAdmin: b.ByAdmin || old != nil && old.ByAdmin && bytes.Equal(b.Objects[key].Manifest.Spec, m.Spec)}
	return old != nil && old.ByAdmin != event.Synced.ByAdmin
}

// applyGitSource follows one that is applied or deleted. The objects of a deleted one become nobody's.
func (s *State) applyGitSource(a *Applied) {
	key, m := a.Event.Object.Key, a.Event.Object.Manifest
	id, byAdmin := SourceID(key.Tenant, key.Name), a.Event.Synced != nil && a.Event.Synced.ByAdmin
	if m == nil {
		delete(s.Git.Sources, id)
		return
	}
	source := Source{Key: key, ByAdmin: byAdmin, Generation: s.Seq, Changed: s.Seq}
	if old := s.Git.Sources[id]; old != nil {
		if old.ByAdmin == byAdmin && bytes.Equal(s.Objects[key].Manifest.Spec, m.Spec) {
			return
		}
		source.Inventory, source.Status = old.Inventory, old.Status
		source.Status.Error, source.Status.Refused, source.Status.Drift = "", nil, nil
	}
	_ = json.Unmarshal(m.Spec, &source.Spec) // it was admitted
	s.Git.Sources[id] = &source
}

func (s *State) applySynced(a *Applied) bool {
	e := a.Event
	old := s.Git.Sources[SourceID(e.Tenant, e.Name)]
	if old == nil || old.Generation != e.Generation {
		return false
	}
	source := *old
	source.Changed, source.Status = s.Seq, e.Synced.Status
	if source.Status.Applied = old.Status.Applied; e.Type == schemas.EventGitSynced && e.Reason == schemas.SyncApplied {
		source.Status.Applied, source.Current = a.Time, true
	}
	if e.Synced.Inventory != nil {
		source.Inventory = *e.Synced.Inventory
		s.takeFromOthers(&source)
	}
	s.Git.Sources[source.ID()] = &source
	return true
}

func (s *State) takeFromOthers(source *Source) {
	for id, other := range s.Git.Sources {
		if other.Key != source.Key && (slices.ContainsFunc(other.Held, source.Holds) || slices.ContainsFunc(other.Unpruned, source.Holds)) {
			next := *other
			next.Held, next.Unpruned = slices.DeleteFunc(slices.Clone(other.Held), source.Holds), slices.DeleteFunc(slices.Clone(other.Unpruned), source.Holds)
			next.Changed, s.Git.Sources[id] = s.Seq, &next
		}
	}
}

// DescribeSource is one as users see it.
func (s *State) DescribeSource(source *Source) schemas.GitSource {
	object := s.Objects[source.Key]
	view := schemas.GitSource{
		Tenant: source.Key.Tenant, Name: source.Key.Name, State: schemas.GitSynced, GitStatus: source.Status,
		Objects: len(source.Held), ByAdmin: source.ByAdmin, Created: object.Created, Manifest: object.Manifest,
	}
	for _, key := range source.Unpruned {
		if s.stillFrom(source, key) {
			view.Unpruned = append(view.Unpruned, schemas.ObjectRef(key))
		}
	}
	switch {
	case source.Spec.Suspend:
		view.State = schemas.GitSuspended
	case view.Error != "":
		view.State = schemas.GitFailed
	case !source.Current:
		view.State = schemas.GitPending
	case len(view.Drift) > 0:
		view.State = schemas.GitDrifted
	}
	return view
}
