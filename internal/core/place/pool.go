package place

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/schemas"
)

// Band is how far below the best score a node may be and still be drawn.
const Band = 20

// pool is the nodes of one group that can take the app's next task.
type pool struct {
	nodes      int
	candidates []candidate
	refused    refusals
	// summary is refused as events hold it, or nil once that has changed.
	summary []schemas.Refusal
	inSite  map[string]*int
}

type candidate struct {
	node    *node
	verdict policy.Verdict
	// onHost and inSite count the app's replicas.
	onHost int
	inSite *int
}

func (p *pool) add(n *node, verdict policy.Verdict, onHost, inSite int) {
	if p.inSite[n.ID.Site] == nil {
		p.inSite[n.ID.Site] = &inSite
	}
	p.candidates = append(p.candidates, candidate{node: n, verdict: verdict, onHost: onHost, inSite: p.inSite[n.ID.Site]})
}

// count changes the number of replicas on a node.
func (p *pool) count(id schemas.NodeID, change int) {
	if inSite := p.inSite[id.Site]; inSite != nil {
		*inSite += change
	}
	if i := slices.IndexFunc(p.candidates, func(c candidate) bool { return c.node.ID == id }); i >= 0 {
		p.candidates[i].onHost += change
	}
}

// took notes that a candidate got a task, and how it is judged with it.
func (p *pool) took(i int, verdict policy.Verdict, refusal string) {
	c := &p.candidates[i]
	c.verdict = verdict
	c.onHost++
	*c.inSite++
	if refusal != "" {
		p.refused.add(c.node, refusal)
		p.summary = nil
		p.candidates = slices.Delete(p.candidates, i, i+1)
	}
}

// draw picks a candidate. There must be one.
func (p *pool) draw(random *rand.Rand) (int, schemas.Why) {
	best := math.MinInt
	for i := range p.candidates {
		best = max(best, p.candidates[i].verdict.Total)
	}

	// weight is 0 for all but the finalists.
	onHost, inSite := math.MaxInt, math.MaxInt
	weight := func(c *candidate) int {
		if c.onHost != onHost || *c.inSite != inSite {
			return 0
		}
		return max(0, c.verdict.Total-(best-Band)+1)
	}
	var finalists, sum int
	for i := range p.candidates {
		c := &p.candidates[i]
		if c.verdict.Total >= best-Band && (c.onHost < onHost || c.onHost == onHost && *c.inSite < inSite) {
			onHost, inSite, finalists, sum = c.onHost, *c.inSite, 0, 0
		}
		if w := weight(c); w > 0 {
			finalists, sum = finalists+1, sum+w
		}
	}
	chosen := -1
	for ticket := random.IntN(sum); ticket >= 0; ticket -= weight(&p.candidates[chosen]) {
		chosen++
	}

	if p.summary == nil {
		p.summary = p.refused.list()
	}
	verdict := p.candidates[chosen].verdict
	return chosen, schemas.Why{
		Nodes: p.nodes, Feasible: len(p.candidates), Finalists: finalists,
		Score: verdict.Total, BestScore: best, Scores: verdict.Scores, Refusals: p.summary,
	}
}
