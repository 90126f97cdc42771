package proxy_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/gateway/proxy"
)

const (
	webRoute = "{hosts: [web.test], backends: [{app: web}]}"
	// patience is far more than anything here takes.
	patience = time.Minute
)

// gateway is a Proxy in the site home, with a client.
type gateway struct {
	*proxy.Proxy
	t             *testing.T
	config        *routing.Config
	plain, secure string
	client        *http.Client
	metrics       *prometheus.Registry
	log           lockedBuffer
	changes       atomic.Int64
	// stop returns when Serve has.
	stop func()
}

func listen(t testing.TB, address string) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func start(t *testing.T, options ...func(*proxy.Config)) *gateway {
	t.Helper()
	plain, secure := listen(t, "127.0.0.1:0"), listen(t, "127.0.0.1:0")
	g := &gateway{t: t, config: routing.Empty(), plain: plain.Addr().String(), secure: secure.Addr().String(), metrics: prometheus.NewPedanticRegistry()}
	config := proxy.Config{
		Bind: "127.0.0.1", Ports: schemas.PortRange{First: 1024, Last: 65535}, HTTPSPort: 8443,
		Own: status(204), AccessLog: &g.log, Metrics: g.metrics, Changed: func() { g.changes.Add(1) },
	}
	for _, option := range options {
		option(&config)
	}
	g.Proxy = proxy.New(config)
	g.client = g.newClient(&http.Transport{})
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- g.Serve(ctx, plain, secure) }()
	g.stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(t, <-served)
	})
	t.Cleanup(func() {
		g.client.CloseIdleConnections()
		g.stop()
	})
	return g
}

// newClient sends all to the gateway, whatever the host.
func (g *gateway) newClient(transport *http.Transport) *http.Client {
	transport.MaxIdleConnsPerHost, transport.DisableCompression = 256, true
	transport.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) {
		if strings.HasSuffix(address, ":443") {
			return new(net.Dialer).DialContext(ctx, "tcp", g.secure)
		}
		return new(net.Dialer).DialContext(ctx, "tcp", g.plain)
	}
	return &http.Client{Transport: transport, Timeout: patience, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
}

// use replaces the client.
func (g *gateway) use(transport *http.Transport) {
	g.client.CloseIdleConnections()
	g.client = g.newClient(transport)
}

func (g *gateway) useH2C() {
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	g.use(transport)
}

func (g *gateway) update(c *routing.Config) {
	g.config = c
	g.Update(c, routingtest.From("home"))
}

func (g *gateway) route(id, spec string) { g.update(routingtest.WithRoute(g.t, g.config, id, spec)) }

func (g *gateway) tasks(backend string, tasks ...*task) {
	var endpoints []routing.Endpoint
	for _, task := range tasks {
		endpoints = append(endpoints, task.Endpoint)
	}
	g.update(routingtest.WithTasks(g.config, backend, endpoints...))
}

// web starts one that serves web.test from some tasks. policy is more fields of the Route.
func web(t *testing.T, policy string, tasks ...*task) *gateway {
	t.Helper()
	g := start(t)
	g.route("acme/web", "{hosts: [web.test], backends: [{app: web}], "+policy+"}")
	g.tasks("web", tasks...)
	return g
}

func (g *gateway) report() (r routing.Report) {
	g.Report(&r)
	return r
}

// awaitDown waits until just those tasks are out of traffic.
func (g *gateway) awaitDown(tasks ...string) []routing.Down {
	g.t.Helper()
	return await.True(g.t, fmt.Sprint(tasks, " are down"), func() (bool, []routing.Down) {
		var names []string
		down := g.report().Down
		for _, d := range down {
			names = append(names, d.Task)
		}
		return fmt.Sprint(names) == fmt.Sprint(tasks), down
	})
}

type answer struct {
	status          int
	body            string
	header, trailer http.Header
	err             error
}

func (g *gateway) send(r *http.Request) answer {
	response, err := g.client.Do(r)
	if err != nil {
		return answer{err: err}
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, string(body), response.Header, response.Trailer, err}
}

func request(method, url string, body io.Reader, header ...string) *http.Request {
	r, err := http.NewRequest(method, url, body)
	if err != nil {
		panic(err)
	}
	for i := 0; i < len(header); i += 2 {
		r.Header.Add(header[i], header[i+1])
	}
	return r
}

func (g *gateway) get(path string) answer { return g.send(request("GET", "http://web.test"+path, nil)) }

func (g *gateway) post(body string) answer {
	return g.send(request("POST", "http://web.test/", strings.NewReader(body)))
}

// later gives the answer to a request that it makes meanwhile.
func later(ask func() answer) <-chan answer {
	done := make(chan answer, 1)
	go func() { done <- ask() }()
	return done
}

// tally counts the bodies of the answers to some requests, which must all succeed.
func (g *gateway) tally(requests int) map[string]int {
	g.t.Helper()
	counts := map[string]int{}
	for range requests {
		a := g.get("/")
		require.Equal(g.t, 200, a.status, "%+v", a)
		counts[a.body]++
	}
	return counts
}

func dial(t *testing.T, network, address string) net.Conn {
	t.Helper()
	conn, err := net.Dial(network, address)
	require.NoError(t, err)
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// raw writes to a new connection, and returns all that comes back until the gateway closes it.
func (g *gateway) raw(text string) string {
	conn := dial(g.t, "tcp", g.plain)
	_, _ = io.WriteString(conn, text)
	all, _ := io.ReadAll(conn)
	return string(all)
}

type lockedBuffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (l *lockedBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.b.Write(p)
}

type logLine struct {
	Time                                                           time.Time
	Route, Client, Protocol, Method, Host, Path, Task, Site, Error string
	Status, BytesIn, BytesOut, Tries                               int
	DurationMs                                                     float64
}

// logged waits for so many lines in the access log.
func (g *gateway) logged(count int) []logLine {
	g.t.Helper()
	return await.True(g.t, "the lines are logged", func() (bool, []logLine) {
		g.log.mu.Lock()
		defer g.log.mu.Unlock()
		var lines []logLine
		for text := range strings.Lines(g.log.b.String()) {
			var line logLine
			require.NoError(g.t, json.Unmarshal([]byte(text), &line), text)
			lines = append(lines, line)
		}
		return len(lines) >= count, lines
	})
}
