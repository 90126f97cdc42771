package upstream

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/relay"
	hublink "github.com/skerry-edge/skerry/services/gateway/link"
)

// health is the reasons for which an endpoint may be out of traffic. Tenants read them, so they name no address.
type health struct {
	unreachable string
	// failing is what its health check says. streak counts the checks in a row that say otherwise.
	failing string
	streak  int
	// These are 0 unless they are still to come.
	ejectedUntil, refusedUntil time.Duration
}

func (h *health) reason() string {
	switch {
	case h.unreachable != "":
		return h.unreachable
	case h.refusedUntil != 0:
		return "its port is closed"
	case h.failing != "":
		return "its health check fails: " + h.failing
	case h.ejectedUntil != 0:
		return "it is ejected for errors in a row"
	}
	return ""
}

func (e *endpoint) change(edit func(*health)) {
	s := e.pool.set
	s.mu.Lock()
	defer s.mu.Unlock()
	if e.edit(edit) {
		e.pool.choose()
		s.config.Changed()
	}
}

// edit reports whether the pool must choose again. It needs the Set's lock.
func (e *endpoint) edit(edit func(*health)) bool {
	was := e.health.reason()
	edit(&e.health)
	reason := e.health.reason()
	e.unreachable.Store(e.health.unreachable != "")
	if reason == was || e.gone.Load() {
		return false
	}
	if log, pool := e.pool.set.config.Log, e.pool.terms.Load().pool.ID; reason == "" {
		log.Debug("a task is back in traffic", "pool", pool, "task", e.spec.Task)
	} else {
		log.Debug("a task is out of traffic", "pool", pool, "task", e.spec.Task, "reason", reason)
	}
	e.down.Store(reason != "")
	return true
}

func unreachableFor(err error) string {
	switch {
	case err == nil:
		return ""
	case Unanswered(err):
		return "it does not answer connections"
	case errors.Is(err, hublink.ErrAway):
		return hublink.ErrAway.Error()
	case errors.Is(err, errNoWay):
		return errNoWay.Error()
	}
	return "it cannot be connected to"
}

// reached takes the outcome of connecting. A full relay says nothing of the task.
func (e *endpoint) reached(err error) {
	if e.unreachable.Load() == (err != nil) || errors.Is(err, relay.ErrFull) {
		return
	}
	e.change(func(h *health) {
		h.unreachable = unreachableFor(err)
		if !siteWide(err) {
			return
		}
		// Its whole site may be cut off, which is better found by probes than by requests.
		for _, other := range e.pool.members {
			other.probes.urgent = other.probes.urgent || other != e && other.spec.Site == e.spec.Site && !other.down.Load()
		}
	})
}

// Dead reports whether the endpoint is found to take no connections. It asks, unless that is known.
func (t *Try) Dead(ctx context.Context) bool {
	e := t.endpoint
	if !e.unreachable.Load() {
		select {
		case <-e.dialing.DoChan("probe", func() (any, error) { e.probe(e.firstWay()); return nil, nil }):
		case <-ctx.Done():
		}
	}
	return e.unreachable.Load()
}

// Judge counts a good answer, or a bad one or none, for outlier detection.
func (t *Try) Judge(good bool) {
	e := t.endpoint
	if good {
		if e.failures.Load() != 0 {
			e.failures.Store(0)
		}
		return
	}
	// One that the cap has spared is considered again after as many more.
	policy := e.policy()
	if policy.EjectAfter == 0 || e.failures.Add(1)%int64(policy.EjectAfter) != 0 {
		return
	}
	e.change(func(h *health) {
		ejected, peers := 1, e.peers()
		for _, other := range peers {
			if other.health.ejectedUntil != 0 {
				ejected++
			}
		}
		if h.ejectedUntil == 0 && 100*ejected <= policy.MaxEjectedPercent*len(peers) {
			h.ejectedUntil = clock() + policy.EjectFor
		}
	})
}

// peers has the pool's primary endpoints if it is one of them, and else the standby ones. It needs the Set's lock.
func (e *endpoint) peers() []*endpoint {
	var primary, standby []*endpoint
	for _, t := range e.pool.tiers {
		if t.standby {
			standby = append(standby, t.members...)
		} else {
			primary = append(primary, t.members...)
		}
	}
	if slices.Contains(primary, e) {
		return primary
	}
	return standby
}

// checked takes what a health check found wrong, if anything.
func (h *health) checked(check *routing.Check, fault string) {
	if (fault != "") == (h.failing != "") {
		h.failing, h.streak = fault, 0
		return
	}
	if h.streak++; fault != "" && h.streak >= check.Unhealthy || fault == "" && h.streak >= check.Healthy {
		h.failing, h.streak = fault, 0
	}
}

// forgive drops the verdicts of what a Route has turned off.
func (p *Pool) forgive(was, is *routing.Policy) {
	for _, e := range p.members {
		e.edit(func(h *health) {
			if is.Check.Interval == 0 && was.Check.Interval != 0 {
				h.failing, h.streak = "", 0
			}
			if is.EjectAfter == 0 {
				h.ejectedUntil = 0
			}
		})
	}
}
