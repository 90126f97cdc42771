// Package kinds is the registry of manifest kinds, with their defaults and
// validation. It is pure: no I/O, clock or randomness.
//
// A kind is a spec type in package schemas and one entry in the registry. The
// reader, the API and the log learn all else about it from that entry.
package kinds

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

var registry = []Kind{
	define(Kind{Name: schemas.KindApp, Plural: "apps", Tenanted: true}, admitApp),
	define(Kind{Name: schemas.KindConfigMap, Plural: "configmaps", Tenanted: true}, admitConfigMap),
	define(Kind{Name: schemas.KindSecret, Plural: "secrets", Tenanted: true}, admitSecret),
	define(Kind{Name: schemas.KindNetworkPolicy, Plural: "networkpolicies", Tenanted: true}, admitNetworkPolicy),
	define(Kind{Name: schemas.KindService, Plural: "services", Tenanted: true}, admitService),
	define(Kind{Name: schemas.KindRoute, Plural: "routes", Tenanted: true}, admitRoute),
	define(Kind{Name: schemas.KindTrafficMap, Plural: "trafficmaps"}, admitTrafficMap),
	define(Kind{Name: schemas.KindDNSZone, Plural: "dnszones"}, admitDNSZone),
	define(Kind{Name: schemas.KindCertificateIssuer, Plural: "certificateissuers"}, admitIssuer),
	define(Kind{Name: schemas.KindAddressPool, Plural: "addresspools"}, admitAddressPool),
	define(Kind{Name: schemas.KindMetricLabel, Plural: "metriclabels"}, admitMetricLabel),
	define(Kind{Name: schemas.KindTenant, Plural: "tenants", Grants: true}, admitTenant),
	define(Kind{Name: schemas.KindIdentityProvider, Plural: "identityproviders", Grants: true}, admitProvider),
	define(Kind{Name: schemas.KindCluster, Plural: "clusters", Grants: true}, admitCluster),
	define(Kind{Name: schemas.KindClusterGrant, Plural: "clustergrants", Grants: true}, admitClusterGrant),
	define(Kind{Name: schemas.KindPropagation, Plural: "propagations", Grants: true}, admitPropagation),
	define(Kind{Name: schemas.KindGitSource, Plural: "gitsources", Tenanted: true}, admitGitSource),
	define(Kind{Name: schemas.KindWebhook, Plural: "webhooks", Tenanted: true}, admitWebhook),
}

// Kind describes one kind of manifest.
type Kind struct {
	// Name is as in a manifest, and Plural as in a URL.
	Name, Plural string
	// Tenanted is set if objects belong to a tenant, and not to the whole fleet.
	Tenanted bool
	// Grants is set if objects say what others may do, so that only an admin may change them.
	Grants bool
	// Spec is the struct type of the kind's spec.
	Spec reflect.Type

	// admit returns the canonical form of a spec, or nil if it does not decode.
	admit func(name string, spec json.RawMessage, errs *FieldErrors) json.RawMessage
}

// define completes a kind. Its admit fills in a spec's defaults, reduces equal
// meanings to one form and reports what is invalid.
func define[Spec any](kind Kind, admit func(name string, spec *Spec, errs *FieldErrors)) Kind {
	kind.Spec = reflect.TypeFor[Spec]()
	kind.admit = func(name string, raw json.RawMessage, errs *FieldErrors) json.RawMessage {
		var spec Spec
		if len(raw) > 0 {
			decoder := json.NewDecoder(bytes.NewReader(raw))
			decoder.DisallowUnknownFields()
			if err := decoder.Decode(&spec); err != nil {
				errs.add("spec", strings.TrimPrefix(err.Error(), "json: "), "compare it with the fields of "+kind.Name)
				return nil
			}
		}
		admit(name, &spec, errs)
		canonical, _ := json.Marshal(&spec) // what came from JSON always encodes
		return canonical
	}
	return kind
}

// All returns every kind.
func All() []Kind { return slices.Clone(registry) }

// Lookup finds a kind by its name or plural, in any letter case.
func Lookup(name string) (Kind, bool) {
	for _, kind := range registry {
		if strings.EqualFold(name, kind.Name) || strings.EqualFold(name, kind.Plural) {
			return kind, true
		}
	}
	return Kind{}, false
}
