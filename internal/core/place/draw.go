package place

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

// Band is how far below the best score a node may be and still be drawn.
const Band = 20

// Kubernetes' weights, beside which the policy's scores have a weight of 1 unless they say otherwise.
const (
	nodeAffinityWeight = 2
	podAffinityWeight  = 2
	spreadWeight       = 2
	taintsWeight       = 3
)

// survey is a pool's cells, judged by the app's topology and scored against each other.
type survey struct {
	*pool
	feasible []*cell
	// resort is the lowest rank of a feasible node.
	resort resort
	// These are the extremes among the feasible nodes.
	mostWanted, mostDiscouraged int
	leastLiking, mostLiking     int
	leastCrowding, mostCrowding int
}

// survey holds until the pass next changes a node or makes another.
func (p *pool) survey() survey {
	j := p.job
	t := j.topology
	s := survey{pool: p, feasible: j.scratch[:0], resort: failing, leastLiking: math.MaxInt, mostLiking: math.MinInt, leastCrowding: math.MaxInt}
	if j.tiers != nil {
		j.tiers.choose(p)
	}
	for _, c := range p.cells {
		c.refusal, c.liking, c.preference = refusal{}, 0, 0
		if t != nil {
			if c.refusal = t.refusal(c.sample()); c.refusal.obstacle != fits {
				continue
			}
			c.liking = t.liking(c.sample())
		}
		if j.tiers != nil {
			if c.refusal = j.tiers.refuses(c.site); c.refusal.obstacle != fits {
				continue
			}
		}
		s.feasible, s.resort = append(s.feasible, c), min(s.resort, c.resort)
		s.mostWanted, s.mostDiscouraged = max(s.mostWanted, c.wanted), max(s.mostDiscouraged, c.discouraged)
		s.leastLiking, s.mostLiking = min(s.leastLiking, c.liking), max(s.mostLiking, c.liking)
	}
	j.scratch = s.feasible
	if s.spreads() {
		t.weighSpreads(s.feasible)
		for _, c := range s.feasible {
			if c.crowding != unspread {
				s.leastCrowding, s.mostCrowding = min(s.leastCrowding, c.crowding), max(s.mostCrowding, c.crowding)
			}
		}
	}
	if s.hasPreferences() {
		for _, c := range s.feasible {
			s.preferences(c, func(_ string, score, weight int) { c.preference += score * weight })
		}
	}
	return s
}

func (s *survey) spreads() bool { return s.job.topology != nil && len(s.job.topology.soft) > 0 }

func (s *survey) hasPreferences() bool {
	return s.mostWanted > 0 || s.mostDiscouraged > 0 || s.mostLiking > s.leastLiking || s.spreads()
}

// preferences yields a cell's scores, from 0 to 100, as Kubernetes normalises them. It leaves out those that are not in play.
func (s *survey) preferences(c *cell, yield func(name string, score, weight int)) {
	if s.mostWanted > 0 {
		yield(schemas.ScoreNodeAffinity, 100*c.wanted/s.mostWanted, nodeAffinityWeight)
	}
	if s.mostLiking > s.leastLiking {
		yield(schemas.ScorePodAffinity, int(100*(float64(c.liking-s.leastLiking)/float64(s.mostLiking-s.leastLiking))), podAffinityWeight)
	}
	if s.mostDiscouraged > 0 {
		yield(schemas.ScoreTaints, 100-100*c.discouraged/s.mostDiscouraged, taintsWeight)
	}
	switch {
	case !s.spreads():
	case c.crowding == unspread:
		yield(schemas.ScoreSpread, 0, spreadWeight)
	case s.mostCrowding == 0:
		yield(schemas.ScoreSpread, 100, spreadWeight)
	default:
		yield(schemas.ScoreSpread, 100*(s.mostCrowding+s.leastCrowding-c.crowding)/s.mostCrowding, spreadWeight)
	}
}

// scores are those of a feasible node. They may be shared, and must not be changed.
func (s *survey) scores(n *node) (scores map[string]int, total int) {
	m := s.member(n)
	if scores = m.verdict.Scores; s.hasPreferences() {
		scores = maps.Clone(scores)
		s.preferences(m.bucket.cell, func(name string, score, _ int) { scores[name] = score })
	}
	return scores, m.bucket.cell.preference + m.verdict.Total
}

// feasibleNode reports whether a node is in the pool, and could be drawn.
func (s *survey) feasibleNode(n *node) bool {
	m := s.member(n)
	return m != nil && m.bucket.cell != nil && m.bucket.cell.refusal.obstacle == fits
}

// favours reports whether a node is feasible, and the app has no reason to prefer another. Its load is none, being mostly the task's own.
func (s *survey) favours(n *node) bool {
	if !s.feasibleNode(n) {
		return false
	}
	own := s.member(n).bucket.cell
	return !slices.ContainsFunc(s.feasible, func(c *cell) bool {
		return c.resort < failing && own.resort == failing || c.resort <= own.resort && c.preference > own.preference
	})
}

// draw picks a node. There must be a feasible one.
func (s *survey) draw() (*node, schemas.Why) {
	j := s.job
	why := schemas.Why{Nodes: len(s.nodes), BestScore: math.MinInt}
	for _, c := range s.feasible {
		if why.Feasible += c.size; c.resort == s.resort {
			why.BestScore = max(why.BestScore, c.preference+c.levels[0].total)
		} else {
			why.Avoided += c.size
		}
	}
	floor := why.BestScore - Band

	finalists := j.finalists[:0]
	for _, c := range s.feasible {
		if c.resort != s.resort || c.preference+c.levels[0].total < floor {
			continue
		}
		order := 0
		if len(finalists) > 0 {
			other := finalists[0]
			order = cmp.Or(other.preference-c.preference, c.replicas-other.replicas, j.inSite[c.site]-j.inSite[other.site])
		}
		if order < 0 {
			finalists = finalists[:0]
		}
		if order <= 0 {
			finalists = append(finalists, c)
		}
	}
	j.finalists = finalists

	// Each finalist has one ticket for each point by which it is above the floor, and one more.
	each := func(visit func(b *bucket, tickets int) bool) {
		for _, c := range finalists {
			for _, b := range c.levels {
				if tickets := c.preference + b.total - floor + 1; tickets <= 0 {
					break
				} else if !visit(b, tickets) {
					return
				}
			}
		}
	}
	sum := 0
	each(func(b *bucket, tickets int) bool {
		why.Finalists, sum = why.Finalists+len(b.nodes), sum+tickets*len(b.nodes)
		return true
	})
	var chosen *node
	ticket := j.random.IntN(sum)
	each(func(b *bucket, tickets int) bool {
		if ticket < tickets*len(b.nodes) {
			chosen = j.nodes[b.nodes[ticket/tickets]]
		}
		ticket -= tickets * len(b.nodes)
		return chosen == nil
	})

	why.Scores, why.Score = s.scores(chosen)
	if why.Feasible < why.Nodes {
		all := refusals{}
		s.addRefusals(all)
		why.Refusals = j.list(all)
	}
	return chosen, why
}

func (s *survey) addRefusals(all refusals) {
	for r, b := range s.refused {
		all.add(r, len(b.nodes), b.nodes[0])
	}
	// Neighbours are usually refused alike, and are counted as one.
	var reason refusal
	var run refused
	flush := func() {
		if run.nodes > 0 {
			all.add(reason, run.nodes, run.example)
		}
	}
	for _, c := range s.cells {
		if c.refusal.obstacle == fits {
			continue
		}
		if c.refusal != reason {
			flush()
			reason, run = c.refusal, refused{example: math.MaxInt32}
		}
		run.nodes += c.size
		for _, b := range c.levels {
			run.example = min(run.example, b.nodes[0])
		}
	}
	flush()
}

// lastResort says why a feasible node is one, or is "".
func (s *survey) lastResort(n *node) string {
	switch m := s.member(n); {
	case n.failed:
		return "a task of this revision has failed on it"
	case n.suspect != "":
		return n.suspect
	case m.class.fleeting:
		return "it has a NoExecute taint that the app tolerates only for a time"
	default:
		return m.verdict.Overload
	}
}
