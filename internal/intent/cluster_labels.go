package intent

import (
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// mayLabelClusters leaves the MetricLabels that reach into clusters to admins, as is all else that does.
func mayLabelClusters(s *state.State, by state.Token, changes []state.Event) error {
	for i := range changes {
		change := changes[i].Object
		if change.Key.Kind != schemas.KindMetricLabel || by.Role == schemas.RoleAdmin {
			continue
		}
		var next kinds.MetricLabel
		if change.Manifest != nil {
			next, _ = kinds.ResolveMetricLabel(*change.Manifest) // it was admitted
		}
		if old := s.Metrics[change.Key.Name]; next.Clusters != nil || old != nil && old.Clusters != nil {
			return Refuse(Forbidden, "forbidden: the MetricLabel %s has spec.clusters, and only an admin may change what labels the nodes of clusters", change.Key.Name)
		}
	}
	return nil
}
