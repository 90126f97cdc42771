// Package measure turns the answers to a MetricLabel's query into events: one for
// the values that changed or expired, and one when the query starts or stops working.
package measure

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// valuesPerEvent keeps an event far within a record.
	valuesPerEvent = 2000
	// rewordAfter is how long a state lasts before other words for it are worth an event.
	rewordAfter = 10 * time.Minute
	maxValue    = 1 << 53
)

// Series is one element of a query's result.
type Series struct {
	Labels map[string]string
	Value  float64
}

// Answer is how one query went.
type Answer struct {
	Series   []Series
	Warnings []string
	Err      error
}

// Tracker follows one generation of one metric.
type Tracker struct {
	Name       string
	Generation uint64
	// confirmed is when an answer last had each node. What an earlier leader found counts as long ago.
	confirmed map[schemas.NodeID]time.Time
}

// Conclude returns the events that follow from an answer; none if it is no news.
func (t *Tracker) Conclude(s *state.State, answer Answer, now time.Time) []state.Event {
	metric := s.Metrics[t.Name]
	if metric == nil || metric.Generation != t.Generation {
		return nil
	}
	values, problem := read(s, metric, answer)
	changed, confirmed := map[string]string{}, make(map[schemas.NodeID]time.Time, len(values))
	for id, value := range values {
		if confirmed[id] = now; metric.Readings[id].Value != value {
			changed[id.String()] = value
		}
	}
	for id := range metric.Readings {
		// Answers come a little early or late.
		if last := t.confirmed[id]; values[id] == "" && now.Sub(last) >= metric.Expiry-metric.Every/4 {
			changed[id.String()] = ""
		} else if values[id] == "" {
			confirmed[id] = last
		}
	}
	t.confirmed = confirmed

	var events []state.Event
	emit := func(kind schemas.EventType, data schemas.EventData) {
		data.Actor, data.Name = string(state.Labeller), t.Name
		events = append(events, state.Event{Type: kind, EventData: data, Generation: t.Generation})
	}
	next, message := schemas.MetricOK, "the query works"
	if problem != "" {
		if next, message = schemas.MetricPartial, report.Text(problem, report.MaxTextBytes); len(values) == 0 {
			next = schemas.MetricFailing
		}
	}
	if next != metric.State || message != metric.Message && now.Sub(metric.Since) >= rewordAfter {
		emit(schemas.EventMetricChecked, schemas.EventData{Reason: string(next), Message: message})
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

// read returns the usable values by node, and the first thing that was wrong. What is unknown is never zero.
func read(s *state.State, metric *state.Metric, answer Answer) (map[schemas.NodeID]string, string) {
	switch {
	case answer.Err != nil:
		return nil, answer.Err.Error()
	case len(answer.Series) == 0:
		return nil, "the query gives no series"
	}
	nodes := nodesByName(s)
	values, seen := map[schemas.NodeID]string{}, map[schemas.NodeID]bool{}
	var problems []string
	for _, series := range answer.Series {
		name, found := nodes.of(series, metric)
		if len(found) > 1 {
			problems = append(problems, fmt.Sprintf("%.80q may be any of %d nodes; give the series a label site, or set siteFrom", name, len(found)))
		}
		if len(found) != 1 {
			continue
		}
		id, step := found[0], float64(metric.Step)
		switch rounded := math.Round(series.Value/step) * step; {
		case seen[id]:
			delete(values, id)
			problems = append(problems, id.String()+" has more than one series; aggregate them, as with max by (instance)")
		case !(rounded >= 0 && rounded <= maxValue):
			problems = append(problems, fmt.Sprintf("%s has the value %v, and a label takes only numbers from 0 up", id, series.Value))
		default:
			values[id] = strconv.FormatInt(int64(rounded), 10)
		}
		seen[id] = true
	}
	for _, warning := range answer.Warnings {
		problems = append(problems, "Prometheus warns: "+warning)
	}
	switch {
	case len(problems) > 0:
		return values, slices.Min(problems)
	case len(values) == 0:
		name, _ := nodes.of(answer.Series[0], metric)
		return nil, fmt.Sprintf("no series names a node (one names %.80q); set nodeFrom to the label that has a node's host name or address", name)
	}
	return values, ""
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

// of returns the name that a series gives, and the nodes that it may be about.
func (d directory) of(series Series, metric *state.Metric) (string, []schemas.NodeID) {
	name := series.Labels[metric.NodeFrom]
	if metric.NodeFrom == "" {
		name = cmp.Or(series.Labels["node"], series.Labels["instance"])
	}
	if host, _, err := net.SplitHostPort(name); err == nil {
		name = host
	}
	found := d[strings.ToLower(name)]
	if site := series.Labels[cmp.Or(metric.SiteFrom, "site")]; site != "" && (metric.SiteFrom != "" || len(found) > 1) {
		found = slices.DeleteFunc(slices.Clone(found), func(id schemas.NodeID) bool { return id.Site != site })
	}
	return name, found
}
