package upstream

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

// Pool is the state of a routing.Pool.
type Pool struct {
	set    *Set
	terms  atomic.Pointer[terms]
	choice atomic.Pointer[choice]
	// active counts its tries, for the circuit breaker, and used is when the last one began.
	active atomic.Int64
	used   moment

	// The rest is under the Set's lock.
	members  []*endpoint
	tiers    []tier
	failback routing.Failback
	// again is when failback must be asked again, if it is not zero.
	again time.Time
}

// terms is what the Config says of a pool.
type terms struct {
	pool  *routing.Pool
	route *routing.Route
}

type tier struct {
	members []*endpoint
	standby bool
}

// choice is how a pool stood at its last change. It does not change.
type choice struct {
	// tiers has the best first, and best has the healthy members of the first that has any.
	tiers []tier
	best  []*endpoint
	// standby is set while the standby sites come first, and local if the gateway's own site has a healthy member.
	standby, local bool
	healthy        int
}

// Healthy counts the endpoints that may get traffic.
func (p *Pool) Healthy() int { return p.choice.Load().healthy }

// update keeps the state of each endpoint that is still the same, unless the gateway has moved.
func (p *Pool) update(t *terms, moved bool) {
	was := p.terms.Swap(t)
	var left map[routing.Endpoint]*endpoint
	old := p.members
	if was == nil || was.pool != t.pool || moved {
		left = make(map[routing.Endpoint]*endpoint, len(old))
		for _, e := range old {
			left[e.spec] = e
		}
		p.members = make([]*endpoint, len(t.pool.Endpoints))
		for i, spec := range t.pool.Endpoints {
			spec.Doubtful = false
			if e := left[spec]; e != nil && !moved {
				p.members[i] = e
				delete(left, spec)
			} else {
				p.members[i] = p.newEndpoint(spec)
			}
			p.members[i].doubtful.Store(t.pool.Endpoints[i].Doubtful)
		}
	}
	if was != nil && was.route != t.route {
		p.forgive(&was.route.Policy, &t.route.Policy)
	}
	p.arrange()
	p.choose()
	for _, e := range left {
		e.leave()
	}
}

// arrange sorts the members into tiers. Those of a site that may not serve the Route are in none.
func (p *Pool) arrange() {
	bySite := map[string][]*endpoint{}
	for _, e := range p.members {
		e.role = unused
		bySite[e.spec.Site] = append(bySite[e.spec.Site], e)
	}
	p.tiers = nil
	for _, sites := range p.set.served.TiersFrom(p.set.from.Site, p.terms.Load().pool) {
		t := tier{standby: sites.Standby}
		for _, site := range sites.Sites {
			t.members = append(t.members, bySite[site]...)
		}
		p.tiers = append(p.tiers, t)
	}
}

// choose makes the choice anew, and gives each member its role.
func (p *Pool) choose() {
	policy := &p.terms.Load().route.Policy
	c := &choice{tiers: p.tiers}
	if len(policy.Primary) > 0 {
		first := slices.IndexFunc(p.tiers, func(t tier) bool { return t.standby })
		if first < 0 {
			first = len(p.tiers)
		}
		primary, standby := p.tiers[:first], p.tiers[first:]
		c.standby, p.again = p.failback.OnStandby(anyHealthy(primary), anyHealthy(standby), policy.FailbackAfter, time.Now())
		if c.standby = c.standby && anyHealthy(standby); c.standby {
			c.tiers = slices.Concat(standby, primary)
		}
	} else {
		p.failback, p.again = routing.Failback{}, time.Time{}
	}
	// past counts the tiers with a healthy member that have gone by.
	past := 0
	for _, t := range c.tiers {
		before := c.healthy
		for _, e := range t.members {
			switch {
			case e.home || len(policy.Primary) > 0 && !t.standby:
				e.role = watched
			case past < 2:
				e.role = near
			default:
				e.role = far
			}
			if e.down.Load() {
				continue
			}
			c.healthy, c.local = c.healthy+1, c.local || e.home
			if past == 0 {
				c.best = append(c.best, e)
			}
		}
		if c.healthy > before {
			past++
		}
	}
	p.choice.Store(c)
}

func anyHealthy(tiers []tier) bool {
	return slices.ContainsFunc(tiers, func(t tier) bool {
		return slices.ContainsFunc(t.members, func(e *endpoint) bool { return !e.down.Load() })
	})
}

// empty is for a pool that has left the Config.
func (p *Pool) empty() {
	p.choice.Store(&choice{})
	for _, e := range p.members {
		e.leave()
	}
	p.members, p.tiers = nil, nil
}
