package routing

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// Health is what one gateway has found out about all of them, itself included.
type Health interface {
	Up(gatewayID string) bool
	// Serves reports whether the gateway has a healthy endpoint for the Route in its own site.
	Serves(gatewayID, routeID string) bool
	// OnStandby reports whether a Route's traffic is to stay in its standby sites.
	OnStandby(routeID string) bool
}

// LineHealth is a Health that also knows at which of its addresses a gateway answers.
type LineHealth interface {
	Health
	Reaches(gatewayID string, address netip.Addr) bool
}

// Steering chooses gateways for clients under one Config. It does not change, and is safe to share.
type Steering struct {
	config *Config
	// hosts has the Routes of each name and wildcard, with the one that leads first.
	hosts  map[string][]*Route
	ranges *clientRanges
	sites  []gatewaySite
}

type gatewaySite struct {
	name     string
	gateways []namedGateway
}

type namedGateway struct {
	*schemas.GatewayInfo
	id string
}

// NewSteering indexes a Config.
func NewSteering(c *Config) *Steering {
	return &Steering{config: c, hosts: routesByHost(c.Routes), ranges: newClientRanges(c.Fleet.Clients), sites: gatewaySites(c.Fleet)}
}

// Next returns the Steering for a later Config, with those of the indexes that still hold. s may be nil.
func (s *Steering) Next(c *Config) *Steering {
	if s == nil {
		return NewSteering(c)
	}
	next := *s
	if next.config = c; !maps.Equal(c.Routes, s.config.Routes) {
		next.hosts = routesByHost(c.Routes)
	}
	if c.Fleet != s.config.Fleet {
		next.sites = gatewaySites(c.Fleet)
		if !slices.EqualFunc(c.Fleet.Clients, s.config.Fleet.Clients, func(a, b schemas.ClientRange) bool { return slices.Equal(a.CIDRs, b.CIDRs) }) {
			next.ranges = newClientRanges(c.Fleet.Clients)
		}
	}
	return &next
}

func routesByHost(routes map[string]*Route) map[string][]*Route {
	hosts := map[string][]*Route{}
	for _, route := range routes {
		for _, host := range route.Hosts {
			if host != schemas.AnyHost {
				hosts[host] = append(hosts[host], route)
			}
		}
	}
	for host, sharing := range hosts {
		slices.SortFunc(sharing, func(a, b *Route) int {
			return cmp.Or(b.claimToLead(host)-a.claimToLead(host), strings.Compare(a.ID, b.ID))
		})
	}
	return hosts
}

// claimToLead ranks the Routes of one host, which has only one answer in DNS. A Route for a few
// paths that runs in one site must not draw all of the host's clients there; gateways pass those on.
func (r *Route) claimToLead(host string) (claim int) {
	takesAll := func(rule Rule) bool {
		return rule.Path == schemas.TextMatch{} && len(rule.Methods)+len(rule.Headers) == 0 && (len(rule.Hosts) == 0 || slices.Contains(rule.Hosts, host))
	}
	for _, has := range []bool{len(r.Policy.Primary) > 0, slices.ContainsFunc(r.Rules, takesAll), r.Protocol == schemas.RouteHTTP} {
		if claim *= 2; has {
			claim++
		}
	}
	return claim
}

func gatewaySites(fleet *Fleet) (sites []gatewaySite) {
	bySite := map[string][]namedGateway{}
	for i := range fleet.Gateways {
		if gateway := &fleet.Gateways[i]; len(gateway.Addresses) > 0 {
			bySite[gateway.Site] = append(bySite[gateway.Site], namedGateway{gateway, gateway.ID()})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(bySite)) {
		sites = append(sites, gatewaySite{name, bySite[name]})
	}
	return sites
}

// Routes returns those that have a HostName, or else the longest wildcard over it. The first one leads: that with a
// failover, or else that which takes every path. They are not to be changed.
func (s *Steering) Routes(name string) []*Route {
	routes, _ := Closest(s.hosts, name)
	return routes
}

// Match is what the TrafficMaps say of a client.
type Match struct {
	// Range is the longest that has the client, and Clients its entry in the Fleet. Both are zero if there is none.
	Range   netip.Prefix
	Clients *schemas.ClientRange
	ISP     string
	// Scope is how many leading bits of the client's address decide: all who share them get the same choice.
	Scope int
}

// Match looks a client up. The zero address is in no range.
func (s *Steering) Match(client netip.Addr) Match {
	client = client.Unmap().WithZone("")
	if !client.IsValid() {
		return Match{}
	}
	found, scope := s.ranges.find(client)
	if found.entry == noEntry {
		return Match{Scope: scope}
	}
	clients := &s.config.Fleet.Clients[found.entry]
	return Match{Range: netip.PrefixFrom(client, int(found.bits)).Masked(), Clients: clients, ISP: clients.ISP, Scope: scope}
}

// HasEndpoints reports whether any of a Route's pools has one in a site.
func (c *Config) HasEndpoints(routeID, site string) bool {
	route := c.Routes[routeID]
	if route == nil {
		return false
	}
	for i := range route.Rules {
		for _, target := range route.Rules[i].Targets {
			if _, found := slices.BinarySearchFunc(c.Pools[target.Pool].Endpoints, site, func(e Endpoint, site string) int { return strings.Compare(e.Site, site) }); found {
				return true
			}
		}
	}
	return false
}
