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

// touchRoutes is shared by all tenants, as they claim from the same names and ports.
const touchRoutes = "routes"

// deployersPorts are those that a tenant's own tokens may have gateways listen at. Any other might be
// one that the centre, a task or another program of a gateway's machine lets go of for a moment.
var deployersPorts = schemas.PortRange{First: 10000, Last: 19999}

// withinRouteClaims refuses changes that would give a host name to two tenants or a port to two Routes, or take a certificate from one.
func withinRouteClaims(s *state.State, by state.Token, changes []state.Event) error {
	// In changed, nil stands for a Route that is deleted.
	changed, secrets := map[state.ObjectKey]*schemas.RouteSpec{}, []state.ObjectKey{}
	for i := range changes {
		switch change := changes[i].Object; {
		case change.Key.Kind == schemas.KindSecret && change.Manifest == nil:
			secrets = append(secrets, change.Key)
		case change.Key.Kind != schemas.KindRoute:
		case change.Manifest == nil:
			changed[change.Key] = nil
		default:
			changed[change.Key] = &schemas.RouteSpec{}
			_ = json.Unmarshal(change.Manifest.Spec, changed[change.Key]) // it was admitted
		}
	}
	// Only what changes is indexed, and the other Routes are held against that.
	claims, claimed := routing.NewClaims(), false
	for _, key := range slices.SortedFunc(maps.Keys(changed), func(a, b state.ObjectKey) int {
		return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Name, b.Name))
	}) {
		spec := changed[key]
		if spec == nil {
			continue
		}
		if err := mayClaim(s, by, key, spec); err != nil {
			return err
		}
		if theirs, own, clash := claims.Clash(key, spec); clash {
			return refuseClaim(by, own, theirs)
		}
		claims.Add(key, spec)
		claimed = true
	}
	for tenant, routes := range s.Routes {
		for name, spec := range routes {
			if !claimed {
				break
			}
			key := state.ObjectKey{Kind: schemas.KindRoute, Tenant: tenant, Name: name}
			if _, changes := changed[key]; !changes {
				if own, theirs, clash := claims.Clash(key, spec); clash {
					return refuseClaim(by, own, theirs)
				}
			}
		}
	}
	return checkCertificatesStay(s, changed, secrets)
}

func mayClaim(s *state.State, by state.Token, key state.ObjectKey, spec *schemas.RouteSpec) error {
	for _, host := range spec.Hosts {
		if domain, wild := strings.CutPrefix(host, "*."); wild {
			if suffix, listed := publicsuffix.PublicSuffix(domain); listed && suffix == domain {
				return Refuse(Invalid, "route %s/%s: spec.hosts: %s would cover the domains of others; use a wildcard under a domain of your own", key.Tenant, key.Name, host)
			}
		}
	}
	old := s.Routes[key.Tenant][key.Name]
	if kept := old != nil && old.Port == spec.Port && old.Protocol == spec.Protocol; by.Tenant != "" && spec.Port != 0 && !kept && (spec.Port < deployersPorts.First || spec.Port > deployersPorts.Last) {
		return Refuse(Forbidden, "route %s/%s: spec.port: a deployer may take the ports from %d to %d; choose one of those, or have an operator apply the Route once",
			key.Tenant, key.Name, deployersPorts.First, deployersPorts.Last)
	}
	return nil
}

// refuseClaim tells a tenant's token nothing of who is in its way.
func refuseClaim(by state.Token, own, theirs routing.Claim) error {
	holder := fmt.Sprintf("the route %s/%s", theirs.Route.Tenant, theirs.Route.Name)
	if by.Tenant != "" && theirs.Route.Tenant != by.Tenant {
		holder = "another tenant"
	}
	if own.Host == "" {
		return Refuse(Conflict, "route %s/%s: spec.port: %d/%s belongs to %s; choose another", own.Route.Tenant, own.Route.Name, own.Port, own.Protocol, holder)
	}
	return Refuse(Conflict, "route %s/%s: spec.hosts: %s, or a name that it shares by a wildcard, belongs to %s; choose another, as a host name has one tenant",
		own.Route.Tenant, own.Route.Name, own.Host, holder)
}

// checkCertificatesStay lets one from an issuer be deleted, which has it ordered again.
func checkCertificatesStay(s *state.State, changed map[state.ObjectKey]*schemas.RouteSpec, deleted []state.ObjectKey) error {
	for _, secret := range deleted {
		routes := map[string]*schemas.RouteSpec{}
		maps.Copy(routes, s.Routes[secret.Tenant])
		for key, spec := range changed {
			if key.Tenant == secret.Tenant {
				routes[key.Name] = spec
			}
		}
		for name, spec := range routes {
			if spec != nil && slices.ContainsFunc(spec.TLS, func(entry schemas.RouteTLS) bool { return entry.Issuer == "" && entry.SecretName == secret.Name }) {
				return Refuse(Conflict, "the Secret %s is in use by the route %s; take it out of that first", secret.Name, name)
			}
		}
	}
	return nil
}
