// Package hub is the centre's end of the gateways. It compiles the config and sends it to them and to xDS clients,
// relays to tasks behind NAT, says when a stopping task is out of traffic, and orders certificates.
//
// It runs in every process that has the API. They share what their gateways report, and need no leader.
package hub

import (
	"context"
	"crypto/rand"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/keyring"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/gateway/link"
	"github.com/skerry-edge/skerry/services/gateway/xds"
)

const (
	// compileGap lets the records of a burst gather.
	compileGap         = 5 * time.Millisecond
	strangersPerSecond = 20
	retryWait          = 250 * time.Millisecond
)

// Centre is what a Hub needs of the API beside it.
type Centre interface {
	// Serving is closed once the log has been read.
	Serving() <-chan struct{}
	Intents() *intent.Writer
	// DialBack has a node open a stream, which lasts until it is closed or ctx ends.
	DialBack(ctx context.Context, node schemas.NodeID, open schemas.OpenStream) (*relay.Stream, error)
	// StoreSecret seals and applies one that is admitted.
	StoreSecret(ctx context.Context, by state.Token, secret schemas.Manifest) error
}

// Config is what a Hub needs.
type Config struct {
	Bus *bus.Bus
	// View is kept running by the caller.
	View      *eventlog.View
	Keys      *keyring.Ring
	Authority *identity.Authority
	Clusters  relay.Clusters
	Log       *slog.Logger
	Metrics   prometheus.Registerer
}

// Hub serves nothing until Run has caught up with the log.
type Hub struct {
	Config
	// name tells this process from the others.
	name   string
	centre Centre
	// running is set once the first config is made.
	running atomic.Pointer[context.Context]
	envoys  *xds.Server
	reports *reports
	tunnels tunnels
	guests  guests
	// strangers bounds the work done for those who have shown no valid token.
	strangers *rate.Limiter
	// work wakes the compiling loop, release the one that ends departures, order the one for certificates, and xdsNews the one that passes on what xDS clients say.
	work, release, order, xdsNews wake.Signal

	// compiling is held, before the view's lock, to use the compiler. The view's watcher has it by the view's own.
	compiling    sync.Mutex
	compiler     *routing.Compiler
	certificates certificates
	// secretsChanged is set by the watcher.
	secretsChanged atomic.Bool
	latest         atomic.Pointer[edition]
}

// New returns a Hub that has not started.
func New(config Config) (*Hub, error) {
	probeKey, err := config.Authority.Derive("skerry: the probes of gateways")
	h := &Hub{Config: config, name: rand.Text(), compiler: routing.NewCompiler(probeKey), work: wake.New(), release: wake.New(), order: wake.New(), xdsNews: wake.New()}
	h.reports, h.strangers = newReports(h.release), rate.NewLimiter(strangersPerSecond, strangersPerSecond)
	h.tunnels.byNode, h.tunnels.relayed = map[schemas.NodeID]*tunnel{}, map[string]int{}
	h.envoys = xds.New(xds.Config{Admit: h.admitEnvoy, Changed: h.xdsNews.Send, Log: config.Log, Metrics: config.Metrics})
	return h, err
}

// Register adds the routes that gateways and xDS clients dial.
func (h *Hub) Register(mux *http.ServeMux) {
	mux.HandleFunc("GET "+link.Path, h.serveLink)
	mux.Handle("POST "+xds.Path, h.envoys)
}

// Run serves until ctx ends.
func (h *Hub) Run(ctx context.Context, centre Centre) error {
	h.centre = centre
	select {
	case <-centre.Serving():
	case <-ctx.Done():
		return ctx.Err()
	}
	defer h.View.Watch(h.note)()
	subscription, err := h.Bus.Conn.Subscribe(bus.SubjectGateways, h.reports.hear)
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	for _, err := h.Current(ctx); err != nil; _, err = h.Current(ctx) {
		if h.Log.Debug("cannot make the gateways' config yet", "error", err); !wake.Sleep(ctx, retryWait) {
			return ctx.Err()
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	h.running.Store(&ctx)
	for _, loop := range []func(context.Context){h.keepCompiled, h.keepReleasing, h.keepCertified, h.passEnvoyReports} {
		group.Go(func() error {
			loop(ctx)
			return ctx.Err()
		})
	}
	return group.Wait()
}

func (h *Hub) note(s *state.State, applied []state.Applied) {
	if h.compiler.Note(s, applied) {
		h.work.Send()
	}
	for i := range applied {
		switch e := applied[i].Event; {
		case e.Type == schemas.EventTokenRevoked:
			h.guests.turnOut(e.TokenHash)
		case e.Type == schemas.EventGatewayRemoved:
			h.guests.remove(e.Site + "/" + e.Name)
		case e.Object != nil && e.App == "":
			h.secretsChanged.Store(true)
			h.work.Send()
			h.order.Send()
		}
	}
}

func (h *Hub) keepCompiled(ctx context.Context) {
	for wait := latencyEvery; h.work.Wait(ctx, wait); wake.Sleep(ctx, compileGap) {
		wait = latencyEvery
		if _, err := h.compile(ctx); err != nil && ctx.Err() == nil {
			h.Log.Warn("cannot read a certificate; gateways keep the one that they have", "error", err)
			wait = time.Second
		}
		h.release.Send()
	}
}
