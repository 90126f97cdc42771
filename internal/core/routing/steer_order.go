package routing

import (
	"net/netip"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// fitness is how well a gateway can take a host's traffic.
type fitness int

const (
	unfit  fitness = iota // it has no port for the Route's protocol
	silent                // it does not answer
	relaying
	servingSome // another of the host's Routes than that which leads
	serving
)

// offer is the best that one site has for a client.
type offer struct {
	Candidate
	fitness fitness
	// barred is set if a failover has it in neither list.
	standby, barred, onLine bool
}

// How well an address suits a client.
const (
	otherLine = iota
	anyLine
	ownLine
)

func fitnessOf(gateway namedGateway, routes []*Route, health Health) fitness {
	serves := func(route *Route) bool {
		_, may := route.Policy.Role(gateway.Site)
		return may && health.Serves(gateway.id, route.ID)
	}
	switch {
	case routes[0].Protocol == schemas.RouteHTTP && gateway.HTTPPort == 0 && gateway.HTTPSPort == 0:
		return unfit
	case !health.Up(gateway.id):
		return silent
	case serves(routes[0]):
		return serving
	case slices.ContainsFunc(routes[1:], serves):
		return servingSome
	}
	return relaying
}

// offerOf keeps a site's fittest gateways and, of their addresses, those on the line that suits best.
func offerOf(site gatewaySite, q *Question, health Health) *offer {
	standby, may := q.Routes[0].Policy.Role(site.name)
	o, bestLine := &offer{Candidate: Candidate{Site: site.name}, standby: standby && may, barred: !may}, otherLine
	lines, _ := health.(LineHealth)
	for _, gateway := range site.gateways {
		whole := fitnessOf(gateway, q.Routes, health)
		for _, address := range gateway.Addresses {
			fit, line, ip := whole, otherLine, address.IP.Unmap()
			if !ip.IsValid() || q.OnlyIPv4 && !ip.Is4() {
				continue
			}
			if fit > silent && lines != nil && !lines.Reaches(gateway.id, address.IP) {
				fit = silent
			}
			switch address.ISP {
			case "":
				line = anyLine
			case q.Match.ISP:
				line = ownLine
			}
			if fit > o.fitness || fit == o.fitness && line > bestLine {
				o.fitness, bestLine, o.Gateways, o.Addresses = fit, line, nil, nil
			}
			if fit == o.fitness && line == bestLine {
				o.add(gateway.id, ip)
			}
		}
	}
	o.onLine = bestLine == ownLine
	return o
}

func (c *Candidate) add(gateway string, address netip.Addr) {
	if !slices.Contains(c.Gateways, gateway) {
		c.Gateways = append(c.Gateways, gateway)
	}
	if !slices.Contains(c.Addresses, address) {
		c.Addresses = append(c.Addresses, address)
	}
}

// tiers orders sites by their roles in a failover, then by their lines, and then by how near they are.
func (s *Steering) tiers(q *Question, sites []string, offers map[string]*offer, onStandby bool) (tiers []ChoiceTier) {
	var groups [6][]string
	for _, site := range sites {
		o, group := offers[site], 0
		if o.barred {
			group = 4
		} else if o.standby != onStandby {
			group = 2
		}
		if !o.onLine {
			group++
		}
		groups[group] = append(groups[group], site)
	}
	for _, group := range groups {
		for _, tier := range s.nearestFirst(q, group) {
			tier.Standby, tier.OnLine = offers[group[0]].standby, offers[group[0]].onLine
			tiers = append(tiers, tier)
		}
	}
	return tiers
}

func (s *Steering) nearestFirst(q *Question, sites []string) (tiers []ChoiceTier) {
	latency, origin, clients := s.config.Latency, q.Home, q.Match.Clients
	if clients != nil && len(clients.Sites) > 0 {
		origin = clients.Sites[0]
		for _, listed := range clients.Sites {
			if at := slices.Index(sites, listed); at >= 0 {
				site := SiteChoice{Site: listed}
				site.Trip, site.Known = latency.Between(origin, listed)
				tiers, sites = append(tiers, ChoiceTier{Sites: []SiteChoice{site}, Basis: "listed for the client's range"}), slices.Concat(sites[:at], sites[at+1:])
			}
		}
	}
	if clients != nil && clients.Probe != "" {
		toProbe := func(site string) (time.Duration, bool) {
			trip, known := latency.Probes[site][clients.Probe]
			return trip, known
		}
		if measured := byTrip(sites, "", "to "+clients.Probe, toProbe); len(measured) > 0 && measured[0].Sites[0].Known {
			return append(tiers, measured...)
		}
	}
	return append(tiers, byTrip(sites, origin, "from "+origin, func(site string) (time.Duration, bool) { return latency.Between(origin, site) })...)
}

func byTrip(sites []string, origin, whence string, trip func(site string) (time.Duration, bool)) (tiers []ChoiceTier) {
	for _, found := range new(Policy).Tiers(sites, origin, trip) {
		tier := ChoiceTier{Basis: "by the round trip " + whence}
		if !found.Known {
			tier.Basis = "no round trip " + whence + " is known"
		}
		for _, name := range found.Sites {
			site := SiteChoice{Site: name}
			site.Trip, site.Known = trip(name)
			tier.Sites = append(tier.Sites, site)
		}
		tiers = append(tiers, tier)
	}
	return tiers
}
