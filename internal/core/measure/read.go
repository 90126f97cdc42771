package measure

import (
	"cmp"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// rewordAfter is how long a state lasts before other words for it are worth an event.
	rewordAfter = 10 * time.Minute
	maxValue    = 1 << 53
)

// Series is one element of a query's result.
type Series struct {
	Labels map[string]string
	Value  float64
}

// node is the name or address that it gives.
func (s Series) node(metric *kinds.MetricLabel) string {
	name := s.Labels[metric.NodeFrom]
	if metric.NodeFrom == "" {
		name = cmp.Or(s.Labels["node"], s.Labels["instance"])
	}
	if host, _, err := net.SplitHostPort(name); err == nil {
		return host
	}
	return name
}

// Answer is how one query went.
type Answer struct {
	Series   []Series
	Warnings []string
	Err      error
}

// Outcome is how much of an answer could be used, and the first thing that was wrong with it.
type Outcome struct {
	State   schemas.MetricState `json:"state"`
	Message string              `json:"message"`
	// unmatched is set if all that was wrong is that no series was about a node.
	unmatched bool
}

var works = Outcome{State: schemas.MetricOK, Message: "the query works"}

// Failing is the Outcome of what has given no value.
func Failing(problem string) Outcome {
	return Outcome{State: schemas.MetricFailing, Message: report.Text(problem, report.MaxTextBytes)}
}

// news reports whether it is worth an event, after what was last recorded.
func (o Outcome) news(state schemas.MetricState, message string, since, now time.Time) bool {
	return o.State != state || o.Message != message && now.Sub(since) >= rewordAfter
}

// read returns the usable values by node. What is unknown is never zero.
func read[Node comparable](metric *kinds.MetricLabel, answer Answer, nodesOf func(Series, *kinds.MetricLabel) []Node) (map[Node]string, Outcome) {
	switch {
	case answer.Err != nil:
		return nil, Failing(answer.Err.Error())
	case len(answer.Series) == 0:
		return nil, Failing("the query gives no series")
	}
	values, seen := map[Node]string{}, map[Node]bool{}
	var problems []string
	for _, series := range answer.Series {
		found := nodesOf(series, metric)
		if len(found) > 1 {
			problems = append(problems, fmt.Sprintf("%.80q may be any of %d nodes; %s", series.node(metric), len(found), tellApart(found[0])))
		}
		if len(found) != 1 {
			continue
		}
		id, step := found[0], float64(metric.Step)
		switch rounded := math.Round(series.Value/step) * step; {
		case seen[id]:
			delete(values, id)
			problems = append(problems, fmt.Sprintf("%v has more than one series; aggregate them, as with max by (instance)%s", id, orClusterFrom(metric)))
		case !(rounded >= 0 && rounded <= maxValue):
			problems = append(problems, fmt.Sprintf("%v has the value %v, and a label takes only numbers from 0 up", id, series.Value))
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
		outcome := Failing(slices.Min(problems))
		if len(values) > 0 {
			outcome.State = schemas.MetricPartial
		}
		return values, outcome
	case len(values) == 0:
		outcome := Failing(fmt.Sprintf("no series names a node (one names %.80q); set nodeFrom to the label that has a node's host name or address", answer.Series[0].node(metric)))
		outcome.unmatched = true
		return nil, outcome
	}
	return values, works
}

func tellApart[Node comparable](node Node) string {
	if _, own := any(node).(schemas.NodeID); own {
		return "give the series a label site, or set siteFrom"
	}
	return "set nodeFrom to a label that has the Node's name"
}

func orClusterFrom(metric *kinds.MetricLabel) string {
	if metric.Clusters != nil && metric.QueryFrom == "" && metric.ClusterFrom == "" {
		return ", or set clusterFrom if clusters share that name"
	}
	return ""
}

// Confirmed is when an answer last had each node. What someone else found earlier counts as long ago.
type Confirmed[Node comparable] map[Node]time.Time

// Changes takes the values that nodes hold and those of an answer, and returns those that are to change. An empty one has expired.
func (c *Confirmed[Node]) Changes(metric *kinds.MetricLabel, held, values map[Node]string, now time.Time) map[Node]string {
	changed, confirmed := map[Node]string{}, make(Confirmed[Node], len(values))
	for id, value := range values {
		if confirmed[id] = now; held[id] != value {
			changed[id] = value
		}
	}
	for id := range held {
		// Answers come a little early or late.
		if last := (*c)[id]; values[id] == "" && now.Sub(last) >= metric.Expiry-metric.Every/4 {
			changed[id] = ""
		} else if values[id] == "" {
			confirmed[id] = last
		}
	}
	*c = confirmed
	return changed
}
