package api

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

func (s *Server) configRoutes(viewer section) {
	for _, name := range []string{schemas.KindConfigMap, schemas.KindSecret} {
		kind, _ := kinds.Lookup(name)
		route(viewer, "list-"+kind.Plural, "GET /"+kind.Plural, "List "+name+"s", s.configLister(name))
		route(viewer, "get-"+strings.ToLower(name), "GET /tenants/{tenant}/"+kind.Plural+"/{name}", "Get a "+name, s.configGetter(name))
	}
}

func (s *Server) configLister(kind string) func(context.Context, *appsInput) ([]schemas.Config, error) {
	return func(ctx context.Context, in *appsInput) ([]schemas.Config, error) {
		return s.configs(ctx, func(st *state.State) (keys []state.ObjectKey, _ error) {
			for key := range st.Objects {
				if key.Kind == kind && matches(within(ctx, in.Tenant), key.Tenant) {
					keys = append(keys, key)
				}
			}
			return keys, nil
		})
	}
}

func (s *Server) configGetter(kind string) func(context.Context, *ObjectPath) (schemas.Config, error) {
	return func(ctx context.Context, in *ObjectPath) (schemas.Config, error) {
		key := state.ObjectKey{Kind: kind, Tenant: in.Tenant, Name: in.Name}
		found, err := s.configs(ctx, func(st *state.State) ([]state.ObjectKey, error) {
			if st.Objects[key] == nil {
				return nil, intent.Missing(st, by(ctx), key)
			}
			return []state.ObjectKey{key}, nil
		})
		if err != nil {
			return schemas.Config{}, err
		}
		return found[0], nil
	}
}

// configs describes the chosen objects. It decodes them once the fold may go on.
func (s *Server) configs(ctx context.Context, choose func(*state.State) ([]state.ObjectKey, error)) ([]schemas.Config, error) {
	specs := map[string]map[string]*schemas.AppSpec{}
	objects, err := read(ctx, s, func(st *state.State) (objects []state.Object, err error) {
		keys, err := choose(st)
		for _, key := range keys {
			objects, specs[key.Tenant] = append(objects, *st.Objects[key]), map[string]*schemas.AppSpec{}
		}
		for key, app := range st.Apps {
			if specs[key.Tenant] != nil && !app.Deleted {
				specs[key.Tenant][key.Name] = app.Spec
			}
		}
		return objects, err
	})
	users := map[state.ObjectKey][]string{}
	for tenant, apps := range specs {
		for app, spec := range apps {
			for ref := range kinds.Used(spec) {
				key := state.ObjectKey{Kind: ref.Kind, Tenant: tenant, Name: ref.Name}
				users[key] = append(users[key], app)
			}
		}
	}
	configs := make([]schemas.Config, len(objects))
	for i, object := range objects {
		config := describeConfig(object, may(by(ctx), schemas.RoleDeployer))
		config.Apps = append(config.Apps, users[state.KeyOf(object.Manifest)]...)
		slices.Sort(config.Apps)
		configs[i] = config
	}
	slices.SortFunc(configs, func(a, b schemas.Config) int {
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Name, b.Name))
	})
	return configs, err
}

// describeConfig leaves out the manifest, and so the values, of a Secret, and of a ConfigMap for one who could not set them.
func describeConfig(object state.Object, withValues bool) schemas.Config {
	m := object.Manifest
	config := schemas.Config{Kind: m.Kind, Tenant: m.Metadata.Namespace, Name: m.Metadata.Name, Keys: []string{}, Apps: []string{}, Created: object.Created}
	if m.Kind == schemas.KindSecret {
		spec := schemas.SecretSpec{Sealed: &schemas.Sealed{}}
		_ = json.Unmarshal(m.Spec, &spec) // it was admitted
		config.Type, config.Keys = spec.Type, append(config.Keys, spec.Sealed.Keys...)
		return config
	}
	var spec schemas.ConfigMapSpec
	_ = json.Unmarshal(m.Spec, &spec) // it was admitted
	config.Keys = slices.AppendSeq(slices.AppendSeq(config.Keys, maps.Keys(spec.Data)), maps.Keys(spec.BinaryData))
	if slices.Sort(config.Keys); withValues {
		config.Manifest = &m
	}
	return config
}
