package api

import (
	"context"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

// settleTime is how long a change to Routes waits for gateways, so that the caller's next request finds it in effect.
const settleTime = 500 * time.Millisecond

// Traffic is the centre's end of the gateways.
type Traffic interface {
	// Current is their config, with everything acknowledged so far.
	Current(ctx context.Context) (*routing.Config, error)
	// Settle waits until those that are connected serve that, or ctx ends.
	Settle(ctx context.Context)
	Reports() []routing.Report
	Gateways(s *state.State) []schemas.Gateway
	// Routes takes "" for any tenant or name.
	Routes(ctx context.Context, tenant, name string) ([]schemas.Route, error)
	// PastRoutes is Routes for an earlier state.
	PastRoutes(s *state.State, tenant, name string) []schemas.Route
}

var fleetTraffic = []string{schemas.KindTrafficMap, schemas.KindDNSZone, schemas.KindCertificateIssuer}

func (s *Server) trafficRoutes(viewer, operator section) {
	route(viewer, "list-routes", "GET /routes", "List Routes, and how they are doing", func(ctx context.Context, in *appsInput) ([]schemas.Route, error) {
		return s.routesOf(ctx, within(ctx, in.Tenant), "")
	})
	route(viewer, "get-route", "GET /tenants/{tenant}/routes/{name}", "Get a Route", s.getRoute)
	route(viewer, "explain-route", "GET /traffic/explanation", "Say where a request would go, and why", s.explainRequest)
	route(operator, "list-gateways", "GET /gateways", "List gateways and xDS clients", func(ctx context.Context, _ *struct{}) ([]schemas.Gateway, error) {
		return read(ctx, s, func(st *state.State) ([]schemas.Gateway, error) { return s.config.Traffic.Gateways(st), nil })
	})
	change(operator, "remove-gateway", "DELETE /gateways/{site}/{name}", "Forget a gateway that is not connected", s.removeGateway)
	for _, name := range fleetTraffic {
		kind, _ := kinds.Lookup(name)
		route(operator, "list-"+kind.Plural, "GET /"+kind.Plural, "List "+kind.Plural, func(ctx context.Context, _ *struct{}) ([]schemas.Declared, error) {
			return s.declared(ctx, state.ObjectKey{Kind: name})
		})
	}
}

func (s *Server) routesOf(ctx context.Context, tenant, name string) ([]schemas.Route, error) {
	if asOf(ctx) != nil {
		return read(ctx, s, func(st *state.State) ([]schemas.Route, error) {
			return s.config.Traffic.PastRoutes(st, tenant, name), nil
		})
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return s.config.Traffic.Routes(ctx, tenant, name)
}

func (s *Server) getRoute(ctx context.Context, in *ObjectPath) (schemas.Route, error) {
	found, err := s.routesOf(ctx, in.Tenant, in.Name)
	if len(found) > 0 {
		return found[0], nil
	}
	if err != nil {
		return schemas.Route{}, err
	}
	return read(ctx, s, func(st *state.State) (schemas.Route, error) {
		return schemas.Route{}, intent.Missing(st, by(ctx), state.ObjectKey{Kind: schemas.KindRoute, Tenant: in.Tenant, Name: in.Name})
	})
}

type gatewayPath struct {
	Site string `path:"site"`
	Name string `path:"name"`
}

func (s *Server) removeGateway(ctx context.Context, in *gatewayPath) (schemas.GatewayInfo, error) {
	gone := schemas.GatewayInfo{Site: in.Site, Name: in.Name, Addresses: []schemas.GatewayAddress{}}
	if slices.ContainsFunc(s.config.Traffic.Reports(), func(r routing.Report) bool { return r.ID() == gone.ID() && r.Type == schemas.GatewayBuiltIn }) {
		return gone, intent.Refuse(intent.Conflict, "the gateway %s is connected, and would join again; stop it first, or revoke its token", gone.ID())
	}
	return gone, s.intents.RemoveGateway(intent.AnsweringWith(ctx, &gone), actor(ctx), in.Site, in.Name)
}

// settle follows a change.
func (s *Server) settle(ctx context.Context, changes ...schemas.Change) {
	if slices.ContainsFunc(changes, func(c schemas.Change) bool {
		return c.Outcome != schemas.OutcomeUnchanged && (c.Kind == schemas.KindRoute || slices.Contains(fleetTraffic, c.Kind))
	}) {
		ctx, cancel := context.WithTimeout(ctx, settleTime)
		defer cancel()
		s.config.Traffic.Settle(ctx)
	}
}

// keepsCertificates refuses a Secret that would take a working certificate from the gateways, and leave them none.
func (s *Server) keepsCertificates(ctx context.Context, manifests []schemas.Manifest) error {
	for _, m := range manifests {
		var routed bool
		if m.Kind == schemas.KindSecret {
			s.view.Read(func(st *state.State) { routed = len(st.Routes[m.Metadata.Namespace]) > 0 })
		}
		if !routed {
			continue
		}
		_, _, unusable := routing.ReadCertificate(admittedSecret(m).Data)
		if unusable == nil {
			continue
		}
		config, err := s.config.Traffic.Current(ctx)
		if err != nil {
			return err
		}
		if id := state.SecretID(m.Metadata.Namespace, m.Metadata.Name); config.Certificates[id] != nil {
			return intent.Refuse(intent.Invalid, "secret %s is the certificate of a Route, and this would not do for one: %v", id, unusable)
		}
	}
	return nil
}

// StoreSecret applies one that is admitted, for the centre itself.
func (s *Server) StoreSecret(ctx context.Context, token state.Token, secret schemas.Manifest) error {
	_, err := s.store(context.WithValue(ctx, callerKey{}, token), intent.Batch{Manifests: []schemas.Manifest{secret}})
	return err
}

type trafficInput struct {
	URL     string   `query:"url" maxLength:"8192" doc:"With the scheme http, https, tcp or udp"`
	From    string   `query:"from" maxLength:"64" doc:"The client's address"`
	Site    string   `query:"site" maxLength:"63" doc:"The site whose gateway gets the request, in place of the one that DNS gives"`
	Method  string   `query:"method" maxLength:"32"`
	Headers []string `query:"header,explode" maxItems:"64" doc:"NAME: VALUE"`
}

func (s *Server) explainRequest(ctx context.Context, in *trafficInput) (schemas.TrafficAnswer, error) {
	done, err := s.copying.take(ctx)
	if err != nil {
		return schemas.TrafficAnswer{}, err
	}
	defer done()
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	config, err := s.config.Traffic.Current(ctx)
	if err != nil {
		return schemas.TrafficAnswer{}, err
	}
	steering := s.steering.Load().Next(config)
	s.steering.Store(steering)
	answer, err := steering.Explain(s.config.Traffic.Reports(), schemas.TrafficQuestion(*in), by(ctx).Tenant)
	if err != nil {
		return answer, intent.Refuse(intent.Invalid, "%v", err)
	}
	return answer, nil
}
