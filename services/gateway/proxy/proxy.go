// Package proxy is the built-in proxy: it serves the Routes of a routing.Config.
//
// This package faces the clients, and decides what is tried again. Package upstream picks the tasks and reaches them.
package proxy

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/gateway/proxy/accesslog"
	"github.com/skerry-edge/skerry/services/gateway/proxy/upstream"
)

// OwnHost is the Host of the requests that go to Config.Own.
const OwnHost = "skerry.invalid"

// Config is what a Proxy needs, apart from its Routes. Any of it may be left out.
type Config struct {
	// Bind is the host at which TCP and UDP Routes listen, or "" for all. Ports has those that they may take.
	Bind  string
	Ports schemas.PortRange
	// HTTPSPort is where redirects lead. It is 0 if there is no listener for HTTPS.
	HTTPSPort int
	// Relay connects through the centre and the node's own connection there. What it returns outlives ctx, and has CloseWrite.
	// For a UDP Route each Write and Read is one datagram. An error that is relay.ErrFull is not held against the task.
	Relay func(ctx context.Context, pool *routing.Pool, e routing.Endpoint) (net.Conn, error)
	// Own gets the requests for OwnHost, which are not logged or counted.
	Own       http.Handler
	AccessLog io.Writer
	// Changed is called, in a goroutine of its own, when Report or Local may have changed.
	Changed func()
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Proxy serves the Config that it was last given.
type Proxy struct {
	config   Config
	view     atomic.Pointer[view]
	upstream *upstream.Set
	// access is nil if there is no access log.
	access *accesslog.Log
	// unrouted counts the requests that no Route has.
	unrouted counters
	telling  atomic.Bool
	// plain counts the goroutines of TCP and UDP Routes.
	plain sync.WaitGroup

	mu sync.Mutex
	// serving is set while ports are to be open. failing has why a Route's is not, by its ID.
	serving   bool
	listeners map[port]io.Closer
	failing   map[string]string
}

// New returns one without Routes.
func New(config Config) *Proxy {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	p := &Proxy{config: config, listeners: map[port]io.Closer{}}
	p.upstream = upstream.NewSet(upstream.Config{Relay: config.Relay, Changed: p.changed, Log: config.Log})
	p.view.Store(&view{config: routing.Empty(), table: routing.NewTable(nil)})
	if config.AccessLog != nil {
		p.access = accesslog.New(config.AccessLog)
	}
	if config.Metrics != nil {
		if err := config.Metrics.Register(collector{p}); err != nil {
			config.Log.Warn("the proxy's metrics are not served", "error", err)
		}
	}
	return p
}

// Update is in effect on return. It keeps all state of the Routes and pools that c shares with the last.
func (p *Proxy) Update(c *routing.Config, from routing.Vantage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	old := p.view.Load()
	next := old.after(c)
	p.upstream.Update(c, from, func(pools upstream.Pools) {
		next.pools = pools
		p.view.Store(next)
	})
	if next.table != old.table {
		p.listen()
	}
	p.changed()
}

// Report fills in Busy, Down, Standby and Failing.
func (p *Proxy) Report(r *routing.Report) {
	p.upstream.Report(r)
	p.mu.Lock()
	defer p.mu.Unlock()
	r.Failing = maps.Clone(p.failing)
}

// Local has the IDs of the Routes with a healthy endpoint in the gateway's own site, in order.
func (p *Proxy) Local() []string { return p.upstream.Local() }

func (p *Proxy) changed() {
	if p.config.Changed != nil && !p.telling.Swap(true) {
		go func() {
			p.telling.Store(false)
			p.config.Changed()
		}()
	}
}
