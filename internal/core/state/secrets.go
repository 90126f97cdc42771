package state

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

// secretVersion is one that a Secret has or, if Former, had. Tasks may need it after it has been replaced.
type secretVersion struct {
	schemas.Sealed
	Former bool `json:"former,omitempty"`
}

// SealedIn returns the version that a stored Secret has.
func SealedIn(m schemas.Manifest) (sealed schemas.Sealed) {
	_ = json.Unmarshal(m.Spec, &schemas.SecretSpec{Sealed: &sealed}) // it was admitted
	return sealed
}

// Sealed returns any of SecretVersions, with its Box.
func (s *State) Sealed(version string) (schemas.Sealed, bool) {
	secret, kept := s.secrets[version]
	return secret.Sealed, kept
}

func (s *State) applySecret(change *ObjectChange) {
	if old := s.Objects[change.Key]; old != nil {
		sealed := SealedIn(old.Manifest)
		s.secrets[sealed.Version], s.secretReplaced = secretVersion{Sealed: sealed, Former: true}, true
	}
	if change.Manifest != nil {
		sealed := SealedIn(*change.Manifest)
		s.secrets[sealed.Version] = secretVersion{Sealed: sealed}
	}
}

// forgetSecrets drops the versions that are out of use, after a record that has replaced one.
func (s *State) forgetSecrets() {
	if s.secretReplaced {
		used := s.SecretVersions()
		maps.DeleteFunc(s.secrets, func(version string, _ secretVersion) bool { return !used[version] })
		s.secretReplaced = false
	}
}

// SecretVersions has those that are in use: each Secret's own, those of tasks and Pods, and those that an app could go back to.
func (s *State) SecretVersions() map[string]bool {
	versions, seen := map[string]bool{}, map[*Revision]bool{}
	for version, secret := range s.secrets {
		if !secret.Former {
			versions[version] = true
		}
	}
	for key, app := range s.Apps {
		onClusters := app.Division.Revisions()
		for _, v := range app.History {
			needed := v.Revision == app.Revision || slices.Contains(onClusters, v.Revision.Number) || v.Revision.Number == app.Rollout.Stable && app.Rollout.Active()
			for name, sealed := range inputsOr(v.Inputs).Secrets {
				secret := s.Objects[ObjectKey{Kind: schemas.KindSecret, Tenant: key.Tenant, Name: name}]
				if !app.Deleted && (needed || secret != nil && !secret.Created.After(v.Created)) {
					versions[sealed.Version] = true
				}
			}
		}
		for _, task := range app.Tasks {
			if !seen[task.Revision] {
				seen[task.Revision] = true
				for _, value := range task.Revision.Template.Secrets() {
					versions[value.Version] = true
				}
			}
		}
	}
	return versions
}
