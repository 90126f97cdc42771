package hub

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const heldTrouble = "it keeps a config that the centre's log lacks, as after a restore; to have it follow this log, run skerry restore --resume"

// Gateways lists those that have joined, and the xDS clients that are connected.
func (h *Hub) Gateways(s *state.State) []schemas.Gateway {
	gateways, connected := []schemas.Gateway{}, map[string]bool{}
	for _, r := range slices.Backward(h.Reports()) {
		if r.Type == schemas.GatewayBuiltIn {
			if connected[r.ID()] {
				continue
			}
			connected[r.ID()] = true
			if known := s.Gateways[r.ID()]; known.Held(s.Fleet) {
				r.Current, r.Troubles = false, append([]string{heldTrouble}, r.Troubles...)
			}
		}
		for _, route := range slices.Sorted(maps.Keys(r.Failing))[:min(len(r.Failing), maxTroubles)] {
			r.Troubles = append(slices.Clip(r.Troubles), report.Text("route "+route+": "+r.Failing[route], report.MaxTextBytes))
		}
		gateways = append(gateways, r.Gateway)
	}
	for id, known := range s.Gateways {
		away := schemas.Gateway{GatewayInfo: known.GatewayInfo, Type: schemas.GatewayBuiltIn, Since: known.Since}
		if _, live := s.LiveGateway(id); !live {
			away.Troubles = []string{"its token was revoked; start it with another, or remove it"}
		}
		if !connected[id] {
			gateways = append(gateways, away)
		}
	}
	slices.SortFunc(gateways, func(a, b schemas.Gateway) int {
		return cmp.Or(cmp.Compare(a.Site, b.Site), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Type, b.Type))
	})
	return gateways
}

// Routes says how those of a tenant, or of all, are doing. With a name, it has only that one.
func (h *Hub) Routes(ctx context.Context, tenant, name string) ([]schemas.Route, error) {
	if _, err := h.Current(ctx); err != nil {
		return nil, err
	}
	var routes []schemas.Route
	reports := h.Reports()
	h.compiling.Lock()
	defer h.compiling.Unlock()
	h.View.Read(func(s *state.State) {
		wishes := wishesOf(s)
		routes = routesIn(s, h.compiler, h.latest.Load().config, tenant, name)
		for i := range routes {
			route := &routes[i]
			h.addCertificates(route, s.Routes[route.Tenant][route.Name], wishes)
			addGateways(route, reports, len(s.Gateways))
		}
	})
	return routes, nil
}

// PastRoutes is Routes for an earlier state. That says nothing of how certificates and gateways were doing.
func (h *Hub) PastRoutes(s *state.State, tenant, name string) []schemas.Route {
	compiler := routing.NewCompiler(nil)
	return routesIn(s, compiler, compiler.Compile(s), tenant, name)
}

func routesIn(s *state.State, compiler *routing.Compiler, config *routing.Config, tenant, name string) []schemas.Route {
	routes := []schemas.Route{}
	for _, id := range slices.Sorted(maps.Keys(config.Routes)) {
		own, rest, _ := strings.Cut(id, "/")
		object := s.Objects[state.ObjectKey{Kind: schemas.KindRoute, Tenant: own, Name: rest}]
		if object == nil || tenant != "" && tenant != own || name != "" && name != rest {
			continue
		}
		route := schemas.Route{Tenant: own, Name: rest, Created: object.Created, Manifest: object.Manifest}
		addBackends(s, compiler, &route, config, config.Routes[id])
		routes = append(routes, route)
	}
	return routes
}

func troublef(route *schemas.Route, format string, args ...any) {
	route.Troubles = append(route.Troubles, fmt.Sprintf(format, args...))
}

func addBackends(s *state.State, compiler *routing.Compiler, route *schemas.Route, config *routing.Config, compiled *routing.Route) {
	seen := map[string]bool{}
	for _, rule := range compiled.Rules {
		for _, target := range rule.Targets {
			if seen[target.Pool] {
				continue
			}
			seen[target.Pool] = true
			pool := config.Pools[target.Pool]
			route.Backends = append(route.Backends, schemas.BackendStatus{Backend: pool.Backend, Ready: len(pool.Endpoints), Sites: len(pool.Sites())})
			if trouble := compiler.Trouble(s, pool.ID); trouble != "" {
				troublef(route, "backend %s: %s", pool.Backend, trouble)
			} else if len(pool.Endpoints) > 0 && len(config.TiersFrom("", pool)) == 0 {
				troublef(route, "backend %s: none of its tasks is in a primary or standby site; correct spec.failover", pool.Backend)
			}
		}
	}
}

func hostsOf(spec *schemas.RouteSpec, entry int) []string {
	return kinds.TLSHosts(spec, &spec.TLS[entry])
}

func (h *Hub) addCertificates(route *schemas.Route, spec *schemas.RouteSpec, wishes map[string]*wish) {
	for i, entry := range spec.TLS {
		id := state.SecretID(route.Tenant, entry.SecretName)
		status := schemas.CertificateStatus{Secret: entry.SecretName, Hosts: hostsOf(spec, i), Issuer: entry.Issuer}
		have, exists := h.certificates.get(id)
		if have.leaf != nil {
			status.Expires = have.leaf.NotAfter
		}
		route.Certificates = append(route.Certificates, status)
		switch w := wishes[id]; {
		case w != nil && w.issuer == nil:
			troublef(route, "certificate %s: there is no CertificateIssuer %s; ask an operator to apply it", entry.SecretName, w.issuerName)
		case w != nil && w.order.Failures > 0 && !w.order.Active:
			troublef(route, "certificate %s: %s; it is tried again at %s", entry.SecretName, w.order.Error, cmp.Or(w.retryAt(w.order), time.Now()).UTC().Format(time.RFC3339))
		case w != nil:
		case !exists:
			troublef(route, "certificate %s: there is no such Secret; make it with skerry create secret %[1]s --from-file tls.crt --from-file tls.key", entry.SecretName)
		case have.trouble != nil:
			troublef(route, "certificate %s: %v", entry.SecretName, have.trouble)
		case time.Now().After(have.leaf.NotAfter):
			troublef(route, "certificate %s: it expired at %s; replace it", entry.SecretName, have.leaf.NotAfter.UTC().Format(time.RFC3339))
		case len(routing.Uncovered(have.leaf, status.Hosts)) > 0:
			troublef(route, "certificate %s: it is not for %s; replace it, or list its hosts", entry.SecretName, strings.Join(routing.Uncovered(have.leaf, status.Hosts), ", "))
		}
	}
}

func addGateways(route *schemas.Route, reports []routing.Report, joined int) {
	if joined+len(reports) == 0 {
		troublef(route, "there is no gateway to serve it; start the centre with --gateway-listen, or run skerry gateway --join")
	}
	for _, r := range reports {
		if why, fails := r.Failing[route.Tenant+"/"+route.Name]; fails && len(route.Troubles) < maxTroubles {
			troublef(route, "gateway %s: %s", r.ID(), report.Text(why, report.MaxTextBytes))
		}
	}
	secure := func(r routing.Report) bool { return r.HTTPSPort != 0 || r.Type == schemas.GatewayXDS }
	if len(route.Certificates) > 0 && len(reports) > 0 && !slices.ContainsFunc(reports, secure) {
		troublef(route, "no gateway listens for HTTPS; start one with --tls-listen, or the centre with --gateway-tls-listen")
	}
}
