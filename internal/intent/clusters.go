package intent

import (
	"context"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/schemas"
)

func clusterKey(name string) state.ObjectKey {
	return state.ObjectKey{Kind: schemas.KindCluster, Name: name}
}

func touchCluster(name string) string { return touchOf(clusterKey(name)) }

// MissingCluster is the refusal for one that does not exist.
func MissingCluster(name string) error {
	return Refuse(NotFound, "cluster %.80q not found; see skerry get clusters", name)
}

// clusterFor makes the Cluster that a token names, if there is none.
func clusterFor(s *state.State, token state.Token) ([]state.Event, error) {
	if token.Cluster == "" || s.Clusters[token.Cluster] != nil {
		return nil, nil
	}
	m, err := kinds.Admit(schemas.Manifest{APIVersion: schemas.APIVersion, Kind: schemas.KindCluster, Metadata: schemas.Metadata{Name: token.Cluster}})
	if err != nil {
		return nil, Refuse(Invalid, "%v", err)
	}
	event, _, err := s.Put(m)
	return []state.Event{event}, err
}

// ClusterToken checks the secret of a cluster's agent.
func ClusterToken(s *state.State, secret string) (state.Token, error) {
	return admits(s, identity.Hash(secret), schemas.RoleCluster)
}

func checkUID(uid string) error {
	if report.Text(uid, report.MaxIDBytes) != uid {
		return Refuse(Invalid, "%.80q is not a cluster's ID; that is the UID of its namespace kube-system", uid)
	}
	return nil
}

func aboutCluster(kind schemas.EventType, name, uid, message string) []state.Event {
	return []state.Event{{Type: kind, EventData: schemas.EventData{Cluster: name, Name: name, UID: uid, Message: message}}}
}

// heldElsewhere keeps one cluster from having two names, whose objects would undo each other.
func heldElsewhere(s *state.State, name, uid string) error {
	for _, other := range s.Clusters {
		if uid != "" && other.UID == uid && other.Name != name {
			return Refuse(Conflict, "this cluster is attached already, as %s; use that name, or first run skerry delete cluster %[1]s", other.Name)
		}
	}
	return nil
}

// BindCluster gives a token's name to the first cluster that asks for it, and refuses every other with a Conflict.
func (w *Writer) BindCluster(ctx context.Context, token state.Token, uid string) (err error) {
	name := token.Cluster
	decide := func(s *state.State) ([]state.Event, error) {
		switch cluster := s.Clusters[name]; {
		case cluster == nil:
			return nil, MissingCluster(name)
		case uid == "" || checkUID(uid) != nil:
			return nil, Refuse(Invalid, "the agent gives no valid ID of its cluster")
		case cluster.UID == uid:
			return nil, nil
		case heldElsewhere(s, name, uid) != nil:
			return nil, heldElsewhere(s, name, uid)
		case cluster.UID != "" || slices.Contains(cluster.Former, uid):
			return nil, Refuse(Conflict, "refused: the name %s belongs to a different cluster, and this one has the ID %s; "+
				"attach it under another name or, if it replaces that one, stop the old agents and run skerry cluster switch %[1]s --to %[2]s", name, uid)
		}
		return aboutCluster(schemas.EventClusterBound, name, uid, "the name "+name+" belongs to the cluster "+uid), nil
	}
	// An agent that is known gets in even while the log is out of reach.
	var events []state.Event
	if w.view.Read(func(s *state.State) { events, err = decide(s) }); err == nil && len(events) == 0 {
		return nil
	}
	return w.submit(ctx, token.Actor(), []string{touchCluster(name), "cluster " + uid}, decide)
}

// SwitchCluster gives a name to the cluster with a UID or, without one, to the next other that connects.
func (w *Writer) SwitchCluster(ctx context.Context, actor, name, uid string) error {
	if err := checkUID(uid); err != nil {
		return err
	}
	return w.submit(ctx, actor, []string{touchCluster(name), "cluster " + uid}, func(s *state.State) ([]state.Event, error) {
		switch cluster := s.Clusters[name]; {
		case cluster == nil:
			return nil, MissingCluster(name)
		case cluster.UID == uid:
			return nil, nil
		case uid == "":
			return aboutCluster(schemas.EventClusterSwitched, name, "", "the name "+name+" goes to the next other cluster that connects"), nil
		}
		return aboutCluster(schemas.EventClusterSwitched, name, uid, "the name "+name+" goes to the cluster "+uid), heldElsewhere(s, name, uid)
	})
}
