package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/feed"
	"github.com/skerry-edge/skerry/internal/health"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/keyring"
	"github.com/skerry-edge/skerry/internal/postgres"
	"github.com/skerry-edge/skerry/internal/registry"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/api"
	"github.com/skerry-edge/skerry/services/gateway/hub"
	"github.com/skerry-edge/skerry/services/gitops"
	"github.com/skerry-edge/skerry/services/ingest"
	"github.com/skerry-edge/skerry/services/labeller"
	"github.com/skerry-edge/skerry/services/placement"
	"github.com/skerry-edge/skerry/services/reconciler"
	"github.com/skerry-edge/skerry/services/tunnel"
	"github.com/skerry-edge/skerry/services/webhooks"
)

const (
	natsRetry = 250 * time.Millisecond
	// gitDir is where commits are fetched to.
	gitDir = "git"
)

// life is a server from one start to the next.
type life struct {
	Config
	// address is the one that it listens on, url how this machine reaches that, and urls how others do.
	address, url string
	urls         []string
	admin        client.Config
	gatewayToken string
	noSQL        error
	place        place
	authority    *identity.Authority
	// staged is a log that is to be loaded, or nil.
	staged *staged

	// embedded is nil with an external NATS.
	embedded *bus.Embedded
	bus      *bus.Bus
	// view is shared by the services that only ever read it briefly.
	view    *eventlog.View
	feed    *feed.Feed
	api     *api.Server
	hub     *hub.Hub
	git     *gitops.Service
	tunnels *tunnel.Hub
	keys    *keyring.Ring
	metrics *prometheus.Registry
	group   *errgroup.Group
	running context.Context
	closers []func()
	// keeping is held while the log is archived or a backup is staged.
	keeping sync.Mutex

	streamsMade, replicated, postgresTried atomic.Bool
}

func (s *Server) begin(config Config, salvage bool) (*life, error) {
	l := &life{Config: config, metrics: health.NewRegistry()}
	l.Salvage = salvage
	l.group, l.running = errgroup.WithContext(s.running)
	run, err := l.open(l.running, s.gatewayMetrics, s.Ready)
	if err != nil {
		l.close()
		return nil, err
	}
	s.life.Store(l)
	run()
	return l, nil
}

func (l *life) wait() error {
	defer l.close()
	return l.group.Wait()
}

func (l *life) close() {
	for _, closer := range slices.Backward(l.closers) {
		closer()
	}
}

// open returns what sets the life going.
func (l *life) open(ctx context.Context, gatewayMetrics prometheus.Gatherer, ready func(context.Context) error) (run func(), err error) {
	listener, err := (&net.ListenConfig{KeepAliveConfig: keepAlive}).Listen(ctx, "tcp", l.Listen)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w; stop what is using that address, or choose another", err)
	}
	l.closers = append(l.closers, func() { _ = listener.Close() })
	l.address = listener.Addr().String()
	l.url, l.urls = addresses(listener.Addr(), l.Advertise)

	if !l.runs(API) {
		l.authority, err = identity.TransientAuthority()
	} else if err = clearTheWay(l.DataDir); err == nil {
		if err = l.findPlace(ctx); err == nil {
			err = l.openKeys()
		}
	}
	if err != nil {
		return nil, err
	}
	certificate, err := l.authority.ServerCertificate(append(hostsOf(append([]string{l.url, "https://localhost"}, l.urls...)), "*"+schemas.ClusterDomain))
	if err != nil {
		return nil, err
	}
	// After a crash, each has its store to check.
	var opening errgroup.Group
	opening.Go(func() error { return l.openBus(ctx, certificate) })
	database, private := l.openPostgres(ctx)
	err = opening.Wait()
	if private != nil {
		l.closers = append(l.closers, private.Close)
	}
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}

	mux := http.NewServeMux()
	health.Register(mux, l.metrics, ready)
	agents, handler := newGate(), l.showingLocally(gatewayMetrics, mux)
	if l.runs(API) {
		if err := l.openAPI(database, agents); err != nil {
			return nil, err
		}
		mux.Handle("/", l.api)
		l.hub.Register(mux)
		l.git.Register(mux)
		handler = l.tunnels.Before(handler)
	}
	return func() {
		l.group.Go(func() error {
			return serve(ctx, listener, certificate, agents, handler, l.Log)
		})
		if l.runs(API) {
			l.group.Go(func() error { return agents.run(ctx, l.api.Serving()) })
		}
		l.group.Go(func() error { return l.runServices(ctx, database) })
	}, nil
}

func (l *life) openBus(ctx context.Context, certificate tls.Certificate) (err error) {
	if l.NATS != "" {
		l.bus, err = bus.Connect(l.NATS, l.Log)
	} else if l.embedded, err = l.embed(ctx, certificate); err == nil {
		l.closers = append(l.closers, l.embedded.Close)
		l.bus, err = l.embedded.Connect(l.Log)
	}
	if err != nil {
		return err
	}
	// The other two of a cluster carry on without a server whose disk is full.
	if l.bus.Joining = l.place.Clustered; l.embedded != nil && !l.place.Clustered {
		l.bus.Free = l.free
	}
	l.closers, l.view = append(l.closers, l.bus.Close), eventlog.NewView(eventlog.New(l.bus))
	if l.place.Clustered {
		return l.view.Witness(l.place.Self.Name)
	}
	return nil
}

// openPostgres returns a URL, or none. A private server that does not start costs only SQL.
func (l *life) openPostgres(ctx context.Context) (string, *postgres.Private) {
	switch {
	case l.Postgres == NoPostgres:
		l.noSQL = errors.New("the server runs with --postgres " + NoPostgres)
	case l.Postgres != "":
		return l.Postgres, nil
	case !l.runs(API) || !l.runs(Ingest):
		l.noSQL = errors.New("api and ingest run apart, so give both the same --postgres URL")
	default:
		private, err := postgres.StartPrivate(ctx, l.path("postgres"), l.Log)
		if err == nil {
			return private.URL(), private
		}
		if l.noSQL = err; ctx.Err() == nil && !errors.Is(err, postgres.ErrNotInstalled) {
			l.Log.Error("going on without SQL", "error", err)
		}
	}
	return "", nil
}

func (l *life) openAPI(database string, agents *gate) error {
	tokens, err := l.writeTokens()
	if err != nil {
		return err
	}
	if l.keys, err = keyring.New(l.bus, l.authority); err != nil {
		return err
	}
	l.tunnels, err = tunnel.New(tunnel.Config{Bus: l.bus, View: l.view, Authority: l.authority, URLs: l.urls, Log: l.Log, Metrics: l.metrics})
	if err != nil {
		return err
	}
	l.hub, err = hub.New(hub.Config{Bus: l.bus, View: l.view, Keys: l.keys, Authority: l.authority, Clusters: l.tunnels, Log: l.Log, Metrics: l.metrics})
	if err != nil {
		return err
	}
	l.git = gitops.New(gitops.Config{Bus: l.bus, View: l.view, Keys: l.keys, Dir: l.path(gitDir), Log: l.Log})
	l.feed = feed.New(l.view)
	config := api.Config{
		Bus: l.bus, View: l.view, Feed: l.feed, Self: l.place.Self, URLs: l.urls, Authority: l.authority, Keeper: l, Traffic: l.hub, Tunnels: l.tunnels, RequestsPerSecond: l.RequestsPerSecond,
		Keys: l.keys, Registries: registry.New(l.Registries), Backlogged: agents.backlogged, Tokens: tokens, NoSQL: l.noSQL, Log: l.Log, Metrics: l.metrics,
	}
	if database != "" {
		if config.SQL, err = postgres.NewReader(database); err != nil {
			return err
		}
		l.closers = append(l.closers, config.SQL.Close)
	}
	l.api = api.New(config)
	return nil
}

// persist tries something that needs NATS until it works, or fails for a damaged log.
func (l *life) persist(ctx context.Context, try func(context.Context) error) error {
	for attempt := 1; ; attempt++ {
		err := try(ctx)
		if err == nil || errors.Is(err, eventlog.ErrDamaged) {
			return err
		}
		if attempt == int(time.Second/natsRetry) {
			l.Log.Warn("waiting for NATS", "error", err)
		}
		if !wake.Sleep(ctx, natsRetry) {
			return ctx.Err()
		}
	}
}

func (l *life) runServices(ctx context.Context, database string) error {
	steps := []func(context.Context) error{l.bus.EnsureStreams}
	if l.runs(API) {
		steps = []func(context.Context) error{l.salvage, l.load, l.bus.EnsureStreams, l.guardEnd}
	}
	for _, step := range steps {
		if err := l.persist(ctx, step); err != nil {
			return err
		}
	}
	l.postgresTried.Store(database == "" || !l.runs(Ingest))
	l.streamsMade.Store(true)
	services := map[string]func() error{
		API: func() error {
			l.group.Go(func() error { return l.tend(ctx) })
			l.group.Go(func() error { return l.watchReplicas(ctx) })
			l.group.Go(func() error { return l.bus.Mend(ctx, l.view.Sync) })
			l.group.Go(func() error { return l.boundLog(ctx) })
			l.group.Go(func() error { return l.hub.Run(ctx, l.api) })
			l.group.Go(func() error { return l.git.Run(ctx, l.api) })
			l.group.Go(func() error {
				return webhooks.Run(ctx, webhooks.Config{Bus: l.bus, View: l.view, Feed: l.feed, Keys: l.keys, Log: l.Log})
			})
			l.group.Go(func() error { return l.tunnels.Run(ctx, l.api) })
			l.group.Go(func() error { return l.keepClusters(ctx) })
			return l.api.Run(ctx)
		},
		Placement: func() error {
			return placement.Run(ctx, placement.Config{Bus: l.bus, Events: l.view.Log(), Log: l.Log, Metrics: l.metrics})
		},
		Reconciler: func() error {
			return reconciler.Run(ctx, reconciler.Config{Bus: l.bus, View: l.view, Timings: l.timings(), KeyLife: l.KeyLife, Log: l.Log, Metrics: l.metrics})
		},
		Ingest: func() error {
			tried := func() { l.postgresTried.Store(true) }
			return ingest.Run(ctx, ingest.Config{Bus: l.bus, View: l.view, Postgres: database, History: l.History, Samples: l.SampleHistory, Tried: tried, Log: l.Log, Metrics: l.metrics})
		},
		Labeller: func() error { return labeller.Run(ctx, labeller.Config{View: l.view, Log: l.Log}) },
	}
	if slices.ContainsFunc(l.Services, func(service string) bool { return service != Placement }) {
		l.group.Go(func() error { return l.view.Run(ctx) })
	}
	for name, run := range services {
		if l.runs(name) {
			l.group.Go(run)
		}
	}
	return nil
}

func (l *life) ready(ctx context.Context) error {
	switch {
	case l.running.Err() != nil:
		return errRestart
	case !l.streamsMade.Load() && l.place.Clustered:
		return errors.New("waiting for the other servers")
	case !l.streamsMade.Load() || !l.bus.Conn.IsConnected():
		return errors.New("waiting for NATS")
	case l.place.Clustered && !l.replicated.Load():
		return errors.New("catching up with the other servers")
	case !l.postgresTried.Load():
		return errors.New("setting up Postgres")
	case l.api != nil:
		return l.api.Ready(ctx)
	}
	return nil
}
