// Package door is where agents meet the centre.
//
// It is a NATS server of its own, without streams, which agents reach by
// WebSocket on the API's port. Each signs in with its key and may use only its
// own subjects. The door checks what they say and passes the bare payload on to
// the centre's NATS, so no header or reply subject of an agent's gets there, and
// that NATS needs no accounts and no open port.
package door

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/keyring"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/schemas"
	"golang.org/x/time/rate"
)

const (
	signInSeconds    = 10
	maxSubscriptions = schemas.MaxNodesPerLink
	// maxSignInBytes has room for a key and a signature of each.
	maxSignInBytes = 16 << 10

	maxQueuedOffers = 1 << 16
	// A connection waits with a buffer that holds an offer, and borrows a larger one while more comes.
	idleBytes = 512
	busyBytes = 32 << 10
	// These bound what one connection sends.
	bytesPerSecond = 256 << 10
	burstBytes     = 4 << 20
)

// Config is what a Door needs.
type Config struct {
	Bus  *bus.Bus
	View *eventlog.View
	Keys *keyring.Ring
	// Name is that of its server.
	Name string
	// Backlogged reports whether agents are kept waiting to sign in. Their silence is then the centre's fault, so no probe passes.
	Backlogged func() bool
	Log        *slog.Logger
	Metrics    prometheus.Registerer
}

// Door serves agents' connections.
type Door struct {
	Config
	server *bus.Embedded
	// inside is the door's own connection to its server, which signs in with secret.
	inside *bus.Bus
	secret string
	// leaseInbox is where the reconciler answers this door.
	leaseInbox string
	// cutOff is set while the door lets nobody in.
	cutOff atomic.Bool
	// closers undo Open.
	closers []func()

	accepted, dropped *prometheus.CounterVec

	// sources has the netip.Addr that each connection comes from, by its client's ID.
	sources sync.Map

	mu     sync.Mutex
	guests map[schemas.NodeID]*guest
	// networks has the sites whose nodes have asked for theirs.
	networks map[string]*siteNetwork
}

// Open starts a door. What it has under way for agents ends with ctx.
func Open(ctx context.Context, config Config) (*Door, error) {
	metrics := promauto.With(config.Metrics)
	d := &Door{
		Config: config, secret: rand.Text(), leaseInbox: nats.NewInbox(), guests: map[schemas.NodeID]*guest{}, networks: map[string]*siteNetwork{},
		accepted: metrics.NewCounterVec(prometheus.CounterOpts{Name: "skerry_reports_total", Help: "Reports and offers passed on, by kind."}, []string{"kind"}),
		dropped:  metrics.NewCounterVec(prometheus.CounterOpts{Name: "skerry_reports_dropped_total", Help: "Reports and offers dropped, by reason."}, []string{"reason"}),
	}
	for _, reason := range []string{dropMalformed, dropOversized, dropForbidden, dropTooMany} {
		d.dropped.WithLabelValues(reason)
	}
	var err error
	d.server, err = bus.Start(&server.Options{
		ServerName: "door", CustomClientAuthentication: doorkeeper{d}, AlwaysEnableNonce: true, NoSystemAccount: true,
		AuthTimeout: signInSeconds, MaxSubs: maxSubscriptions, MaxControlLine: maxSignInBytes,
	}, serverLog{bus.NewServerLog(config.Log), d})
	if err != nil {
		return nil, err
	}
	d.closers = append(d.closers, d.server.Close, config.View.Watch(d.turnOut))
	metrics.NewGaugeFunc(prometheus.GaugeOpts{Name: "skerry_agent_connections", Help: "Agents connected to this process."},
		func() float64 { return float64(max(d.server.NumClients()-1, 0)) })
	if err := d.subscribe(ctx); err != nil {
		d.Close()
		return nil, fmt.Errorf("open the door for agents: %w", err)
	}
	return d, nil
}

func (d *Door) subscribe(ctx context.Context) (err error) {
	if d.inside, err = d.server.Connect(d.Log, nats.Token(d.secret)); err != nil {
		return err
	}
	d.closers = append(d.closers, d.inside.Close)
	offers := make(chan *nats.Msg, maxQueuedOffers)
	if _, err := d.inside.Conn.ChanSubscribe(schemas.SubjectOffer+".*.*", offers); err != nil {
		return err
	}
	go d.passOffers(ctx, offers)
	go d.watchQuorum(ctx)
	go d.announceNetworks(ctx)
	for _, route := range []struct {
		conn           *nats.Conn
		subject, queue string
		handle         nats.MsgHandler
	}{
		{d.inside.Conn, schemas.SubjectReport + ".*.*.*", "", d.enqueue(ctx, d.report)},
		{d.inside.Conn, schemas.SubjectUsage + ".*.*", "", d.enqueue(ctx, d.usage())},
		{d.inside.Conn, schemas.SubjectFetch + ".*.*", "", d.enqueue(ctx, d.fetch)},
		{d.inside.Conn, schemas.SubjectSecrets + ".*.*", "", d.enqueue(ctx, d.secrets)},
		{d.inside.Conn, schemas.SubjectNetwork + ".*.*", "", d.enqueue(ctx, d.network)},
		{d.inside.Conn, schemas.SubjectLease + ".*.*", "", d.askForLeases},
		{d.Bus.Conn, d.leaseInbox + ".>", "", d.passLeases},
		// A signal or probe that is lost is made up for by the next.
		{d.Bus.Conn, schemas.SubjectNode + ".*.*.*", "", d.signal},
		{d.Bus.Conn, bus.SubjectProbe, "doors", func(*nats.Msg) { _ = d.inside.Conn.Publish(probeSubject, nil) }},
	} {
		subscription, err := route.conn.QueueSubscribe(route.subject, route.queue, route.handle)
		if err != nil {
			return err
		}
		d.closers = append(d.closers, func() { _ = subscription.Unsubscribe() })
	}
	return d.inside.Conn.Flush()
}

// Close disconnects every agent.
func (d *Door) Close() {
	for _, closer := range slices.Backward(d.closers) {
		closer()
	}
}

// ServeHTTP carries one agent's connection, until either end closes it.
func (d *Door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if d.cutOff.Load() {
		http.Error(w, "this server is cut off from the others", http.StatusServiceUnavailable)
		return
	}
	outer, err := relay.Accept(w, r)
	if err != nil {
		return // Accept has answered
	}
	inner, err := d.server.InProcessConn()
	if err != nil {
		_ = outer.Close()
		return
	}
	client, err := d.greet(outer, inner, r.RemoteAddr)
	if err != nil {
		_, _ = outer.Close(), inner.Close()
		return
	}
	go carry(outer, inner)
	go func() {
		carry(inner, throttled{outer, rate.NewLimiter(bytesPerSecond, burstBytes)})
		d.sources.Delete(client)
	}()
}

var busyBuffers = sync.Pool{New: func() any { return new([busyBytes]byte) }}

// carry copies until either end fails.
func carry(to io.WriteCloser, from io.Reader) {
	defer func() { _ = to.Close() }()
	idle := make([]byte, idleBytes)
	var busy *[busyBytes]byte
	for buffer := idle; ; {
		n, err := from.Read(buffer)
		if n > 0 {
			if _, err := to.Write(buffer[:n]); err != nil {
				return
			}
		}
		switch {
		case err != nil:
			return
		case n == len(buffer) && busy == nil:
			busy, _ = busyBuffers.Get().(*[busyBytes]byte)
			buffer = busy[:]
		case n < len(buffer) && busy != nil:
			busyBuffers.Put(busy)
			buffer, busy = idle, nil
		}
	}
}

// throttled reads no faster than its limit, so that a flood waits on its sender's own link.
type throttled struct {
	io.Reader
	limit *rate.Limiter
}

func (t throttled) Read(data []byte) (int, error) {
	n, err := t.Reader.Read(data)
	time.Sleep(t.limit.ReserveN(time.Now(), n).Delay())
	return n, err
}
