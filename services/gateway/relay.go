package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/hashicorp/yamux"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/services/gateway/link"
)

var errNoLink = errors.New("the centre, which relays to this task, is out of reach")

// relay connects to a task through the centre and its node's own connection there.
func (g *Gateway) relay(ctx context.Context, pool *routing.Pool, endpoint routing.Endpoint) (net.Conn, error) {
	mux := g.link.Load()
	if mux == nil {
		return nil, errNoLink
	}
	type result struct {
		conn *relay.Conn
		err  error
	}
	// Opening a stream on a link that has stalled takes no notice of ctx.
	done := make(chan result)
	go func() {
		conn, err := openRelay(ctx, mux, link.Dial{Pool: pool.ID, Task: endpoint.Task})
		select {
		case done <- result{conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close()
			}
		}
	}()
	select {
	case r := <-done:
		if r.err != nil {
			return nil, fmt.Errorf("relay: %w", r.err)
		}
		return r.conn, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func openRelay(ctx context.Context, mux *yamux.Session, dial link.Dial) (*relay.Conn, error) {
	stream, err := mux.OpenStream()
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { relay.Abort(stream) })
	var verdict link.Verdict
	if err = relay.Send(stream, dial); err == nil {
		verdict, err = relay.Receive[link.Verdict](stream, relay.MaxRequestBytes)
	}
	switch {
	case !stop():
		err = ctx.Err()
	case err == nil && verdict.Full:
		err = relay.ErrFull
	case err == nil && verdict.Away:
		err = link.ErrAway
	case err == nil && verdict.Error != "":
		err = errors.New(verdict.Error)
	}
	if err != nil {
		relay.Abort(stream)
		return nil, err
	}
	return relay.NewConn(stream, verdict.UDP), nil
}
