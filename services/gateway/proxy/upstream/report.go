package upstream

import (
	"cmp"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

// maxDown bounds what a Report lists.
const maxDown = 1000

// Report fills in Busy, Down and Standby.
func (s *Set) Report(r *routing.Report) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r.Busy, r.Down, r.Standby = nil, nil, nil
	for e := range s.leaving {
		if e.active.Load() > 0 && s.tasks[e.spec.Task] == 0 {
			r.Busy = append(r.Busy, e.spec.Task)
		}
	}
	for id, p := range s.pools {
		c := p.choice.Load()
		if c.standby && c.healthy > 0 {
			r.Standby = append(r.Standby, p.terms.Load().route.ID)
		}
		for _, e := range p.members {
			if reason := e.health.reason(); reason != "" {
				r.Down = append(r.Down, routing.Down{Pool: id, Task: e.spec.Task, Reason: reason})
			}
		}
	}
	slices.SortFunc(r.Down, func(a, b routing.Down) int { return cmp.Or(cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.Task, b.Task)) })
	r.Busy, r.Down, r.Standby = asSet(r.Busy), r.Down[:min(len(r.Down), maxDown)], asSet(r.Standby)
}

// Local has the IDs of the Routes with a healthy endpoint in the gateway's own site, in order.
func (s *Set) Local() (routes []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.pools {
		if p.choice.Load().local {
			routes = append(routes, p.terms.Load().route.ID)
		}
	}
	return asSet(routes)
}

func asSet(texts []string) []string {
	slices.Sort(texts)
	return slices.Compact(texts)
}
