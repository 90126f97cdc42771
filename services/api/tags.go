package api

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/logins"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/registry"
	"github.com/skerry-edge/skerry/schemas"
)

// lookUpTags returns the digests that it can find for the apps that would change. The nodes look up the rest.
func (s *Server) lookUpTags(ctx context.Context, manifests []schemas.Manifest) map[state.AppKey]map[string]string {
	if !s.anyNodePinsTags() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, registry.Timeout)
	defer cancel()
	pulls := pullSecrets{Server: s, batch: map[state.ObjectKey]*schemas.Manifest{}, parsed: map[state.ObjectKey]logins.Logins{}}
	for i, m := range manifests {
		if m.Kind == schemas.KindSecret {
			pulls.batch[state.KeyOf(m)] = &manifests[i]
		}
	}
	byApp, queries := map[state.AppKey][]registry.Query{}, map[registry.Query]bool{}
	for _, m := range manifests {
		var spec schemas.AppSpec
		if m.Kind != schemas.KindApp || reflect.DeepEqual(s.stored(state.KeyOf(m)), m) || json.Unmarshal(m.Spec, &spec) != nil {
			continue
		}
		app := state.AppKey{Tenant: m.Metadata.Namespace, Name: m.Metadata.Name}
		for _, image := range pulledImages(&spec) {
			if ctx.Err() != nil {
				return nil
			}
			query := registry.Query{Tenant: app.Tenant, Image: image, Login: pulls.login(ctx, app.Tenant, spec.ImagePullSecrets, image)}
			byApp[app], queries[query] = append(byApp[app], query), true
		}
	}
	found, digests := s.config.Registries.Digests(ctx, queries), map[state.AppKey]map[string]string{}
	for app, asked := range byApp {
		for _, query := range asked {
			if digest, ok := found[query]; ok {
				if digests[app] == nil {
					digests[app] = map[string]string{}
				}
				digests[app][query.Image] = digest
			}
		}
	}
	return digests
}

func (s *Server) anyNodePinsTags() (pins bool) {
	s.view.Read(func(st *state.State) {
		for id, node := range st.Nodes {
			if pins = node.Resource != nil && node.Resource.PinsTags && st.LiveNode(id) != nil; pins {
				return
			}
		}
	})
	return pins
}

func pulledImages(spec *schemas.AppSpec) (images []string) {
	containers := slices.Concat([]schemas.ContainerSpec{spec.Main()}, spec.Sidecars, spec.InitContainers)
	for _, override := range spec.Overrides {
		containers = append(containers, schemas.ContainerSpec{Image: override.Image, ImagePullPolicy: spec.ImagePullPolicy})
	}
	for _, c := range containers {
		if c.Image != "" && c.ImagePullPolicy != schemas.PullNever {
			images = append(images, c.Image)
		}
	}
	return images
}

// pullSecrets reads each registry secret once, from the batch if that has it.
type pullSecrets struct {
	*Server
	batch  map[state.ObjectKey]*schemas.Manifest
	parsed map[state.ObjectKey]logins.Logins
}

// login is from the first of the secrets that has one for the image, as on a node.
func (p pullSecrets) login(ctx context.Context, tenant string, secrets []schemas.NameRef, image string) logins.Login {
	for _, secret := range secrets {
		key := state.ObjectKey{Kind: schemas.KindSecret, Tenant: tenant, Name: secret.Name}
		if _, known := p.parsed[key]; !known {
			p.parsed[key], _ = logins.Parse(p.read(ctx, key)) // then it has none
		}
		if login, found := p.parsed[key].For(image); found {
			return login
		}
	}
	return logins.Login{}
}

func (p pullSecrets) read(ctx context.Context, key state.ObjectKey) []byte {
	if m := p.batch[key]; m != nil {
		return admittedSecret(*m).Data[schemas.KeyRegistry]
	}
	_, values, _ := p.storedSecret(ctx, key) // then the lookup fails, and a node tries
	return values[schemas.KeyRegistry]
}
