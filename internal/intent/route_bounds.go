package intent

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Every gateway gets every Route, so these bound a tenant's, whoever applies them.
const (
	maxRoutes     = 2000
	maxRouteBytes = 4 << 20
	maxRoutePorts = 100
	maxBackends   = 8000
)

// maxEndpoints bounds what a tenant's own tokens may have its backends come to, as each holds all of its tasks.
const maxEndpoints = 200_000

// routed is all of one tenant's that its pools depend on.
type routed struct {
	routes   map[string]*schemas.RouteSpec
	sizes    map[string]int
	services map[string]*schemas.ServiceSpec
	apps     map[string]*state.App
}

func routedOf(s *state.State, tenant string) *routed {
	r := &routed{routes: map[string]*schemas.RouteSpec{}, sizes: map[string]int{}, services: map[string]*schemas.ServiceSpec{}, apps: map[string]*state.App{}}
	for name, spec := range s.Routes[tenant] {
		r.routes[name], r.sizes[name] = spec, len(s.Objects[state.ObjectKey{Kind: schemas.KindRoute, Tenant: tenant, Name: name}].Manifest.Spec)
	}
	for i, service := range s.Rules[tenant].Services {
		r.services[service.Name] = &s.Rules[tenant].Services[i].ServiceSpec
	}
	for key, app := range s.Apps {
		if key.Tenant == tenant && !app.Deleted {
			r.apps[key.Name] = app
		}
	}
	return r
}

func setSpec[Spec any](specs map[string]*Spec, change *state.ObjectChange) {
	if delete(specs, change.Key.Name); change.Manifest != nil {
		specs[change.Key.Name] = new(Spec)
		_ = json.Unmarshal(change.Manifest.Spec, specs[change.Key.Name]) // it was admitted
	}
}

func (r *routed) apply(change *state.ObjectChange) {
	switch name := change.Key.Name; change.Key.Kind {
	case schemas.KindRoute:
		if setSpec(r.routes, change); change.Manifest != nil {
			r.sizes[name] = len(change.Manifest.Spec)
		}
	case schemas.KindService:
		setSpec(r.services, change)
	case schemas.KindApp:
		if delete(r.apps, name); change.Manifest != nil {
			r.apps[name] = change.App()
		}
	}
}

// pools counts those of each app and Service, as a Backend that has only that. One with clusters counts each time that it is written.
func (r *routed) pools() (each map[schemas.Backend]int64, all int) {
	each = map[schemas.Backend]int64{}
	for _, spec := range r.routes {
		seen := map[schemas.Backend]bool{}
		for _, rule := range append(slices.Clip(spec.Rules), schemas.RouteRule{Backends: spec.Backends}) {
			for _, backend := range rule.Backends {
				if backend.Weight = nil; !seen[backend] {
					if seen[backend], all = true, all+1; backend.ClusterService == "" {
						backend = schemas.Backend{App: backend.App, Service: backend.Service}
					}
					each[backend]++
				}
			}
		}
	}
	return each, all
}

// endpoints is how many the pools would have if every node allowed the apps, with the Pods that clusters' Services have now.
func (r *routed) endpoints(s *state.State, tenant string) int64 {
	pools, _ := r.pools()
	var sum taskCount
	var pods int64
	for backend, times := range pools {
		if backend.ClusterService != "" {
			pods += times * int64(routing.CountPods(s, tenant, backend))
		}
	}
	for name, app := range r.apps {
		times := pools[schemas.Backend{App: name}]
		for service, spec := range r.services {
			if count := pools[schemas.Backend{Service: service}]; count > 0 && routing.Selects(spec, name, app.Revision.Template.Labels) {
				times += count
			}
		}
		sum.add(app.Spec, times)
	}
	return sum.in(s) + pods
}

// withinRouteBounds refuses changes that would leave too much for the gateways. A tenant that is over already may still shrink.
func withinRouteBounds(s *state.State, by state.Token, changes []state.Event) error {
	after := map[string]*routed{}
	for i := range changes {
		key := changes[i].Object.Key
		feeds := by.Tenant != "" && len(s.Routes[key.Tenant]) > 0 && (key.Kind == schemas.KindApp || key.Kind == schemas.KindService)
		if changes[i].Object.Manifest != nil && after[key.Tenant] == nil && (feeds || key.Kind == schemas.KindRoute) {
			after[key.Tenant] = routedOf(s, key.Tenant)
		}
	}
	for i := 0; i < len(changes) && len(after) > 0; i++ {
		if r := after[changes[i].Object.Key.Tenant]; r != nil {
			r.apply(changes[i].Object)
		}
	}
	for _, tenant := range slices.Sorted(maps.Keys(after)) {
		if err := after[tenant].check(tenant); err != nil {
			return err
		}
		if by.Tenant == "" {
			continue
		}
		if count := after[tenant].endpoints(s, tenant); count > maxEndpoints && count > routedOf(s, tenant).endpoints(s, tenant) {
			return Refuse(Forbidden, "that could take the tenant %s to %d endpoints, which are the tasks of each backend of each Route, and its deployers may give it %d; give one Route several hosts",
				tenant, count, maxEndpoints)
		}
	}
	return nil
}

func (r *routed) check(tenant string) error {
	var size, ports int
	for name, spec := range r.routes {
		size, ports = size+r.sizes[name], ports+min(spec.Port, 1)
	}
	_, backends := r.pools()
	for _, bound := range []struct {
		has, most int
		what      string
	}{{len(r.routes), maxRoutes, "Routes"}, {size, maxRouteBytes, "bytes of Routes"}, {ports, maxRoutePorts, "Routes for TCP and UDP"}, {backends, maxBackends, "backends of Routes"}} {
		if bound.has > bound.most {
			return Refuse(Conflict, "that would take the tenant %s to %d %s, and it may have %d; delete some, or give one Route several hosts", tenant, bound.has, bound.what, bound.most)
		}
	}
	return nil
}
