package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"

	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/schemas"
)

// serveStream dials the centre's relay and serves what it asked for, until either end is done.
func (s *session) serveStream(ctx context.Context, request []byte) {
	var open schemas.OpenStream
	if json.Unmarshal(request, &open) != nil {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	dialing, stop := context.WithTimeout(ctx, dialTimeout)
	conn, err := relay.Dial(dialing, s.httpClient(), cmp.Or(open.Centre, s.url)+schemas.PathRelay+url.PathEscape(open.ID))
	stop()
	if err != nil {
		s.log.Warn("cannot open a stream to the centre", "error", err)
		return
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		cancel()
	}()

	if open.Logs == nil {
		_ = relay.Answer(conn, errors.New("the node's agent is too old for this request"))
		return
	}
	var container string
	var found bool
	s.locked(func() { container, found = s.machine.ContainerOf(open.Logs.Task) })
	if !found {
		_ = relay.Answer(conn, fmt.Errorf("the task %s has no container yet", open.Logs.Task))
		return
	}
	if relay.Answer(conn, nil) != nil {
		return
	}
	if err := s.runtime.Logs(ctx, container, open.Logs.Tail, open.Logs.Follow, conn); err != nil && ctx.Err() == nil {
		_, _ = fmt.Fprintf(conn, "skerry: the node could not read on: %s\n", message(err))
	}
}
