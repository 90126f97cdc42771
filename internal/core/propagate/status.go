package propagate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Names has those of the Propagations, with those that are deleted but still in some cluster.
func Names(s *state.State) []string {
	names := slices.Collect(maps.Keys(s.Deliveries.Propagations))
	for _, found := range s.Deliveries.Found {
		for owner := range found {
			name, is := strings.CutPrefix(owner, propagationPrefix)
			if _, exists := s.Deliveries.Propagations[name]; is && !exists {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Describe says how a Propagation stands. known is false unless it is among Names.
func Describe(s *state.State, name string) (view schemas.Propagation, known bool) {
	view = schemas.Propagation{Name: name, Deleted: true, Clusters: []schemas.Delivery{}}
	p := &plan{name: name} // which goes nowhere
	if object := s.Objects[state.ObjectKey{Kind: schemas.KindPropagation, Name: name}]; object != nil {
		p, view.Deleted, view.Manifest = decode(s, name), false, new(object.Manifest)
	}
	secrets, missing := p.secrets(s)
	var selected, targets int
	for _, clusterName := range slices.Sorted(maps.Keys(s.Clusters)) {
		cluster, version := s.Clusters[clusterName], ""
		if cluster.Meets(p.Clusters) {
			selected++
		}
		found, has := s.Deliveries.Found[clusterName][p.owner()]
		if p.goesTo(s, cluster) {
			version, targets = p.version(cluster, secrets, missing), targets+1
		} else if !has {
			continue
		}
		delivery := deliver(s, cluster, version, found)
		delivery.Chosen = s.Deliveries.Propagations[name].Chosen[clusterName]
		view.Clusters = append(view.Clusters, delivery)
	}
	switch view.Objects = len(p.Objects) + len(p.Secrets); {
	case view.Deleted:
	case missing != "":
		view.Message = missing
	case selected == 0:
		view.Message = "its selector picks no cluster; see skerry get clusters"
	case unattached(s, p.Clusters) != "":
		view.Message = "it names the cluster " + unattached(s, p.Clusters) + ", which is not attached; see skerry get clusters"
	case p.LeastLoaded != nil && targets < *p.LeastLoaded:
		view.Message = fmt.Sprintf("it has %d of %d clusters; it takes those of the %d selected that are ready, schedulable and report their load", targets, *p.LeastLoaded, selected)
	}
	return view, !view.Deleted || len(view.Clusters) > 0
}

// unattached is the first of a selector's names that no cluster has, or "".
func unattached(s *state.State, selector *schemas.ClusterSelector) string {
	for _, name := range selector.Names {
		if s.Clusters[name] == nil {
			return name
		}
	}
	return ""
}

// deliver compares what was found in a cluster with the version that it is to have, which is empty for none.
func deliver(s *state.State, cluster *state.Cluster, version string, found state.Delivery) schemas.Delivery {
	d, settled := schemas.Delivery{Cluster: cluster.Name}, found.Version == version && (version != "" || found.Error != "")
	switch {
	case cluster.State != schemas.ClusterReady:
		d.State, d.Since, d.Message = schemas.DeliveryAway, cluster.Since, "the cluster is "+string(cluster.State)
		switch {
		case version == "":
			d.Message += "; the objects are removed when it is heard"
		case !settled:
			d.Message += "; it catches up when it is heard"
		default:
			d.Message += "; " + cmp.Or(found.Error, "it had this version applied")
		}
	case s.ClusterHeld(cluster.Name):
		d.State, d.Message = schemas.DeliveryPending, heldMessage
	case settled && found.Error != "":
		d.State, d.Since, d.Message = schemas.DeliveryFailed, found.Since, found.Error
	case settled:
		d.State, d.Since = schemas.DeliveryApplied, found.Since
	case version == "":
		d.State = schemas.DeliveryRemoving
	default:
		d.State = schemas.DeliveryPending
	}
	return d
}
