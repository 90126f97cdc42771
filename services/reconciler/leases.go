package reconciler

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	confirmEvery = time.Second
	// confirmGap lets requests gather, so that one confirmation serves many.
	confirmGap = 50 * time.Millisecond
	maxAsked   = 1 << 16
)

func (l *leader) hearLeaseRequest(m *nats.Msg) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.asked)+len(l.granted) < maxAsked {
		l.asked = append(l.asked, m)
		l.confirm.Send()
	}
}

// keepConfirming lets a request be answered only once the term has been confirmed after it
// came. A successor counts every lease from its own election, so none may begin later.
func (l *leader) keepConfirming(ctx context.Context) error {
	for wake.Sleep(ctx, confirmGap) && l.confirm.Wait(ctx, confirmEvery-confirmGap) {
		l.mu.Lock()
		asked := l.asked
		l.asked = nil
		l.mu.Unlock()
		err := l.term.Confirm(ctx)
		if errors.Is(err, eventlog.ErrDeposed) {
			return err
		}
		if err == nil {
			l.mu.Lock()
			l.confirmed, l.granted = time.Now(), append(l.granted, asked...)
			l.mu.Unlock()
			l.work.Send()
		}
	}
	return ctx.Err()
}

func (l *leader) answer(s *state.State, granted []*nats.Msg) {
	for _, m := range granted {
		if id, _, ok := schemas.ParseSubject(m.Subject); ok {
			data, _ := json.Marshal(l.observer.Leases(s, id)) // strings and numbers always encode
			_ = m.Respond(data)                               // the node asks again
		}
	}
}
