package observe_test

import (
	"slices"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/observe"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

func TestNodesThatHaveYetToOfferHoldTheFleetOnlyIfTheyWereOnceReady(t *testing.T) {
	now := time.Unix(1e9, 0)
	for lapse, want := range map[time.Time]bool{{}: false, now: true} {
		s := state.New()
		for _, host := range []string{"a", "b", "c"} {
			id := schemas.NodeID{Site: "harbour", Host: host}
			s.Nodes[id] = &state.Node{ID: id, State: schemas.NodeSilent, Since: now, KeySince: now, LastLapse: lapse, Resource: &schemas.Resource{}}
		}
		observer := observe.New(time.Hour)
		observer.Probe(time.Second, s.Timings)
		events := observer.Conclude(s, now)
		if slices.ContainsFunc(events, func(e state.Event) bool { return e.Type == schemas.EventFleetHeld }) != want {
			t.Errorf("with the last lapse at %v, it concludes %+v", lapse, events)
		}
	}
}
