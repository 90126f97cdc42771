// Package server wires the services into a process: a centre, part of one, or a whole fleet for development.
package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/health"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/postgres"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/services/api"
	"github.com/skerry-edge/skerry/services/ingest"
	"github.com/skerry-edge/skerry/services/labeller"
	"github.com/skerry-edge/skerry/services/placement"
	"github.com/skerry-edge/skerry/services/reconciler"
)

const (
	natsRetry = 250 * time.Millisecond
	readyPoll = 20 * time.Millisecond
)

// Server is a running process of a centre.
type Server struct {
	// URL is where programs on this machine reach it.
	URL string
	// Admin is what was written to the settings file. It is zero without the api service.
	Admin client.Config
	// NoSQL says why there is no Postgres, or is nil.
	NoSQL error

	config Config
	bus    *bus.Bus
	// view is shared by the services that only ever read it briefly.
	view    *eventlog.View
	api     *api.Server
	metrics *prometheus.Registry
	group   *errgroup.Group
	// running ends when any part fails.
	running context.Context // ends when the server stops
	closers []func()

	streamsMade, postgresTried atomic.Bool
	// alsoReady is a further condition of readiness.
	alsoReady func() error
}

// Start opens what a server needs, and leaves it running until ctx ends. It does not wait for an external NATS or Postgres.
func Start(ctx context.Context, config Config) (*Server, error) {
	return start(ctx, config, func() error { return nil })
}

func start(ctx context.Context, config Config, alsoReady func() error) (*Server, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	s := &Server{config: config, metrics: health.NewRegistry(), alsoReady: alsoReady}
	s.group, s.running = errgroup.WithContext(ctx)
	if err := s.open(s.running); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// Wait returns once the server has stopped: with nil if its context ended, and else with the cause.
func (s *Server) Wait() error {
	defer s.close()
	if err := s.group.Wait(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (s *Server) close() {
	for i := len(s.closers) - 1; i >= 0; i-- {
		s.closers[i]()
	}
}

func (s *Server) open(ctx context.Context) error {
	c := &s.config
	if c.runs(API) {
		unlock, err := atomicfile.LockDir(c.DataDir)
		if err != nil {
			return err
		}
		s.closers = append(s.closers, unlock)
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", c.Listen)
	if err != nil {
		return fmt.Errorf("--listen: %w; stop what is using that address, or choose another", err)
	}
	s.closers = append(s.closers, func() { _ = listener.Close() })
	local, urls := addresses(listener.Addr(), c.Advertise)
	s.URL = local

	var authority *identity.Authority
	if c.runs(API) {
		authority, err = identity.OpenAuthority(c.DataDir)
	} else {
		authority, err = identity.TransientAuthority()
	}
	if err != nil {
		return err
	}
	certificate, err := authority.ServerCertificate(hostsOf(append([]string{local, "https://localhost"}, urls...)))
	if err != nil {
		return err
	}
	if err := s.openBus(); err != nil {
		return err
	}
	database, err := s.openPostgres(ctx)
	if err != nil {
		return err
	}

	mux := http.NewServeMux()
	health.Register(mux, s.metrics, s.Ready)
	if c.runs(API) {
		if err := s.openAPI(identity.Token{URLs: urls, Pin: authority.Pin()}, database); err != nil {
			return err
		}
		mux.Handle("/", s.api)
	}
	s.group.Go(func() error { return serve(ctx, listener, certificate, mux, c.Log) })
	s.group.Go(func() error { return s.runServices(ctx, database) })
	return nil
}

func (s *Server) openBus() (err error) {
	log := s.config.Log
	if s.config.NATS != "" {
		s.bus, err = bus.Connect(s.config.NATS, log)
	} else {
		var embedded *bus.Embedded
		if embedded, err = bus.Embed(filepath.Join(s.config.DataDir, "nats"), log); err != nil {
			return err
		}
		s.closers = append(s.closers, embedded.Close)
		s.bus, err = embedded.Connect(log)
	}
	if err == nil {
		s.closers, s.view = append(s.closers, s.bus.Close), eventlog.NewView(eventlog.New(s.bus))
	}
	return err
}

// openPostgres returns a URL, or none. A private server that does not start costs only SQL.
func (s *Server) openPostgres(ctx context.Context) (string, error) {
	switch c := &s.config; {
	case c.Postgres == NoPostgres:
		s.NoSQL = errors.New("the server runs with --postgres " + NoPostgres)
	case c.Postgres != "":
		return c.Postgres, nil
	case !c.runs(API) || !c.runs(Ingest):
		s.NoSQL = errors.New("api and ingest run apart, so give both the same --postgres URL")
	default:
		private, err := postgres.StartPrivate(ctx, filepath.Join(c.DataDir, "postgres"), c.Log)
		if err == nil {
			s.closers = append(s.closers, private.Close)
			return private.URL(), nil
		}
		if s.NoSQL = err; ctx.Err() == nil && !errors.Is(err, postgres.ErrNotInstalled) {
			c.Log.Error("going on without SQL", "error", err)
		}
	}
	return "", ctx.Err()
}

func (s *Server) openAPI(template identity.Token, database string) error {
	tokens, err := s.writeTokens(template)
	if err != nil {
		return err
	}
	config := api.Config{Bus: s.bus, View: s.view, URLs: template.URLs, Pin: template.Pin, Tokens: tokens, NoSQL: s.NoSQL, Log: s.config.Log, Metrics: s.metrics}
	if database != "" {
		if config.SQL, err = postgres.NewReader(database); err != nil {
			return err
		}
		s.closers = append(s.closers, config.SQL.Close)
	}
	s.api = api.New(config)
	return nil
}

func (s *Server) runServices(ctx context.Context, database string) error {
	c := &s.config
	for attempt := 1; ; attempt++ {
		err := s.bus.EnsureStreams(ctx)
		if err == nil {
			break
		}
		if attempt == int(time.Second/natsRetry) {
			c.Log.Warn("waiting for NATS", "error", err)
		}
		if !wake.Sleep(ctx, natsRetry) {
			return ctx.Err()
		}
	}
	s.postgresTried.Store(database == "" || !c.runs(Ingest))
	s.streamsMade.Store(true)
	services := map[string]func() error{
		API: func() error { return s.api.Run(ctx) },
		Placement: func() error {
			return placement.Run(ctx, placement.Config{Bus: s.bus, Events: s.view.Log(), Log: c.Log, Metrics: s.metrics})
		},
		Reconciler: func() error {
			return reconciler.Run(ctx, reconciler.Config{Bus: s.bus, View: s.view, Timings: c.timings(), Log: c.Log, Metrics: s.metrics})
		},
		Ingest: func() error {
			tried := func() { s.postgresTried.Store(true) }
			return ingest.Run(ctx, ingest.Config{Bus: s.bus, View: s.view, Postgres: database, Tried: tried, Log: c.Log, Metrics: s.metrics})
		},
		Labeller: func() error { return labeller.Run(ctx, labeller.Config{View: s.view, Log: c.Log}) },
	}
	if slices.ContainsFunc(c.Services, func(service string) bool { return service != Placement }) {
		s.group.Go(func() error { return s.view.Run(ctx) })
	}
	for name, run := range services {
		if c.runs(name) {
			s.group.Go(run)
		}
	}
	return nil
}

// Ready returns nil while the server can be used. Once Postgres has been tried, it plays no part.
func (s *Server) Ready(ctx context.Context) error {
	switch {
	case !s.streamsMade.Load() || !s.bus.Conn.IsConnected():
		return errors.New("waiting for NATS")
	case !s.postgresTried.Load():
		return errors.New("setting up Postgres")
	case s.api != nil:
		if err := s.api.Ready(ctx); err != nil {
			return err
		}
	}
	return s.alsoReady()
}

// AwaitReady returns true once the server is ready, and false if it stops first.
func (s *Server) AwaitReady() bool {
	for s.Ready(s.running) != nil {
		if !wake.Sleep(s.running, readyPoll) {
			return false
		}
	}
	return true
}
