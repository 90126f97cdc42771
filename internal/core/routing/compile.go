package routing

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Compiler follows a state, and works out again only what its events have touched.
// It leaves Certificates and Latency alone, as the state has neither in a form to serve.
type Compiler struct {
	probeKey []byte
	config   *Config
	// routes is by tenant and name, and users has the IDs of the pools that each app feeds.
	routes  map[string]map[string]*compiled
	sources map[string]*source
	users   map[state.AppKey]map[string]bool

	// These have been touched since the last Compile.
	everything, fleet, tables, departed bool
	tenants                             map[string]bool
	apps                                map[state.AppKey]bool
	// groups has those whose Pods have changed in some cluster. clusters is set if any cluster's own standing has.
	groups   map[string]bool
	clusters bool
	// filled has the endpoints that this Compile has worked out, for the pools with the same source to share.
	filled map[string][]Endpoint
}

type compiled struct {
	spec     *schemas.RouteSpec
	route    *Route
	backends map[string]schemas.Backend
}

// NewCompiler returns one that has seen nothing.
func NewCompiler(probeKey []byte) *Compiler {
	return &Compiler{
		probeKey: probeKey, config: Empty(), routes: map[string]map[string]*compiled{}, sources: map[string]*source{}, users: map[state.AppKey]map[string]bool{},
		everything: true, tenants: map[string]bool{}, apps: map[state.AppKey]bool{}, groups: map[string]bool{},
	}
}

// Note takes the events of each record, and reports whether there is anything to compile.
func (c *Compiler) Note(s *state.State, applied []state.Applied) bool {
	for i := range applied {
		e := applied[i].Event
		if e.Divided != nil {
			c.touch(e.AppKey())
		}
		switch kind, _, _ := strings.Cut(string(e.Type), "."); kind {
		case "task":
			c.touch(e.AppKey())
			c.departed = c.departed || s.Departing[e.Task]
		case "endpoints":
			c.groups[e.Name] = true
		case "cluster":
			c.clusters = true
		case "node":
			c.noteNode(s, e)
		case "app", "route", "service", "certificate":
			if (e.Object != nil || kind == "certificate") && len(s.Routes[e.Tenant])+len(c.routes[e.Tenant]) > 0 {
				c.tenants[e.Tenant] = true
				c.touch(e.AppKey())
			}
		case "gateway", "token", "trafficmap", "dnszone":
			c.fleet, c.tables = true, c.tables || e.Object != nil
		case "fleet", "site":
			c.everything = c.everything || e.Fleet != nil || e.Type == schemas.EventSiteLabelled
		}
	}
	return c.due()
}

func (c *Compiler) due() bool {
	return c.everything || c.fleet || c.departed || c.clusters || len(c.tenants)+len(c.apps)+len(c.groups) > 0
}

func (c *Compiler) touch(app state.AppKey) {
	if c.users[app] != nil {
		c.apps[app] = true
	}
}

func (c *Compiler) noteNode(s *state.State, e *state.Event) {
	c.fleet = c.fleet || len(s.Gateways) > 0 && slices.Contains([]schemas.EventType{schemas.EventNodeDescribed, schemas.EventNodeRemoved, schemas.EventNodeRevoked}, e.Type)
	if node := s.Nodes[e.NodeID()]; node != nil && len(c.users) > 0 {
		for _, task := range node.Tasks {
			c.touch(task.App)
		}
	}
}

// Compile returns the same Config as before, unless something in it has changed or a task has begun to depart.
// A gateway that serves its Seq therefore has none of the tasks that had departed by then.
func (c *Compiler) Compile(s *state.State) *Config {
	if !c.due() {
		return c.config
	}
	last, next := c.config, new(*c.config)
	next.Log, next.Seq, next.Pools = s.Fleet.Log, s.Seq, maps.Clone(last.Pools)
	if c.filled = map[string][]Endpoint{}; c.everything {
		for tenant := range s.Routes {
			c.tenants[tenant] = true
		}
		for tenant := range c.routes {
			c.tenants[tenant] = true
		}
	}
	if len(c.tenants) > 0 {
		next.Routes = maps.Clone(last.Routes)
		c.compileTenants(s, next)
	}
	for app := range c.apps {
		for id := range c.users[app] {
			c.fill(s, next, id)
		}
	}
	c.followClusters(s, next)
	if c.fleet || c.everything {
		if fleet := c.fleetOf(s); !reflect.DeepEqual(fleet, last.Fleet) {
			next.Fleet = fleet
		}
	}
	if c.departed || next.Log != last.Log || next.Fleet != last.Fleet || !maps.Equal(next.Pools, last.Pools) || !maps.Equal(next.Routes, last.Routes) {
		c.config = next
	}
	c.everything, c.fleet, c.tables, c.departed = false, false, false, false
	c.tenants, c.apps, c.filled = map[string]bool{}, map[state.AppKey]bool{}, nil
	return c.config
}

// followClusters fills the pools that Pods may have entered or left.
func (c *Compiler) followClusters(s *state.State, next *Config) {
	if !c.clusters && len(c.groups) == 0 {
		return
	}
	for id, from := range c.sources {
		if c.clusters || c.groups[from.service.group] || slices.ContainsFunc(from.apps, func(app state.AppKey) bool { return c.groups[state.AppGroup(app)] }) {
			c.fill(s, next, id)
		}
	}
	c.clusters, c.groups = false, map[string]bool{}
}

func (c *Compiler) compileTenants(s *state.State, next *Config) {
	var apps map[string][]*state.App
	for tenant := range c.tenants {
		appsOf := func() []*state.App {
			if apps == nil {
				apps = liveApps(s, c.tenants)
			}
			return apps[tenant]
		}
		before, now := c.routes[tenant], map[string]*compiled{}
		for name, spec := range s.Routes[tenant] {
			r := before[name]
			if r == nil || r.spec != spec {
				r = &compiled{spec: spec}
				r.route, r.backends = NewRoute(tenant, name, spec)
			}
			if challenges := challengesOf(s, r.route, spec); !slices.Equal(challenges, r.route.Challenges) {
				r.route = new(*r.route)
				r.route.Challenges = challenges
			}
			now[name], next.Routes[r.route.ID] = r, r.route
			for id, backend := range r.backends {
				if next.Pools[id] == nil {
					next.Pools[id] = NewPool(id, r.route, backend)
				}
				c.setSource(s, next, id, new(sourceOf(s, r.route, backend, appsOf)))
			}
		}
		c.forget(next, before, now)
		if c.routes[tenant] = now; len(now) == 0 {
			delete(c.routes, tenant)
		}
	}
}

// forget drops the Routes and pools of a tenant's that it has no more.
func (c *Compiler) forget(next *Config, before, now map[string]*compiled) {
	for name, old := range before {
		var kept map[string]schemas.Backend
		if r := now[name]; r != nil {
			kept = r.backends
		} else {
			delete(next.Routes, old.route.ID)
		}
		for id := range old.backends {
			if _, stays := kept[id]; !stays {
				c.dropSource(id)
				delete(next.Pools, id)
			}
		}
	}
}

func liveApps(s *state.State, tenants map[string]bool) map[string][]*state.App {
	apps := map[string][]*state.App{}
	for key, app := range s.Apps {
		if tenants[key.Tenant] && !app.Deleted {
			apps[key.Tenant] = append(apps[key.Tenant], app)
		}
	}
	for _, own := range apps {
		slices.SortFunc(own, func(a, b *state.App) int { return a.Key.Compare(b.Key) })
	}
	return apps
}

func challengesOf(s *state.State, route *Route, spec *schemas.RouteSpec) (challenges []Challenge) {
	for _, entry := range spec.TLS {
		for _, challenge := range s.Orders[state.SecretID(route.Tenant, entry.SecretName)].Challenges {
			if slices.Contains(route.Hosts, challenge.Host) || slices.Contains(route.Hosts, "*."+challenge.Host) {
				challenges = append(challenges, challenge)
			}
		}
	}
	return challenges
}

func (c *Compiler) setSource(s *state.State, next *Config, id string, from *source) {
	if old := c.sources[id]; !c.everything && old != nil && slices.Equal(old.apps, from.apps) && old.port == from.port && old.protocol == from.protocol && old.service == from.service {
		old.trouble = from.trouble
		return
	}
	c.dropSource(id)
	c.sources[id] = from
	for _, app := range from.apps {
		if c.users[app] == nil {
			c.users[app] = map[string]bool{}
		}
		c.users[app][id] = true
	}
	c.fill(s, next, id)
}

func (c *Compiler) dropSource(id string) {
	if old := c.sources[id]; old != nil {
		for _, app := range old.apps {
			if delete(c.users[app], id); len(c.users[app]) == 0 {
				delete(c.users, app)
			}
		}
		delete(c.sources, id)
	}
}

func (c *Compiler) fill(s *state.State, next *Config, id string) {
	from := c.sources[id]
	if from.key == "" {
		from.key = fmt.Sprintf("%s %s %s %s %s %v", from.port, from.protocol, from.apps, from.service.tenant, from.service.group, from.service.among)
	}
	endpoints, known := c.filled[from.key]
	if !known {
		endpoints = from.endpoints(s)
		c.filled[from.key] = endpoints
	}
	if !slices.Equal(endpoints, next.Pools[id].Endpoints) {
		next.Pools[id] = new(*next.Pools[id])
		next.Pools[id].Endpoints = endpoints
	}
}

// Trouble says why one of the last Config's pools can have no endpoints, or is "".
func (c *Compiler) Trouble(s *state.State, pool string) string { return c.sources[pool].Trouble(s) }
