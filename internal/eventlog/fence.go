package eventlog

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/wake"
)

// fence lets a leader prove that it still is one, without adding to the log. A
// successor seizes it before it is elected, after which the old holder's writes fail.
type fence struct {
	bus             *bus.Bus
	subject, holder string
	seq             uint64
}

func (f *fence) write(ctx context.Context, options ...jetstream.PublishOpt) error {
	ctx, cancel := f.bus.Attempt(ctx)
	defer cancel()
	ack, err := f.bus.JS.Publish(ctx, f.subject, []byte(f.holder), options...)
	if err == nil {
		f.seq = ack.Sequence
	}
	return err
}

func (f *fence) seize(ctx context.Context) error {
	for f.write(ctx) != nil {
		if _, _ = f.bus.Stream(ctx, bus.StreamFences); !wake.Sleep(ctx, retryWait) { // that makes it again if it is gone
			return ctx.Err()
		}
	}
	return nil
}

// Confirm returns nil only if no other leader had been elected when it was called. After
// any error but ErrDeposed it may be tried again. Calls must not overlap.
func (t *Term) Confirm(ctx context.Context) error {
	f := &t.fence
	err := f.write(ctx, jetstream.WithExpectLastSequencePerSubject(f.seq))
	if !bus.IsConflict(err) && !errors.Is(err, jetstream.ErrNoStreamResponse) {
		return err
	}
	// An earlier write may have been stored although it was not answered.
	ctx, cancel := f.bus.Attempt(ctx)
	defer cancel()
	stream, readErr := f.bus.Stream(ctx, bus.StreamFences)
	if readErr != nil {
		return readErr
	}
	last, readErr := stream.GetLastMsgForSubject(ctx, f.subject)
	switch {
	case errors.Is(readErr, jetstream.ErrMsgNotFound), readErr == nil && string(last.Data) != f.holder:
		return ErrDeposed
	case readErr == nil:
		f.seq = last.Sequence
	}
	return err
}
