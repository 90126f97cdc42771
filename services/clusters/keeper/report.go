package keeper

import (
	"context"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/wake"
)

// gatherFor is how long news is gathered before it is looked at, as it comes in bursts.
const gatherFor = 20 * time.Millisecond

// news wakes all who wait for something that may change a report.
type news struct {
	mu   sync.Mutex
	told chan struct{}
}

func (n *news) next() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.told == nil {
		n.told = make(chan struct{})
	}
	return n.told
}

func (n *news) tell() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.told != nil {
		close(n.told)
		n.told = nil
	}
}

// await answers with a report: at once to a call that brought a set, and otherwise once there is one that it has not seen.
func (s *shift) await(ctx context.Context, call *bundle.Call) bundle.Answer {
	ctx, cancel := context.WithTimeout(ctx, min(bundle.MaxWait, s.pace.idleAfter/2))
	defer cancel()
	for {
		told, began := s.news.next(), time.Now()
		report := &bundle.Report{Load: s.survey.load.Load(), Bundles: s.statuses()}
		seen := bundle.Seen{Load: bundle.Digest(report.Load), Bundles: bundle.Digest(report.Bundles)}
		if seen != call.Seen || call.Versions != nil || ctx.Err() != nil {
			if seen.Bundles == call.Seen.Bundles {
				report.Bundles = nil
			}
			return bundle.Answer{Report: report, Seen: seen}
		}
		rest := max(gatherFor, 10*time.Since(began))
		select {
		case <-s.ctx.Done():
			return bundle.Answer{Unknown: true}
		case <-ctx.Done():
		case <-told:
			wake.Sleep(ctx, rest)
		}
	}
}

// statuses has every owner that is wanted, or still has something in the cluster.
func (s *shift) statuses() map[string]bundle.Status {
	s.mu.Lock()
	defer s.mu.Unlock()
	statuses := make(map[string]bundle.Status, len(s.owners.byName))
	for name, o := range s.owners.byName {
		status := bundle.Status{Version: o.outcome.version, Error: o.outcome.trouble}
		for _, applied := range o.outcome.deployments {
			status.Deployments = append(status.Deployments, s.survey.status(applied))
		}
		statuses[name] = status
	}
	return statuses
}
