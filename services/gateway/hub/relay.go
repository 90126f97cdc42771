package hub

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/gateway/link"
)

const (
	dialTimeout = 10 * time.Second
	// tunnelTimeout is short, as a node that was between links has missed the signal, and all who ask for it wait.
	tunnelTimeout = 4 * time.Second
	// tunnelIdle is how long a node keeps a tunnel that carries nothing.
	tunnelIdle = time.Minute
	// A connection whose reader stalls holds up to 256 KiB of this process's in each direction.
	maxRelayed, maxTenantRelayed, maxRouteRelayed = 8192, 2048, 1024
)

// tunnels has that of each node that gateways have lately asked for.
type tunnels struct {
	mu     sync.Mutex
	byNode map[schemas.NodeID]*tunnel
	// relayed counts the connections of each Route and tenant, and under "" all.
	relayed map[string]int
}

// take counts one more connection of a pool's, unless there is no room.
func (ts *tunnels) take(pool string) (done func(), err error) {
	tenant, rest, _ := strings.Cut(pool, "/")
	name, _, _ := strings.Cut(rest, "/")
	route := tenant + "/" + name
	count := func(change int) {
		for _, key := range []string{"", tenant, route} {
			if ts.relayed[key] += change; ts.relayed[key] == 0 {
				delete(ts.relayed, key)
			}
		}
	}
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if ts.relayed[""] >= maxRelayed || ts.relayed[tenant] >= maxTenantRelayed || ts.relayed[route] >= maxRouteRelayed {
		return nil, relay.ErrFull
	}
	count(1)
	return func() {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		count(-1)
	}, nil
}

// tunnel has a session or an error once opened is closed.
type tunnel struct {
	opened  chan struct{}
	session *yamux.Session
	err     error
	// used is set by each call, under the tunnels' lock.
	used bool
}

// relay joins a gateway's stream to a task. A gateway reaches only what a Route leads to.
func (h *Hub) relay(ctx context.Context, gateway *yamux.Stream) {
	defer relay.Abort(gateway)
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	_ = gateway.SetReadDeadline(time.Now().Add(dialTimeout))
	dial, err := relay.Receive[link.Dial](gateway, relay.MaxRequestBytes)
	if err != nil {
		return
	}
	_ = gateway.SetReadDeadline(time.Time{})
	done, err := h.tunnels.take(dial.Pool)
	if err == nil {
		defer done()
		err = h.join(ctx, gateway, dial)
	}
	if err != nil {
		_ = relay.Send(gateway, link.Verdict{Verdict: relay.Verdict{Error: err.Error(), Full: errors.Is(err, relay.ErrFull)}, Away: errors.Is(err, link.ErrAway)})
	}
}

// join lasts as long as the connection. It returns an error only if no agent has been asked for a verdict.
func (h *Hub) join(ctx context.Context, gateway *yamux.Stream, dial link.Dial) error {
	config, at := h.latest.Load().config, -1
	pool := config.Pools[dial.Pool]
	if pool != nil {
		at = slices.IndexFunc(pool.Endpoints, func(e routing.Endpoint) bool { return e.Task == dial.Task })
	}
	if at < 0 {
		return errors.New("the task is not in traffic")
	}
	endpoint, udp := pool.Endpoints[at], config.Routes[pool.Route].Protocol == schemas.RouteUDP
	if endpoint.Pod != (routing.Pod{}) {
		return h.joinPod(ctx, gateway, endpoint, udp)
	}
	node, err := h.open(ctx, endpoint, udp)
	if err == nil {
		relay.Join(gateway, node)
	}
	return err
}

// open returns a stream whose first bytes are the node's verdict.
func (h *Hub) open(ctx context.Context, endpoint routing.Endpoint, udp bool) (*yamux.Stream, error) {
	t := h.tunnelTo(schemas.NodeID{Site: endpoint.Site, Host: endpoint.Host})
	select {
	case <-t.opened:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if t.err != nil {
		return nil, t.err
	}
	stream, err := t.session.OpenStream()
	if err != nil {
		return nil, fmt.Errorf("the node's tunnel has failed: %w", err)
	}
	if err := relay.Send(stream, relay.Target{Task: endpoint.Task, Port: endpoint.Port, UDP: udp}); err != nil {
		relay.Abort(stream)
		return nil, fmt.Errorf("the node's tunnel has failed: %w", err)
	}
	return stream, nil
}

func (h *Hub) tunnelTo(node schemas.NodeID) *tunnel {
	h.tunnels.mu.Lock()
	defer h.tunnels.mu.Unlock()
	t := h.tunnels.byNode[node]
	if t == nil {
		t = &tunnel{opened: make(chan struct{})}
		h.tunnels.byNode[node] = t
		go h.keepTunnel(node, t)
	}
	t.used = true
	return t
}

// keepTunnel opens one, and closes it once it has been idle.
func (h *Hub) keepTunnel(node schemas.NodeID, t *tunnel) {
	ctx, cancel := context.WithCancel(*h.running.Load())
	defer cancel()
	late := time.AfterFunc(tunnelTimeout, cancel)
	stream, err := h.centre.DialBack(ctx, node, schemas.OpenStream{Tunnel: true})
	late.Stop()
	if t.err = err; err != nil {
		h.tunnels.drop(node, true)
		close(t.opened)
		return
	}
	t.session = relay.Mux(stream, true, relay.TunnelPingEvery)
	close(t.opened)
	ticker := time.NewTicker(tunnelIdle)
	defer ticker.Stop()
	for dropped := false; !dropped; {
		select {
		case <-t.session.CloseChan():
			dropped = h.tunnels.drop(node, true)
		case <-ticker.C:
			dropped = t.session.NumStreams() == 0 && h.tunnels.drop(node, false)
		}
	}
}

// drop forgets a node's tunnel if it is dead, or has not been asked for since the last call.
func (ts *tunnels) drop(node schemas.NodeID, dead bool) bool {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t := ts.byNode[node]
	if dead = dead || !t.used; dead {
		delete(ts.byNode, node)
	}
	t.used = false
	return dead
}
