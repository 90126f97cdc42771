// Package api serves the HTTP API, and the routes that agents dial.
//
// It answers from a fold of the log, once that has reached the log's end,
// and never waits for an agent or for Postgres except to show what only they hold.
package api

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/door"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/postgres"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// readTimeout bounds a request's wait for NATS.
	readTimeout = 10 * time.Second
	retryWait   = 250 * time.Millisecond
)

var errStarting = errors.New("the server is starting, and has not yet read its log")

// Config is what the API needs.
type Config struct {
	Bus *bus.Bus
	// View is kept running by the caller.
	View *eventlog.View
	// URLs and Pin go into tokens.
	URLs []string
	Pin  string
	// Tokens are made valid at the start, by their secrets.
	Tokens map[string]schemas.TokenRequest
	// SQL is nil if there is no Postgres, for the reason in NoSQL.
	SQL     *postgres.Reader
	NoSQL   error
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Server is the API. It answers 503 until Run has read the log.
type Server struct {
	config  Config
	view    *eventlog.View
	intents *intent.Writer
	relays  relay.Hub
	// copies has a token for each copy of the fleet that is being worked on.
	copies chan struct{}
	routes atomic.Pointer[http.ServeMux]
	// latest is the position of the last event in the view.
	latest atomic.Pointer[schemas.Position]
}

// New returns a server that has not started.
func New(config Config) *Server {
	view := config.View
	s := &Server{config: config, view: view, intents: intent.NewWriter(view), copies: make(chan struct{}, maxCopies)}
	s.latest.Store(&schemas.Position{})
	view.Watch(func(_ *state.State, applied []state.Applied) {
		if len(applied) > 0 {
			s.latest.Store(new(applied[len(applied)-1].Position))
		}
	})
	return s
}

// Run serves until ctx ends.
func (s *Server) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.intents.Run(ctx) })
	group.Go(func() error {
		for err := s.prepareLog(ctx); err != nil; err = s.prepareLog(ctx) {
			if !wake.Sleep(ctx, retryWait) {
				return ctx.Err()
			}
			s.config.Log.Debug("waiting for the log", "error", err)
		}
		agents, err := door.Open(ctx, door.Config{Bus: s.config.Bus, View: s.view, Log: s.config.Log, Metrics: s.config.Metrics})
		if err != nil {
			return err
		}
		defer agents.Close()
		if s.config.Metrics != nil {
			s.config.Metrics.MustRegister(fleetCollector{s.view})
		}
		s.routes.Store(s.newRoutes(agents))
		<-ctx.Done()
		return ctx.Err()
	})
	return group.Wait()
}

func (s *Server) prepareLog(ctx context.Context) error {
	err := s.intents.Found(ctx)
	for secret, request := range s.config.Tokens {
		if err == nil {
			_, err = s.intents.AddToken(ctx, intent.Server, secret, request)
		}
	}
	return err
}

// Ready returns nil while requests can be answered.
func (s *Server) Ready(ctx context.Context) error {
	if s.routes.Load() == nil {
		return errStarting
	}
	return s.view.Sync(ctx)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	routes := s.routes.Load()
	if routes == nil {
		writeProblem(w, http.StatusServiceUnavailable, errStarting.Error()+"; try again in a moment")
		return
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	routes.ServeHTTP(w, r)
}

// read answers from a state that holds everything acknowledged so far.
func read[T any](ctx context.Context, s *Server, answer func(*state.State) (T, error)) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if err := s.view.Sync(ctx); err != nil {
		return result, fmt.Errorf("the log is out of reach (running tasks are unaffected): %w", err)
	}
	s.view.Read(func(st *state.State) { result, err = answer(st) })
	return result, err
}

var faultStatus = map[intent.Fault]int{
	intent.Invalid:   http.StatusUnprocessableEntity,
	intent.NotFound:  http.StatusNotFound,
	intent.Conflict:  http.StatusConflict,
	intent.Forbidden: http.StatusForbidden,
}

// problem gives an error its status. What is not the caller's fault is that of something that the centre relies on.
func problem(err error) huma.StatusError {
	status := http.StatusServiceUnavailable
	if refusal, ok := errors.AsType[*intent.Refusal](err); ok {
		status = faultStatus[refusal.Fault]
	} else if _, ok := errors.AsType[*postgres.QueryError](err); ok {
		status = http.StatusUnprocessableEntity
	}
	return huma.NewError(status, err.Error())
}
