// Package measure turns the answers to a MetricLabel's query into events: one for
// the values that changed or expired, and one when the query starts or stops working.
package measure

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

// valuesPerEvent keeps an event far within a record.
const valuesPerEvent = 2000

// Tracker follows one generation of one metric.
type Tracker struct {
	Name       string
	Generation uint64
	confirmed  Confirmed[schemas.NodeID]
}

// Conclude returns the events that follow from an answer; none if it is no news.
func (t *Tracker) Conclude(s *state.State, answer Answer, now time.Time) []state.Event {
	metric := s.Metrics[t.Name]
	if metric == nil || metric.Generation != t.Generation {
		return nil
	}
	values, outcome := read(&metric.MetricLabel, answer, nodesByName(s).of)
	held, changed := make(map[schemas.NodeID]string, len(metric.Readings)), map[string]string{}
	for id, reading := range metric.Readings {
		held[id] = reading.Value
	}
	for id, value := range t.confirmed.Changes(&metric.MetricLabel, held, values, now) {
		changed[id.String()] = value
	}
	// The series may all be about the nodes of clusters, each of which has a state of its own.
	if outcome.unmatched && metric.Clusters != nil {
		outcome = works
	}

	var events []state.Event
	emit := func(kind schemas.EventType, data schemas.EventData) {
		data.Actor, data.Name = string(state.Labeller), t.Name
		events = append(events, state.Event{Type: kind, EventData: data, Generation: t.Generation})
	}
	if outcome.news(metric.State, metric.Message, metric.Since, now) {
		emit(schemas.EventMetricChecked, schemas.EventData{Reason: string(outcome.State), Message: outcome.Message})
	}
	for names := range slices.Chunk(slices.Sorted(maps.Keys(changed)), valuesPerEvent) {
		part, expired := make(map[string]string, len(names)), 0
		for _, name := range names {
			if part[name] = changed[name]; part[name] == "" {
				expired++
			}
		}
		emit(schemas.EventMetricMeasured, schemas.EventData{
			Values: part, Message: fmt.Sprintf("%s changed on %s, and expired on %d", metric.Label, units.Count(len(names)-expired, "node"), expired),
		})
	}
	return events
}

// directory has the nodes under their host names and addresses.
type directory map[string][]schemas.NodeID

func nodesByName(s *state.State) directory {
	d := directory{}
	for id, node := range s.Nodes {
		if node.Removed {
			continue
		}
		names := []string{id.Host, id.String()}
		if node.Resource != nil {
			for _, line := range node.Resource.Lines {
				if !slices.Contains(names, line.Address) {
					names = append(names, line.Address)
				}
			}
		}
		for _, name := range names {
			d[name] = append(d[name], id)
		}
	}
	return d
}

// of returns the nodes that a series may be about.
func (d directory) of(series Series, metric *kinds.MetricLabel) []schemas.NodeID {
	if series.Labels[metric.ClusterFrom] != "" {
		return nil
	}
	found := d[strings.ToLower(series.node(metric))]
	if site := series.Labels[cmp.Or(metric.SiteFrom, "site")]; site != "" && (metric.SiteFrom != "" || len(found) > 1) {
		found = slices.DeleteFunc(slices.Clone(found), func(id schemas.NodeID) bool { return id.Site != site })
	}
	return found
}
