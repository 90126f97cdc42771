package probe

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

var _ routing.LineHealth = (*Prober)(nil)

// settleIntervals is how long it may take to hear of a new Route from every gateway.
const settleIntervals = 3

// Version changes whenever Up, Reaches, Serves or OnStandby may have another answer.
func (p *Prober) Version() uint64 { return p.version.Load() }

// Up reports whether a gateway answers at any address. Without Watch, all are taken to.
func (p *Prober) Up(gatewayID string) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.up(gatewayID)
}

func (p *Prober) up(id string) bool {
	peer := p.peers[id]
	return peer == nil || !p.config.Watch || peer.up()
}

// Reaches reports whether a gateway answers at one address. This gateway's own are taken to work.
func (p *Prober) Reaches(gatewayID string, address netip.Addr) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	peer := p.peers[gatewayID]
	return peer == nil || !p.config.Watch || !slices.ContainsFunc(peer.paths, func(path *path) bool { return path.down && path.to.Addr() == address.Unmap() })
}

// Serves reports whether a gateway is up, and has said that it can serve a Route in its own site.
// Until it has said anything, it does if the config has an endpoint there.
func (p *Prober) Serves(gatewayID, routeID string) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.serves(gatewayID, routeID)
}

func (p *Prober) serves(id, route string) bool {
	var said *served
	if id == p.self {
		said = p.local
	} else if peer := p.peers[id]; peer != nil && p.config.Watch {
		said = peer.served
	}
	if !p.up(id) {
		return false
	}
	if said == nil {
		site, _, _ := strings.Cut(id, "/")
		return p.routes.HasEndpoints(route, site)
	}
	_, found := slices.BinarySearch(said.tags, p.tags[route])
	return found
}

// failover is how a Route that has one stands.
type failover struct {
	routing.Failback
	standby bool
	// Until settled, a standby that was merely heard before the primary does not get to keep the traffic.
	settled   bool
	firstWell time.Time
}

// OnStandby reports whether no primary site serves a Route, or none has for long enough since a standby took over.
func (p *Prober) OnStandby(routeID string) bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	f := p.failovers[routeID]
	return f != nil && f.standby
}

// judgeFailovers returns when it must be called again though nothing changes, or zero.
func (p *Prober) judgeFailovers(now time.Time) (soonest time.Time) {
	if !p.config.Watch {
		return soonest
	}
	callAt := func(at time.Time) {
		if !at.IsZero() && (soonest.IsZero() || at.Before(soonest)) {
			soonest = at
		}
	}
	maps.DeleteFunc(p.failovers, func(id string, _ *failover) bool {
		return p.routes.Routes[id] == nil || len(p.routes.Routes[id].Policy.Primary) == 0
	})
	for id, route := range p.routes.Routes {
		if len(route.Policy.Primary) == 0 {
			continue
		}
		if p.failovers[id] == nil {
			p.failovers[id] = &failover{}
		}
		f := p.failovers[id]
		primaryWell, standbyWell := p.wellness(route)
		if !f.settled && standbyWell && f.firstWell.IsZero() {
			f.firstWell = now
		}
		settles := f.firstWell.Add(settleIntervals * p.interval)
		if f.settled = f.settled || primaryWell || standbyWell && !now.Before(settles); !f.settled && standbyWell {
			callAt(settles)
		}
		standby, again := f.OnStandby(primaryWell, standbyWell && f.settled, route.Policy.FailbackAfter, now)
		if callAt(again); standby != f.standby {
			f.standby = standby
			p.version.Add(1)
		}
	}
	return soonest
}

func (p *Prober) wellness(route *routing.Route) (primary, standby bool) {
	well := func(site string) bool {
		return slices.ContainsFunc(p.sites[site], func(id string) bool { return p.serves(id, route.ID) })
	}
	primary = slices.ContainsFunc(route.Policy.Primary, well)
	if len(route.Policy.Standby) > 0 {
		return primary, slices.ContainsFunc(route.Policy.Standby, well)
	}
	for site := range p.sites {
		if !slices.Contains(route.Policy.Primary, site) && well(site) {
			return primary, true
		}
	}
	return primary, false
}
