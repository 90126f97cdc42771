package xds

import (
	"net/http"
	"slices"

	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	router "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	manager "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

// hostResources has, for each name that one of gRPC's own clients dials, a listener and routes of that name.
type hostResources struct {
	front             *front
	listeners, routes resources
}

// of builds only those that it lacks.
func (h *hostResources) of(w *world, listeners, routes map[string]bool) (_, _ resources) {
	if h.front != w.front {
		h.front, h.routes = w.front, nil
	}
	fill := func(old resources, names map[string]bool, build func(string) *resource) resources {
		next := make(resources, len(names))
		for name := range names {
			if next[name] = old[name]; next[name] == nil {
				next[name] = build(name)
			}
		}
		return next
	}
	h.listeners, h.routes = fill(h.listeners, listeners, apiListener), fill(h.routes, routes, w.callRoutes)
	return h.listeners, h.routes
}

func apiListener(name string) *resource {
	return newResource(&listener.Listener{Name: name, ApiListener: &listener.ApiListener{ApiListener: pack(&manager.HttpConnectionManager{
		StatPrefix: "calls", RouteSpecifier: routesNamed(name), HttpFilters: []*manager.HttpFilter{httpFilter(routerFilter, &router.Router{})},
	})}}, name)
}

// callRoutes has none for a name that no Route has, so that its calls fail at once. Every call is a POST, and so is never repeated.
func (w *world) callRoutes(name string) *resource {
	calls := &route.VirtualHost{Name: "calls", Domains: []string{"*"}}
	var entries []*routing.Entry
	if host := w.table.Host(routing.HostName(name)); host != nil {
		entries = w.entries(host)
	}
	var clusters []string
	for _, entry := range entries {
		rule := entry.Rule
		if len(rule.Methods) > 0 && !slices.Contains(rule.Methods, http.MethodPost) {
			continue
		}
		matches := []*route.RouteMatch{w.match(rule, nil)}
		if prefix := rule.Path.Prefix; prefix != "" {
			// gRPC knows no prefix of whole segments.
			matches = append(matches, w.match(rule, nil))
			matches[0].PathSpecifier, matches[1].PathSpecifier = &route.RouteMatch_Path{Path: prefix}, &route.RouteMatch_Prefix{Prefix: prefix + "/"}
		}
		targets := w.live(rule)
		for _, match := range matches {
			calls.Routes = append(calls.Routes, &route.Route{Name: entry.Route.ID, Match: match, Action: &route.Route_Route{Route: split(targets)}})
		}
		for _, target := range targets {
			clusters = append(clusters, target.Pool)
		}
	}
	return newCallRoutes(&route.RouteConfiguration{Name: name, VirtualHosts: []*route.VirtualHost{calls}}, clusters)
}

// mentioning adds to some callRoutes one for each of some clusters, with a path that no call has.
func mentioning(routes *resource, clusters []string) *resource {
	config := &route.RouteConfiguration{}
	_ = routes.body.UnmarshalTo(config) // it was packed here
	for _, cluster := range clusters {
		config.VirtualHosts[0].Routes = append(config.VirtualHosts[0].Routes, &route.Route{
			Match: &route.RouteMatch{PathSpecifier: &route.RouteMatch_Path{Path: "/"}}, Action: &route.Route_Route{Route: split([]routing.Target{{Pool: cluster}})},
		})
	}
	return newCallRoutes(config, slices.Concat(routes.needs, clusters))
}

// newCallRoutes leaves its needs in order.
func newCallRoutes(config *route.RouteConfiguration, clusters []string) *resource {
	slices.Sort(clusters)
	return newResource(config, slices.Compact(clusters)...)
}
