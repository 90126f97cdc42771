package probe

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

const route = "red/web"

// gateway is a Prober behind a port, with short intervals, and a timeout that no load reaches.
type gateway struct {
	*Prober
	server          *httptest.Server
	serving         atomic.Pointer[[]string]
	asked, notified atomic.Int64
	// fault, if it is set, takes the requests.
	fault atomic.Pointer[http.HandlerFunc]
}

func newGateway(t testing.TB, site string, watch bool) *gateway {
	g := &gateway{}
	g.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.asked.Add(1)
		if fault := g.fault.Load(); fault != nil {
			(*fault)(w, r)
		} else if r.Host == Host {
			g.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(g.server.Close)
	at := netip.MustParseAddrPort(g.server.Listener.Addr().String())
	g.Prober = New(Config{
		Self:  schemas.GatewayInfo{Site: site, Name: "1", HTTPPort: int(at.Port()), Addresses: []schemas.GatewayAddress{{IP: at.Addr()}}},
		Local: func() []string { return *g.serving.Load() }, Changed: func() { g.notified.Add(1) }, Watch: watch, Log: slog.New(slog.DiscardHandler),
	})
	g.interval, g.timeout = 5*time.Millisecond, time.Minute
	g.serve(route)
	return g
}

func (g *gateway) serve(routes ...string) {
	g.serving.Store(&routes)
	g.LocalChanged()
}

func (g *gateway) fail(fault http.HandlerFunc) { g.fault.Store(&fault) }

func (g *gateway) report() (r routing.Report) {
	g.Report(&r)
	return r
}

// awaitProbes returns once the asker has dealt with that many more.
func (g *gateway) awaitProbes(t testing.TB, more int64) {
	t.Helper()
	until := g.asked.Load() + more + 1
	eventually(t, "it has been probed", func() bool { return g.asked.Load() >= until })
}

// fleetOf has one Route, which has no endpoints.
func fleetOf(t testing.TB, spec string, gateways ...*gateway) *routing.Config {
	c := routingtest.WithRoute(t, routing.Empty(), route, "{hosts: [web.example.com], backends: [{app: web}], "+spec+"}")
	c.Fleet = &routing.Fleet{ProbeKey: []byte("the fleet's secret")}
	for _, g := range gateways {
		c.Fleet.Gateways = append(c.Fleet.Gateways, g.config.Self)
	}
	return c
}

// run has each ready to answer before it starts the next.
func run(t testing.TB, c *routing.Config, gateways ...*gateway) {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
	for _, g := range gateways {
		g.Update(c)
		g.readLocal()
		running.Go(func() { g.Run(ctx) })
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	await.True(t, what, func() (bool, struct{}) { return holds(), struct{}{} })
}
