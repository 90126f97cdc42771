package xds

import (
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

// world is the resources of one Config for one place. It does not change, and shares what it can with the one before.
type world struct {
	place                        place
	config                       *routing.Config
	clusters, endpoints, secrets resources
	// unusable has why Envoy would refuse a certificate, by its key.
	unusable map[string]error
	*front
}

// front is the part of a world that most changes of endpoints leave alone.
type front struct {
	table *routing.Table
	// regexes has each as a client is given it. left has the Routes that are left out, and failing those and any that are served in part.
	regexes           map[string]regex
	left              map[string]bool
	failing           map[string]string
	listeners, routes resources
}

func (w *world) next(c *routing.Config) *world {
	old := w.config
	next := &world{place: w.place, config: c, front: w.front, clusters: w.clusters, secrets: w.secrets, unusable: w.unusable}
	stale := w.front == nil || !maps.Equal(c.Routes, old.Routes)
	if stale {
		next.clusters = make(resources, len(w.clusters))
		for _, pool := range c.Pools {
			route := c.Routes[pool.Route]
			for _, name := range w.place.clusterNames(route, pool) {
				if next.clusters[name] = w.clusters[name]; next.clusters[name] == nil || route != old.Routes[pool.Route] {
					next.clusters[name] = newCluster(name, route, pool)
				}
			}
		}
	}
	next.endpoints = make(resources, len(c.Pools))
	for id, pool := range c.Pools {
		set := w.endpoints[id]
		if pool != old.Pools[id] || c.Routes[pool.Route] != old.Routes[pool.Route] || c.Latency != old.Latency {
			set = newEndpoints(c, pool, w.place.vantage)
			stale = stale || w.endpoints[id] == nil || set.empty != w.endpoints[id].empty && shares(c.Routes[pool.Route])
		}
		next.endpoints[id] = set
	}
	if !w.place.library && !maps.Equal(c.Certificates, old.Certificates) {
		stale, next.secrets, next.unusable = true, resources{}, map[string]error{}
		for key, certificate := range c.Certificates {
			secret, err := w.secrets[key], w.unusable[key]
			if certificate != old.Certificates[key] {
				secret, err = newSecret(key, certificate)
			}
			if err != nil {
				next.unusable[key] = err
			} else {
				next.secrets[key] = secret
			}
		}
	}
	if stale {
		next.buildFront(w.front)
	}
	return next
}

// shares reports whether any rule splits its traffic.
func shares(route *routing.Route) bool {
	for i := range route.Rules {
		if len(route.Rules[i].Targets) > 1 {
			return true
		}
	}
	return false
}

func (w *world) buildFront(old *front) {
	w.front = &front{table: routing.NewTable(w.config.Routes), regexes: map[string]regex{}, left: map[string]bool{}, failing: map[string]string{}}
	var known map[string]regex
	if old != nil {
		known = old.regexes
	}
	spent := map[string]int{}
	for _, id := range slices.Sorted(maps.Keys(w.config.Routes)) {
		route := w.config.Routes[id]
		if why := w.unfit(route, known, spent); why != "" {
			w.left[id], w.failing[id] = true, why
		} else if why := w.shortfall(route); why != "" && !w.place.library {
			w.failing[id] = why
		}
	}
	if !w.place.library {
		w.listeners, w.routes = w.newListeners(), resources{routesName: w.newRoutes()}
	}
}

// live has the targets with an endpoint that the client can dial or, if none has, the first, which then answers with an error.
func (w *world) live(rule *routing.Rule) []routing.Target {
	var live []routing.Target
	for _, target := range rule.Targets {
		if !w.endpoints[target.Pool].empty {
			live = append(live, target)
		}
	}
	if len(live) == 0 {
		return rule.Targets[:1]
	}
	return live
}
