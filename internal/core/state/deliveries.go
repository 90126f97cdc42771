package state

import (
	"encoding/json"
	"maps"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// Deliveries is how Propagations, and the bindings of grants, stand in each cluster. It is stored
// in a Snapshot as JSON. The values of its maps are replaced, never changed.
type Deliveries struct {
	// Propagations is by name. Their specs are in Objects.
	Propagations map[string]Propagation `json:"propagations,omitempty"`
	// Found is by cluster, and then by the owner of a bundle. It outlasts an owner until the cluster is rid of it.
	Found map[string]map[string]Delivery `json:"found,omitempty"`
	// Ahead has, by cluster, the log that it was found to follow, if this one lacks what it holds.
	Ahead map[string]string `json:"ahead,omitempty"`
}

// Propagation is what the fold keeps beside one's manifest.
type Propagation struct {
	// Generation is the record that last applied it.
	Generation uint64 `json:"generation"`
	// Chosen has its least loaded clusters, each with the reason.
	Chosen map[string]string `json:"chosen,omitempty"`
}

// Delivery is the last that a cluster said of a bundle. Version is empty for one that it failed to remove.
type Delivery struct {
	Version string    `json:"version,omitempty"`
	Error   string    `json:"error,omitempty"`
	Since   time.Time `json:"since,omitzero"`
}

// Delivered is what an event says of a Propagation, of a grant's bindings, or of a cluster that is ahead.
type Delivered struct {
	Chosen map[string]string `json:"chosen,omitempty"` // propagation.chosen
	// Owner's Delivery becomes Found or, without that, is forgotten.
	Owner string    `json:"owner,omitempty"`
	Found *Delivery `json:"found,omitempty"`

	AheadOf string `json:"aheadOf,omitempty"` // cluster.ahead
}

// ClusterHeld reports whether a cluster is to keep what it has, as nodes keep the tasks that a restored log lacks.
func (s *State) ClusterHeld(name string) bool {
	log := s.Deliveries.Ahead[name]
	return log != "" && !s.Fleet.Supersedes(log)
}

// clone shares only what the fold never changes in place. That of the zero value is ready for use.
func (d Deliveries) clone() Deliveries {
	c := Deliveries{Propagations: map[string]Propagation{}, Found: map[string]map[string]Delivery{}, Ahead: map[string]string{}}
	maps.Copy(c.Propagations, d.Propagations)
	maps.Copy(c.Found, d.Found)
	maps.Copy(c.Ahead, d.Ahead)
	return c
}

func (d Deliveries) forget(cluster string) {
	delete(d.Found, cluster)
	delete(d.Ahead, cluster)
	for name, p := range d.Propagations {
		if _, chosen := p.Chosen[cluster]; chosen {
			p.Chosen = maps.Clone(p.Chosen)
			if delete(p.Chosen, cluster); len(p.Chosen) == 0 {
				p.Chosen = nil
			}
			d.Propagations[name] = p
		}
	}
}

// applyPropagation follows one that is applied or deleted.
func (s *State) applyPropagation(a *Applied) {
	name, m := a.Event.Object.Key.Name, a.Event.Object.Manifest
	if m == nil {
		delete(s.Deliveries.Propagations, name)
		return
	}
	var spec struct {
		LeastLoaded int `json:"leastLoaded"`
	}
	_ = json.Unmarshal(m.Spec, &spec) // it was admitted
	p := Propagation{Generation: s.Seq}
	if spec.LeastLoaded > 0 {
		p.Chosen = s.Deliveries.Propagations[name].Chosen
	}
	s.Deliveries.Propagations[name] = p
}

// applyDelivered voids what was found in a cluster whose name has since gone to another.
func (s *State) applyDelivered(a *Applied) bool {
	e, d := a.Event, s.Deliveries
	if e.Type == schemas.EventPropagationChosen {
		return s.choose(e)
	}
	if cluster := s.Clusters[e.Cluster]; cluster == nil || cluster.UID != e.UID {
		return false
	}
	if e.Type == schemas.EventClusterAhead {
		d.Ahead[e.Cluster] = e.Delivered.AheadOf
		return true
	}
	found := map[string]Delivery{}
	maps.Copy(found, d.Found[e.Cluster])
	if delete(found, e.Delivered.Owner); e.Delivered.Found != nil {
		found[e.Delivered.Owner] = Delivery{Version: e.Delivered.Found.Version, Error: e.Delivered.Found.Error, Since: a.Time}
	}
	if d.Found[e.Cluster] = found; len(found) == 0 {
		delete(d.Found, e.Cluster)
	}
	return true
}

func (s *State) choose(e *Event) bool {
	p, exists := s.Deliveries.Propagations[e.Name]
	if !exists || p.Generation != e.Generation {
		return false
	}
	for cluster := range e.Delivered.Chosen {
		if s.Clusters[cluster] == nil {
			return false
		}
	}
	if p.Chosen = nil; len(e.Delivered.Chosen) > 0 {
		p.Chosen = e.Delivered.Chosen
	}
	s.Deliveries.Propagations[e.Name] = p
	return true
}
