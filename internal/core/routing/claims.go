package routing

import (
	"iter"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Claim is a Route's to a Host or, without one, to a port.
type Claim struct {
	Route    state.ObjectKey
	Host     string
	Protocol schemas.RouteProtocol
	Port     int
}

// Claims has who holds each host name and port. A wildcard holds all the names that it covers.
type Claims struct {
	hosts map[string]Claim
	// wildcards is by the domain that each is over. under has, by domain, the hosts beneath it of up to two tenants.
	wildcards map[string]Claim
	under     map[string][]Claim
	ports     map[Claim]Claim
}

// NewClaims has none.
func NewClaims() *Claims {
	return &Claims{hosts: map[string]Claim{}, wildcards: map[string]Claim{}, under: map[string][]Claim{}, ports: map[Claim]Claim{}}
}

// domainsOver yields those that a host is beneath, from the longest.
func domainsOver(host string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, rest, more := strings.Cut(host, "."); more && yield(rest); {
			_, rest, more = strings.Cut(rest, ".")
		}
	}
}

// Add notes those of an admitted Route, which must have no Clash.
func (c *Claims) Add(route state.ObjectKey, spec *schemas.RouteSpec) {
	for _, host := range spec.Hosts {
		claim := Claim{Route: route, Host: host}
		c.hosts[host] = claim
		if domain, wild := strings.CutPrefix(host, "*."); wild {
			c.wildcards[domain] = claim
		}
		for domain := range domainsOver(host) {
			if known := c.under[domain]; len(known) == 0 || len(known) == 1 && known[0].Route.Tenant != route.Tenant {
				c.under[domain] = append(known, claim)
			}
		}
	}
	if spec.Port != 0 {
		c.ports[Claim{Protocol: spec.Protocol, Port: spec.Port}] = Claim{Route: route, Protocol: spec.Protocol, Port: spec.Port}
	}
}

// Clash returns a claim that has been added, and one of another Route's that it stands in the way of.
func (c *Claims) Clash(route state.ObjectKey, spec *schemas.RouteSpec) (added, other Claim, clash bool) {
	foreign := func(claim Claim) bool {
		added = claim
		return claim.Route.Tenant != "" && claim.Route.Tenant != route.Tenant
	}
	for _, host := range spec.Hosts {
		if other = (Claim{Route: route, Host: host}); foreign(c.hosts[host]) {
			return added, other, true
		}
		for domain := range domainsOver(host) {
			if foreign(c.wildcards[domain]) {
				return added, other, true
			}
		}
		if domain, wild := strings.CutPrefix(host, "*."); wild {
			for _, claim := range c.under[domain] {
				if foreign(claim) {
					return added, other, true
				}
			}
		}
	}
	added, clash = c.ports[Claim{Protocol: spec.Protocol, Port: spec.Port}]
	return added, Claim{Route: route, Protocol: spec.Protocol, Port: spec.Port}, clash
}
