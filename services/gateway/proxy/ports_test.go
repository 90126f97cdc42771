package proxy_test

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/services/gateway/proxy"
)

// port gives the app web a Route of that protocol, and returns its address once it is open.
func (g *gateway) port(protocol, policy string, tasks ...*task) string {
	address := freeAddress(g.t)
	g.send(request("GET", "http://skerry.invalid/", nil)) // Serve has begun
	g.route("acme/port", fmt.Sprintf("{protocol: %s, port: %d, backends: [{app: web}], %s}", protocol, netip.MustParseAddrPort(address).Port(), policy))
	g.tasks("web", tasks...)
	require.Empty(g.t, g.report().Failing)
	return address
}

// answerAtEnd sends back all that it got, once the client has no more.
func answerAtEnd(conn *net.TCPConn) {
	all, _ := io.ReadAll(conn)
	_, _ = conn.Write(all)
}

func echoes(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	require.NoError(t, err)
	require.NoError(t, conn.(*net.TCPConn).CloseWrite())
	all, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.True(t, string(all) == text, "%d bytes came back as %d", len(text), len(all))
}

func TestTCPPassesHalfClosesAndAvoidsADeadTask(t *testing.T) {
	t.Parallel()
	g := start(t)
	address := g.port("TCP", "", deadTask(t, "home/a"), socketTask(t, "away/b", answerAtEnd))
	echoes(t, dial(t, "tcp", address), strings.Repeat("data", 100_000))
	line := g.logged(1)[0]
	require.Equal(t, []any{"acme/port", "TCP", "b", 400_000, 400_000, ""}, []any{line.Route, line.Protocol, line.Task, line.BytesIn, line.BytesOut, line.Error})
}

func TestATCPConnectionOutlivesItsRoute(t *testing.T) {
	t.Parallel()
	g := start(t)
	address := g.port("TCP", "", socketTask(t, "away/a", func(conn *net.TCPConn) {
		_, _ = io.WriteString(conn, "!")
		answerAtEnd(conn)
	}))
	conn := dial(t, "tcp", address)
	_, err := conn.Read(make([]byte, 1))
	require.NoError(t, err)
	g.update(routingtest.Without(g.config, "acme/port"))
	_, err = net.Dial("tcp", address)
	require.ErrorContains(t, err, "refused")
	require.Equal(t, []string{"a"}, g.report().Busy)
	echoes(t, conn, "data")
	g.awaitFree(&task{Endpoint: routingtest.At("a", "away", address)})
}

func TestAQuietTCPConnectionIsEnded(t *testing.T) {
	t.Parallel()
	g := start(t)
	_, _ = io.ReadAll(dial(t, "tcp", g.port("TCP", "timeouts: {idle: 50ms}", socketTask(t, "home/a", answerAtEnd))))
	require.Equal(t, "nothing was sent for too long", g.logged(1)[0].Error)
}

func TestAPortThatCannotBeOpenedIsReportedAndTriedAgain(t *testing.T) {
	t.Parallel()
	g, taken := start(t), listen(t, freeAddress(t))
	number := taken.Addr().(*net.TCPAddr).Port
	g.route("acme/low", "{protocol: TCP, port: 22, backends: [{app: web}]}")
	g.route("acme/taken", fmt.Sprintf("{protocol: TCP, port: %d, backends: [{app: web}]}", number))
	g.tasks("web", socketTask(t, "home/a", answerAtEnd))
	failing := func(count int) map[string]string {
		return await.True(t, "Routes fail", func() (bool, map[string]string) { now := g.report().Failing; return len(now) == count, now })
	}
	require.Equal(t, map[string]string{
		"acme/low":   "port 22 is not among this gateway's, which are 1024 to 65535; use one of those",
		"acme/taken": fmt.Sprintf("cannot listen on TCP port %d: address already in use; free it on the gateway's machine, or use another", number),
	}, failing(2))
	require.NoError(t, taken.Close())
	failing(1)
	echoes(t, dial(t, "tcp", taken.Addr().String()), "data")
}

// udpTask answers each datagram with its name, and that datagram.
func udpTask(t *testing.T, id string) *task {
	site, name, _ := strings.Cut(id, "/")
	conn, err := net.ListenPacket("udp", freeAddress(t))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	go func() {
		for buffer := make([]byte, 1<<16); ; {
			n, from, err := conn.ReadFrom(buffer)
			if err != nil {
				return
			}
			_, _ = conn.WriteTo(append([]byte(name), buffer[:n]...), from)
		}
	}()
	return &task{Endpoint: routingtest.At(name, site, conn.LocalAddr().String())}
}

// ask returns the reply to a datagram, or "" if there is none in time.
func ask(conn net.Conn, text string, within time.Duration) string {
	_ = conn.SetDeadline(time.Now().Add(within))
	_, _ = io.WriteString(conn, text)
	buffer := make([]byte, 1<<16)
	n, _ := conn.Read(buffer)
	return string(buffer[:n])
}

func TestAUDPFlowStaysWithOneTaskUntilThatLeaves(t *testing.T) {
	t.Parallel()
	g, tasks := start(t), map[string]*task{"a": udpTask(t, "home/a"), "b": udpTask(t, "home/b")}
	conn := dial(t, "udp", g.port("UDP", "", tasks["a"], tasks["b"]))
	first := ask(conn, "", patience)
	for size := range 20 {
		text := strings.Repeat("x", size*400)
		require.Equal(t, first+text, ask(conn, text, patience))
	}
	other := map[string]string{"a": "b", "b": "a"}[first]
	g.tasks("web", tasks[other])
	require.Equal(t, other+"next", ask(conn, "next", patience))
	g.awaitFree(tasks[first])
	line := g.logged(1)[0]
	require.Equal(t, []any{"UDP", first, 76_000, ""}, []any{line.Protocol, line.Task, line.BytesIn, line.Error})
}

func TestUDPLeavesATaskWhosePortIsClosed(t *testing.T) {
	t.Parallel()
	g := start(t)
	conn := dial(t, "udp", g.port("UDP", "", deadTask(t, "home/a"), udpTask(t, "away/b")))
	await.True(t, "the other answers", func() (bool, string) { got := ask(conn, "", 50*time.Millisecond); return got == "b", got })
	require.Contains(t, g.logged(1)[0].Error, "refused")
}

func TestUDPFlowsAreBoundedAndEndWhenQuiet(t *testing.T) {
	t.Parallel()
	g := start(t)
	address := g.port("UDP", "circuitBreaker: {maxRequests: 1}", udpTask(t, "home/a"))
	require.Equal(t, "a", ask(dial(t, "udp", address), "", patience))
	second := dial(t, "udp", address)
	ask(second, "", time.Millisecond)
	g.awaitMetric(`skerry_gateway_refusals_total{reason="circuit_breaker",route="acme/port"}`)

	g.route("acme/port", fmt.Sprintf("{protocol: UDP, port: %d, backends: [{app: web}], circuitBreaker: {maxRequests: 1}, timeouts: {idle: 100ms}}",
		netip.MustParseAddrPort(address).Port()))
	await.True(t, "there is room", func() (bool, string) { got := ask(second, "", 50*time.Millisecond); return got == "a", got })
}

func TestUDPRepliesComeFromTheAddressThatWasAsked(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("SKIPPED: only Linux has all of 127.0.0.0/8")
	}
	g := start(t, func(c *proxy.Config) { c.Bind = "" })
	address := g.port("UDP", "", udpTask(t, "home/a"))
	// A connected socket takes nothing from any other address.
	require.Equal(t, "a!", ask(dial(t, "udp", strings.Replace(address, "127.0.0.1", "127.0.0.9", 1)), "!", patience))
}

func TestStoppingEndsWhatOutlastsItsGrace(t *testing.T) {
	t.Parallel()
	g := start(t)
	conn := dial(t, "tcp", g.port("TCP", "", socketTask(t, "away/a", func(conn *net.TCPConn) { _, _ = io.Copy(conn, conn) })))
	require.Equal(t, "!", ask(conn, "!", patience))
	g.stop()
	_, err := conn.Read(make([]byte, 1))
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	require.Error(t, err)
	require.Equal(t, "the gateway is stopping", g.logged(1)[0].Error)
}
