package door

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
)

// quorumEvery is how often each of a centre's several servers shows that it can write.
const quorumEvery = time.Second

// watchQuorum sends the nodes away while this server is cut off from the others, which would
// otherwise take them for lost. It waits out an election if the fleet's timeouts leave time for one.
func (d *Door) watchQuorum(ctx context.Context) {
	for wrote := time.Now(); wake.Sleep(ctx, quorumEvery); {
		var several bool
		var patience time.Duration
		d.View.Read(func(s *state.State) { several, patience = len(s.Servers) > 1, s.Timings.LostAfter()/3 })
		limited, cancel := d.Bus.Attempt(ctx)
		if !several {
			wrote = time.Now()
		} else if _, err := d.Bus.JS.Publish(limited, bus.SubjectFence+".server."+d.Name, nil); err == nil {
			wrote = time.Now()
		}
		cancel()
		cutOff := time.Since(wrote) > max(patience, 2*quorumEvery)
		if d.cutOff.Swap(cutOff) || !cutOff {
			continue
		}
		d.Log.Warn("this server cannot reach the others; sending its nodes to them")
		d.mu.Lock()
		ids := slices.Collect(maps.Keys(d.guests))
		d.mu.Unlock()
		for _, id := range ids {
			d.seat(id, nil)
		}
	}
}
