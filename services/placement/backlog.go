package placement

import (
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// backlog is the apps that events have given reason to look at.
type backlog struct {
	apps map[state.AppKey]bool
	// room stands for the apps with pending replicas; fleet for those too, and for
	// the apps whose count depends on the nodes; all for every app.
	room, fleet, all bool
}

func (b *backlog) mark(key state.AppKey) {
	if b.apps == nil {
		b.apps = map[state.AppKey]bool{}
	}
	b.apps[key] = true
}

func (b *backlog) note(s *state.State, applied []state.Applied) {
	for _, a := range applied {
		switch e := a.Event; {
		case e.App != "":
			b.mark(e.AppKey())
			b.room = b.room || e.Type == schemas.EventTaskEnded
		case e.Type == schemas.EventPolicyApplied:
			b.fleet = true
		case e.Node != "" && e.RuntimeID == "":
			b.fleet = true
			if node := s.Nodes[e.NodeID()]; node != nil {
				for _, task := range node.Tasks {
					b.mark(task.App)
				}
			}
		}
	}
}

func (b *backlog) keys(s *state.State) []state.AppKey {
	if b.room || b.fleet || b.all {
		for key, app := range s.Apps {
			if b.all || app.Pending.Count > 0 || b.fleet && app.Spec.Replicas == nil {
				b.mark(key)
			}
		}
	}
	keys := make([]state.AppKey, 0, len(b.apps))
	for key := range b.apps {
		keys = append(keys, key)
	}
	return keys
}
