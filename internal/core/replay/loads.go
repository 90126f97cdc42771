package replay

import (
	"context"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/place"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// A sample stands for a node's load until staleAfter periods after its end. Samples are fetched for fetchAhead periods at a time.
	staleAfter = 2
	fetchAhead = 10
)

// Usage passes on the periods that ended between two times, and maybe others, in any order.
type Usage func(ctx context.Context, from, to time.Time, take func(schemas.NodeID, schemas.UsagePeriod)) error

// sample is a period, with its tasks summed.
type sample struct {
	end                                  time.Time
	lengthMillis, cpuMillis, memoryBytes int64
	lines                                []schemas.LineUsage
}

// loads makes offers of usage samples. A decision gets the last that ended before it, as a later one holds the load of its own task.
type loads struct {
	usage Usage
	// samples has those for the decisions from from to to.
	samples  map[schemas.NodeID][]sample
	from, to time.Time

	// The offers were last told at told, when the state's Members was members. So many of the ready nodes then had a sample, and so many none.
	told               time.Time
	members            uint64
	sampled, unsampled int
}

// tell gives every node its offer for a time, unless it got one within an interval of offers.
func (l *loads) tell(ctx context.Context, to *place.Retrial, s *state.State, at time.Time) error {
	often, period := s.Timings.OfferEvery(), s.Timings.UsageEvery()
	for site := range s.SiteTimings {
		often, period = min(often, s.TimingsOf(site).OfferEvery()), max(period, s.TimingsOf(site).UsageEvery())
	}
	if at.Sub(l.told).Abs() < often && l.members == s.Members {
		return nil
	}
	if at.Before(l.from) || at.After(l.to) {
		if err := l.fetch(ctx, at, period); err != nil {
			return err
		}
	}
	l.told, l.members, l.sampled, l.unsampled = at, s.Members, 0, 0
	for id, node := range s.Nodes {
		var heard place.Heard
		switch latest, found := l.latest(id, at); {
		case node.Removed || node.Resource == nil:
			continue
		case found && at.Sub(latest.end) <= staleAfter*s.TimingsOf(id.Site).UsageEvery():
			heard = place.Heard{Offer: latest.offer(node.Resource), At: at}
		}
		if to.Hear(id, heard); node.State == schemas.NodeReady && heard.At.IsZero() {
			l.unsampled++
		} else if node.State == schemas.NodeReady {
			l.sampled++
		}
	}
	return nil
}

func (l *loads) fetch(ctx context.Context, at time.Time, period time.Duration) error {
	l.samples, l.from, l.to = map[schemas.NodeID][]sample{}, at, at.Add(fetchAhead*period)
	return l.usage(ctx, l.from.Add(-staleAfter*period), l.to, func(id schemas.NodeID, p schemas.UsagePeriod) {
		next := sample{lengthMillis: p.LengthMillis, lines: p.Lines}
		_, next.end = p.Times()
		for _, task := range p.Tasks {
			next.cpuMillis, next.memoryBytes = next.cpuMillis+task.CPUTimeMillis, next.memoryBytes+task.MemoryBytes
		}
		l.samples[id] = append(l.samples[id], next)
	})
}

func (l *loads) latest(id schemas.NodeID, at time.Time) (latest sample, found bool) {
	// The short period in which a node reports a task that it has removed has no lines, and none of its other tasks.
	metered := slices.ContainsFunc(l.samples[id], func(s sample) bool { return len(s.lines) > 0 })
	for _, s := range l.samples[id] {
		if !s.end.After(at) && s.end.After(latest.end) && (len(s.lines) > 0 || !metered) {
			latest, found = s, true
		}
	}
	return latest, found
}

// offer has no disk, and the CPU in place of the load average.
func (s sample) offer(r *schemas.Resource) schemas.Offer {
	percent := func(part float64, whole int64) int { return int(min(100*part/float64(max(whole, 1)), 100)) }
	seconds := float64(s.lengthMillis) / 1000
	offer := schemas.Offer{
		CPUPercent: percent(float64(s.cpuMillis)/seconds, r.Capacity.CPUMillis), MemoryPercent: percent(float64(s.memoryBytes), r.Capacity.MemoryBytes),
		Traffic: make([]schemas.Traffic, len(r.Lines)),
	}
	offer.LoadPercent = offer.CPUPercent
	for _, used := range s.lines {
		if i := slices.IndexFunc(r.Lines, func(line schemas.Line) bool { return line.ISP == used.ISP }); i >= 0 {
			offer.Traffic[i] = schemas.Traffic{InBits: int64(8 * float64(used.In) / seconds), OutBits: int64(8 * float64(used.Out) / seconds)}
		}
	}
	return offer
}
