package xds

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

// grace stands in for the requests that a client still has at a task which it has dropped, as xDS does not tell of them.
const grace = 2 * time.Second

// maxLeaving bounds the tasks that are remembered for a client which acknowledges nothing.
const maxLeaving = 1 << 18

// progress is how far a client has come.
type progress struct {
	// served is the last Config that it has acknowledged in full.
	served *routing.Config
	// leaving has the tasks that have left a pool since then, and busy those that it has dropped, with the end of their grace.
	leaving map[string]bool
	busy    map[string]time.Time
}

func (p *progress) noteLeaving(from, to *world) {
	if from == nil {
		return
	}
	for id, pool := range from.config.Pools {
		if to.config.Pools[id] != pool {
			for i := range pool.Endpoints {
				p.leaving[pool.Endpoints[i].Task] = true
			}
		}
	}
	if len(p.leaving) > maxLeaving {
		clear(p.leaving)
	}
}

func (p *progress) noteServed(w *world) {
	if p.served = w.config; len(p.leaving) == 0 {
		return
	}
	for _, pool := range w.config.Pools {
		for i := range pool.Endpoints {
			delete(p.leaving, pool.Endpoints[i].Task)
		}
	}
	until := time.Now().Add(grace)
	for task := range p.leaving {
		p.busy[task] = until
	}
	p.leaving = map[string]bool{}
}

// publish brings the client's report up to date, and returns when the next grace ends, or zero.
func (c *client) publish() (again time.Time) {
	last, now := c.report.Load(), time.Now()
	report := *last
	report.Busy, report.Troubles, report.Failing = nil, nil, nil
	for task, until := range c.busy {
		if !until.After(now) {
			delete(c.busy, task)
		} else if report.Busy = append(report.Busy, task); again.IsZero() || until.Before(again) {
			again = until
		}
	}
	slices.Sort(report.Busy)
	for _, w := range c.watches() {
		if w.refused() {
			report.Troubles = append(report.Troubles, w.firstTrouble())
		}
	}
	if c.served != nil {
		report.Log, report.Seq, report.Current = c.served.Log, c.served.Seq, c.served == c.target.config
	}
	if c.target != nil && len(c.target.failing)+len(c.unbound) > 0 {
		report.Failing = maps.Clone(c.target.failing)
		for _, u := range c.unbound {
			report.Failing[u.listener.route] = "Envoy cannot listen on its port: " + u.why + "; choose another, or free it and restart Envoy"
		}
	}
	if !reflect.DeepEqual(&report, last) {
		c.report.Store(&report)
		c.server.config.Changed()
	}
	return again
}
