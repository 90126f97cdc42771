package xds

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	route "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcher "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/schemas"
)

// idempotent has the methods that may be sent again after they may have arrived.
var idempotent = []string{http.MethodDelete, http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodPut, http.MethodTrace}

// An ACME server, which a tenant may choose, must not give Envoy an answer that it rejects.
const maxChallengeBytes = 1000

var challengeForm = regexp.MustCompile(`^[-._=A-Za-z0-9]+$`)

// newRoutes has every host, even one whose Routes are all left out, lest its requests go to another tenant's "*".
func (w *world) newRoutes() *resource {
	challenges := map[string][]*route.Route{}
	for _, id := range slices.Sorted(maps.Keys(w.config.Routes)) {
		for _, challenge := range w.config.Routes[id].Challenges {
			if text := challenge.Token + challenge.Value; challenge.Token != "" && len(text) <= maxChallengeBytes && challengeForm.MatchString(text) {
				challenges[challenge.Host] = append(challenges[challenge.Host], challengeRoute(challenge))
			}
		}
	}
	config := &route.RouteConfiguration{
		Name: routesName, IgnorePortInHostMatching: true,
		// A task must not believe what a client says of itself.
		RequestHeadersToRemove: []string{"forwarded", "x-real-ip", "x-forwarded-host"},
	}
	for _, name := range slices.Sorted(maps.Keys(w.table.Hosts)) {
		entries := w.entries(w.table.Hosts[name])
		host := &route.VirtualHost{Name: statName(name), Domains: []string{name}, Routes: challenges[name], TypedPerFilterConfig: rateLimits(entries)}
		secured := w.certificate(name) != ""
		for _, entry := range entries {
			if entry.Route.HTTPSRedirect && secured {
				host.Routes = append(host.Routes, w.redirect(entry))
			}
			host.Routes = append(host.Routes, w.forwards(entry)...)
		}
		config.VirtualHosts = append(config.VirtualHosts, host)
	}
	return newResource(config)
}

func (w *world) entries(host *routing.Host) []*routing.Entry {
	return slices.DeleteFunc(slices.Clone(host.Entries), func(e *routing.Entry) bool { return w.left[e.Route.ID] })
}

func challengeRoute(challenge routing.Challenge) *route.Route {
	return &route.Route{
		Match: &route.RouteMatch{PathSpecifier: &route.RouteMatch_Path{Path: routing.ChallengePath + challenge.Token}},
		Action: &route.Route_DirectResponse{DirectResponse: &route.DirectResponseAction{
			Status: http.StatusOK, Body: &core.DataSource{Specifier: &core.DataSource_InlineString{InlineString: challenge.Value}},
		}},
	}
}

func (w *world) redirect(entry *routing.Entry) *route.Route {
	match := w.match(entry.Rule, entry.Rule.Methods)
	match.Headers = append(match.Headers, w.header("x-forwarded-proto", schemas.TextMatch{Exact: "http"}))
	to := &route.RedirectAction{SchemeRewriteSpecifier: &route.RedirectAction_HttpsRedirect{HttpsRedirect: true}, ResponseCode: route.RedirectAction_PERMANENT_REDIRECT}
	if w.place.httpPort != 80 || w.place.httpsPort != 443 {
		to.PortRedirect = uint32(w.place.httpsPort)
	}
	return &route.Route{Name: entry.Route.ID, Match: match, Action: &route.Route_Redirect{Redirect: to}}
}

// forwards has up to three routes for an entry, as Envoy has one policy and one protocol for each:
// for requests that may be repeated, for gRPC calls, and for the rest.
func (w *world) forwards(entry *routing.Entry) (routes []*route.Route) {
	rule, targets := entry.Rule, w.live(entry.Rule)
	add := func(match *route.RouteMatch, targets []routing.Target, repeatable bool) {
		routes = append(routes, &route.Route{Name: entry.Route.ID, Match: match, Action: &route.Route_Route{Route: action(entry.Route, targets, repeatable)}})
	}
	allows := func(method string) bool { return len(rule.Methods) == 0 || slices.Contains(rule.Methods, method) }
	safe := slices.DeleteFunc(slices.Clone(idempotent), func(method string) bool { return !allows(method) })
	if len(safe) > 0 {
		if add(w.match(rule, safe), targets, true); len(safe) == len(rule.Methods) {
			return routes
		}
	}
	calls := slices.Clone(targets)
	for i, target := range calls {
		if !w.config.Pools[target.Pool].HTTP2 {
			calls[i].Pool += grpcSuffix
		}
	}
	if allows(http.MethodPost) && !slices.Equal(calls, targets) {
		match := w.match(rule, []string{http.MethodPost})
		match.Grpc = &route.RouteMatch_GrpcRouteMatchOptions{}
		add(match, calls, false)
	}
	add(w.match(rule, rule.Methods), targets, false)
	return routes
}

// match is a rule's, for some methods or for all.
func (w *world) match(rule *routing.Rule, methods []string) *route.RouteMatch {
	match := &route.RouteMatch{PathSpecifier: &route.RouteMatch_Prefix{Prefix: "/"}}
	switch path := rule.Path; {
	case path.Exact != "":
		match.PathSpecifier = &route.RouteMatch_Path{Path: path.Exact}
	case path.Regex != "":
		match.PathSpecifier = &route.RouteMatch_SafeRegex{SafeRegex: &matcher.RegexMatcher{Regex: w.regexes[path.Regex].text}}
	case path.Prefix != "":
		match.PathSpecifier = &route.RouteMatch_PathSeparatedPrefix{PathSeparatedPrefix: path.Prefix}
	}
	for _, header := range rule.Headers {
		match.Headers = append(match.Headers, w.header(header.Name, header.Text()))
	}
	if len(methods) == 1 {
		match.Headers = append(match.Headers, w.header(":method", schemas.TextMatch{Exact: methods[0]}))
	} else if len(methods) > 1 {
		match.Headers = append(match.Headers, headerIs(":method", regexMatcher(methodsRegex(methods))))
	}
	return match
}

// methodsRegex needs no quoting, as a method has only capitals and dashes.
func methodsRegex(methods []string) string { return strings.Join(methods, "|") }

func (w *world) header(name string, text schemas.TextMatch) *route.HeaderMatcher {
	switch {
	case text.Exact != "":
		return headerIs(name, &matcher.StringMatcher{MatchPattern: &matcher.StringMatcher_Exact{Exact: text.Exact}})
	case text.Prefix != "":
		return headerIs(name, &matcher.StringMatcher{MatchPattern: &matcher.StringMatcher_Prefix{Prefix: text.Prefix}})
	case text.Regex != "":
		return headerIs(name, regexMatcher(w.regexes[text.Regex].text))
	}
	return &route.HeaderMatcher{Name: name, HeaderMatchSpecifier: &route.HeaderMatcher_PresentMatch{PresentMatch: true}}
}

func headerIs(name string, value *matcher.StringMatcher) *route.HeaderMatcher {
	return &route.HeaderMatcher{Name: name, HeaderMatchSpecifier: &route.HeaderMatcher_StringMatch{StringMatch: value}}
}

func regexMatcher(text string) *matcher.StringMatcher {
	return &matcher.StringMatcher{MatchPattern: &matcher.StringMatcher_SafeRegex{SafeRegex: &matcher.RegexMatcher{Regex: text}}}
}
