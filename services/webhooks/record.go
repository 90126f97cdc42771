package webhooks

import (
	"context"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	// Each write is synced, so one waits for a quick delivery to end, and is followed by a rest.
	beforeStore = 100 * time.Millisecond
	afterStore  = 900 * time.Millisecond
	// passedEvery is how often a position is stored that has only moved over unwanted events.
	passedEvery = time.Minute
	lastStore   = time.Second
)

// record stores a courier's progress behind it. What a crash loses of that is delivered again.
type record struct {
	bus *bus.Bus
	key state.ObjectKey
	// close stores what has not been yet.
	close func()

	mu       sync.Mutex
	progress bus.Progress
	changed  wake.Signal
	stored   bus.Progress
}

func keep(ctx context.Context, b *bus.Bus, key state.ObjectKey, progress bus.Progress) *record {
	r := &record{bus: b, key: key, progress: progress, changed: wake.New()}
	ctx, cancel := context.WithCancel(ctx)
	var storing sync.WaitGroup
	storing.Go(func() {
		for r.changed.Send(); ctx.Err() == nil; wake.Sleep(ctx, afterStore) {
			if r.changed.Wait(ctx, passedEvery); wake.Sleep(ctx, beforeStore) {
				r.store(ctx)
			}
		}
	})
	r.close = func() {
		cancel()
		storing.Wait()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastStore)
		defer cancel()
		r.store(ctx)
	}
	return r
}

func (r *record) change(edit func(*bus.Progress)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.progress.Status
	if edit(&r.progress); r.progress.Status != before {
		r.changed.Send()
	}
}

func (r *record) store(ctx context.Context) {
	r.mu.Lock()
	progress := r.progress
	r.mu.Unlock()
	if progress == r.stored {
		return
	}
	if err := r.bus.StoreProgress(ctx, r.key.Tenant, r.key.Name, progress); err != nil {
		r.bus.Log.Debug("a Webhook's position was not stored", "tenant", r.key.Tenant, "name", r.key.Name, "error", err)
		r.changed.Send()
		return
	}
	r.stored = progress
}
