package state

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/schemas"
)

// Cluster is an attached Kubernetes cluster.
type Cluster struct {
	Name   string              `json:"name"`
	Labels map[string]string   `json:"labels"`
	Spec   schemas.ClusterSpec `json:"spec"`
	// UID is that of the only cluster whose agents may bear the name, or empty until one has connected.
	UID string `json:"uid,omitempty"`
	// Former has the UIDs that were switched from, whose agents are not let back in by themselves.
	Former []string             `json:"former,omitempty"`
	State  schemas.ClusterState `json:"state"`
	Since  time.Time            `json:"since"`
}

// Meets reports whether a selector picks the cluster. A nil one picks none.
func (c *Cluster) Meets(selector *schemas.ClusterSelector) bool {
	return selector != nil && (len(selector.Names) == 0 || slices.Contains(selector.Names, c.Name)) &&
		match.Of(&schemas.LabelSelector{MatchLabels: selector.MatchLabels, MatchExpressions: selector.MatchExpressions}).Unmet(c.Labels) == nil
}

// Hosts reports whether a tenant may run apps on it.
func (c *Cluster) Hosts(tenant string) bool {
	return slices.Contains(c.Spec.Tenants, tenant) || slices.Contains(c.Spec.Tenants, schemas.AnyTenant)
}

func (s *State) applyCluster(a *Applied) {
	name, m := a.Event.Object.Key.Name, a.Event.Object.Manifest
	if m == nil {
		delete(s.Clusters, name)
		s.revokeTokens(func(t Token) bool { return t.Cluster == name })
		s.forgetCluster(name)
		return
	}
	cluster := Cluster{Name: name, State: schemas.ClusterWaiting, Since: a.Time}
	if old := s.Clusters[name]; old != nil {
		cluster = *old
	}
	cluster.Labels, cluster.Spec = map[string]string{}, schemas.ClusterSpec{}
	maps.Copy(cluster.Labels, m.Metadata.Labels)
	cluster.Labels[schemas.LabelCluster] = name
	_ = json.Unmarshal(m.Spec, &cluster.Spec) // it was admitted
	s.Clusters[name] = &cluster
}

// forgetCluster drops what was found in one that is deleted, or whose name has gone to another.
func (s *State) forgetCluster(name string) {
	s.Deliveries.forget(name)
	s.Exports.forget(name)
	s.forgetShares(name)
}

var clusterStates = map[schemas.EventType]schemas.ClusterState{
	schemas.EventClusterReady: schemas.ClusterReady, schemas.EventClusterSilent: schemas.ClusterSilent, schemas.EventClusterLost: schemas.ClusterLost,
}

// followCluster voids a change of state that was concluded of another UID.
func (s *State) followCluster(a *Applied) bool {
	e, old := a.Event, s.Clusters[a.Event.Cluster]
	if old == nil {
		return false
	}
	cluster := *old
	switch next, concluded := clusterStates[e.Type]; {
	case concluded && e.UID == old.UID && next != old.State:
		cluster.State, cluster.Since = next, a.Time
	case e.Type == schemas.EventClusterBound && old.UID == "":
		cluster.UID = e.UID
	case e.Type == schemas.EventClusterSwitched:
		former := slices.DeleteFunc(append(slices.Clone(old.Former), old.UID), func(uid string) bool { return uid == "" || uid == e.UID })
		cluster.UID, cluster.Former, cluster.State, cluster.Since = e.UID, former, schemas.ClusterWaiting, a.Time
		s.forgetCluster(cluster.Name)
	default:
		return false
	}
	s.Clusters[cluster.Name] = &cluster
	return true
}

// setGrant takes nil for one that is deleted.
func (s *State) setGrant(name string, m *schemas.Manifest) {
	if delete(s.Grants, name); m != nil {
		s.Grants[name] = &schemas.ClusterGrantSpec{}
		_ = json.Unmarshal(m.Spec, s.Grants[name]) // it was admitted
	}
}
