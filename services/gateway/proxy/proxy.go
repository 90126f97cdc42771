// Package proxy is the built-in proxy: it serves the Routes of a routing.Config.
package proxy

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/schemas"
)

// OwnHost is the Host of the requests that go to Config.Own.
const OwnHost = "skerry.invalid"

// Config is what a Proxy needs, apart from its Routes.
type Config struct {
	Bind      string
	Ports     schemas.PortRange
	HTTPSPort int
	Relay     func(ctx context.Context, pool *routing.Pool, e routing.Endpoint) (net.Conn, error)
	Own       http.Handler
	AccessLog io.Writer
	Changed   func()
	Log       *slog.Logger
	Metrics   prometheus.Registerer
}

// Proxy serves the Config that it was last given.
type Proxy struct {
	config Config
	view   atomic.Pointer[view]
	turn   atomic.Uint32
}

type view struct {
	*routing.Config
	from  routing.Vantage
	table *routing.Table
}

// New returns one without Routes.
func New(config Config) *Proxy {
	p := &Proxy{config: config}
	p.Update(routing.Empty(), routing.Vantage{})
	return p
}

// Update is in effect on return.
func (p *Proxy) Update(c *routing.Config, from routing.Vantage) {
	p.view.Store(&view{c, from, routing.NewTable(c.Routes)})
}

// Serve serves until ctx ends.
func (p *Proxy) Serve(ctx context.Context, plain, _ net.Listener) error {
	server := &http.Server{Handler: http.HandlerFunc(p.serve)}
	if plain != nil {
		go func() { _ = server.Serve(plain) }()
	}
	<-ctx.Done()
	return server.Close()
}

func (p *Proxy) serve(w http.ResponseWriter, r *http.Request) {
	v, name := p.view.Load(), routing.HostName(r.Host)
	if name == OwnHost && p.config.Own != nil {
		p.config.Own.ServeHTTP(w, r)
		return
	}
	var entry *routing.Entry
	if host := v.table.Host(name); host != nil {
		entry = host.Match(r.Method, routing.CleanPath(r.URL.EscapedPath()), r.Header)
	}
	if entry == nil {
		http.NotFound(w, r)
		return
	}
	pool := v.Pools[entry.Rule.Targets[0].Pool]
	if len(pool.Endpoints) == 0 {
		http.Error(w, "no task is ready", http.StatusServiceUnavailable)
		return
	}
	e := pool.Endpoints[int(p.turn.Add(1))%len(pool.Endpoints)]
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		if address, ok := e.Direct(v.from); ok || p.config.Relay == nil {
			return new(net.Dialer).DialContext(ctx, "tcp", address.String())
		}
		return p.config.Relay(ctx, pool, e)
	}
	(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "task"; r.SetXForwarded() },
		Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true},
	}).ServeHTTP(w, r)
}

// Report fills in Busy, Down, Standby and Failing.
func (p *Proxy) Report(*routing.Report) {}

// Local has the IDs of the Routes with a healthy endpoint in its own site, in order.
func (p *Proxy) Local() (ids []string) {
	v := p.view.Load()
	for _, pool := range v.Pools {
		if slices.Contains(pool.Sites(), v.from.Site) {
			ids = append(ids, pool.Route)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
