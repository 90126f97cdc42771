package api

import (
	"context"
	"encoding/json"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

func (s *Server) objectRoutes(deployer section) {
	route(deployer, "get-manifests", "POST /manifests", "Get the manifests of those objects that exist; of a Secret, only the keys", s.getManifests)
}

type manifestsInput struct {
	Bare bool `query:"bare" doc:"Leave out each spec"`
	Body []schemas.ObjectRef
}

// getManifests shows objects only to one who may change them.
func (s *Server) getManifests(ctx context.Context, in *manifestsInput) ([]schemas.Manifest, error) {
	if len(in.Body) > manifest.MaxObjects {
		return nil, intent.Refuse(intent.Invalid, "there are more than %d objects; ask for them in parts", manifest.MaxObjects)
	}
	asked := make([]schemas.Manifest, len(in.Body))
	for i, ref := range in.Body {
		asked[i] = schemas.Manifest{Kind: ref.Kind, Metadata: schemas.Metadata{Namespace: ref.Tenant, Name: ref.Name}}
	}
	if err := intent.Permit(by(ctx), asked); err != nil {
		return nil, err
	}
	found, err := read(ctx, s, func(st *state.State) ([]schemas.Manifest, error) {
		found, seen := []schemas.Manifest{}, map[*state.Object]bool{}
		for _, m := range asked {
			if object := st.Objects[state.KeyOf(m)]; object != nil && !seen[object] {
				found, seen[object] = append(found, object.Manifest), true
			}
		}
		return found, nil
	})
	for i, m := range found {
		if in.Bare {
			found[i].Spec = nil
		} else if m.Kind == schemas.KindSecret {
			stored := schemas.SecretSpec{Sealed: &schemas.Sealed{}}
			_ = json.Unmarshal(m.Spec, &stored) // the centre encoded it
			found[i].Spec, _ = json.Marshal(schemas.SecretSpec{Type: stored.Type, Sealed: &schemas.Sealed{Keys: stored.Sealed.Keys}})
		}
	}
	return found, err
}
