package routing

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// BackendName is a Pool's Backend.
func BackendName(backend schemas.Backend) string {
	name := backend.App
	if backend.Service != "" {
		name = "service/" + backend.Service
	} else if backend.ClusterService != "" {
		name = "cluster/" + backend.ClusterService
	}
	if backend.Port != "" {
		name += ":" + string(backend.Port)
	}
	return name
}

// NewRoute resolves an admitted spec. It also returns the backend of each pool that the Route needs, by ID.
func NewRoute(tenant, name string, spec *schemas.RouteSpec) (*Route, map[string]schemas.Backend) {
	route := &Route{
		ID: tenant + "/" + name, Tenant: tenant, Protocol: cmp.Or(spec.Protocol, schemas.RouteHTTP), Hosts: spec.Hosts, Port: spec.Port,
		HTTPSRedirect: spec.HTTPSRedirect, Policy: PolicyOf(spec),
	}
	backends := map[string]schemas.Backend{}
	for i, given := range slices.Concat(spec.Rules, []schemas.RouteRule{{Backends: spec.Backends}}) {
		rule := Rule{Field: fmt.Sprintf("rules[%d]", i), Hosts: given.Hosts, Path: given.Path, Methods: given.Methods, Headers: given.Headers}
		// A rule's path is spelt as CleanPath does a request's.
		rule.Path.Exact, rule.Path.Prefix = respell(rule.Path.Exact), respell(rule.Path.Prefix)
		if i == len(spec.Rules) {
			rule.Field = FieldBackends
		}
		for _, backend := range given.Backends {
			target := Target{Pool: poolID(route, backend, backends), Weight: *cmp.Or(backend.Weight, new(1))}
			if target.Weight > 0 {
				rule.Targets, backends[target.Pool] = append(rule.Targets, target), backend
			}
		}
		if len(rule.Targets) > 0 {
			route.Rules = append(route.Rules, rule)
		}
	}
	for i := range spec.TLS {
		if route.TLS == nil {
			route.TLS = map[string]string{}
		}
		for _, host := range kinds.TLSHosts(spec, &spec.TLS[i]) {
			route.TLS[host] = tenant + "/" + spec.TLS[i].SecretName
		}
	}
	return route, backends
}

// poolID does not name a backend's clusters, so that the pool lives on as they come and go. known has the Route's pools so far.
func poolID(route *Route, backend schemas.Backend, known map[string]schemas.Backend) string {
	for nth := 1; ; nth++ {
		id := route.ID + "/" + BackendName(backend)
		if nth > 1 {
			id += "@" + strconv.Itoa(nth)
		}
		if backend.Protocol == schemas.BackendHTTP2 {
			id += "+h2"
		}
		if other, taken := known[id]; !taken || reflect.DeepEqual(other.Clusters, backend.Clusters) {
			return id
		}
	}
}

// NewPool returns one without endpoints.
func NewPool(id string, route *Route, backend schemas.Backend) *Pool {
	return &Pool{ID: id, Route: route.ID, Backend: strings.TrimSuffix(strings.TrimPrefix(id, route.ID+"/"), "+h2"), HTTP2: backend.Protocol == schemas.BackendHTTP2}
}
