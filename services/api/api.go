// Package api serves the HTTP API, and the routes that agents dial.
//
// It answers from a fold of the log, once that has reached the log's end,
// and never waits for an agent or for Postgres except to show what only they hold.
package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/door"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/feed"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/keyring"
	"github.com/skerry-edge/skerry/internal/postgres"
	"github.com/skerry-edge/skerry/internal/registry"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
	"golang.org/x/time/rate"
)

const (
	// readTimeout bounds a request's wait for NATS.
	readTimeout = 10 * time.Second
	retryWait   = 250 * time.Millisecond
)

var (
	errStarting = errors.New("the server is starting, and has not yet read its log")
	// errFarEnough ends the reading of a stream.
	errFarEnough = errors.New("no more is wanted")
)

// Config is what the API needs.
type Config struct {
	Bus *bus.Bus
	// View is kept running by the caller.
	View *eventlog.View
	Feed *feed.Feed
	// Self is this server. Its URLs go into tokens.
	Self       schemas.Server
	URLs       []string
	Authority  *identity.Authority
	Keys       *keyring.Ring
	Registries *registry.Client
	// Keeper has what needs the server's disk.
	Keeper  Keeper
	Traffic Traffic
	Tunnels Tunnels
	// RequestsPerSecond bounds those of each token.
	RequestsPerSecond int
	// Backlogged is as in door.Config.
	Backlogged func() bool
	// Tokens are made valid at the start, by their secrets.
	Tokens map[string]schemas.TokenRequest
	// SQL is nil if there is no Postgres, for the reason in NoSQL.
	SQL     *postgres.Reader
	NoSQL   error
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Keeper archives and restores the log.
type Keeper interface {
	Archive(ctx context.Context, actor string) (schemas.Archived, error)
	// Restore checks a backup, and has the server start again with it.
	Restore(ctx context.Context, backup io.Reader, actor string) (schemas.Restored, error)
	// Checkup describes the server's machine, and says why it has no Postgres, if it has none.
	Checkup() schemas.Checkup
}

// Server is the API. It answers 503 until Run has read the log.
type Server struct {
	config  Config
	view    *eventlog.View
	past    *past
	intents *intent.Writer
	relays  relay.Hub
	callers callers
	// providers has the verifier of each issuer and client, as providerKey and *oidc.IDTokenVerifier.
	providers sync.Map
	// strangers bounds the work done for those who have shown no valid token.
	strangers, signIns *rate.Limiter
	// copies has a token for each copy of the fleet that is being worked on.
	copies                      chan struct{}
	copying, querying, applying turns
	routes                      atomic.Pointer[http.ServeMux]
	serving                     chan struct{}
	// changes has the operations that take an idempotency key, by ID. It is filled with routes.
	changes map[string]*huma.Operation
	// latest is the position of the last event in the view.
	latest atomic.Pointer[schemas.Position]
	// steering has the indexes of the last explanation, as a large TrafficMap takes a while.
	steering atomic.Pointer[routing.Steering]
}

// New returns a server that has not started.
func New(config Config) *Server {
	view := config.View
	s := &Server{config: config, view: view, intents: intent.NewWriter(view), copies: make(chan struct{}, maxCopies), serving: make(chan struct{})}
	s.callers.byActor, s.strangers = map[string]*caller{}, rate.NewLimiter(strangersPerSecond, strangersPerSecond)
	s.signIns = rate.NewLimiter(strangersPerSecond, strangersPerSecond)
	s.changes = map[string]*huma.Operation{}
	s.past = newPast(view.Log())
	view.Watch(s.callers.turnOut)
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
	group.Go(func() error { return s.past.Run(ctx) })
	group.Go(func() error {
		for err := s.prepareLog(ctx); err != nil; err = s.prepareLog(ctx) {
			if !wake.Sleep(ctx, retryWait) {
				return ctx.Err()
			}
			s.config.Log.Debug("waiting for the log", "error", err)
		}
		agents, err := door.Open(ctx, door.Config{Bus: s.config.Bus, View: s.view, Keys: s.config.Keys, Name: s.config.Self.Name, Backlogged: s.config.Backlogged, Log: s.config.Log, Metrics: s.config.Metrics})
		if err != nil {
			return err
		}
		defer agents.Close()
		group.Go(func() error { return s.config.Keys.Sweep(ctx, s.view) })
		if s.config.Metrics != nil {
			s.config.Metrics.MustRegister(&fleetCollector{view: s.view})
		}
		s.routes.Store(s.withPrograms(ctx, s.newRoutes(agents)))
		close(s.serving)
		<-ctx.Done()
		return ctx.Err()
	})
	return group.Wait()
}

// Serving is closed once the server has read its log.
func (s *Server) Serving() <-chan struct{} { return s.serving }

// Intents is the server's writer.
func (s *Server) Intents() *intent.Writer { return s.intents }

func (s *Server) prepareLog(ctx context.Context) error {
	if err := s.intents.Found(ctx); err != nil {
		return err
	}
	for secret, request := range s.config.Tokens {
		token, err := s.intents.AddToken(ctx, intent.Server, secret, request, nil)
		if err != nil {
			return err
		}
		if token.Revoked {
			s.config.Log.Warn("the " + token.Role + " token in this server's file was revoked; for a new one, delete the file and restart")
		}
	}
	return nil
}

// Ready returns nil while requests can be answered.
func (s *Server) Ready(ctx context.Context) error {
	if s.routes.Load() == nil {
		return errStarting
	}
	return s.view.Sync(ctx)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w = forReconnecting(w, r)
	routes := s.routes.Load()
	if routes == nil {
		w.Header().Set("Retry-After", "1")
		writeProblem(w, http.StatusServiceUnavailable, errStarting.Error()+"; try again in a moment")
		return
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	routes.ServeHTTP(w, rooted(r))
}

// read answers from a state that holds everything acknowledged so far, or from that of the moment which the request names.
func read[T any](ctx context.Context, s *Server, answer func(*state.State) (T, error)) (result T, err error) {
	if at := asOf(ctx); at != nil {
		return readPast(ctx, s, at, answer)
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if err := s.view.Sync(ctx); err != nil {
		return result, unanswered(err)
	}
	s.view.Read(func(st *state.State) { result, err = answer(st) })
	return result, err
}

// unanswered is the error of a read that NATS has failed.
func unanswered(cause error) error {
	return fmt.Errorf("%w (running tasks are unaffected): %w", intent.ErrNoLog, cause)
}

var faultStatus = map[intent.Fault]int{
	intent.Invalid:   http.StatusUnprocessableEntity,
	intent.NotFound:  http.StatusNotFound,
	intent.Conflict:  http.StatusConflict,
	intent.Forbidden: http.StatusForbidden,
	intent.Later:     http.StatusServiceUnavailable,
	intent.Full:      http.StatusInsufficientStorage,
}

// statusOf is that of an error. What is not the caller's fault is that of something that the centre relies on.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*intent.Refusal](err); ok {
		return faultStatus[refusal.Fault]
	} else if _, ok := errors.AsType[*postgres.QueryError](err); ok {
		return http.StatusUnprocessableEntity
	} else if errors.Is(err, feed.ErrGone) {
		return http.StatusGone
	}
	return http.StatusServiceUnavailable
}

// problem asks for a request again if a cluster may be electing a leader.
func (s *Server) problem(err error) error {
	problem := huma.NewError(statusOf(err), err.Error())
	if errors.Is(err, intent.ErrNoLog) && s.config.Bus.Clustered() {
		return huma.ErrorWithHeaders(problem, http.Header{"Retry-After": {"1"}})
	}
	return problem
}
