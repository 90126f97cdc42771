package xds

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

const (
	// patience is how long a newer world waits for the client to finish with the last. Without that wait,
	// a client of a fleet that never rests would never have acknowledged all of any Config.
	patience = time.Second
	// maxHosts bounds those that one library may ask for, as each is built for it alone.
	maxHosts = 1000
)

// client is one stream. All but wake and report belong to the goroutine in run.
type client struct {
	server *Server
	log    *slog.Logger
	place  place
	view   *view
	send   func(*discovery.DiscoveryResponse) error
	wake   chan struct{}
	report atomic.Pointer[routing.Report]

	listeners, routes, clusters, endpoints, secrets *watch
	// target is the world that it is being led to, and quiet when it last owed no answer.
	target *world
	quiet  time.Time
	// hosts has a library's resources, and unbound the listeners that an Envoy could not open.
	hosts   hostResources
	unbound map[string]unbound
	progress
	// err is that of the first send that failed.
	err error
}

type unbound struct {
	listener *resource
	why      string
}

func newClient(s *Server, at place, report routing.Report) *client {
	c := &client{
		server: s, log: s.config.Log.With("gateway", report.ID()), place: at, wake: make(chan struct{}, 1), unbound: map[string]unbound{},
		listeners: newWatch(listenerType, "listeners", true), routes: newWatch(routeType, "routes", false),
		clusters: newWatch(clusterType, "clusters", true), endpoints: newWatch(endpointType, "endpoints", false),
		secrets:  newWatch(secretType, "secrets", false),
		progress: progress{leaving: map[string]bool{}, busy: map[string]time.Time{}},
	}
	c.report.Store(&report)
	return c
}

func (c *client) watches() []*watch {
	return []*watch{c.clusters, c.endpoints, c.listeners, c.routes, c.secrets}
}

func (c *client) run(admitted context.Context, first *discovery.DiscoveryRequest, requests <-chan *discovery.DiscoveryRequest, done <-chan struct{}) error {
	for c.take(first); c.err == nil; {
		if admitted.Err() != nil {
			return errTokenEnded
		}
		select {
		case <-c.advance():
		case <-c.wake:
		case request := <-requests:
			c.take(request)
		case <-done:
			return nil
		}
	}
	return c.err
}

// take ignores a type that it does not know.
func (c *client) take(request *discovery.DiscoveryRequest) {
	for _, w := range c.watches() {
		if w.typeURL == request.GetTypeUrl() && w.take(request, !c.place.library) {
			c.server.rejections.WithLabelValues(w.noun).Inc()
			c.log.Warn("an xDS client has rejected its config", "trouble", w.firstTrouble())
			if w == c.listeners {
				c.noteUnbound(request.GetErrorDetail().GetMessage())
			}
		}
	}
	if max(len(c.listeners.names), len(c.routes.names)) > maxHosts {
		c.err = status.Errorf(codes.ResourceExhausted, "one client may ask for %d hosts; spread them over several", maxHosts)
	}
}

// noteUnbound sets aside the listeners of Routes that Envoy's error names, each at the start of a line. A tenant
// chooses the port, which something else on that machine may have, and that must not hold up all the others.
func (c *client) noteUnbound(message string) {
	for line := range strings.Lines(strings.TrimPrefix(message, "Error adding/updating listener(s) ")) {
		name, why, _ := strings.Cut(line, ": ")
		if r := c.listeners.sent[name]; r != nil && r.route != "" {
			c.unbound[name] = unbound{r, oneLine(why)}
		}
	}
}

// advance sends what is due. The channel, which may be nil, says when more is due without any news.
func (c *client) advance() <-chan time.Time {
	if c.target != nil && !c.owes() {
		c.lead()
	}
	var again time.Time
	if !c.owes() {
		c.quiet = time.Now()
	}
	if c.target == nil || c.target.config != c.server.latest.Load() {
		if due := c.quiet.Add(patience); c.owes() && time.Now().Before(due) {
			again = due
		} else if next := c.view.world(&c.server.latest); next != nil {
			c.noteLeaving(c.target, next)
			c.target = next
			maps.DeleteFunc(c.unbound, func(name string, u unbound) bool { return !u.listener.same(next.listeners[name]) })
			c.lead()
		}
	}
	if c.owes() {
		c.lead()
	}
	if idle := c.publish(); again.IsZero() || !idle.IsZero() && idle.Before(again) {
		again = idle
	}
	if again.IsZero() {
		return nil
	}
	return time.After(time.Until(again))
}

// owes reports whether the client has yet to answer a response.
func (c *client) owes() bool {
	return slices.ContainsFunc(c.watches(), func(w *watch) bool { return w.pending })
}

// lead takes the client as far towards its target as its answers allow: first clusters and endpoints,
// then the listeners and routes that use them, and only then away with what those used before.
func (c *client) lead() {
	target := c.target
	listeners, routes := c.fronts()
	c.offer(c.secrets, target.secrets, nil)
	c.offerClusters(true)
	c.offer(c.endpoints, target.endpoints, func(r *resource) bool { return r.empty })
	// A library asks for a cluster only once a route names it, and waits for it by itself.
	warming := c.clusters.pending || c.endpoints.pending || !c.clusters.refused() && !c.clusters.followed(c.endpoints)
	if warming && !c.place.library {
		return
	}
	c.offer(c.listeners, listeners, nil)
	c.offer(c.routes, routes, nil)
	if c.listeners.pending || c.routes.pending {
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

// fronts has the listeners and routes that the client is to have.
func (c *client) fronts() (listeners, routes resources) {
	if c.place.library {
		return c.hosts.of(c.target, c.listeners.names, c.routes.names)
	}
	listeners = c.target.listeners
	if len(c.unbound) > 0 {
		listeners = maps.Clone(listeners)
		maps.DeleteFunc(listeners, func(name string, _ *resource) bool { return c.unbound[name].listener != nil })
	}
	return listeners, c.target.routes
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

func (c *client) offer(w *watch, all resources, later func(*resource) bool) (sent bool) {
	response := w.offer(all, later)
	if response != nil && c.err == nil {
		c.server.responses.WithLabelValues(w.noun).Inc()
		c.err = c.send(response)
	}
	return response != nil
}
