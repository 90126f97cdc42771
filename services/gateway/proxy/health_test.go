package proxy_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/services/gateway/proxy"
)

const touchy = "outlierDetection: {consecutiveErrors: 1, ejectFor: 1h}"

func TestAClientCannotEjectATaskByCallingItsRequestGRPC(t *testing.T) {
	t.Parallel()
	onlyHTTP1 := socketTask(t, "home/a", func(conn *net.TCPConn) {
		// It waits for the request's headers, after HTTP/2's preface, settings and window.
		_, _ = io.ReadFull(conn, make([]byte, 100))
		_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
	})
	g := web(t, touchy, onlyHTTP1, newTask(t, "away/b", nil))
	g.useH2C()
	for range 5 {
		a := g.send(request("POST", "http://web.test/", strings.NewReader("x"), "Content-Type", "application/grpc"))
		require.Equal(t, "14", a.header.Get("Grpc-Status"))
	}
	require.Empty(t, g.report().Down)
}

func TestATaskIsNotEjectedForWhatItDoesNotImplement(t *testing.T) {
	t.Parallel()
	for _, code := range []int{501, 505} {
		g := web(t, touchy, newTask(t, "home/a", status(code)), newTask(t, "away/b", nil))
		require.Equal(t, code, g.get("/").status)
		g.logged(1)
		require.Empty(t, g.report().Down)
	}
}

func TestALonePrimaryIsNotEjected(t *testing.T) {
	t.Parallel()
	g := web(t, touchy+", failover: {primary: [home]}", newTask(t, "home/a", status(500)), newTask(t, "away/b", nil))
	require.Equal(t, 500, g.get("/").status)
	g.logged(1)
	require.Empty(t, g.report().Down)
}

func TestWhatWaitsAtAFrozenTaskIsRetriedOnceItsCheckFails(t *testing.T) {
	t.Parallel()
	everyPairing(t, func(t *testing.T, serve func(string, ...*task) *gateway) {
		var waiting atomic.Int64
		release := make(chan struct{})
		frozen := newTask(t, "home/a", func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/healthz" {
				waiting.Add(1)
				hang(release)(w, r)
			} else if waiting.Load() == 3 {
				w.WriteHeader(503)
			}
		})
		g := serve("healthCheck: {path: /healthz, interval: 100ms, timeout: 1m}", frozen, newTask(t, "away/b", nil))
		get, post := later(func() answer { return g.get("/") }), later(func() answer { return g.post("once") })
		put := later(func() answer { return g.send(request("PUT", "http://web.test/", unsized("data"))) })
		require.Equal(t, []string{"b", "bdata"}, []string{(<-get).body, (<-put).body})
		close(release)
		require.Equal(t, "late", (<-post).body, "what cannot be repeated is left to wait")
	})
}

// crowded starts a gateway whose relay takes every connection, and counts those for the Route acme/web.
func crowded(t *testing.T) (*gateway, *atomic.Int64) {
	var dials atomic.Int64
	return start(t, func(c *proxy.Config) {
		c.Relay = func(_ context.Context, pool *routing.Pool, _ routing.Endpoint) (net.Conn, error) {
			if pool.Route == "acme/web" {
				dials.Add(1)
			}
			near, far := net.Pipe()
			return near, far.Close()
		}
	}), &dials
}

func (g *gateway) crowd(backend string, count int, doubtful bool) {
	endpoints := make([]routing.Endpoint, count)
	for i := range endpoints {
		endpoints[i] = routing.Endpoint{Task: fmt.Sprint(backend, i), Site: "away", Host: "a", Port: 80, Doubtful: doubtful}
	}
	g.update(routingtest.WithTasks(g.config, backend, endpoints...))
}

func TestATenantsChecksArePacedAlsoWhileItHasTraffic(t *testing.T) {
	t.Parallel()
	const tasks = 200
	g, dials := crowded(t)
	g.route("acme/web", "{hosts: [web.test], backends: [{app: web}], healthCheck: {interval: 100ms}}")
	began := time.Now()
	g.crowd("web", tasks, false)
	g.post("")
	await.True(t, "they are checked", func() (bool, int64) { return dials.Load() > 5*tasks, dials.Load() })
	require.Less(t, float64(dials.Load()), 2*tasks+600*time.Since(began).Seconds())
}

func TestOneTenantsCrowdDoesNotSlowAnothersProbes(t *testing.T) {
	t.Parallel()
	g, dials := crowded(t)
	g.route("rival/many", "{hosts: [many.test], backends: [{app: many}]}")
	g.route("acme/web", webRoute)
	g.crowd("many", 20_000, true)
	g.crowd("web", 1, true)
	await.True(t, "it is probed, and not every 40 s", func() (bool, int64) { return dials.Load() >= 4, dials.Load() })
}
