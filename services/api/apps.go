package api

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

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
	Prune   string `query:"prune" doc:"A source, whose other objects in these tenants are deleted"`
	DryRun  bool   `query:"dryRun" doc:"Say what would change, and change nothing"`
	RawBody []byte `contentType:"application/yaml"`
	warn    func(string)
}

// Resolve implements huma.Resolver.
func (in *applyInput) Resolve(call huma.Context) []error {
	in.warn = func(text string) { call.AppendHeader("Warning", "299 - "+strconv.QuoteToASCII(text)) }
	return nil
}

func (in *applyInput) dryRun() bool { return in.DryRun }

// maxWarnings bounds the headers that tell what a conversion left out.
const maxWarnings = 50

func (s *Server) apply(ctx context.Context, in *applyInput) ([]schemas.Change, error) {
	done, err := s.applying.take(ctx)
	if err != nil {
		return nil, err
	}
	defer done()
	set := manifest.Set{Tenant: in.Tenant, Usual: by(ctx).Tenant}
	set.Read("request", bytes.NewReader(in.RawBody))
	manifests, err := set.Manifests()
	if err != nil {
		return nil, intent.Refuse(intent.Invalid, "%v", err)
	}
	for i, warning := range set.Warnings() {
		if i == maxWarnings {
			in.warn("there are more warnings; skerry convert shows them all")
			break
		}
		in.warn(warning)
	}
	changes, err := s.store(ctx, intent.Batch{Manifests: manifests, Prune: in.Prune, DryRun: in.DryRun})
	if err == nil && !in.DryRun {
		s.settle(ctx, changes...)
	}
	return changes, err
}

func (s *Server) deleter(kind kinds.Kind) func(context.Context, *ObjectPath) (schemas.Change, error) {
	return func(ctx context.Context, in *ObjectPath) (schemas.Change, error) {
		change, err := s.intents.Delete(ctx, by(ctx), state.ObjectKey{Kind: kind.Name, Tenant: in.Tenant, Name: in.Name})
		if err == nil {
			s.settle(ctx, change)
		}
		return change, err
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
	return s.intents.Scale(ctx, by(ctx), in.app(), in.Body.Replicas)
}

type appsInput struct {
	Tenant string `query:"tenant" doc:"Only this tenant's"`
}

func (s *Server) listApps(ctx context.Context, in *appsInput) ([]schemas.App, error) {
	return read(ctx, s, func(st *state.State) ([]schemas.App, error) {
		apps := []schemas.App{}
		for _, key := range slices.SortedFunc(maps.Keys(st.Apps), state.AppKey.Compare) {
			if app := st.LiveApp(key); app != nil && matches(within(ctx, in.Tenant), key.Tenant) {
				apps = append(apps, progress(ctx, st, app))
			}
		}
		return apps, nil
	})
}

// matches reports whether a value passes a filter, which when empty passes all.
func matches(filter, value string) bool { return filter == "" || filter == value }

func readApp[T any](ctx context.Context, s *Server, key state.AppKey, answer func(*state.State, *state.App) T) (T, error) {
	return read(ctx, s, func(st *state.State) (result T, err error) {
		if app := st.LiveApp(key); app != nil {
			return answer(st, app), nil
		}
		return result, intent.Missing(st, by(ctx), key.Object())
	})
}

func (s *Server) getApp(ctx context.Context, in *ObjectPath) (schemas.App, error) {
	return readApp(ctx, s, in.app(), func(st *state.State, app *state.App) schemas.App { return progress(ctx, st, app) })
}

// progress hides the values of variables, which often hold passwords, from one who could not set them.
func progress(ctx context.Context, st *state.State, app *state.App) schemas.App {
	view := workload.Describe(st, app, now(ctx))
	if !may(by(ctx), schemas.RoleDeployer) {
		view.Manifest.Spec = workload.Masked(app, "(hidden)")
	}
	return view
}

func (s *Server) listTenants(ctx context.Context, in *appsInput) ([]schemas.Tenant, error) {
	return read(ctx, s, func(st *state.State) ([]schemas.Tenant, error) {
		used := map[string]kinds.Amounts{}
		of := func(tenant string) kinds.Amounts {
			if used[tenant] == nil {
				used[tenant] = kinds.Amounts{kinds.Apps: 0, kinds.Tasks: 0, kinds.CPU: 0, kinds.Memory: 0}
			}
			return used[tenant]
		}
		for name, tenant := range st.Tenants {
			of(name).Add(tenant.Quota, 0)
		}
		for key, app := range st.Apps {
			if !app.Deleted {
				of(key.Tenant)[kinds.Apps]++
				of(key.Tenant).Add(app.Demand(), 1)
			}
		}
		tenants := []schemas.Tenant{}
		for _, name := range slices.Sorted(maps.Keys(used)) {
			if !matches(within(ctx, in.Tenant), name) {
				continue
			}
			tenant := schemas.Tenant{Name: name}
			for _, what := range slices.Sorted(maps.Keys(used[name])) {
				allowed := schemas.Allowed{Name: what, Used: used[name][what]}
				if quota, set := st.Tenants[name].Quota[what]; set {
					allowed.Quota = &quota
				}
				tenant.Usage = append(tenant.Usage, allowed)
			}
			tenants = append(tenants, tenant)
		}
		return tenants, nil
	})
}
