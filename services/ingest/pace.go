package ingest

import (
	"context"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// Ingest does several times the work for an event that placement does, and nobody's
// tasks wait for it. So it lets a burst be decided and commanded first.
const (
	burstEvents  = 500
	waitPerEvent = 150 * time.Microsecond
	longestWait  = 10 * time.Second
	// eventsPerLoss is about what follows from a lost node.
	eventsPerLoss = 40
)

// giveWay waits if a record that has just been written asks for, or makes, many decisions.
func giveWay(ctx context.Context, entry state.Entry, applied []state.Applied) {
	events := len(applied)
	if entry.Writer == state.Reconciler {
		events = 0
		for _, a := range applied {
			if a.Event.Type == schemas.EventNodeLost {
				events += eventsPerLoss
			}
		}
	}
	if events >= burstEvents {
		wait := min(time.Duration(events)*waitPerEvent, longestWait)
		wake.Sleep(ctx, min(wait, time.Until(entry.Record.Time.Add(wait))))
	}
}

// rest waits for a multiple of the time that some work took, so that more gathers for the next transaction.
func rest(ctx context.Context, started time.Time, multiple int, least, most time.Duration) bool {
	return wake.Sleep(ctx, min(max(least, time.Duration(multiple)*time.Since(started)), most))
}
