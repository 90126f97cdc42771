package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/gateway/proxy/upstream"
)

// view is one routing.Config, with what serving it takes. It does not change, and shares what it can with the one before.
type view struct {
	config *routing.Config
	pools  upstream.Pools
	// certificates is by their keys. Each is parsed when it is first asked for.
	certificates map[string]func() (*tls.Certificate, error)

	// These depend only on the Routes.
	table      *routing.Table
	routes     map[string]*route
	ports      map[port]*route
	challenges map[challenge]string
}

// route is the state of a routing.Route. What it points to is handed on to its next version.
type route struct {
	*routing.Route
	// limiter is nil without a rate limit.
	limiter  *limiter
	budget   *budget
	counters *counters
	// reading counts the requests whose small body is still to come, which no circuit breaker knows of yet.
	reading *atomic.Int64
}

type challenge struct{ host, token string }

// after returns the view of a later Config, but for its pools.
func (v *view) after(c *routing.Config) *view {
	next := *v
	next.config = c
	if !maps.Equal(c.Routes, v.config.Routes) {
		next.setRoutes(v.routes)
	}
	if !maps.Equal(c.Certificates, v.config.Certificates) {
		next.certificates = make(map[string]func() (*tls.Certificate, error), len(c.Certificates))
		for key, pem := range c.Certificates {
			if next.certificates[key] = v.certificates[key]; v.config.Certificates[key] != pem {
				next.certificates[key] = sync.OnceValues(func() (*tls.Certificate, error) {
					certificate, err := tls.X509KeyPair([]byte(pem.Chain), []byte(pem.Key))
					return &certificate, err
				})
			}
		}
	}
	return &next
}

func (v *view) setRoutes(old map[string]*route) {
	specs := v.config.Routes
	v.table, v.routes, v.ports, v.challenges = routing.NewTable(specs), make(map[string]*route, len(specs)), map[port]*route{}, map[challenge]string{}
	for _, id := range slices.Sorted(maps.Keys(specs)) {
		r := old[id].after(specs[id])
		v.routes[id] = r
		if at := portOf(r.Route); r.Protocol != schemas.RouteHTTP && v.ports[at] == nil {
			v.ports[at] = r
		}
		for _, c := range r.Challenges {
			if c.Token != "" {
				v.challenges[challenge{c.Host, c.Token}] = c.Value
			}
		}
	}
}

// after returns the state of a Route's next version. r is nil for its first.
func (r *route) after(spec *routing.Route) *route {
	if r == nil {
		return &route{Route: spec, limiter: newLimiter(spec.Policy.RateLimit), budget: newBudget(), counters: &counters{}, reading: new(atomic.Int64)}
	}
	next := *r
	if next.Route = spec; spec.Policy.RateLimit != r.Policy.RateLimit {
		next.limiter = newLimiter(spec.Policy.RateLimit)
	}
	return &next
}

var errNoCertificate = errors.New("no Route has a certificate for that name")

// certificate serves a handshake. A client that names no host gets that of AnyHost.
func (p *Proxy) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	v := p.view.Load()
	if host := v.table.Host(routing.HostName(hello.ServerName)); host != nil {
		if parsed := v.certificates[host.Certificate(v.config)]; parsed != nil {
			return parsed()
		}
	}
	return nil, errNoCertificate
}

// target is where a request, connection or flow goes under one view.
type target struct {
	view  *view
	route *route
	rule  *routing.Rule
}

// next begins a try. If the view has been replaced it goes by the latest, in which find gives the target, or one without a rule.
func (p *Proxy) next(ctx context.Context, search *upstream.Search, to *target, find func(*view) target) (*upstream.Try, error) {
	for {
		if latest := p.view.Load(); latest != to.view {
			found := find(latest)
			if found.rule == nil || found.route.Tenant != to.route.Tenant {
				return nil, upstream.ErrNoEndpoint
			}
			*to = found
		}
		try, err := search.Next(ctx, to.view.pools, to.rule.Targets)
		if !errors.Is(err, upstream.ErrNoEndpoint) || p.view.Load() == to.view {
			return try, err
		}
	}
}
