package upstream

import (
	"math/rand/v2"
	"net/netip"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

// endpoint is the state of one routing.Endpoint in one pool.
type endpoint struct {
	pool *Pool
	// spec never has Doubtful, which comes and goes.
	spec     routing.Endpoint
	doubtful atomic.Bool
	// address is valid if it may be dialled directly.
	address netip.AddrPort
	// home is set if it is in the gateway's own site.
	home   bool
	node   *node
	memory memory
	ways   [2]wayState
	// refused is when its UDP port was last found closed, which may have been a NAT's doing.
	refused moment

	// active counts its tries. Each adds to it before it looks at gone, and leave does the opposite, so that neither misses the other.
	active atomic.Int64
	gone   atomic.Bool
	// down and unreachable follow health. failures counts bad answers in a row.
	down, unreachable atomic.Bool
	failures          atomic.Int64

	// These are under the Set's lock.
	health health
	role   role
	probes probes

	mu     sync.Mutex
	tries  *Try
	idle   []*Conn
	shared []*sharedConn
	// pooled is set while idle or shared may have any.
	pooled  atomic.Bool
	closed  bool
	dialing singleflight.Group
}

// role says how closely an endpoint is watched.
type role int

const (
	// unused is in a site that may not serve the Route.
	unused role = iota
	far
	// near is in the tier that is in use, or in the next.
	near
	// watched is in the gateway's own site or a primary one, whose health matters also without traffic.
	watched
)

type nodeID struct{ site, host string }

// node is what the endpoints on one machine share.
type node struct {
	memory    memory
	endpoints int
}

func (p *Pool) newEndpoint(spec routing.Endpoint) *endpoint {
	s, id := p.set, nodeID{spec.Site, spec.Host}
	if s.nodes[id] == nil {
		s.nodes[id] = &node{}
	}
	e := &endpoint{pool: p, spec: spec, home: spec.Site == s.from.Site, node: s.nodes[id], probes: probes{born: clock(), phase: rand.Float64()}}
	if address, allowed := spec.Direct(s.from); allowed {
		e.address = address
	}
	e.node.endpoints++
	s.tasks[spec.Task]++
	return e
}

func (e *endpoint) policy() *routing.Policy { return &e.pool.terms.Load().route.Policy }

// leave is for one that no choice has any more. It counts as in use until its tries have ended and its connections are closed.
func (e *endpoint) leave() {
	s := e.pool.set
	if s.tasks[e.spec.Task]--; s.tasks[e.spec.Task] == 0 {
		delete(s.tasks, e.spec.Task)
	}
	if e.node.endpoints--; e.node.endpoints == 0 {
		delete(s.nodes, nodeID{e.spec.Site, e.spec.Host})
	}
	e.gone.Store(true)
	e.mu.Lock()
	e.closed = true
	e.mu.Unlock()
	if e.pooled.Load() {
		e.active.Add(1)
		go func() {
			e.closeUnused(func(*link) bool { return true })
			e.release()
		}()
	}
	if e.active.Load() > 0 {
		s.leaving[e] = struct{}{}
	}
}

// acquire reports whether it may get another try, which must then release it.
func (e *endpoint) acquire() bool {
	e.active.Add(1)
	if e.gone.Load() {
		e.release()
		return false
	}
	return true
}

func (e *endpoint) release() {
	if e.active.Add(-1) == 0 && e.gone.Load() {
		e.pool.set.config.Changed()
	}
}
