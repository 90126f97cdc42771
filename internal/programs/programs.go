// Package programs serves NATS to the programs of tenants and operators: their part of the feed by JetStream, and intents.
//
// It is no NATS server. It speaks the client protocol itself, and routes nothing: each message of a program's is
// either a call that is checked and made afresh on the centre's NATS, or is refused, and each answer is written
// to the connection that asked. So no subject, header or reply subject of a program's reaches that NATS.
// A second server in between, as agents have, would not do: JetStream delivers under the stream's subject to the
// subscription of another, which no client of a server can pass on.
package programs

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/schemas"
)

// Bounds on one tenant at one server. The operators together count as one.
const (
	maxConnections = 64
	callsPerSecond = 200
	// maxQueuedBytes wait to be written to its connections.
	maxQueuedBytes = 32 << 20
)

// ErrLater marks a refusal to admit a token that may be good.
var ErrLater = errors.New("try again later")

// Config is what a Server needs.
type Config struct {
	Bus *bus.Bus
	// Admit checks a token. It calls end when that is revoked, unless leave has been called.
	Admit func(ctx context.Context, token string, end *context.CancelFunc) (known state.Token, leave func(), err error)
	// Submit carries out an intent for the holder of a token, who is of a tenant or of none.
	Submit func(ctx context.Context, token, tenant, operation string, intent schemas.Intent) schemas.IntentReply
	// MaxIntentBytes bounds a message.
	MaxIntentBytes int
}

// Server serves programs' connections. It does nothing while there are none.
type Server struct {
	Config
	life context.Context

	mu      sync.Mutex
	tenants map[string]*tenant
}

// New returns a server whose connections end with ctx.
func New(ctx context.Context, config Config) *Server {
	return &Server{Config: config, life: ctx, tenants: map[string]*tenant{}}
}

// tenant is what the connections of one have in common.
type tenant struct {
	scope
	// connections is guarded by the server's lock.
	connections int
	calls       *rate.Limiter
	queued      atomic.Int64
	// creating keeps two new consumers from both taking the last place.
	creating sync.Mutex
}

// enter returns nil if the tenant has all the connections that it may.
func (s *Server) enter(name string) *tenant {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tenants[name] == nil {
		s.tenants[name] = &tenant{scope: scope(name), calls: rate.NewLimiter(callsPerSecond, callsPerSecond)}
	}
	t := s.tenants[name]
	if t.connections == maxConnections {
		return nil
	}
	t.connections++
	return t
}

func (s *Server) leave(t *tenant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.connections--
}

// ServeHTTP serves one connection by WebSocket, until either end closes it.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if conn, err := relay.Accept(w, r); err == nil { // otherwise Accept has answered
		s.serve(conn)
	}
}
