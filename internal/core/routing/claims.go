package routing

import (
	"iter"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Claims has who holds each host name and port. A wildcard holds all the names that it covers.
type Claims struct {
	hosts map[string]state.ObjectKey
	// under has, by wildcard and tenant, a Route with a host that the wildcard would cover.
	under map[string]map[string]state.ObjectKey
	ports map[portClaim]state.ObjectKey
}

type portClaim struct {
	protocol schemas.RouteProtocol
	port     int
}

// NewClaims has none.
func NewClaims() *Claims {
	return &Claims{hosts: map[string]state.ObjectKey{}, under: map[string]map[string]state.ObjectKey{}, ports: map[portClaim]state.ObjectKey{}}
}

// wildcardsOver yields those that cover a host, from the longest.
func wildcardsOver(host string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, rest, more := strings.Cut(host, "."); more && yield("*."+rest); {
			_, rest, more = strings.Cut(rest, ".")
		}
	}
}

// Add notes those of an admitted Route.
func (c *Claims) Add(route state.ObjectKey, spec *schemas.RouteSpec) {
	for _, host := range spec.Hosts {
		c.hosts[host] = route
		for wildcard := range wildcardsOver(host) {
			if c.under[wildcard] == nil {
				c.under[wildcard] = map[string]state.ObjectKey{}
			}
			c.under[wildcard][route.Tenant] = route
		}
	}
	if spec.Port != 0 {
		c.ports[portClaim{spec.Protocol, spec.Port}] = route
	}
}

// Host returns a Route of another tenant's that stands in the way of a host.
func (c *Claims) Host(tenant, host string) (state.ObjectKey, bool) {
	if holder, held := c.hosts[host]; held && holder.Tenant != tenant {
		return holder, true
	}
	for wildcard := range wildcardsOver(host) {
		if holder, held := c.hosts[wildcard]; held && holder.Tenant != tenant {
			return holder, true
		}
	}
	var first state.ObjectKey
	for other, holder := range c.under[host] {
		if other != tenant && (first.Tenant == "" || other < first.Tenant) {
			first = holder
		}
	}
	return first, first.Tenant != ""
}

// Port returns the Route that has the port which a spec asks for.
func (c *Claims) Port(spec *schemas.RouteSpec) (state.ObjectKey, bool) {
	holder, held := c.ports[portClaim{spec.Protocol, spec.Port}]
	return holder, held
}
