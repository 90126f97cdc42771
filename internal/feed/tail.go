package feed

import (
	"context"
	"sort"
	"sync"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	tailBytes = 4 << 20
	// During a burst, readers are woken for each wakeEvery events.
	wakeEvery = 256
)

// tail follows the end of the stream for as long as any reader does.
type tail struct {
	bus *bus.Bus

	mu      sync.Mutex
	readers int
	stop    context.CancelFunc
	window  *window
}

// window has every event of source after base, as far as the stream has been read.
type window struct {
	mu      sync.RWMutex
	source  string
	base    schemas.Position
	events  []*Event
	bytes   int
	changed chan struct{} // closed and replaced
}

func (t *tail) join() (leave func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.readers++; t.readers == 1 {
		ctx, stop := context.WithCancel(context.Background())
		t.stop, t.window = stop, &window{changed: make(chan struct{})}
		go t.window.follow(ctx, t.bus)
	}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.readers--; t.readers == 0 {
			t.stop()
			t.window = nil
		}
	}
}

// fill reports whether the tail reaches back to the page's position. changed is closed by whatever comes later.
func (t *tail) fill(page *Page, q *Query, source string) (changed <-chan struct{}, held bool) {
	t.mu.Lock()
	w := t.window
	t.mu.Unlock()
	w.mu.RLock()
	defer w.mu.RUnlock()
	if q.After == nil || w.source != source || w.base.After(page.Through) {
		return w.changed, false
	}
	first := sort.Search(len(w.events), func(i int) bool { return w.events[i].Position.After(page.Through) })
	for _, event := range w.events[first:] {
		if page.add(q, event) {
			return w.changed, true
		}
	}
	page.Last = true
	return w.changed, true
}

func (w *window) follow(ctx context.Context, b *bus.Bus) {
	end, err := b.FeedEnd(ctx)
	for ; err != nil; end, err = b.FeedEnd(ctx) {
		if !wake.Sleep(ctx, retryWait) {
			return
		}
	}
	w.change(true, func() { w.source, w.base = end.Source, end.Position })
	_ = b.Follow(ctx, bus.Source{Stream: schemas.StreamFeed, After: end.Seq}, func(m bus.Message) error { // it ends with ctx
		event, ok := parse(m.Data)
		w.change(m.Pending == 0 || m.Seq%wakeEvery == 0, func() {
			if m.Seq != end.Seq+1 {
				w.source = "" // the stream was made again, or has dropped what was yet to be read
			}
			if end.Seq = m.Seq; ok {
				w.add(event)
			}
		})
		return nil
	})
}

func (w *window) change(announce bool, edit func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if edit(); announce {
		close(w.changed)
		w.changed = make(chan struct{})
	}
}

func (w *window) add(event *Event) {
	if event.source != w.source || len(w.events) > 0 && !event.Position.After(w.events[len(w.events)-1].Position) {
		w.source, w.base, w.events, w.bytes = event.source, event.Position, nil, 0
		return
	}
	w.events, w.bytes = append(w.events, event), w.bytes+len(event.JSON)
	for w.bytes > tailBytes {
		w.base, w.bytes = w.events[0].Position, w.bytes-len(w.events[0].JSON)
		w.events[0], w.events = nil, w.events[1:]
	}
}
