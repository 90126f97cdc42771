package upstream

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/schemas"
)

// restAfterRefusal is how long a UDP endpoint is out after its port was found closed. Only traffic can show that it is back.
const restAfterRefusal = 5 * time.Second

func (e *endpoint) datagrams() bool { return e.pool.terms.Load().route.Protocol == schemas.RouteUDP }

// DialUDP returns a connection on which each Read and Write is one datagram. It is closed with the Try.
//
// Nothing says whether a datagram has arrived, so the direct way comes first only where no NAT is known to be in it.
func (t *Try) DialUDP() (net.Conn, error) {
	e, first := t.endpoint, relayed
	if (e.home || e.spec.Seen || e.node.memory.works()) && clock()-e.refused.get() > retryDirect {
		first = direct
	}
	ctx, cancel := context.WithTimeout(t.context(), e.policy().ConnectTimeout)
	defer cancel()
	err := errNoWay
	for _, w := range e.order(first) {
		var conn net.Conn
		if w == direct {
			conn, err = net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(e.address))
		} else if conn, err = e.relay(ctx); errors.Is(err, relay.ErrFull) {
			return nil, err
		}
		if err == nil {
			t.attach(&link{Conn: conn, way: w, born: clock()})
			return conn, nil
		}
	}
	err = fmt.Errorf("%w: %w", ErrUnreachable, err)
	if !t.aborted.Load() && t.ctx.Err() == nil {
		e.reached(err)
	}
	return nil, err
}

// Refused takes the endpoint out for a time, as the port of a flow was found closed.
func (t *Try) Refused() {
	t.endpoint.refused.set(clock())
	t.endpoint.change(func(h *health) { h.refusedUntil = clock() + restAfterRefusal })
}

// probeUDP asks whether the endpoint's machine is there. Any answer to TCP on the same port shows that, also a refusal.
func (e *endpoint) probeUDP(timeout time.Duration) error {
	if !e.doubtful.Load() && e.address.IsValid() {
		return nil // the centre hears it, and a firewall may well drop TCP
	}
	err := errNoWay
	for _, w := range e.order(direct) {
		var conn net.Conn
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		if w == direct {
			conn, err = new(net.Dialer).DialContext(ctx, "tcp", e.address.String())
		} else {
			conn, err = e.relay(ctx)
		}
		if cancel(); err == nil {
			_ = conn.Close()
		}
		if err == nil || w == direct && errors.Is(err, syscall.ECONNREFUSED) {
			return nil
		}
	}
	return err
}
