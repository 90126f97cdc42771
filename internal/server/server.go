// Package server wires the services into a process: a centre, part of one, or a whole fleet for development.
package server

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/services/gateway"
)

const readyPoll = 20 * time.Millisecond

// errRestart ends a life, so that the next begins.
var errRestart = errors.New("starting afresh")

// Server is a running process of a centre. It starts everything afresh, as a
// new life, when its log is replaced, moves into a cluster, or has met a full disk.
type Server struct {
	// URL is where programs on this machine reach it.
	URL string
	// Admin is what was written to the settings file at the start. It is zero without the api service.
	Admin client.Config
	// NoSQL says why there is no Postgres, or is nil.
	NoSQL error
	// Gateway is the centre's own, or nil.
	Gateway *gateway.Gateway

	life  atomic.Pointer[life]
	group *errgroup.Group
	// running ends when the server stops.
	running context.Context
	unlock  func()
	// alsoReady is a further condition of readiness.
	alsoReady func() error
	// awaitsGateway is set until the centre's own has a config.
	awaitsGateway  atomic.Bool
	gatewayMetrics *prometheus.Registry
}

// Start opens what a server needs, and leaves it running until ctx ends. It does not wait for an external NATS or Postgres.
func Start(ctx context.Context, config Config) (*Server, error) {
	return start(ctx, config, func() error { return nil })
}

func start(ctx context.Context, config Config, alsoReady func() error) (_ *Server, err error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	s := &Server{alsoReady: alsoReady, unlock: func() {}, gatewayMetrics: prometheus.NewRegistry()}
	if config.runs(API) {
		if s.unlock, err = atomicfile.LockDir(config.DataDir); err != nil {
			return nil, err
		}
	}
	s.awaitsGateway.Store(config.hasGateway())
	s.group, s.running = errgroup.WithContext(ctx)
	first, err := s.begin(config, false)
	if err != nil {
		s.unlock()
		return nil, err
	}
	s.URL, s.Admin, s.NoSQL, config.Listen = first.url, first.admin, first.noSQL, first.address
	s.group.Go(func() error { return s.relive(config) })
	if !config.hasGateway() {
		return s, nil
	}
	if err := s.openGateway(first); err != nil {
		s.group.Go(func() error { return err })
		return nil, cmp.Or(s.Wait(), err)
	}
	s.group.Go(func() error { return s.Gateway.Run(s.running) })
	go s.awaitGateway()
	return s, nil
}

func (s *Server) relive(config Config) error {
	for {
		err := s.life.Load().wait()
		damaged := errors.Is(err, eventlog.ErrDamaged)
		switch {
		case s.running.Err() != nil:
			return s.running.Err()
		case damaged && !config.Salvage:
			return errors.Join(err, errors.New("put a backup in its place with skerry restore --data-dir, or go on from what is sound with skerry server --salvage"))
		case !damaged && !errors.Is(err, errRestart) && !errors.Is(err, bus.ErrReplaced) && !errors.Is(err, eventlog.ErrArchived):
			return err
		}
		config.Log.Warn("restarting; tasks keep running", "cause", err)
		if _, err := s.begin(config, damaged); err != nil {
			return err
		}
		config.Salvage = config.Salvage && !damaged
	}
}

// Wait returns once the server has stopped: with nil if its context ended, and else with the cause.
func (s *Server) Wait() error {
	defer s.unlock()
	if err := s.group.Wait(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// Ready returns nil while the server can be used. Once Postgres has been tried, it plays no part.
func (s *Server) Ready(ctx context.Context) error {
	if err := s.life.Load().ready(ctx); err != nil {
		return err
	}
	if s.awaitsGateway.Load() {
		return errors.New("waiting for the gateway")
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
