package feed_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/bus/bustest"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/feed"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/ingest"
)

var fleet = state.Fleet{ID: "f", Log: "l"}

// rig is a log with its feed, and what a fold says the events are.
type rig struct {
	*feed.Feed
	t          *testing.T
	bus        *bus.Bus
	view       *eventlog.View
	stopIngest func()
	random     *rand.Rand
	// all is under the view's lock.
	all []schemas.CloudEvent
}

func background(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = run(ctx) })
	t.Cleanup(running.Wait)
	return func() { cancel(); running.Wait() }
}

func start(t *testing.T) *rig {
	t.Parallel()
	r := &rig{t: t, bus: bustest.New(t), random: rand.New(rand.NewPCG(1, 2))}
	r.view = eventlog.NewView(eventlog.New(r.bus))
	r.view.Watch(func(_ *state.State, applied []state.Applied) {
		for _, a := range applied {
			r.all = append(r.all, a.CloudEvent(fleet))
		}
	})
	background(t, r.view.Run)
	r.Feed = feed.New(r.view)
	r.append(state.Event{Type: schemas.EventFleetCreated, Fleet: &fleet})
	r.startIngest()
	return r
}

func (r *rig) startIngest() {
	r.stopIngest = background(r.t, func(ctx context.Context) error {
		return ingest.Run(ctx, ingest.Config{Bus: r.bus, View: r.view, Log: slog.New(slog.DiscardHandler)})
	})
}

func (r *rig) append(events ...state.Event) {
	var head uint64
	r.view.Read(func(s *state.State) { head = s.Heads[state.Intents] })
	seq, err := r.view.Log().Append(r.t.Context(), state.Intents, head, events)
	require.NoError(r.t, err)
	require.NoError(r.t, r.view.Reach(r.t.Context(), seq))
}

// write appends one change, of which some events are void.
func (r *rig) write(count, padding int) {
	events := make([]state.Event, count)
	for i := range events {
		events[i].Type = []schemas.EventType{schemas.EventTaskEntered, schemas.EventTaskEntered, schemas.EventTokenRevoked}[r.random.IntN(3)]
		events[i].Tenant, events[i].Message = []string{"a", "b", ""}[r.random.IntN(3)], strings.Repeat("x", padding)
	}
	events[count-1].Type = schemas.EventTaskEntered
	r.append(events...)
}

func (r *rig) published() bus.FeedEnd {
	return await.True(r.t, "the feed has caught up", func() (bool, bus.FeedEnd) {
		end, _ := r.bus.FeedEnd(r.t.Context())
		return end.Position.String() == r.all[len(r.all)-1].ID, end
	})
}

func (r *rig) position(index int) schemas.Position {
	position, _ := schemas.ParsePosition(r.all[index].ID)
	return position
}

func (r *rig) open(after schemas.Position, tenant string, follow bool) *feed.Reader {
	reader := r.Open(feed.Query{Log: fleet.Log, After: &after, Tenant: tenant, Wants: func(*feed.Event) bool { return true }, Follow: follow})
	r.t.Cleanup(reader.Close)
	return reader
}

// wanted has the events from an index on, as JSON.
func (r *rig) wanted(from int, tenant string) (lines []string) {
	for _, event := range r.all[from:] {
		if line, _ := json.Marshal(event); tenant == "" || tenant == event.Data.Tenant {
			lines = append(lines, string(line))
		}
	}
	return lines
}

// read goes on until it has so many events and there is no more.
func (r *rig) read(reader *feed.Reader, least int) (lines []string) {
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	defer cancel()
	for {
		page, err := reader.Next(ctx)
		require.NoError(r.t, err)
		for _, event := range page.Events {
			lines = append(lines, string(event.JSON))
		}
		if page.Last && (len(lines) >= least || !reader.Wait(ctx, time.Minute)) {
			return lines
		}
	}
}

func same(t *testing.T, what string, got, want []string) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		if i >= min(len(got), len(want)) || got[i] != want[i] {
			t.Fatalf("%s gives %d events, and should give %d; they part at %.40q and %.40q", what, len(got), len(want), got[i:min(i+1, len(got))], want[i:min(i+1, len(want))])
		}
	}
}

func TestAnyPositionGivesJustTheLaterEventsWhateverTheStreamHasDropped(t *testing.T) {
	r := start(t)
	for i := range 30 {
		if r.write(1+r.random.IntN(8), 0); i == 9 {
			r.write(60, 20_000) // three parts, and more than a page
		}
		if i%7 == 0 {
			r.published()
			_, err := r.bus.JS.Publish(t.Context(), schemas.FeedSubject("a", "no.event"), []byte("{"))
			require.NoError(t, err)
		}
	}
	end := r.published()
	for _, dropped := range []uint64{0, 20, 55, end.Seq - 1, end.Seq} {
		if dropped > 0 {
			require.NoError(t, r.bus.Purge(t.Context(), schemas.StreamFeed, "", dropped))
		}
		same(t, fmt.Sprintf("the start, with %d dropped,", dropped), r.read(r.open(schemas.Position{}, "", false), 0), r.wanted(0, ""))
		for _, index := range append(r.random.Perm(len(r.all))[:6], 50, len(r.all)-1) {
			tenant := []string{"", "a", "nobody"}[r.random.IntN(3)]
			reader := r.open(r.position(index), tenant, index%2 == 0)
			require.NoError(t, reader.Check(t.Context()))
			same(t, fmt.Sprintf("%q after %s, with %d dropped,", tenant, r.all[index].ID, dropped), r.read(reader, 0), r.wanted(index+1, tenant))
		}
	}
}

func TestAReaderThatStallsMissesNothingAndHoldsUpNoOther(t *testing.T) {
	r := start(t)
	stalled, quick := r.open(r.position(0), "a", true), r.open(r.position(0), "", true)
	for range 8 { // more than the tail holds
		from := len(r.all)
		r.write(20, 60_000)
		same(t, "the quick one", r.read(quick, len(r.all)-from), r.wanted(from, ""))
	}
	page, err := stalled.Next(t.Context())
	require.NoError(t, err)
	require.Less(t, len(page.Events), 10, "what it holds is bounded")
	await.True(t, "only the tail has a consumer", func() (bool, int) {
		stream, err := r.bus.Stream(t.Context(), schemas.StreamFeed)
		require.NoError(t, err)
		return stream.CachedInfo().State.Consumers == 1, stream.CachedInfo().State.Consumers
	})
	same(t, "the stalled one", r.read(stalled, 0), r.wanted(1, "a")[len(page.Events):])
}

func TestAFeedThatIsPublishedAgainRepeatsNothing(t *testing.T) {
	r := start(t)
	reader := r.open(r.position(0), "", true)
	r.write(20, 0)
	from := len(r.all)
	same(t, "the first read", r.read(reader, from-1), r.wanted(1, ""))
	require.NoError(t, r.bus.JS.DeleteStream(t.Context(), schemas.StreamFeed))
	r.write(20, 0)
	same(t, "the second", r.read(reader, len(r.all)-from), r.wanted(from, ""))
}

func TestWhatIsGoneIsRefusedAndNeverSkipped(t *testing.T) {
	r := start(t)
	r.write(5, 0)
	r.published()
	r.stopIngest()
	r.write(5, 0)
	through, err := r.view.Seal(t.Context())
	require.NoError(t, err)
	require.NoError(t, r.bus.Purge(t.Context(), schemas.StreamEvents, "", through))
	kept := len(r.all)
	r.write(5, 0)
	r.startIngest()
	r.published()

	other := r.Open(feed.Query{Log: "other", After: new(r.position(kept))})
	for want, reader := range map[string]*feed.Reader{
		"archived": r.open(r.position(1), "", true), "past the end": r.open(schemas.Position{Record: 1000}, "", false), "not of the present log": other,
	} {
		_, err := reader.Next(t.Context())
		require.ErrorIs(t, err, feed.ErrGone)
		require.ErrorContains(t, err, want)
		require.Equal(t, err, reader.Check(t.Context()))
	}
	same(t, "what is kept", r.read(r.open(r.position(kept), "", false), 0), r.wanted(kept+1, ""))
}
