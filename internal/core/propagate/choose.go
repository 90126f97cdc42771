package propagate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// loadPatience is how long a choice waits for a ready cluster to report its load.
const loadPatience = 10 * time.Second

// candidate is a cluster as one choice sees it.
type candidate struct {
	*state.Cluster
	load *schemas.ClusterLoad
	// others counts the Propagations that have chosen it.
	others int
}

// percent is of its scarcer resource. With no nodes, or no known load, it is fuller than any other.
func (c candidate) percent() int {
	if c.load == nil || c.load.Nodes == 0 {
		return 101
	}
	return max(c.load.CPUPercent, c.load.MemoryPercent)
}

func (c candidate) compare(other candidate) int {
	return cmp.Or(cmp.Compare(c.percent(), other.percent()), cmp.Compare(c.others, other.others), cmp.Compare(c.Name, other.Name))
}

func (c candidate) reason(among int) string {
	if c.load.Nodes == 0 {
		return fmt.Sprintf("no ready nodes, of %d to choose from", among)
	}
	return fmt.Sprintf("%d%% CPU and %d%% memory, of %d to choose from", c.load.CPUPercent, c.load.MemoryPercent, among)
}

// unfit says why a chosen cluster should give way, if it should.
func (c candidate) unfit() string {
	switch {
	case c.State == schemas.ClusterLost:
		return "is lost"
	case c.Spec.Unschedulable:
		return "is unschedulable"
	}
	return ""
}

// Choose returns a decision for each Propagation whose least loaded clusters must change. Load alone moves none.
func (p *Planner) Choose(s *state.State, reports map[string]*bundle.Report, now time.Time) (events []state.Event) {
	counts, waiting := map[string]int{}, p.waiting
	for _, propagation := range s.Deliveries.Propagations {
		for cluster := range propagation.Chosen {
			counts[cluster]++
		}
	}
	p.waiting = map[string]time.Time{}
	for _, plan := range p.current(s) {
		if plan.LeastLoaded == nil {
			continue
		}
		before := s.Deliveries.Propagations[plan.name].Chosen
		var kept, unfit, free []candidate
		var unknown bool
		for name, cluster := range s.Clusters {
			c := candidate{Cluster: cluster, others: counts[name]}
			if report := reports[name]; report != nil {
				c.load = report.Load
			}
			switch _, chosen := before[name]; {
			case !cluster.Meets(plan.Clusters):
			case chosen && c.unfit() == "":
				kept = append(kept, c)
			case chosen:
				unfit = append(unfit, c)
			case cluster.State != schemas.ClusterReady || c.unfit() != "":
			case c.load == nil:
				unknown = true
			default:
				free = append(free, c)
			}
		}
		if unknown && len(kept) < *plan.LeastLoaded {
			if p.waiting[plan.name] = cmp.Or(waiting[plan.name], now); now.Sub(p.waiting[plan.name]) < loadPatience {
				continue
			}
		}
		chosen, changes := pick(*plan.LeastLoaded, before, kept, free, unfit)
		if len(changes) == 0 {
			continue
		}
		for cluster := range chosen {
			if _, was := before[cluster]; !was {
				counts[cluster]++
			}
		}
		events = append(events, state.Event{
			Type: schemas.EventPropagationChosen, Generation: plan.generation, Delivered: &state.Delivered{Chosen: chosen},
			EventData: schemas.EventData{Actor: string(state.Placement), Name: plan.name, Message: strings.Join(changes, "; ")},
		})
	}
	return events
}

// pick takes those that it has before any other, and keeps an unfit one for as long as none can take its place.
func pick(wanted int, before map[string]string, kept, free, unfit []candidate) (chosen map[string]string, changes []string) {
	for _, group := range [][]candidate{kept, free, unfit} {
		slices.SortFunc(group, candidate.compare)
	}
	chosen, left := map[string]string{}, map[string]string{}
	for _, c := range slices.Concat(kept, free, unfit) {
		reason, was := before[c.Name]
		switch {
		case len(chosen) == wanted:
			left[c.Name] = cmp.Or(c.unfit(), "is one too many")
		case was:
			chosen[c.Name] = reason
		default:
			chosen[c.Name] = c.reason(len(free))
			changes = append(changes, fmt.Sprintf("goes to %s (%s)", c.Name, chosen[c.Name]))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if _, stays := chosen[name]; !stays {
			changes = append(changes, fmt.Sprintf("leaves %s, which %s", name, cmp.Or(left[name], "is no longer selected")))
		}
	}
	return chosen, changes
}
