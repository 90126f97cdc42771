// Package routingtest makes configs for the tests of what serves them.
package routingtest

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/schemas"
)

// From is a gateway on the centre's machine, which may dial every endpoint that At makes.
func From(site string) routing.Vantage { return routing.Vantage{Site: site, Inside: true, Local: true} }

// At is a task that listens at an address.
func At(task, site, address string) routing.Endpoint {
	at := netip.MustParseAddrPort(address)
	return routing.Endpoint{Task: task, Site: site, Host: "a", Port: int(at.Port()), Line: at, Seen: true}
}

// Next returns a later config that has, so far, all that c has.
func Next(c *routing.Config) *routing.Config {
	next := *c
	next.Seq++
	next.Routes, next.Pools, next.Certificates = maps.Clone(c.Routes), maps.Clone(c.Pools), maps.Clone(c.Certificates)
	return &next
}

// WithRoute returns a later config in which TENANT/NAME has a spec, given in YAML. Its pools keep the endpoints that they had.
func WithRoute(t testing.TB, c *routing.Config, id, spec string) *routing.Config {
	t.Helper()
	tenant, name, _ := strings.Cut(id, "/")
	var loose map[string]any
	err := yaml.Unmarshal([]byte(spec), &loose)
	m := schemas.Manifest{APIVersion: schemas.APIVersion, Kind: schemas.KindRoute, Metadata: schemas.Metadata{Name: name, Namespace: tenant}}
	if err == nil {
		m.Spec, _ = json.Marshal(loose)
		m, err = kinds.Admit(m)
	}
	var admitted schemas.RouteSpec
	if err := cmp.Or(err, json.Unmarshal(m.Spec, &admitted)); err != nil {
		t.Fatalf("the route %s: %v", id, err)
	}
	next := Without(c, id)
	route, backends := routing.NewRoute(tenant, name, &admitted)
	next.Routes[id] = route
	for pool, backend := range backends {
		next.Pools[pool] = cmp.Or(c.Pools[pool], routing.NewPool(pool, route, backend))
	}
	return next
}

// Without returns a later config that lacks a Route.
func Without(c *routing.Config, id string) *routing.Config {
	next := Next(c)
	delete(next.Routes, id)
	maps.DeleteFunc(next.Pools, func(_ string, pool *routing.Pool) bool { return pool.Route == id })
	return next
}

// WithTasks returns a later config in which every pool of a backend, such as web or web:http, has just those endpoints.
func WithTasks(c *routing.Config, backend string, endpoints ...routing.Endpoint) *routing.Config {
	next := Next(c)
	endpoints = slices.SortedFunc(slices.Values(endpoints), func(a, b routing.Endpoint) int {
		return cmp.Or(cmp.Compare(a.Site, b.Site), cmp.Compare(a.Task, b.Task))
	})
	for id, pool := range c.Pools {
		if pool.Backend == backend {
			next.Pools[id] = new(*pool)
			next.Pools[id].Endpoints = endpoints
		}
	}
	return next
}
