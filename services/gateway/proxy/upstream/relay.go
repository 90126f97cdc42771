package upstream

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/skerry-edge/skerry/internal/relay"
)

// warnEvery is how often the log is told that the relay is full.
const warnEvery = time.Minute

func (e *endpoint) relay(ctx context.Context) (net.Conn, error) {
	s, pool, spec := e.pool.set, e.pool.terms.Load().pool, e.spec
	spec.Doubtful = e.doubtful.Load()
	conn, err := s.config.Relay(ctx, pool, spec)
	if errors.Is(err, relay.ErrFull) {
		if last, now := s.warned.get(), clock(); now-last >= warnEvery && s.warned.nanos.CompareAndSwap(int64(last), int64(now)) {
			s.config.Log.Warn("the relay is full, and takes no new connections to tasks", "pool", pool.ID)
		}
	}
	return conn, err
}
