package api

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

// ObjectPath names an object in a route.
type ObjectPath struct {
	Tenant string `path:"tenant"`
	Name   string `path:"name"`
}

func (p ObjectPath) app() state.AppKey { return state.AppKey{Tenant: p.Tenant, Name: p.Name} }

type applyInput struct {
	Tenant  string `query:"tenant" doc:"The tenant of manifests that name none"`
	RawBody []byte `contentType:"application/yaml"`
}

func (s *Server) apply(ctx context.Context, in *applyInput) ([]schemas.Change, error) {
	set := manifest.Set{Tenant: in.Tenant}
	set.Read("request", bytes.NewReader(in.RawBody))
	manifests, err := set.Manifests()
	if err != nil {
		return nil, intent.Refuse(intent.Invalid, "%v", err)
	}
	return s.intents.Apply(ctx, actor(ctx), manifests)
}

func (s *Server) deleter(kind kinds.Kind) func(context.Context, *ObjectPath) (schemas.Change, error) {
	return func(ctx context.Context, in *ObjectPath) (schemas.Change, error) {
		return s.intents.Delete(ctx, actor(ctx), state.ObjectKey{Kind: kind.Name, Tenant: in.Tenant, Name: in.Name})
	}
}

type namePath struct {
	Name string `path:"name"`
}

func (s *Server) fleetDeleter(kind kinds.Kind) func(context.Context, *namePath) (schemas.Change, error) {
	return func(ctx context.Context, in *namePath) (schemas.Change, error) {
		return s.deleter(kind)(ctx, &ObjectPath{Name: in.Name})
	}
}

type scaleInput struct {
	ObjectPath
	Body schemas.Scale
}

func (s *Server) scale(ctx context.Context, in *scaleInput) (schemas.Change, error) {
	return s.intents.Scale(ctx, actor(ctx), in.app(), in.Body.Replicas)
}

type appsInput struct {
	Tenant string `query:"tenant" doc:"Only this tenant's"`
}

func (s *Server) listApps(ctx context.Context, in *appsInput) ([]schemas.App, error) {
	return read(ctx, s, func(st *state.State) ([]schemas.App, error) {
		apps := []schemas.App{}
		for _, key := range slices.SortedFunc(maps.Keys(st.Apps), state.AppKey.Compare) {
			if app := st.LiveApp(key); app != nil && matches(in.Tenant, key.Tenant) {
				apps = append(apps, workload.Progress(app, st.Objects[key.Object()]))
			}
		}
		return apps, nil
	})
}

// matches reports whether a value passes a filter, which when empty passes all.
func matches(filter, value string) bool { return filter == "" || filter == value }

func readApp[T any](ctx context.Context, s *Server, key state.AppKey, answer func(*state.App, *state.Object) T) (T, error) {
	return read(ctx, s, func(st *state.State) (result T, err error) {
		if app := st.LiveApp(key); app != nil {
			return answer(app, st.Objects[key.Object()]), nil
		}
		return result, intent.Missing(st, key.Object())
	})
}

func (s *Server) getApp(ctx context.Context, in *ObjectPath) (schemas.App, error) {
	return readApp(ctx, s, in.app(), workload.Progress)
}
