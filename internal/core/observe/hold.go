package observe

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// leastHeld is the smallest fleet whose silence says more of the centre's link than of its nodes.
const leastHeld = 3

// census decides whether migration is held. Nodes that were lost before a hold, and sites that
// the operator holds, are no news. Those evacuated during one still count, or the rest would follow.
func (o *Observer) census(s *state.State) []state.Event {
	var all, silent, waiting int
	for id, node := range s.Nodes {
		if node.Removed || node.Resource == nil || s.SiteHeld(id.Site) {
			continue
		}
		if node.State == schemas.NodeLost {
			if !s.Held.IsZero() && !node.Since.Before(s.Held) {
				all, silent = all+1, silent+1
			}
			continue
		}
		// Of nodes that are cut off together, the last has been quiet for an interval less than the first.
		h, t := o.node(id), s.TimingsOf(id.Site)
		quiet := min(t.SilentAfter(), max(t.LostAfter()-t.OfferEvery()-ProbeEvery, 2*t.OfferEvery()))
		// One that has just joined is silent until its first offer, which is no sign of trouble.
		if all++; o.clock >= h.quietAt(quiet) || node.State == schemas.NodeSilent && !h.offered && !node.LastLapse.IsZero() {
			silent, waiting = silent+1, waiting+1
		}
	}
	kind, message := schemas.EventFleetReleased, "enough of the fleet is back; nodes that stay away are lost after their timeout"
	if o.holding = all >= leastHeld && 2*silent > all && waiting > 0; o.holding {
		kind, message = schemas.EventFleetHeld, fmt.Sprintf("%d of %d nodes are silent, so the fault may be the centre's; no task is moved", silent, all)
	}
	if o.holding != s.Held.IsZero() {
		return nil
	}
	return []state.Event{{Type: kind, EventData: schemas.EventData{Actor: string(state.Reconciler), Message: message}}}
}

func endHolds(s *state.State, now time.Time) (events []state.Event) {
	for _, site := range slices.Sorted(maps.Keys(s.SiteHolds)) {
		if until := s.SiteHolds[site]; !now.Before(until) {
			events = append(events, state.Event{Type: schemas.EventSiteReleased, EventData: schemas.EventData{
				Actor: string(state.Reconciler), Site: site, Until: until, Message: "its hold has run out",
			}})
		}
	}
	return events
}
