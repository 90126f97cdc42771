package upstream

import (
	"context"
	"time"
)

const (
	sweepEvery = 100 * time.Millisecond
	// tidyEvery counts the sweeps from one closing of unused connections to the next.
	tidyEvery = 50

	// stall is how long a request may hear nothing, nor any other from its endpoint, before the endpoint is probed.
	stall = 500 * time.Millisecond
	// streamStall is that for what cannot be repeated any more, and may well be quiet. It is also how long an outage that outlives.
	streamStall = 5 * time.Second
	// slowProbe is how long a probe takes before the connections that wait are asked for signs of life too.
	slowProbe = 150 * time.Millisecond
	// lostAlone is how long one connection may be ignored by a machine that takes new ones, as when a NAT has forgotten it.
	lostAlone = 8 * time.Second
	// lingerFor is how long a quiet flow waits for replies from an endpoint that has left.
	lingerFor = time.Second
)

// Run sweeps until ctx ends. Without it there are no probes, and only short timeouts.
func (s *Set) Run(ctx context.Context) {
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for round := 1; ; round++ {
		select {
		case <-ticker.C:
			s.sweep(round%tidyEvery == 0)
		case <-ctx.Done():
			return
		}
	}
}

func (s *Set) sweep(tidy bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, crowds := clock(), make(map[string]crowd, len(s.crowds))
	for _, p := range s.pools {
		tenant := p.terms.Load().route.Tenant
		last, count := s.crowds[tenant], crowds[tenant]
		changed := !p.again.IsZero() && !time.Now().Before(p.again)
		for _, e := range p.members {
			changed = e.readmit(now) || changed
			e.inspect(now)
			e.schedule(now, last, &count)
			if tidy && e.pooled.Load() {
				go e.closeUnused(func(*link) bool { return false })
			}
		}
		crowds[tenant] = count
		if changed {
			p.choose()
			s.config.Changed()
		}
	}
	s.crowds = crowds
	for e := range s.leaving {
		if e.inspect(now); e.active.Load() == 0 {
			delete(s.leaving, e)
			go e.closeUnused(func(*link) bool { return true })
		}
	}
}

// readmit ends the absences that were for a time, and reports whether the pool must choose again.
func (e *endpoint) readmit(now time.Duration) bool {
	return e.down.Load() && e.edit(func(h *health) {
		if h.ejectedUntil != 0 && now >= h.ejectedUntil {
			h.ejectedUntil = 0
			e.failures.Store(0)
		}
		if now >= h.refusedUntil {
			h.refusedUntil = 0
		}
	})
}

// inspect aborts the tries that should not go on.
func (e *endpoint) inspect(now time.Duration) {
	if e.active.Load() == 0 {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for t := e.tries; t != nil; t = t.next {
		if t.aborted.Load() {
			continue
		}
		if cause := t.verdict(now); cause != nil {
			go t.Abort(cause)
		}
	}
}

func (t *Try) verdict(now time.Duration) error {
	e, phase, quiet := t.endpoint, t.phase.Load(), now-t.moved.get()
	switch due, idle := t.due.get(), e.policy().IdleTimeout; {
	case t.ctx.Err() != nil:
		return t.ctx.Err()
	case phase == waiting && due != 0 && now >= due:
		return ErrTimeout
	case t.link.Load() == nil:
		return nil
	case phase == waiting && e.health.failing != "" && t.repeatable.Load() && e.pool.Healthy() > 0:
		return ErrFailing
	case phase != waiting && idle != 0 && quiet >= idle:
		return ErrIdle
	case e.datagrams():
		if quiet >= lingerFor && t.Displaced() {
			return ErrIdle
		}
		return nil
	case t.lost(now, phase, quiet):
		return ErrSilent
	}
	return nil
}

// lost reports whether its link leads nowhere, and has the endpoint probed if that is in doubt.
//
// A slow task must not be taken for a dead one, even if it is too busy to accept connections. So it takes two findings: connecting
// gets no answer, and the link itself gets none from the kernel at the other end. Where that cannot be asked, as through the relay,
// the second is that nothing has come from the endpoint by that way.
func (t *Try) lost(now time.Duration, phase int32, quiet time.Duration) bool {
	e, l := t.endpoint, t.link.Load()
	state, patience, outage := &e.ways[l.way], stall, time.Duration(0)
	if phase == streaming {
		patience, outage = streamStall, streamStall
	}
	unheard, silent := now-state.heard.get(), state.silent.get()
	// A client that keeps sending does not show that the task is there.
	if phase != sending && phase != streaming && quiet < patience {
		return false
	}
	if unheard >= patience && now-e.probes.probed >= patience {
		e.startProbe(now, func() way { return l.way })
	}
	if silent != 0 || e.probes.probing && now-e.probes.probed >= slowProbe {
		l.hasten()
	}
	if silent != 0 && now-silent >= outage {
		ignored, known := l.ignored()
		return known && ignored >= leastSilence || !known && unheard >= leastSilence
	}
	if quiet < lostAlone || now-t.inspected < lostAlone/4 {
		return false
	}
	t.inspected = now
	ignored, _ := l.ignored()
	if ignored == 0 && !e.probes.probing {
		l.relax()
	}
	return phase != streaming && ignored >= lostAlone
}
