package measure

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const maxClusterNodes = 1_000_000

// Excerpt is the part of an answer that the centre sends to a cluster's agent.
type Excerpt struct {
	// Samples has the node and the value of each series. They are text, as JSON has no NaN.
	Samples  [][2]string `json:"samples,omitempty"`
	Warnings []string    `json:"warnings,omitempty"`
	Error    string      `json:"error,omitempty"`
}

// For has nothing of a series but its node and value, and leaves out those that are about another cluster.
func (a Answer) For(cluster string, metric *kinds.MetricLabel) Excerpt {
	if a.Err != nil {
		return Excerpt{Error: a.Err.Error()}
	}
	excerpt := Excerpt{Warnings: a.Warnings}
	for _, series := range a.Series {
		if metric.ClusterFrom == "" || series.Labels[metric.ClusterFrom] == cluster {
			excerpt.Samples = append(excerpt.Samples, [2]string{series.node(metric), strconv.FormatFloat(series.Value, 'g', -1, 64)})
		}
	}
	if len(excerpt.Samples) == 0 && len(a.Series) > 0 {
		excerpt.Error = fmt.Sprintf("no series has %s=%q; set clusterFrom to the label that has a cluster's name", metric.ClusterFrom, cluster)
	}
	return excerpt
}

// ReadCluster returns the usable values by the name of a Node. nodes has the addresses of each.
func ReadCluster(metric *kinds.MetricLabel, excerpt Excerpt, nodes map[string][]string) (map[string]string, Outcome) {
	answer, named := Answer{Warnings: excerpt.Warnings}, map[string][]string{}
	if excerpt.Error != "" {
		answer.Err = errors.New(excerpt.Error)
	}
	for _, sample := range excerpt.Samples {
		if value, err := strconv.ParseFloat(sample[1], 64); err == nil {
			answer.Series = append(answer.Series, Series{Labels: map[string]string{cmp.Or(metric.NodeFrom, "node"): sample[0]}, Value: value})
		}
	}
	for node, addresses := range nodes {
		for _, name := range append([]string{node}, addresses...) {
			if name = strings.ToLower(name); name != "" && !slices.Contains(named[name], node) {
				named[name] = append(named[name], node)
			}
		}
	}
	return read(metric, answer, func(series Series, metric *kinds.MetricLabel) []string {
		return named[strings.ToLower(series.node(metric))]
	})
}

// Result is what an agent says of one round of labelling.
type Result struct {
	Outcome
	// Nodes is how many have the label.
	Nodes int `json:"nodes"`
}

// Conclude returns the event that follows from a result, which is not trusted; none if it is no news.
func (r Result) Conclude(s *state.State, cluster, uid, name string, generation uint64, now time.Time) []state.Event {
	if metric, current := s.Metrics[name], s.Clusters[cluster]; metric == nil || metric.Generation != generation || current == nil || current.UID != uid {
		return nil
	}
	if r.State != schemas.MetricOK && r.State != schemas.MetricPartial {
		r.State = schemas.MetricFailing
	}
	r.Message, r.Nodes = report.Text(r.Message, report.MaxTextBytes), min(max(r.Nodes, 0), maxClusterNodes)
	if last := s.Exports.Clusters[cluster].Metrics[name]; r.Nodes == last.Nodes && !r.news(last.State, last.Message, last.Since, now) {
		return nil
	}
	return []state.Event{{
		Type: schemas.EventMetricClusterChecked, Generation: generation, Exported: &state.Exported{UID: uid, Nodes: r.Nodes},
		EventData: schemas.EventData{Actor: string(state.Labeller), Cluster: cluster, Name: name, Reason: string(r.State), Message: r.Message},
	}}
}

// View is a metric as users see it, over Skerry's own nodes and the clusters that it selects.
func View(s *state.State, name string) schemas.MetricLabel {
	m := s.Metrics[name]
	view := schemas.MetricLabel{
		Name: name, Label: m.Label, State: m.State, Since: m.Since, Message: m.Message, Nodes: len(m.Readings),
		Manifest: s.Objects[state.ObjectKey{Kind: schemas.KindMetricLabel, Name: name}].Manifest,
	}
	if m.Clusters == nil {
		return view
	}
	var amiss []schemas.ClusterMetric
	for _, cluster := range slices.Sorted(maps.Keys(s.Clusters)) {
		if s.Clusters[cluster].Meets(m.Clusters) {
			own := inCluster(s, s.Clusters[cluster], name)
			if view.Clusters, view.Nodes = append(view.Clusters, own), view.Nodes+own.Nodes; own.State != schemas.MetricOK {
				amiss = append(amiss, own)
			}
			if own.Since.After(view.Since) {
				view.Since = own.Since
			}
		}
	}
	problem := "it selects no cluster; compare spec.clusters with skerry get clusters"
	switch {
	case m.State == schemas.MetricFailing || m.State == schemas.MetricPartial:
		return view
	case len(amiss) > 1:
		problem = fmt.Sprintf("cluster %s, and %d more: %s", amiss[0].Cluster, len(amiss)-1, amiss[0].Message)
	case len(amiss) == 1:
		problem = fmt.Sprintf("cluster %s: %s", amiss[0].Cluster, amiss[0].Message)
	case len(view.Clusters) > 0:
		view.State, view.Message = works.State, works.Message
		return view
	}
	working := len(m.Readings) > 0 || slices.ContainsFunc(view.Clusters, func(c schemas.ClusterMetric) bool { return c.State != schemas.MetricFailing })
	if view.State, view.Message = schemas.MetricFailing, problem; working {
		view.State = schemas.MetricPartial
	}
	return view
}

func inCluster(s *state.State, cluster *state.Cluster, metric string) schemas.ClusterMetric {
	last, found := s.Exports.Clusters[cluster.Name].Metrics[metric]
	view := schemas.ClusterMetric{Cluster: cluster.Name, State: last.State, Since: last.Since, Message: last.Message, Nodes: last.Nodes}
	switch {
	case cluster.State == schemas.ClusterSilent || cluster.State == schemas.ClusterLost:
		view.State, view.Since, view.Message, view.Nodes = schemas.MetricFailing, cluster.Since, "it is "+string(cluster.State)+", so its labels expire", 0
	case !found:
		view.State, view.Since, view.Message = schemas.MetricWaiting, s.Metrics[metric].Since, "no agent has answered yet; if this lasts, see skerry get clusters"
	}
	return view
}
