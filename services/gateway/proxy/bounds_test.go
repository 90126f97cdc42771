package proxy_test

import (
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/services/gateway/proxy"
)

func TestAFullRelayIsOverloadAndTakesNoTaskOut(t *testing.T) {
	t.Parallel()
	var log lockedBuffer
	r := &relay{network: "tcp"}
	r.full.Store(true)
	g := start(t, func(c *proxy.Config) { c.Relay, c.Log = r.dial, slog.New(slog.NewTextHandler(&log, nil)) })
	k := hidden(newTask(t, "home/a", nil))
	_, _ = io.ReadAll(dial(t, "tcp", g.port("TCP", "", k)))
	g.logged(1)
	_, _ = io.WriteString(dial(t, "udp", g.port("UDP", "", k)), "!")
	g.logged(2)
	g.route("acme/web", "{hosts: [web.test], backends: [{app: web}], healthCheck: {interval: 100ms, unhealthyThreshold: 1}}")
	k.Doubtful = true
	g.tasks("web", k)
	require.Equal(t, 503, g.get("/").status)
	for _, line := range g.logged(3) {
		require.Contains(t, line.Error, "relay_full", line.Protocol)
	}
	await.True(t, "it is checked and probed", func() (bool, int64) { return r.dials.Load() > 16, r.dials.Load() })
	require.Empty(t, g.report().Down)

	g.tasks("web", k, newTask(t, "away/b", nil))
	require.Equal(t, "bdata", g.post("data").body, "a task that needs no relay stands in")
	r.full.Store(false)
	require.Equal(t, "a", g.get("/").body)
	log.mu.Lock()
	defer log.mu.Unlock()
	require.Equal(t, 1, strings.Count(log.b.String(), "the relay is full"))
}

func TestADeadTaskAtHomeIsTakenOutThoughTheRelayIsFull(t *testing.T) {
	t.Parallel()
	g, r := withRelay(t, "tcp")
	r.full.Store(true)
	g.route("acme/web", webRoute)
	g.tasks("web", deadTask(t, "home/a"))
	require.Equal(t, 502, g.get("/").status)
	g.awaitDown("a")
}

func TestARequestTooLongForTheRegexesIsRefused(t *testing.T) {
	t.Parallel()
	g := web(t, "rules: [{path: {regex: '(?:.*a){40}.*z'}, backends: [{app: web}]}]", newTask(t, "home/a", nil))
	require.Equal(t, 431, g.get("/z"+strings.Repeat("a", 60_000)).status)
	require.Equal(t, "too_long", g.logged(1)[0].Error)
}

func TestTheRequestsThatWaitForTheirBodyAreBounded(t *testing.T) {
	t.Parallel()
	g := web(t, "circuitBreaker: {maxRequests: 2}", newTask(t, "home/a", nil))
	answers := make(chan string, 3)
	var conns []net.Conn
	for range 3 {
		conn := dial(t, "tcp", g.plain)
		conns = append(conns, conn)
		_, _ = io.WriteString(conn, "POST / HTTP/1.1\r\nHost: web.test\r\nContent-Length: 65536\r\n\r\n")
		go func() {
			all, _ := io.ReadAll(conn)
			answers <- string(all)
		}()
	}
	require.Contains(t, <-answers, "too many requests under way")
	require.Equal(t, "a", g.get("/").body)
	for _, conn := range conns {
		_ = conn.Close()
	}
	g.logged(4)
	require.Equal(t, "adata", g.post("data").body)
}

func TestAClientThatHalfClosesAfterItsLastRequestIsServed(t *testing.T) {
	t.Parallel()
	g := web(t, "", newTask(t, "home/a", func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-time.After(250 * time.Millisecond): // longer than it takes to give up on a client that has gone
			_, _ = io.WriteString(w, "late")
		case <-r.Context().Done():
		}
	}))
	for _, rest := range []string{"HTTP/1.0", "HTTP/1.1\r\nConnection: close"} {
		conn := dial(t, "tcp", g.plain)
		_, _ = io.WriteString(conn, "GET / "+rest+"\r\nHost: web.test\r\n\r\n")
		require.NoError(t, conn.(*net.TCPConn).CloseWrite())
		all, _ := io.ReadAll(conn)
		require.Contains(t, string(all), "\r\n\r\nlate")
	}
}
