package eventlog

import (
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
)

// View is a fold of the log that keeps itself up to date.
type View struct {
	log *Log
	// witness is this server's name, if it is one of a cluster.
	witness string

	mu       sync.RWMutex
	state    *state.State
	advanced chan struct{} // closed and replaced after each record
	watchers map[*watcher]struct{}
	// events measures the replay that a snapshot would save.
	events int

	// settling guards settled, which is when the last Settle to succeed began to append.
	settling sync.Mutex
	settled  time.Time
}

type watcher struct {
	notify func(*state.State, []state.Applied)
}

// NewView returns a view that is empty until Run has read the log.
func NewView(log *Log) *View {
	return &View{log: log, state: state.New(), advanced: make(chan struct{}), watchers: map[*watcher]struct{}{}}
}

// Log is the log that the view follows.
func (v *View) Log() *Log { return v.log }

// Run starts from the latest snapshot, and follows the log until ctx ends or the log turns out to be damaged.
func (v *View) Run(ctx context.Context) error {
	start, err := v.log.Start(ctx, math.MaxUint64)
	if err != nil {
		return err
	}
	v.mu.Lock()
	v.state = start
	v.advance()
	v.mu.Unlock()
	return v.log.Follow(ctx, start.Seq, func(entry state.Entry, _ uint64) error {
		v.mu.Lock()
		defer v.mu.Unlock()
		applied := v.state.Apply(entry)
		for w := range v.watchers {
			w.notify(v.state, applied)
		}
		v.events += len(applied) + 1
		v.advance()
		return nil
	})
}

func (v *View) advance() {
	close(v.advanced)
	v.advanced = make(chan struct{})
}

// Read calls read with the state, which it must neither change nor keep.
func (v *View) Read(read func(*state.State)) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	read(v.state)
}

// Watch calls notify after each record, before any reader sees it. The fold
// waits meanwhile, so notify only notes work for later, and does not call the view.
func (v *View) Watch(notify func(*state.State, []state.Applied)) (stop func()) {
	w := &watcher{notify}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.watchers[w] = struct{}{}
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		delete(v.watchers, w)
	}
}

// Until waits until done is true of the state.
func (v *View) Until(ctx context.Context, done func(*state.State) bool) error {
	for {
		v.mu.RLock()
		reached, advanced := done(v.state), v.advanced
		v.mu.RUnlock()
		if reached {
			return nil
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-advanced:
		}
	}
}

// Reach waits until the view has folded a record.
func (v *View) Reach(ctx context.Context, seq uint64) error {
	return v.Until(ctx, func(s *state.State) bool { return s.Seq >= seq })
}

// Sync waits until the view holds everything that was acknowledged before the call.
func (v *View) Sync(ctx context.Context) error {
	end, err := v.log.End(ctx)
	if err != nil {
		return err
	}
	seen, err := v.witnessed(ctx)
	if err != nil {
		return err
	}
	return v.Reach(ctx, max(end, seen))
}

// Settle is a Sync that no replica can mislead, not even a leader that has yet to learn that it was
// deposed. In a cluster it costs an empty record, which the callers that wait together share.
func (v *View) Settle(ctx context.Context) error {
	if !v.log.bus.Clustered() {
		return v.Sync(ctx)
	}
	asked := time.Now()
	v.settling.Lock()
	defer v.settling.Unlock()
	for !v.settled.After(asked) {
		if err := v.Sync(ctx); err != nil {
			return err
		}
		began := time.Now()
		seq, err := v.appendEmpty(ctx, state.Intents)
		if err == nil {
			err = v.Reach(ctx, seq)
		}
		if err == nil {
			v.settled = began
		} else if !errors.Is(err, ErrConflict) {
			return err
		}
	}
	return nil
}
