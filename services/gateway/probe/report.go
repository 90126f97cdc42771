package probe

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

// maxTrips keeps the fleet's Latency from growing with the square of its sites.
const maxTrips = 32

// findings is a Prober's part of a routing.Report.
type findings struct {
	trips, probes map[string]time.Duration
	unanswered    []string
}

func (f findings) equal(other findings) bool {
	return maps.Equal(f.trips, other.trips) && maps.Equal(f.probes, other.probes) && slices.Equal(f.unanswered, other.unanswered)
}

// Report fills in Trips, Probes and, with Watch, Unanswered.
func (p *Prober) Report(report *routing.Report) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	report.Trips, report.Probes, report.Unanswered = maps.Clone(p.findings.trips), maps.Clone(p.findings.probes), slices.Clone(p.findings.unanswered)
}

func (p *Prober) find() findings {
	f := findings{trips: map[string]time.Duration{}, probes: map[string]time.Duration{}}
	for id, peer := range p.peers {
		if !p.up(id) {
			f.unanswered = append(f.unanswered, id)
		}
		for _, path := range peer.paths {
			if site := peer.info.Site; path.trip > 0 && site != p.config.Self.Site {
				f.trips[site] = min(cmp.Or(f.trips[site], path.trip), path.trip)
			}
		}
	}
	slices.Sort(f.unanswered)
	nearest := slices.SortedFunc(maps.Keys(f.trips), func(a, b string) int { return cmp.Or(cmp.Compare(f.trips[a], f.trips[b]), cmp.Compare(a, b)) })
	for _, site := range nearest[min(len(nearest), maxTrips):] {
		delete(f.trips, site)
	}
	for target, path := range p.targets {
		if path.trip > 0 {
			f.probes[target] = path.trip
		}
	}
	return f
}
