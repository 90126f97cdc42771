package intent

import (
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/bus/bustest"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/schemas"
)

func TestARequestTooLargeForTheLogFailsAlone(t *testing.T) {
	view := eventlog.NewView(eventlog.New(bustest.New(t)))
	var running sync.WaitGroup
	running.Go(func() { _ = view.Run(t.Context()) })
	t.Cleanup(running.Wait)
	token := func(hash string, padding int) *request {
		event := state.Event{Type: schemas.EventTokenCreated, Token: &state.Token{Hash: hash}}
		event.Message = strings.Repeat("x", padding)
		return &request{done: make(chan error, 1), decide: func(*state.State) ([]state.Event, error) { return []state.Event{event}, nil }}
	}
	// The first is in the log, as a part that is never committed, by the time the third is found too large.
	first, second, huge, last := token("first", 400<<10), token("second", 400<<10), token("huge", 1<<20), token("last", 0)
	w := NewWriter(view)
	for waiting := []*request{first, second, huge, last}; len(waiting) > 0; {
		waiting = w.commit(t.Context(), waiting)
	}
	for _, r := range []*request{first, second, last} {
		require.NoError(t, <-r.done)
	}
	var refusal *Refusal
	require.ErrorAs(t, <-huge.done, &refusal)
	require.Contains(t, refusal.Message, "nothing was changed, as an event is too large")
	view.Read(func(s *state.State) { require.Len(t, s.Tokens, 3) })
}
