package xds

import (
	"maps"
	"slices"

	endpoint "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
)

// lead takes the client as far towards its target as its answers allow: first clusters and endpoints,
// then the listeners and routes that use them, and only then away with what those used before.
func (c *client) lead() {
	target := c.target
	c.offer(c.secrets, target.secrets, nil)
	c.offerClusters(true)
	c.offer(c.endpoints, c.allEndpoints(), func(r *resource) bool { return r.empty })
	// A library asks for a cluster only once a route names it.
	warming := c.clusters.pending || c.endpoints.pending || !c.clusters.refused() && !c.clusters.followed(c.endpoints)
	if warming && !c.place.library {
		return
	}
	listeners, routes, interim := c.fronts()
	c.offer(c.listeners, listeners, nil)
	c.offer(c.routes, routes, nil)
	if interim || c.listeners.pending || c.routes.pending {
		return
	}
	c.offer(c.endpoints, target.endpoints, nil)
	if c.listeners.refused() || c.routes.refused() || !c.listeners.asked || !c.listeners.followed(c.routes) {
		return
	}
	// A library lets go of a cluster when its calls no longer need it.
	c.offerClusters(c.place.library)
	if c.clusters.pending || c.endpoints.pending || c.secrets.pending || c.clusters.refused() || c.endpoints.refused() {
		return
	}
	if (c.clusters.asked || c.place.library) && c.routes.followed(c.clusters) && c.clusters.followed(c.endpoints) {
		c.noteServed(target)
	}
}

// fronts has the listeners and routes that the client is to have, if only in the interim.
func (c *client) fronts() (listeners, routes resources, interim bool) {
	if c.place.library {
		listeners, routes = c.hosts.of(c.target, c.listeners.names, c.routes.names)
		routes = maps.Clone(routes)
		for name, final := range routes {
			routes[name] = c.towards(c.routes.sent[name], final)
			interim = interim || routes[name] != final
		}
		return listeners, routes, interim
	}
	listeners = c.target.listeners
	if len(c.unbound) > 0 {
		listeners = maps.Clone(listeners)
		maps.DeleteFunc(listeners, func(name string, _ *resource) bool { return c.unbound[name].listener != nil })
	}
	return listeners, c.target.routes, false
}

// towards returns the routes that a library is to have next. grpc-go fails the calls that a route sends to a cluster
// which it is still setting up, so it first gets the routes that it has, with the new clusters where no call finds them.
func (c *client) towards(had, final *resource) *resource {
	if had == nil || c.routes.refused() || c.clusters.refused() {
		return final
	}
	unknown := slices.DeleteFunc(slices.Clone(final.needs), func(name string) bool {
		_, known := slices.BinarySearch(had.needs, name)
		return known
	})
	if len(unknown) > 0 {
		return mentioning(had, unknown)
	}
	lacks := func(name string) bool { return c.endpoints.sent[name] == nil }
	if !had.same(final) && (c.endpoints.pending || slices.ContainsFunc(final.needs, lacks)) {
		return had
	}
	return final
}

// offerClusters may keep those that the client has and the target lacks.
func (c *client) offerClusters(keep bool) {
	all, before := c.target.clusters, c.clusters.sent
	if c.clusters.pending {
		return
	}
	for name := range before {
		if keep && all[name] == nil {
			all = maps.Clone(before)
			maps.Copy(all, c.target.clusters)
			break
		}
	}
	if !c.offer(c.clusters, all, nil) {
		return
	}
	// Envoy does not use a changed cluster until it has been given the endpoints again.
	for name, r := range c.clusters.sent {
		if set := r.needs[0]; !r.same(before[name]) && c.endpoints.sent[set] != nil {
			c.endpoints.owed[set] = true
		}
	}
}

// allEndpoints also has some for a cluster that has left the target before it was given any, as Envoy would wait for them.
func (c *client) allEndpoints() resources {
	all := c.target.endpoints
	late := resources{}
	for _, r := range c.clusters.sent {
		if set := r.needs[0]; all[set] == nil {
			if late[set] = c.endpoints.sent[set]; late[set] == nil {
				late[set] = newResource(&endpoint.ClusterLoadAssignment{ClusterName: set})
			}
		}
	}
	if len(late) == 0 {
		return all
	}
	maps.Copy(late, all)
	return late
}

func (c *client) offer(w *watch, all resources, later func(*resource) bool) (sent bool) {
	response := w.offer(all, later)
	if response != nil && c.err == nil {
		c.server.responses.WithLabelValues(w.noun).Inc()
		c.err = c.send(response)
	}
	return response != nil
}
