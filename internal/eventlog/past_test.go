package eventlog

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/bus/bustest"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

var epoch = time.Unix(1e9, 0).UTC()

func second(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }

func store(t testing.TB, b *bus.Bus, writer state.Writer, record state.Record) {
	t.Helper()
	record.Version = state.RecordVersion
	data, _ := json.Marshal(record)
	if _, err := b.JS.Publish(t.Context(), bus.SubjectEvents+"."+string(writer), data); err != nil {
		t.Fatal(err)
	}
}

func TestATimeFindsTheRecordBeforeTheFirstThatIsLater(t *testing.T) {
	t.Parallel()
	b, random := bustest.New(t), rand.New(rand.NewPCG(1, 1))
	// Each writer dates a change, and stores its parts a random while later.
	type change struct{ dated, parts int }
	writers, open := []state.Writer{state.Intents, state.Placement, state.Reconciler, state.GitOps}, map[state.Writer]*change{}
	var times []int
	const end = 500
	for now := range end {
		writer := writers[min(random.IntN(4), random.IntN(5))]
		c := open[writer]
		if c == nil {
			open[writer] = &change{now, 1 + random.IntN(3)*random.IntN(2)}
			continue
		}
		if c.parts--; c.parts == 0 {
			delete(open, writer)
		}
		store(t, b, writer, state.Record{ID: fmt.Sprint(c.dated), Time: second(c.dated), More: c.parts > 0})
		times = append(times, c.dated)
	}
	span, err := NewPast(New(b)).Span(t.Context())
	if err != nil || slices.IsSorted(times) {
		t.Fatalf("the times are in order, or: %v", err)
	}
	for at := -1; at <= end; at++ {
		want := slices.IndexFunc(append(slices.Clip(times), end+1), func(dated int) bool { return dated > at })
		if got, err := span.At(t.Context(), second(at)); err != nil || got != uint64(want) {
			t.Fatalf("second %d is at record %d, %v; want %d", at, got, err, want)
		}
	}
}

func TestAWriterWhoseClockIsAheadHidesNothingAfterIt(t *testing.T) {
	t.Parallel()
	b := bustest.New(t)
	for i, dated := range []time.Time{time.Now(), time.Now().Add(time.Hour), time.Now()} {
		store(t, b, state.Intents, state.Record{ID: fmt.Sprint(i), Time: dated})
	}
	span, _ := NewPast(New(b)).Span(t.Context())
	if got, err := span.At(t.Context(), time.Now()); got != 3 {
		t.Errorf("now is at record %d, %v", got, err)
	}
}

// counting is a log in which the state after record N has N tokens, but for every tenth, which is a part of the next.
func counting(t *testing.T, records, padding int) *Log {
	b := bustest.New(t)
	for seq := 1; seq <= records; seq++ {
		events := slices.Repeat([]state.Event{{Type: schemas.EventFleetBackedUp}}, padding)
		events = append(events, state.Event{Type: schemas.EventTokenCreated, Token: &state.Token{Hash: fmt.Sprint(seq)}})
		store(t, b, state.Intents, state.Record{ID: fmt.Sprint(seq + max(0, 1-seq%10)), Time: second(seq), More: seq%10 == 0, Events: events})
	}
	return New(b)
}

func checkCount(ctx context.Context, t *testing.T, p *Past, seq uint64) error {
	return p.Read(ctx, seq, func(s *state.State) {
		want := int(seq)
		if seq > 0 && seq%10 == 0 {
			want--
		}
		if s.Seq != seq || len(s.Tokens) != want {
			t.Errorf("asked for record %d, and got %d with %d tokens", seq, s.Seq, len(s.Tokens))
		}
	})
}

func TestReadsInAnyOrderGetTheirOwnStatesAndLeaveNothingWhenIdle(t *testing.T) {
	t.Parallel()
	const records = 2 * fewRecords
	p := NewPast(counting(t, records, waypointEvents/30))
	var readers sync.WaitGroup
	for reader := range uint64(4) {
		readers.Go(func() {
			for random, i := rand.New(rand.NewPCG(reader, 0)), 0; i < 12; i++ {
				// Some give up half way, which must spoil nothing.
				ctx, cancel := context.WithTimeout(t.Context(), []time.Duration{time.Hour, 3 * time.Millisecond}[i%2])
				if err := checkCount(ctx, t, p, random.Uint64N(records+1)); err != nil && ctx.Err() == nil {
					t.Error(err)
				}
				cancel()
			}
		})
	}
	readers.Wait()
	if err := checkCount(t.Context(), t, p, records); err != nil || len(p.waypoints.list) < 3 {
		t.Fatalf("there are %d waypoints: %v", len(p.waypoints.list), err)
	}

	folded := func() (records int) {
		if err := p.Walk(t.Context(), 100, 100, func(s *state.State, entry state.Entry) error { records++; s.Apply(entry); return nil }); err != nil {
			t.Fatal(err)
		}
		return records
	}
	if p.dropIdle(time.Now().Add(foldsIdle + time.Second)); p.folds[0].state != nil || p.folds[1].state != nil {
		t.Error("an idle fold was kept")
	}
	if n := folded(); n > 35 {
		t.Errorf("with waypoints, it folded %d records", n)
	}
	if p.dropIdle(time.Now().Add(waypointsIdle + time.Second)); folded() != 100 {
		t.Error("idle waypoints were kept")
	}
}

func TestWaypointsStayWithinTheirSizeAndSpreadOverTheLog(t *testing.T) {
	var w waypoints
	for seq := range uint64(1000) {
		w.add(waypoint{seq + 1, make([]byte, 10)}, 200)
	}
	var last uint64
	for _, way := range w.list {
		if way.seq-last > 150 {
			t.Errorf("there is none between %d and %d", last, way.seq)
		}
		last = way.seq
	}
	if len(w.list) != 20 || w.bytes != 200 || last != 1000 {
		t.Errorf("%d waypoints of %d bytes reach to %d", len(w.list), w.bytes, last)
	}
}
