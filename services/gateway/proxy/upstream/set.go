// Package upstream is the proxy's side towards the tasks: which are well, which gets a request, and how it is reached.
//
// A Search picks an endpoint for each Try of a request, connection or flow. That takes no lock but the endpoint's own.
// All that is slow or rare is under the Set's lock: a new Config, a change of health, and the sweep, which looks at every Try ten
// times a second, ends those that are overdue or lead nowhere, and starts the probes.
package upstream

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

// Config is what a Set needs. Only Relay may be nil.
type Config struct {
	Relay   func(ctx context.Context, pool *routing.Pool, e routing.Endpoint) (net.Conn, error)
	Changed func()
	Log     *slog.Logger
}

// Pools is by ID, and does not change.
type Pools map[string]*Pool

// Set is the pools of the latest routing.Config, and the endpoints that have left it and are still in use.
type Set struct {
	config Config
	closed atomic.Bool
	// warned is when the log was last told that the relay is full.
	warned moment

	mu      sync.Mutex
	served  *routing.Config
	from    routing.Vantage
	pools   Pools
	leaving map[*endpoint]struct{}
	nodes   map[nodeID]*node
	// tasks counts the endpoints that each has in the pools.
	tasks map[string]int
	// crowds is what the last sweep counted, by tenant.
	crowds map[string]crowd
}

// NewSet returns one without pools.
func NewSet(config Config) *Set {
	return &Set{config: config, served: routing.Empty(), pools: Pools{}, leaving: map[*endpoint]struct{}{}, nodes: map[nodeID]*node{}, tasks: map[string]int{}}
}

// Update takes a later Config. It calls publish when the new pools are ready and before the old ones are emptied,
// so whoever finds an emptied pool will find its successor by looking again.
func (s *Set) Update(c *routing.Config, from routing.Vantage, publish func(Pools)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	moved := from != s.from
	reorder := moved || c.Latency != s.served.Latency
	s.served, s.from = c, from

	old, shared := s.pools, true
	own := func() {
		if shared {
			s.pools, shared = maps.Clone(old), false
		}
	}
	for id, spec := range c.Pools {
		p, route := old[id], c.Routes[spec.Route]
		if p == nil {
			own()
			p = &Pool{set: s}
			s.pools[id] = p
		}
		if was := p.terms.Load(); was == nil || was.pool != spec || was.route != route || reorder {
			p.update(&terms{spec, route}, moved)
		}
	}
	var removed []*Pool
	for id, p := range old {
		if c.Pools[id] == nil {
			own()
			delete(s.pools, id)
			removed = append(removed, p)
		}
	}
	publish(s.pools)
	for _, p := range removed {
		p.empty()
	}
}

// each visits every endpoint, also those that are leaving.
func (s *Set) each(visit func(*endpoint)) {
	for _, p := range s.pools {
		for _, e := range p.members {
			visit(e)
		}
	}
	for e := range s.leaving {
		visit(e)
	}
}

// Idle reports whether no Try is under way.
func (s *Set) Idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	idle := true
	s.each(func(e *endpoint) { idle = idle && e.active.Load() == 0 })
	return idle
}

// Close aborts every Try, closes every connection, and begins no more.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed.Store(true)
	s.each(func(e *endpoint) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.closed = true
		for t := e.tries; t != nil; t = t.next {
			go t.Abort(ErrStopped)
		}
		go e.closeUnused(func(*link) bool { return true })
	})
}

var epoch = time.Now().Add(-longAgo)

// longAgo is how far back the time 0 is, which stands for never.
const longAgo = 1000 * time.Hour

// clock is the time as one word, which does not jump.
func clock() time.Duration { return time.Since(epoch) }

// moment is a time of the clock that goroutines share.
type moment struct{ nanos atomic.Int64 }

func (m *moment) get() time.Duration   { return time.Duration(m.nanos.Load()) }
func (m *moment) set(at time.Duration) { m.nanos.Store(int64(at)) }
