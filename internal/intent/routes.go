package intent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/publicsuffix"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Every gateway gets every Route, so these bound a tenant's, whoever applies them.
const (
	maxRoutes     = 2000
	maxRouteBytes = 4 << 20
	maxRoutePorts = 100
)

// touchRoutes is shared by all tenants, as they claim from the same names and ports.
const touchRoutes = "routes"

type routeSpecs map[state.ObjectKey]*schemas.RouteSpec

func (r routeSpecs) sorted() []state.ObjectKey {
	return slices.SortedFunc(maps.Keys(r), func(a, b state.ObjectKey) int {
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Name, b.Name))
	})
}

// withinRouteClaims refuses changes that would give a host name to two tenants or a port to two Routes, or take a certificate from one.
func withinRouteClaims(s *state.State, by state.Token, changes []state.Event) error {
	changed, sizes, secrets := routeSpecs{}, map[string]int{}, []state.ObjectKey{}
	for i := range changes {
		switch change := changes[i].Object; {
		case change.Key.Kind == schemas.KindSecret && change.Manifest == nil:
			secrets = append(secrets, change.Key)
		case change.Key.Kind != schemas.KindRoute:
		case change.Manifest == nil:
			changed[change.Key] = nil
		default:
			changed[change.Key], sizes[change.Key.Tenant] = &schemas.RouteSpec{}, sizes[change.Key.Tenant]+len(change.Manifest.Spec)
			_ = json.Unmarshal(change.Manifest.Spec, changed[change.Key]) // it was admitted
		}
	}
	if len(sizes)+len(secrets) == 0 {
		return nil
	}
	after, claims := routeSpecs{}, routing.NewClaims()
	for tenant, routes := range s.Routes {
		for name, spec := range routes {
			key := state.ObjectKey{Kind: schemas.KindRoute, Tenant: tenant, Name: name}
			if _, changes := changed[key]; changes {
				continue
			}
			after[key] = spec
			if claims.Add(key, spec); sizes[tenant] > 0 {
				sizes[tenant] += len(s.Objects[key].Manifest.Spec)
			}
		}
	}
	for _, key := range changed.sorted() {
		if spec := changed[key]; spec != nil {
			if err := checkClaims(claims, by, key, spec); err != nil {
				return err
			}
			after[key] = spec
			claims.Add(key, spec)
		}
	}
	return cmp.Or(checkRouteBounds(after, sizes), checkCertificatesStay(after, secrets))
}

// checkClaims tells a tenant's token nothing of who has a name.
func checkClaims(claims *routing.Claims, by state.Token, key state.ObjectKey, spec *schemas.RouteSpec) error {
	holder := func(other state.ObjectKey) string {
		if by.Tenant != "" && other.Tenant != by.Tenant {
			return "another tenant"
		}
		return fmt.Sprintf("the route %s/%s", other.Tenant, other.Name)
	}
	for _, host := range spec.Hosts {
		if domain, wild := strings.CutPrefix(host, "*."); wild {
			if suffix, listed := publicsuffix.PublicSuffix(domain); listed && suffix == domain {
				return Refuse(Invalid, "route %s/%s: spec.hosts: %s would cover the domains of others; use a wildcard under a domain of your own", key.Tenant, key.Name, host)
			}
		}
		if other, taken := claims.Host(key.Tenant, host); taken {
			return Refuse(Conflict, "route %s/%s: spec.hosts: %s, or a name that it shares by a wildcard, belongs to %s; choose another, as a host name has one tenant", key.Tenant, key.Name, host, holder(other))
		}
	}
	if other, taken := claims.Port(spec); taken {
		return Refuse(Conflict, "route %s/%s: spec.port: %d/%s belongs to %s; choose another", key.Tenant, key.Name, spec.Port, spec.Protocol, holder(other))
	}
	return nil
}

func checkRouteBounds(routes routeSpecs, sizes map[string]int) error {
	counts, ports := map[string]int{}, map[string]int{}
	for key, spec := range routes {
		counts[key.Tenant], ports[key.Tenant] = counts[key.Tenant]+1, ports[key.Tenant]+min(spec.Port, 1)
	}
	for _, tenant := range slices.Sorted(maps.Keys(sizes)) {
		if counts[tenant] > maxRoutes || sizes[tenant] > maxRouteBytes || ports[tenant] > maxRoutePorts {
			return Refuse(Conflict, "that would take the tenant %s to %d Routes of %d bytes, %d of them for TCP or UDP, and it may have %d, %d and %d; delete some, or give one several hosts",
				tenant, counts[tenant], sizes[tenant], ports[tenant], maxRoutes, maxRouteBytes, maxRoutePorts)
		}
	}
	return nil
}

// checkCertificatesStay lets one from an issuer be deleted, which has it ordered again.
func checkCertificatesStay(routes routeSpecs, deleted []state.ObjectKey) error {
	if len(deleted) == 0 {
		return nil
	}
	for _, key := range routes.sorted() {
		for _, entry := range routes[key].TLS {
			if entry.Issuer == "" && slices.Contains(deleted, state.ObjectKey{Kind: schemas.KindSecret, Tenant: key.Tenant, Name: entry.SecretName}) {
				return Refuse(Conflict, "the Secret %s is in use by the route %s; take it out of that first", entry.SecretName, key.Name)
			}
		}
	}
	return nil
}
