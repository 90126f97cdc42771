package probe

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"
)

const (
	// maxInFlight bounds a watcher's probes. With more silent addresses than this, verdicts come later.
	maxInFlight = 1024
	// These bound what is sampled in one interval.
	peersAtOnce   = 2
	targetsAtOnce = 8
	// A sampled path is probed firstProbes times as soon as may be, and then rests for restIntervals after each probe.
	firstProbes   = 3
	restIntervals = 15
)

// follow starts to watch the peers that are new, and stops for those that are gone.
func (p *Prober) follow(ctx context.Context, watched map[*peer]context.CancelFunc, workers *sync.WaitGroup) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	for peer, stop := range watched {
		if p.peers[peer.id] != peer {
			stop()
			delete(watched, peer)
		}
	}
	spread := min(time.Duration(len(p.peers))*time.Millisecond, p.interval)
	for _, peer := range p.peers {
		if watched[peer] == nil {
			ctx, stop := context.WithCancel(ctx)
			watched[peer] = stop
			for _, path := range peer.paths {
				workers.Go(func() { p.watch(ctx, path, rand.N(spread)) })
			}
		}
	}
}

// watch keeps an interval between the starts of two probes, so that one short fault cannot fail both.
func (p *Prober) watch(ctx context.Context, path *path, delay time.Duration) {
	for next := time.NewTimer(delay); ; {
		select {
		case <-ctx.Done():
			return
		case <-next.C:
		}
		p.inFlight <- struct{}{}
		next.Reset(p.interval)
		p.try(ctx, path)
		<-p.inFlight
	}
}

func (p *Prober) targetPaths() []*path { return slices.Collect(maps.Values(p.targets)) }

func (p *Prober) distantPaths() (paths []*path) {
	for _, peer := range p.peers {
		if peer.info.Site != p.config.Self.Site {
			paths = append(paths, peer.paths...)
		}
	}
	return paths
}

// sample probes, in each interval, the few paths that have waited longest.
func (p *Prober) sample(ctx context.Context, atOnce int, all func() []*path) {
	ticker := time.NewTicker(p.interval)
	defer ticker.Stop()
	for {
		p.mu.RLock()
		due := slices.DeleteFunc(all(), func(path *path) bool {
			return path.probes >= firstProbes && time.Since(path.probed) < restIntervals*p.interval
		})
		// The shuffle keeps a fleet that starts at once from trying the same gateway first.
		rand.Shuffle(len(due), func(i, j int) { due[i], due[j] = due[j], due[i] })
		slices.SortFunc(due, func(a, b *path) int { return a.probed.Compare(b.probed) })
		p.mu.RUnlock()
		var probes sync.WaitGroup
		for _, path := range due[:min(len(due), atOnce)] {
			probes.Go(func() { p.try(ctx, path) })
		}
		probes.Wait()
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
