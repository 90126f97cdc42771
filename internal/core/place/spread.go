package place

import (
	"fmt"
	"math"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/schemas"
)

// spread is one topology spread constraint.
type spread struct {
	*tally
	maxSkew int32
	// self is 1 if the app's own tasks are among those that it counts.
	self int32
	// counted has the nodes whose tasks count, and exists their domains.
	counted, exists []bool
	// tooFew is set if there are fewer domains than minDomains, so that the emptiest counts as having none.
	tooFew bool
	// least is the count of the emptiest domains, and atLeast their number. With atLeast 0, neither is known.
	least, atLeast int32
	// weight is that of one task in a score, which grows with the number of feasible domains.
	weight float64
}

func (j *job) addSpreads(t *topology) {
	constraints := j.template.Spread
	for i := range constraints {
		c := &constraints[i]
		chosen := newChoice(j.cohort, c.LabelSelector, c.MatchLabelKeys, nil)
		s := &spread{maxSkew: int32(c.MaxSkew)}
		s.tally = j.newTally(t, c.TopologyKey, refusal{skewed, fmt.Sprintf("topology spread: %s has too many tasks with %s (maxSkew %d)", where(c.TopologyKey), &chosen, c.MaxSkew)})
		if s.spread = s; chosen.includes(j.cohort, j.State) {
			s.self = 1
		}
		// In Kubernetes an empty selector counts no pod, although it matches all.
		if len(chosen.selector) > 0 {
			j.affect(t, &chosen, effect{s.tally, 1})
		}
		if j.chooseNodes(s, c); c.WhenUnsatisfiable == schemas.ScheduleAnyway {
			t.soft = append(t.soft, s)
		} else {
			t.hard = append(t.hard, s)
		}
	}
}

// chooseNodes leaves out lost and drained nodes. Else a lost site would be the emptiest domain, and keep its tasks from moving.
func (j *job) chooseNodes(s *spread, c *schemas.SpreadConstraint) {
	var needed []*domains
	for _, other := range j.template.Spread {
		if other.WhenUnsatisfiable == c.WhenUnsatisfiable {
			needed = append(needed, j.domainsOf(other.TopologyKey))
		}
	}
	s.counted, s.exists = make([]bool, len(j.nodes)), make([]bool, s.count)
	existing := 0
	for i, n := range j.nodes {
		switch {
		case n.State == schemas.NodeLost, n.Draining(), slices.ContainsFunc(needed, func(d *domains) bool { return d.of[i] < 0 }):
		case c.NodeAffinityPolicy != schemas.Ignore && (j.nodeSelector(n).obstacle != fits || j.nodeAffinity(n).obstacle != fits || j.lines(n).obstacle != fits):
		case c.NodeTaintsPolicy == schemas.Honor && match.Barring(j.template.Tolerations, n.Taints) != nil:
		default:
			if !s.exists[s.of[i]] {
				existing++
			}
			s.counted[i], s.exists[s.of[i]] = true, true
		}
	}
	s.tooFew = existing == 0 || c.MinDomains != nil && existing < *c.MinDomains
}

// changed follows a domain's count going up or down by one.
func (s *spread) changed(domain, sign int32) {
	switch count := s.counts[domain]; {
	case s.atLeast == 0:
	case sign > 0 && count == s.least+1:
		s.atLeast--
	case sign < 0 && count == s.least:
		s.atLeast++
	case sign < 0 && count < s.least:
		s.least, s.atLeast = count, 1
	}
}

// skew is by how much a domain with one more task would be ahead of the emptiest.
func (s *spread) skew(count int32) int32 {
	if s.tooFew {
		return count + s.self
	}
	if s.atLeast == 0 {
		s.least = math.MaxInt32
		for domain, count := range s.counts {
			if s.exists[domain] && count < s.least {
				s.least, s.atLeast = count, 0
			}
			if s.exists[domain] && count == s.least {
				s.atLeast++
			}
		}
	}
	return count + s.self - s.least
}

// unspread is the crowding of a node that lacks the label of a soft constraint, and so scores nothing.
const unspread = -1

// weighSpreads sets the crowding of the feasible cells, as Kubernetes does.
func (t *topology) weighSpreads(feasible []*cell) {
	for _, c := range feasible {
		c.crowding = 0
		if node := c.sample(); slices.ContainsFunc(t.soft, func(s *spread) bool { return s.of[node] < 0 }) {
			c.crowding = unspread
		}
	}
	for _, s := range t.soft {
		var seen []bool
		if !s.fine {
			seen = make([]bool, s.count)
		}
		domains := 0
		for _, c := range feasible {
			switch domain := s.of[c.sample()]; {
			case c.crowding == unspread:
			case s.fine:
				domains += c.size
			case !seen[domain]:
				seen[domain], domains = true, domains+1
			}
		}
		s.weight = math.Log(float64(domains + 2))
	}
	for _, c := range feasible {
		if c.crowding == unspread {
			continue
		}
		sum := 0.0
		for _, s := range t.soft {
			count, _ := s.at(c.sample())
			sum += float64(count)*s.weight + float64(s.maxSkew-1)
		}
		c.crowding = int(math.Round(sum))
	}
}
