package observe

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Clusters concludes which attached clusters are alive, as calmly as an Observer does of nodes. It lasts
// for one term of a leader, and is not safe for concurrent use. The zero value has heard nothing.
type Clusters struct {
	clock time.Duration
	// heldAt is when the centre was last suspected.
	heldAt time.Duration
	heard  map[string]*clusterHeard
}

type clusterHeard struct {
	liveness
	Sighting
}

// Sighting is what one look at a cluster's agents found.
type Sighting struct {
	UID string
	// Healthy is set if one can serve. Otherwise Trouble is what one that is connected says.
	Healthy bool
	Trouble string
}

// Look takes a Sighting of every cluster, about ProbeEvery after the last. Only this moves the clock, so a
// pause of the centre counts against nobody. After a long one agents must dial again, and all start afresh.
func (c *Clusters) Look(elapsed time.Duration, timings schemas.Timings, sightings map[string]Sighting) {
	c.clock += min(elapsed, maxStep)
	paused, before := elapsed > max(timings.SilentAfter()/3, time.Second), c.heard
	c.heard = make(map[string]*clusterHeard, len(sightings))
	for name, sighting := range sightings {
		h := before[name]
		if h == nil || h.UID != sighting.UID || paused || sighting.Healthy {
			h = &clusterHeard{liveness: liveness{since: c.clock, offered: sighting.Healthy}}
		}
		h.Sighting, c.heard[name] = sighting, h
	}
}

func (c *Clusters) quietFor(h *clusterHeard, quiet time.Duration) bool {
	return c.clock >= h.quietAt(quiet)
}

// Conclude returns the changes of state that are due.
func (c *Clusters) Conclude(s *state.State) (events []state.Event) {
	doubt := c.doubt(s)
	if doubt != "" {
		c.heldAt = c.clock
	}
	for _, name := range slices.Sorted(maps.Keys(s.Clusters)) {
		cluster, h := s.Clusters[name], c.heard[name]
		if h == nil || h.UID != cluster.UID {
			continue
		}
		about := func(kind schemas.EventType, message string) {
			events = append(events, state.Event{Type: kind, EventData: schemas.EventData{
				Actor: string(state.Reconciler), Cluster: name, Name: name, UID: cluster.UID, Message: message,
			}})
		}
		trouble := ""
		if h.Trouble != "" {
			trouble = " (" + h.Trouble + ")"
		}
		switch t := s.Timings; {
		case h.Healthy && cluster.State == schemas.ClusterLost:
			about(schemas.EventClusterReady, "it is back after being lost")
		case h.Healthy && cluster.State != schemas.ClusterReady:
			about(schemas.EventClusterReady, "an agent of it is connected and healthy")
		case h.Healthy:
		case cluster.State == schemas.ClusterReady && c.quietFor(h, t.SilentAfter()):
			about(schemas.EventClusterSilent, "no healthy agent for "+t.SilentAfter().String()+trouble+doubt)
		// Clusters come back one by one, so the end of a doubt starts the wait afresh.
		case cluster.State == schemas.ClusterSilent && doubt == "" && c.quietFor(h, t.LostAfter()) && c.clock >= c.heldAt+t.LostAfter():
			about(schemas.EventClusterLost, "no healthy agent for "+t.LostAfter().String()+trouble+"; what can move goes elsewhere")
		}
	}
	return events
}

// doubt says why the fault may be the centre's, if it may. Clusters that were lost before are no news.
func (c *Clusters) doubt(s *state.State) string {
	if !s.Held.IsZero() {
		return "; most nodes are silent too, so the fault may be the centre's, and nothing is moved"
	}
	var all, silent int
	for name, cluster := range s.Clusters {
		h := c.heard[name]
		if h == nil || cluster.State != schemas.ClusterReady && cluster.State != schemas.ClusterSilent {
			continue
		}
		// Of clusters that are cut off together, some are missed later than others.
		if all++; !h.Healthy && (cluster.State == schemas.ClusterSilent || c.quietFor(h, s.Timings.SilentAfter()/2)) {
			silent++
		}
	}
	if all < leastHeld || 2*silent <= all {
		return ""
	}
	return fmt.Sprintf("; %d of %d clusters are silent, so the fault may be the centre's, and nothing is moved", silent, all)
}
