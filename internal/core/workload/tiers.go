package workload

import (
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// TierOf is the index of a site's tier, or the number of tiers if none has it.
func TierOf(s *state.State, tiers []schemas.Tier, site string) int {
	for i, tier := range tiers {
		if among(s, site, tier.Sites, tier.SiteSelector) {
			return i
		}
	}
	return len(tiers)
}

// displaced reports whether a task is waiting for room in an earlier tier.
func (p *planner) displaced(task *state.Task) bool {
	return len(p.app.Spec.Tiers) > 0 && task.Placement.Displaced && p.tierOf(task) > 0
}

func (p *planner) tierOf(task *state.Task) int {
	site := task.Node.ID.Site
	tier, known := p.tiers[site]
	if !known {
		if p.tiers == nil {
			p.tiers = map[string]int{}
		}
		tier = TierOf(p.State, p.app.Spec.Tiers, site)
		p.tiers[site] = tier
	}
	return tier
}

// cost orders slots by tier. One that is displaced is the cheapest of its tier, as it will leave that by itself.
func (p *planner) cost(s *slot) int {
	return 2*p.tierOf(s.newest()) - count(p.displaced(s.newest()))
}

// tieredRank is a slot's rank in a trim. Whether it serves counts before its tier, as stopping one that does and keeping
// one that does not would leave the app short. Its revision counts only within a tier: an update will see to that.
func (p *planner) tieredRank(s *slot, trouble int) int {
	outdated := trouble == 1 && s.newest().Node.State == schemas.NodeReady
	costs := 2 * (len(p.app.Spec.Tiers) + 1)
	return 2*((trouble-count(outdated))*costs+p.cost(s)) + count(outdated)
}

// spare sets apart those of the surplus slots that are about to serve, and are in an earlier tier than one that is kept.
// They stay for now, so that the next trim stops the costlier one.
func (p *planner) spare(kept, surplus []*slot) (spared, rest []*slot) {
	tiers := make([]int, len(kept))
	for i, s := range kept {
		tiers[i] = p.tierOf(s.newest())
	}
	slices.Sort(tiers)
	for _, s := range surplus {
		task := s.newest()
		arriving := live(task) && task.ReadySince.IsZero() && task.Troubled.IsZero() && task.Node.State == schemas.NodeReady
		if last := len(tiers) - 1; last >= 0 && arriving && p.tierOf(task) < tiers[last] && !p.past(task.Created, task.Node, p.deadline(&task.Revision.Template)) {
			spared, tiers = append(spared, s), tiers[:last]
		} else {
			rest = append(rest, s)
		}
	}
	return spared, rest
}
