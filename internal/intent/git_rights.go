package intent

import (
	"bytes"
	"encoding/json"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// maxSources bounds the GitSources that a tenant's own tokens may give it, and so those that its repositories declare.
const maxSources = 32

// withinSourceRights refuses the changes by which anyone but an admin would get, or steer, a GitSource with an admin's rights.
func withinSourceRights(s *state.State, by state.Token, changes []state.Event) error {
	if by.Role == schemas.RoleAdmin {
		return nil
	}
	// released has the sources that no admin vouches for afterwards.
	secrets, released, added := map[state.ObjectKey]bool{}, map[state.ObjectKey]bool{}, 0
	for i := range changes {
		switch e, key := &changes[i], changes[i].Object.Key; {
		case key.Kind == schemas.KindSecret && e.Reason != string(schemas.OutcomeUnchanged):
			secrets[key] = true
		case key.Kind == schemas.KindGitSource:
			old, m := s.Git.Sources[state.SourceID(key.Tenant, key.Name)], e.Object.Manifest
			if err := maySteer(by, old); err != nil {
				return err
			}
			switch {
			case m == nil:
				added--
			case old != nil && bytes.Equal(s.Objects[key].Manifest.Spec, m.Spec):
				continue
			case old == nil:
				added++
			}
			if err := needsNoAdmin(m); err != nil {
				return err
			}
			released[key] = true
		}
	}
	if len(secrets) == 0 && added <= 0 {
		return nil
	}
	count := added
	var guarded *state.Source
	for _, source := range s.Git.Sources {
		if source.Key.Tenant == by.Tenant {
			count++
		}
		// A Secret says which server is trusted to be the repository.
		if source.ByAdmin && secrets[source.Secret()] && !released[source.Key] && (guarded == nil || source.ID() < guarded.ID()) {
			guarded = source
		}
	}
	if guarded != nil {
		return Refuse(Forbidden, "%s is that of the GitSource %s, which an admin applied; have an admin change it", state.Spoken(guarded.Secret()), guarded.Key.Name)
	}
	if by.Tenant != "" && added > 0 && count > maxSources {
		return Refuse(Forbidden, "a tenant's deployers may give it %d GitSources; delete some first", maxSources)
	}
	return nil
}

// maySteer takes nil for a source that is yet to be made.
func maySteer(by state.Token, source *state.Source) error {
	if source != nil && source.OfFleet() && by.Role != schemas.RoleAdmin {
		return Refuse(Forbidden, "%s has scope: fleet, so only an admin may change, sync or delete it", state.Spoken(source.Key))
	}
	return nil
}

// needsNoAdmin takes nil for a source that is deleted. Addresses are judged later, as they are dialled.
func needsNoAdmin(m *schemas.Manifest) error {
	if m == nil {
		return nil
	}
	var spec schemas.GitSourceSpec
	_ = json.Unmarshal(m.Spec, &spec) // it was admitted
	name := state.Spoken(state.KeyOf(*m))
	switch address, err := kinds.ParseGitURL(spec.URL); {
	case err != nil:
		return Refuse(Invalid, "%s: spec.url: %v", name, err)
	case spec.Scope == schemas.ScopeFleet:
		return Refuse(Forbidden, "%s: spec.scope: only an admin may give a source the whole fleet; leave that out", name)
	case address.Scheme == "file" || address.Scheme == "http":
		return Refuse(Forbidden, "%s: spec.url: only an admin may use %s://; use https or ssh, or have an admin apply it", name, address.Scheme)
	}
	return nil
}
