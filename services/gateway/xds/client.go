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
	"github.com/skerry-edge/skerry/internal/wake"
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
	wake   wake.Signal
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
		server: s, log: s.config.Log.With("gateway", report.ID()), place: at, wake: wake.New(), unbound: map[string]unbound{},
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
