package eventlog_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/bus/bustest"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/schemas"
)

func follow(t *testing.T, b *bus.Bus) *eventlog.View {
	t.Helper()
	view := eventlog.NewView(eventlog.New(b))
	var running sync.WaitGroup
	running.Go(func() { _ = view.Run(t.Context()) })
	t.Cleanup(running.Wait)
	if err := view.Sync(t.Context()); err != nil {
		t.Fatal(err)
	}
	return view
}

func tokens(n, padding int) []state.Event {
	events := make([]state.Event, n)
	for i := range events {
		events[i] = state.Event{Type: schemas.EventTokenCreated, Token: &state.Token{Hash: fmt.Sprint(i)}}
		events[i].Message = strings.Repeat("x", padding)
	}
	return events
}

func TestAWriterThatMissedARecordCannotAppend(t *testing.T) {
	log := eventlog.New(bustest.New(t))
	head, err := log.Append(t.Context(), state.Intents, 0, tokens(1, 0))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := log.Append(t.Context(), state.Intents, 0, tokens(1, 0)); !errors.Is(err, eventlog.ErrConflict) {
		t.Errorf("a stale append gave %v", err)
	}
	if _, err := log.Append(t.Context(), state.Placement, 0, tokens(1, 0)); err != nil {
		t.Errorf("another writer was held up: %v", err)
	}
	if _, err := log.Append(t.Context(), state.Intents, head, tokens(1, 0)); err != nil {
		t.Error(err)
	}
}

func TestALargeChangeCountsWholeOrNotAtAll(t *testing.T) {
	b := bustest.New(t)
	abandoned := `{"v":1,"id":"dead","more":true,"events":[{"type":"token.created","token":{"hash":"half"}}]}`
	if _, err := b.JS.Publish(t.Context(), bus.SubjectEvents+".intents", []byte(abandoned)); err != nil {
		t.Fatal(err)
	}
	head, err := eventlog.New(b).Append(t.Context(), state.Intents, 1, tokens(30, 100<<10))
	if err != nil || head < 6 {
		t.Fatalf("3 MiB ended at record %d, %v", head, err)
	}
	follow(t, b).Read(func(s *state.State) {
		if _, half := s.Tokens["half"]; half || len(s.Tokens) != 30 {
			t.Errorf("there are %d tokens", len(s.Tokens))
		}
	})
}

func TestALogThatCannotBeReadIsNotShortened(t *testing.T) {
	for record, want := range map[string]string{`{"v":1,"events":[`: "the log is damaged: record 1", `{"v":2}`: "run a newer skerry"} {
		b := bustest.New(t)
		if _, err := b.JS.Publish(t.Context(), bus.SubjectEvents+".intents", []byte(record)); err != nil {
			t.Fatal(err)
		}
		if err := eventlog.NewView(eventlog.New(b)).Run(t.Context()); !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", record, err)
		}
	}
}

func TestADeposedLeaderCannotWriteAndAStandbyTakesOver(t *testing.T) {
	b := bustest.New(t)
	founded := []state.Event{{Type: schemas.EventFleetCreated, Fleet: &state.Fleet{ID: "f"}}}
	if _, err := eventlog.New(b).Append(t.Context(), state.Intents, 0, founded); err != nil {
		t.Fatal(err)
	}
	terms := make(chan *eventlog.Term)
	stand := func() (stop func()) {
		ctx, cancel := context.WithCancel(t.Context())
		view := follow(t, b)
		var leading sync.WaitGroup
		leading.Go(func() {
			_ = eventlog.Lead(ctx, view, state.Placement, func(ctx context.Context, term *eventlog.Term) error {
				terms <- term
				<-ctx.Done()
				return nil
			})
		})
		return func() { cancel(); leading.Wait() }
	}
	stopFirst := stand()
	first := <-terms
	defer stand()()
	if err := first.Append(t.Context(), tokens(1, 0)); err != nil {
		t.Fatalf("a standby disturbed the leader: %v", err)
	}
	stopFirst()
	second := <-terms
	if err := first.Append(t.Context(), tokens(1, 0)); !errors.Is(err, eventlog.ErrConflict) {
		t.Errorf("the old leader's append gave %v", err)
	}
	if err := second.Append(t.Context(), tokens(1, 0)); err != nil {
		t.Error(err)
	}
}
