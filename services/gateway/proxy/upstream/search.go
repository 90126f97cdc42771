package upstream

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/relay"
)

// Why a Search has no Try.
var (
	ErrNoEndpoint = errors.New("no task is ready")
	ErrOverloaded = errors.New("too many requests are under way")
)

// Search finds the endpoints for the tries of one request, connection or flow. Its zero value is ready for use.
type Search struct {
	// pool is that of the first try. Later ones stay with it while it has anything healthy and untried.
	pool *Pool
	// tried has failed, and unreached is those of them that took no connection.
	tried, unreached []*endpoint
	// shunned has the sites in which a try has timed out, and the clusters that are out of reach.
	shunned []string
	// crossing is set once a task has failed in such a way that a standby site may stand in, before the primary is known to be lost.
	crossing bool
}

// Failed keeps later tries from the endpoint of one that failed with err, or with an answer if that is nil.
func (s *Search) Failed(t *Try, err error) {
	s.tried = append(s.tried, t.endpoint)
	if siteWide(err) || errors.Is(err, ErrTimeout) {
		s.shunned = append(s.shunned, t.endpoint.spec.Site)
	}
	if Unconnected(err) {
		s.unreached = append(s.unreached, t.endpoint)
	}
	s.crossing = s.crossing || err != nil && !errors.Is(err, ErrTimeout) && !errors.Is(err, relay.ErrFull)
}

// Next begins a Try at one of the targets, which the caller must End. It is aborted soon after ctx ends.
func (s *Search) Next(ctx context.Context, pools Pools, targets []routing.Target) (*Try, error) {
	for {
		e := s.pick(pools, targets)
		if e == nil {
			return nil, ErrNoEndpoint
		}
		p := e.pool
		if most := int64(e.policy().MaxRequests); p.active.Add(1) > most && most > 0 {
			p.active.Add(-1)
			return nil, ErrOverloaded
		}
		if e.acquire() {
			s.pool = p
			t := e.begin(ctx)
			if p.set.closed.Load() {
				t.End(false)
				return nil, ErrStopped
			}
			return t, nil
		}
		p.active.Add(-1) // it has just left, and the pool's choice is already without it
	}
}

func (s *Search) pick(pools Pools, targets []routing.Target) *endpoint {
	if len(s.tried) == 0 {
		if e := draw(pools, targets, func(p *Pool) *endpoint { return lighter(p.choice.Load().best) }); e != nil {
			return e
		}
	}
	fresh := func(e *endpoint) bool { return !e.down.Load() && !slices.Contains(s.tried, e) }
	for _, fits := range []func(*endpoint) bool{
		func(e *endpoint) bool { return fresh(e) && !slices.Contains(s.shunned, e.spec.Site) },
		fresh,
		func(e *endpoint) bool { return !e.down.Load() && !slices.Contains(s.unreached, e) },
		// What is known of their health may be out of date, and a refusal would help nobody.
		func(e *endpoint) bool { return !e.unreachable.Load() && !slices.Contains(s.tried, e) },
		func(e *endpoint) bool {
			return !slices.Contains(s.tried, e) && !slices.Contains(s.shunned, e.spec.Site)
		},
		func(e *endpoint) bool { return !slices.Contains(s.unreached, e) },
	} {
		within := func(p *Pool) *endpoint { return s.within(p.choice.Load(), fits) }
		if slices.ContainsFunc(targets, func(t routing.Target) bool { return pools[t.Pool] == s.pool }) {
			if e := within(s.pool); e != nil {
				return e
			}
		}
		if e := draw(pools, targets, within); e != nil {
			return e
		}
	}
	return nil
}

// within picks from the first tier that has any that fit.
func (s *Search) within(c *choice, fits func(*endpoint) bool) *endpoint {
	for _, t := range c.tiers {
		if t.standby != c.standby && !s.crossing && c.healthy > 0 {
			break
		}
		if e := lighter(slices.DeleteFunc(slices.Clone(t.members), func(e *endpoint) bool { return !fits(e) })); e != nil {
			return e
		}
	}
	return nil
}

// draw picks by weight among the targets that have something to offer.
func draw(pools Pools, targets []routing.Target, offer func(*Pool) *endpoint) (drawn *endpoint) {
	total := 0
	for _, target := range targets {
		if e := offer(pools[target.Pool]); e != nil {
			if total += target.Weight; drawn == nil || rand.IntN(total) < target.Weight {
				drawn = e
			}
		}
	}
	return drawn
}

// lighter draws two, and returns the one with less under way.
func lighter(among []*endpoint) *endpoint {
	switch len(among) {
	case 0:
		return nil
	case 1:
		return among[0]
	}
	i := rand.IntN(len(among))
	a, b := among[i], among[(i+1+rand.IntN(len(among)-1))%len(among)]
	if b.active.Load() < a.active.Load() {
		return b
	}
	return a
}
