package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/keyring"
	"github.com/skerry-edge/skerry/schemas"
)

var errSealAgain = errors.New("a secret changed meanwhile")

// store seals a batch's secrets, resolves its tags, and applies it.
func (s *Server) store(ctx context.Context, batch intent.Batch) ([]schemas.Change, error) {
	if err := intent.Permit(by(ctx), batch.Manifests); err != nil {
		return nil, err
	}
	if err := s.keepsCertificates(ctx, batch.Manifests); err != nil {
		return nil, err
	}
	if !batch.DryRun {
		batch.Digests = s.lookUpTags(ctx, batch.Manifests)
	}
	for {
		if changes, err := s.sealAndApply(ctx, batch); !errors.Is(err, errSealAgain) {
			return changes, err
		}
	}
}

func (s *Server) sealAndApply(ctx context.Context, batch intent.Batch) (changes []schemas.Change, err error) {
	sealed, err := s.seal(ctx, batch.Manifests)
	if err != nil {
		return nil, err
	}
	batch.Manifests, batch.Provided = sealed.manifests, sealed.stillStored
	if batch.DryRun || len(sealed.keys) == 0 {
		return s.intents.Apply(ctx, by(ctx), batch)
	}
	if err := s.config.Bus.Room(bus.RoomForChanges); err != nil {
		return nil, intent.Refuse(intent.Full, "nothing was changed, as %v", err)
	}
	// No key is written for a batch that would be refused.
	trial := batch
	trial.DryRun = true
	if _, err := s.intents.Apply(ctx, by(ctx), trial); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, keyring.ApplyWithin)
	defer cancel()
	if err := keyring.Store(ctx, s.config.Bus, sealed.keys); err != nil {
		return nil, unchanged(err)
	}
	changes, err = s.intents.Apply(ctx, by(ctx), batch)
	if _, refused := errors.AsType[*intent.Refusal](err); refused || errors.Is(err, errSealAgain) {
		for version := range sealed.keys {
			s.config.Keys.Abandon(version)
		}
	}
	return changes, err
}

func unchanged(cause error) error {
	return fmt.Errorf("nothing was changed, as %w: %w", intent.ErrNoLog, cause)
}

// sealing is some manifests with their secrets sealed.
type sealing struct {
	manifests []schemas.Manifest
	// keys has the wrapped key of each new version, and kept the versions that have the same values already.
	keys map[string][]byte
	kept map[state.ObjectKey]string
}

// stillStored keeps a version from coming back after it was replaced, when its key may be gone.
func (b *sealing) stillStored(st *state.State) error {
	for key, version := range b.kept {
		if object := st.Objects[key]; object == nil || state.SealedIn(object.Manifest).Version != version {
			return errSealAgain
		}
	}
	return nil
}

// sealForShow returns admitted manifests as an apply would store them, but under keys that are thrown away.
func (s *Server) sealForShow(ctx context.Context, manifests []schemas.Manifest) ([]schemas.Manifest, error) {
	sealed, err := s.seal(ctx, manifests)
	return sealed.manifests, err
}

func (s *Server) seal(ctx context.Context, manifests []schemas.Manifest) (sealing, error) {
	if !slices.ContainsFunc(manifests, func(m schemas.Manifest) bool { return m.Kind == schemas.KindSecret }) {
		return sealing{manifests: manifests}, nil
	}
	if _, err := read(ctx, s, func(*state.State) (bool, error) { return true, nil }); err != nil {
		return sealing{}, err
	}
	b := sealing{manifests: slices.Clone(manifests), keys: map[string][]byte{}, kept: map[state.ObjectKey]string{}}
	for i, m := range manifests {
		if m.Kind != schemas.KindSecret {
			continue
		}
		key, given := state.KeyOf(m), admittedSecret(m)
		sealed, stored, err := s.storedSecret(ctx, key)
		if err != nil {
			return sealing{}, unchanged(err)
		}
		if stored != nil && maps.EqualFunc(stored, given.Data, bytes.Equal) {
			b.kept[key] = sealed.Version
		} else {
			var wrapped []byte
			sealed, wrapped = s.config.Keys.Seal(key.Tenant, key.Name, given.Data)
			b.keys[sealed.Version] = wrapped
		}
		b.manifests[i].Metadata.Annotations = withoutValues(m.Metadata.Annotations)
		b.manifests[i].Spec, _ = json.Marshal(schemas.SecretSpec{Type: given.Type, Sealed: &sealed}) // strings always encode
	}
	return b, nil
}

// withoutValues leaves out the annotation in which kubectl keeps a copy of the whole manifest.
func withoutValues(annotations map[string]string) map[string]string {
	annotations = maps.Clone(annotations)
	if delete(annotations, "kubectl.kubernetes.io/last-applied-configuration"); len(annotations) == 0 {
		return nil
	}
	return annotations
}

// plainSecret is the spec of an admitted Secret, with its values decoded.
type plainSecret struct {
	Type string         `json:"type"`
	Data keyring.Values `json:"data"`
}

func admittedSecret(m schemas.Manifest) (spec plainSecret) {
	_ = json.Unmarshal(m.Spec, &spec) // it was admitted
	return spec
}

// storedSecret returns no values if there is no such secret, or its key is lost.
func (s *Server) storedSecret(ctx context.Context, key state.ObjectKey) (schemas.Sealed, keyring.Values, error) {
	m := s.stored(key)
	if m.Kind == "" {
		return schemas.Sealed{}, nil, nil
	}
	sealed := state.SealedIn(m)
	values, err := s.config.Keys.Open(ctx, key.Tenant, key.Name, sealed)
	if errors.Is(err, keyring.ErrLost) {
		err = nil
	}
	return sealed, values, err
}

// stored returns an object's manifest as the view has it, or an empty one.
func (s *Server) stored(key state.ObjectKey) (m schemas.Manifest) {
	s.view.Read(func(st *state.State) {
		if object := st.Objects[key]; object != nil {
			m = object.Manifest
		}
	})
	return m
}
