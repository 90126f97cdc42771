package proxy_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing"
	centre "github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/services/gateway/proxy"
)

// relay reaches a task at its Port on this machine. What it returns is no socket, as a real relay's is not.
type relay struct {
	network string
	// While away is set it fails at once. A site in cut takes nothing and says nothing.
	away  atomic.Bool
	cut   atomic.Value
	dials atomic.Int64
	// While full is set it has no room.
	full atomic.Bool
}

type relayedConn struct {
	net.Conn
	lost func() bool
}

func (c relayedConn) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }

func (c relayedConn) Write(p []byte) (int, error) {
	if c.lost() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (r *relay) dial(ctx context.Context, _ *routing.Pool, e routing.Endpoint) (net.Conn, error) {
	r.dials.Add(1)
	lost := func() bool { return r.cut.Load() == e.Site }
	if r.away.Load() {
		return nil, errors.New("the centre is away")
	}
	if r.full.Load() {
		return nil, fmt.Errorf("relay: %w", centre.ErrFull)
	}
	if lost() {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	conn, err := net.Dial(r.network, fmt.Sprint("127.0.0.1:", e.Port))
	if err != nil {
		return nil, err
	}
	return relayedConn{conn, lost}, nil
}

func withRelay(t *testing.T, network string) (*gateway, *relay) {
	r := &relay{network: network}
	return start(t, func(c *proxy.Config) { c.Relay = r.dial }), r
}

// hidden is a task without an address that a gateway may dial.
func hidden(k *task) *task {
	k.Line, k.Seen = netip.AddrPort{}, false
	return k
}

func TestATaskBehindNATIsReachedThroughTheRelay(t *testing.T) {
	t.Parallel()
	g, r := withRelay(t, "tcp")
	k := hidden(newTask(t, "away/a", nil))
	g.route("acme/web", webRoute)
	g.tasks("web", k)
	for i := range 10 {
		require.Equal(t, "adata", g.post("data").body)
		g.logged(i + 1)
	}
	require.EqualValues(t, 1, k.used.Load(), "its connection is used again")

	echoes(t, dial(t, "tcp", g.port("TCP", "", hidden(socketTask(t, "away/b", answerAtEnd)))), "data")
	r.away.Store(true)
	require.Equal(t, 502, g.get("/").status)

	g, _ = withRelay(t, "udp")
	require.Equal(t, "c!", ask(dial(t, "udp", g.port("UDP", "", hidden(udpTask(t, "away/c")))), "!", patience))
}

func TestARefusalMayBeANATsAndTheRelayIsThenTried(t *testing.T) {
	t.Parallel()
	g, _ := withRelay(t, "tcp")
	k := newTask(t, "away/a", nil)
	k.Line = deadTask(t, "away/nat").Line
	g.route("acme/web", "{hosts: [web.test], backends: [{app: web}], retries: {attempts: 0}}")
	g.tasks("web", k)
	require.Equal(t, "adata", g.post("data").body)
	require.Empty(t, g.report().Down)
}

func TestATaskThatCanBeDialledNeedsNoCentre(t *testing.T) {
	t.Parallel()
	g, r := withRelay(t, "tcp")
	r.away.Store(true)
	g.route("acme/web", webRoute)
	g.tasks("web", newTask(t, "away/a", nil))
	require.Equal(t, map[string]int{"a": 5}, g.tally(5))
}

func TestNoIdempotentRequestFailsWhenARelayedSiteGoesSilent(t *testing.T) {
	t.Parallel()
	g, r := withRelay(t, "tcp")
	g.route("acme/web", webRoute)
	g.tasks("web", hidden(newTask(t, "home/a", nil)), hidden(newTask(t, "home/b", nil)), newTask(t, "away/c", nil))
	l := startLoad(4, func() answer { return g.get("/") })
	l.more(t, 100)
	r.cut.Store("home")
	g.awaitDown("a", "b")
	l.more(t, 100)
	l.succeed(t)
	t.Logf("the slowest took %v", time.Duration(l.slowest.Load()))
	r.cut.Store("")
	g.awaitDown()
}

func TestASlowTaskIsProbedAndLeftAlone(t *testing.T) {
	t.Parallel()
	g, r := withRelay(t, "tcp")
	release := make(chan struct{})
	g.route("acme/web", webRoute)
	g.tasks("web", hidden(newTask(t, "away/a", hang(release))))
	done := later(func() answer { return g.post("data") })
	await.True(t, "it has been probed for longer than a dead one takes to find", func() (bool, int64) { return r.dials.Load() > 6, r.dials.Load() })
	close(release)
	require.Equal(t, "late", (<-done).body)
}
