package state

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// Metric is a MetricLabel and what it has found.
type Metric struct {
	kinds.MetricLabel
	// Generation is the record that last changed its manifest.
	Generation uint64
	State      schemas.MetricState
	Since      time.Time
	Message    string
	Readings   map[schemas.NodeID]Reading
}

// Reading is a metric's value on one node, and since when it has had it.
type Reading struct {
	Value string    `json:"value"`
	Since time.Time `json:"since"`
}

// ClusterMetric is how a metric was last found to be doing in one cluster.
type ClusterMetric struct {
	State   schemas.MetricState `json:"state"`
	Since   time.Time           `json:"since"`
	Message string              `json:"message,omitempty"`
	Nodes   int                 `json:"nodes,omitempty"`
}

func (m ClusterMetric) after(a *Applied) ClusterMetric {
	next := ClusterMetric{State: schemas.MetricState(a.Event.Reason), Since: a.Time, Message: a.Event.Message, Nodes: a.Event.Exported.Nodes}
	if next.State == m.State && next.Message == m.Message {
		next.Since = m.Since
	}
	return next
}

// relabel works out a node's labels. An agent is not trusted, so whatever the operator sets outranks its own.
func (s *State) relabel(node *Node) {
	labels := map[string]string{}
	if node.Resource != nil {
		maps.Copy(labels, node.Resource.Labels)
		labels[schemas.LabelArch] = node.Resource.Arch
	}
	maps.Copy(labels, s.SiteLabels[node.ID.Site])
	maps.Copy(labels, node.OwnLabels)

	type found struct {
		Reading
		name string
	}
	var readings []found
	for name, metric := range s.Metrics {
		if reading, ok := metric.Readings[node.ID]; ok {
			readings = append(readings, found{reading, name})
		}
	}
	// Where metrics share a label, the latest counts.
	slices.SortFunc(readings, func(a, b found) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.name, b.name)) })
	for _, r := range readings {
		metric := s.Metrics[r.name]
		labels[metric.Label], labels[metric.TimeLabel] = r.Value, strconv.FormatInt(r.Since.Unix(), 10)
	}

	labels[schemas.LabelHostname], labels[schemas.LabelSite] = node.ID.Host, node.ID.Site
	node.Labels, s.Relabelled = labels, s.Seq
	s.touch(node)
}

func (s *State) relabelAlso(a *Applied, id schemas.NodeID) {
	if node := s.LiveNode(id); node != nil {
		s.relabel(node)
		a.Nodes = append(a.Nodes, node)
	}
}

func (s *State) labelSite(a *Applied) bool {
	e := a.Event
	if s.SiteLabels[e.Site] = e.Labels; len(e.Labels) == 0 {
		delete(s.SiteLabels, e.Site)
	}
	for id := range s.Nodes {
		if id.Site == e.Site {
			s.relabelAlso(a, id)
		}
	}
	return true
}

// applyMetric drops what the metric had found, as another query may mean something else.
func (s *State) applyMetric(a *Applied) bool {
	change := a.Event.Object
	old := s.Metrics[change.Key.Name]
	if change.Manifest == nil {
		delete(s.Metrics, change.Key.Name)
	} else if resolved, err := kinds.ResolveMetricLabel(*change.Manifest); err == nil {
		s.Metrics[change.Key.Name] = &Metric{
			MetricLabel: resolved, Generation: s.Seq, State: schemas.MetricWaiting, Since: a.Time, Readings: map[schemas.NodeID]Reading{},
		}
	} else {
		return false
	}
	if old != nil {
		for id := range old.Readings {
			s.relabelAlso(a, id)
		}
	}
	for cluster, export := range s.Exports.Clusters {
		export.Metrics = replaced(export.Metrics, change.Key.Name, ClusterMetric{}, false)
		s.Exports.Clusters[cluster] = export
	}
	return true
}

func (s *State) measure(a *Applied) bool {
	e := a.Event
	metric := s.Metrics[e.Name]
	if metric == nil || metric.Generation != e.Generation {
		return false
	}
	if e.Type == schemas.EventMetricChecked {
		metric.State, metric.Since, metric.Message = schemas.MetricState(e.Reason), a.Time, e.Message
	}
	for name, value := range e.Values {
		id, _ := schemas.ParseNodeID(name) // one that does not parse is no node's
		if metric.Readings[id] = (Reading{Value: value, Since: a.Time}); value == "" || s.LiveNode(id) == nil {
			delete(metric.Readings, id)
		}
		s.relabelAlso(a, id)
	}
	return true
}
