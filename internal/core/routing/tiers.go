package routing

import (
	"cmp"
	"slices"
	"time"
)

// Tier is some sites that are equally good. Traffic goes to the first tier that can serve.
type Tier struct {
	Sites []string
	// Standby is set if they serve only for want of a primary site.
	Standby bool
	// Trip is the round trip to the nearest of them, if it is Known.
	Trip  time.Duration
	Known bool
}

// nearby is the longest round trip that counts as no worse than another.
func nearby(trip time.Duration) time.Duration { return trip + max(5*time.Millisecond, trip/5) }

// Role says whether a site is a standby, and whether it may serve the Route at all.
func (p *Policy) Role(site string) (standby, serves bool) {
	if len(p.Primary) == 0 || slices.Contains(p.Primary, site) {
		return false, true
	}
	return true, len(p.Standby) == 0 || slices.Contains(p.Standby, site)
}

// Tiers orders sites: primary before standby, and then home alone, the others by their round trips, and those whose trip is unknown.
func (p *Policy) Tiers(sites []string, home string, trip func(site string) (time.Duration, bool)) []Tier {
	type ranked struct {
		Tier
		class int
	}
	const atHome, measured, unknown, classes = 0, 1, 2, 3
	ranks := make([]ranked, 0, len(sites))
	for _, site := range sites {
		standby, serves := p.Role(site)
		r := ranked{Tier: Tier{Sites: []string{site}, Standby: standby}, class: measured}
		if r.Trip, r.Known = trip(site); site == home {
			r.class = atHome
		} else if !r.Known {
			r.class = unknown
		}
		if standby {
			r.class += classes
		}
		if serves {
			ranks = append(ranks, r)
		}
	}
	slices.SortFunc(ranks, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(a.class, b.class), cmp.Compare(a.Trip, b.Trip), cmp.Compare(a.Sites[0], b.Sites[0]))
	})
	var tiers []Tier
	for i, r := range ranks {
		if last := len(tiers) - 1; i > 0 && ranks[i-1].class == r.class && r.Trip <= nearby(tiers[last].Trip) {
			tiers[last].Sites = append(tiers[last].Sites, r.Sites...)
		} else {
			tiers = append(tiers, r.Tier)
		}
	}
	return tiers
}

// Sites has those with endpoints, in order.
func (p *Pool) Sites() (sites []string) {
	for i := range p.Endpoints {
		if site := p.Endpoints[i].Site; i == 0 || site != sites[len(sites)-1] {
			sites = append(sites, site)
		}
	}
	return sites
}

// TiersFrom orders a pool's sites for a gateway in one.
func (c *Config) TiersFrom(site string, pool *Pool) []Tier {
	return c.Routes[pool.Route].Policy.Tiers(pool.Sites(), site, func(other string) (time.Duration, bool) { return c.Latency.Between(site, other) })
}

// Failback decides between a Route's primary and standby sites. Traffic leaves the primary ones at once, and returns only
// when they have been well for a time, so that a site which comes and goes does not take it back and forth.
type Failback struct {
	away      bool
	wellSince time.Time
}

// OnStandby takes how things stand. It must be called whenever that changes, and again when it says, if that is not zero.
func (f *Failback) OnStandby(primaryWell, standbyWell bool, after time.Duration, now time.Time) (standby bool, again time.Time) {
	if !primaryWell {
		f.away, f.wellSince = f.away || standbyWell, time.Time{}
		return true, time.Time{}
	}
	if f.wellSince.IsZero() {
		f.wellSince = now
	}
	due := f.wellSince.Add(after)
	if f.away = f.away && standbyWell && now.Before(due); f.away {
		return true, due
	}
	return false, time.Time{}
}
