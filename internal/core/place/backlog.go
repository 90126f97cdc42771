package place

import (
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Backlog is the apps that events have given reason to look at. The zero value has none.
type Backlog struct {
	apps map[state.AppKey]bool
	// room stands for the apps with pending replicas. Fleet stands for those too, and
	// for the apps whose count depends on the nodes or their load. All stands for every app.
	room, Fleet, All bool
	// divided stands for the apps on clusters.
	divided bool
}

// Mark adds one app.
func (b *Backlog) Mark(key state.AppKey) {
	if b.apps == nil {
		b.apps = map[state.AppKey]bool{}
	}
	b.apps[key] = true
}

// Note adds what some events bear on.
func (b *Backlog) Note(s *state.State, applied []state.Applied) {
	for _, a := range applied {
		e := a.Event
		b.divided = b.divided || e.App == "" && (e.Cluster != "" || e.Object != nil && e.Object.Key.Kind == schemas.KindCluster)
		switch {
		case e.Type == schemas.EventTaskPulling, e.Type == schemas.EventAppPending, e.Type == schemas.EventNodeRenewed:
		case e.App != "":
			b.Mark(e.AppKey())
			// A new task can be one that another must be near, and a stopping one evens a spread.
			b.room = b.room || e.Object != nil || e.Type == schemas.EventTaskEnded || e.Type == schemas.EventTaskPlaced || e.Type == schemas.EventTaskStopping
		case e.Type == schemas.EventPolicyApplied, e.Object != nil, e.Type == schemas.EventMetricChecked, len(a.Nodes) > 0:
			// Windows and waves bear on any app.
			b.Fleet, b.All = true, b.All || e.Type == schemas.EventSiteSet || e.Type == schemas.EventSiteLabelled
		case e.Node != "" && e.RuntimeID == "":
			b.Fleet = true
			if node := s.Nodes[e.NodeID()]; node != nil {
				for _, task := range node.Tasks {
					b.Mark(task.App)
				}
			}
		}
	}
}

// Empty reports whether nothing has been noted.
func (b *Backlog) Empty() bool {
	return len(b.apps) == 0 && !b.room && !b.Fleet && !b.All && !b.divided
}

// Take returns the apps, and empties the backlog.
func (b *Backlog) Take(s *state.State) []state.AppKey {
	if b.room || b.Fleet {
		for key := range s.Pending {
			b.Mark(key)
		}
	}
	if b.Fleet || b.All {
		for key, app := range s.Apps {
			if b.All || app.Spec.Replicas == nil || app.Spec.Autoscale != nil {
				b.Mark(key)
			}
		}
	}
	if b.divided {
		for key, app := range s.Apps {
			if app.Division != nil {
				b.Mark(key)
			}
		}
	}
	keys := slices.Collect(maps.Keys(b.apps))
	*b = Backlog{}
	return keys
}
