package place

import (
	"fmt"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// maxNotes bounds what failing metrics add to an event.
const maxNotes = 3

func termReads(term schemas.NodeTerm, m *state.Metric) bool {
	return slices.ContainsFunc(term.MatchExpressions, func(r schemas.Requirement) bool { return r.Key == m.Label || r.Key == m.TimeLabel })
}

// selectsBy reports whether the app requires anything of a metric's labels.
func (j *job) selectsBy(m *state.Metric) bool {
	required := j.template.Affinity.NodeAffinity.Required
	return termReads(schemas.NodeTerm{MatchExpressions: j.selector}, m) ||
		required != nil && slices.ContainsFunc(required.Terms, func(term schemas.NodeTerm) bool { return termReads(term, m) })
}

// metricNotes tells of the metrics that the app or the policy goes by, and that are not being measured.
func (j *job) metricNotes() []string {
	if len(j.State.Metrics) == 0 {
		return nil
	}
	var notes []string
	for _, name := range slices.Sorted(maps.Keys(j.State.Metrics)) {
		m := j.State.Metrics[name]
		prefers := func(p schemas.PreferredNodeTerm) bool { return termReads(p.Preference, m) }
		if m.State != schemas.MetricFailing || len(notes) == maxNotes {
			continue
		}
		if j.selectsBy(m) || slices.ContainsFunc(j.template.Affinity.NodeAffinity.Preferred, prefers) || j.Policy.ReadsLabel(m.Label) {
			notes = append(notes, fmt.Sprintf("the label %s was stale or missing, as the MetricLabel %s is failing: %.200s", m.Label, name, m.Message))
		}
	}
	return notes
}
