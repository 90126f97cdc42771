package place

import (
	"fmt"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/workload"
)

// tierNotes says which tier a node was chosen in, and why none before it was.
func (s *survey) tierNotes(start workload.Start, n *node) []string {
	j, t := s.job, s.job.tiers
	at := t.of[n.site]
	var notes []string
	switch {
	case j.bound:
		return []string{"it is in " + t.name(at) + ", with its volume"}
	case start.Replaces != nil && at == j.tierOf(start.Replaces) && (at == t.own || len(s.nodes) < len(j.nodes)):
		notes = []string{"it stays in " + t.name(at) + ", as the task that it replaces was there"}
	default:
		notes = []string{"it is in " + t.name(at) + ", the first with room"}
		for i, all := range s.refusalsBefore(at) {
			notes = append(notes, t.name(i)+" "+j.whyFull(i, all))
		}
	}
	if j.displaces(start, at) {
		notes = append(notes, "an update or a drain displaced it, so it moves to an earlier tier once one has room")
	}
	return notes
}

func (j *job) whyFull(tier int, all refusals) string {
	switch own := j.tiers.all[tier]; {
	case j.tiers.capped(tier):
		return fmt.Sprintf("was full, at its maxReplicas of %d", own.most)
	case own.fits:
		return "had room only on nodes that are a last resort, such as those where tasks keep failing"
	case len(all) == 0:
		return "had no node"
	}
	list := j.list(all)
	text := "was full: " + list[0].String()
	if len(list) > 1 {
		text += "; others for other reasons"
	}
	return text
}

// refusalsBefore has those of each tier before one.
func (s *survey) refusalsBefore(tier int) []refusals {
	j, each := s.job, make([]refusals, tier)
	if tier == 0 {
		return nil
	}
	for i := range each {
		each[i] = refusals{}
	}
	add := func(reason refusal, nodes []int32) {
		// The nodes of a site are adjacent, and are counted as one.
		for len(nodes) > 0 {
			first := j.nodes[nodes[0]]
			site := j.bySite[first.ID.Site]
			run, _ := slices.BinarySearch(nodes, int32(site[0].index+len(site)))
			if at := j.tiers.of[first.site]; at < tier {
				each[at].add(reason, run, nodes[0])
			}
			nodes = nodes[run:]
		}
	}
	for reason, b := range s.refused {
		add(reason, b.nodes)
	}
	for _, c := range s.cells {
		if j.tiers.of[c.site] < tier {
			for _, b := range c.levels {
				add(c.refusal, b.nodes)
			}
		}
	}
	return each
}
