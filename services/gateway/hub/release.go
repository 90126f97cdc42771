package hub

import (
	"context"
	"time"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	// gatherTime is how long after its start a server waits for the gateways that it has not heard. They dial more often than that.
	gatherTime = 6 * time.Second
	// While tasks depart, they are looked at for the passing of time so often.
	releaseEvery = 100 * time.Millisecond
)

// keepReleasing has each departing task stopped once gateways are done with it.
func (h *Hub) keepReleasing(ctx context.Context) {
	started := time.Now()
	for wait := time.Duration(0); h.release.Wait(ctx, wait); wake.Sleep(ctx, reportGap) {
		var departing int
		if h.View.Read(func(s *state.State) { departing = len(s.Departing) }); departing == 0 {
			wait = time.Minute
			continue
		}
		reports, drained := h.reports.all(), map[string]string{}
		h.View.Read(func(s *state.State) {
			drained = routing.Drained(s, reports, time.Since(started) > gatherTime || allHeard(s, reports), time.Now())
		})
		if wait = releaseEvery; len(drained) > 0 {
			if err := h.centre.Intents().Drained(ctx, drained); err != nil {
				h.Log.Debug("cannot let drained tasks stop yet", "error", err)
				wake.Sleep(ctx, retryWait)
			}
		}
	}
}

func allHeard(s *state.State, reports []routing.Report) bool {
	heard := map[string]bool{}
	for i := range reports {
		heard[reports[i].ID()] = true
	}
	for id := range s.Gateways {
		if _, live := s.LiveGateway(id); live && !heard[id] {
			return false
		}
	}
	return true
}
