package intent

import (
	"encoding/json"
	"maps"
	"net/netip"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const maxPools = 64

// Every routed node of a site gets a tenant's policies and services, so these bound them, whoever applies them.
const (
	maxPolicies     = 256
	maxServices     = 1024
	maxNetworkBytes = 1 << 20
	maxPolicyTerms  = 8192
	maxTranslated   = 128
)

func shapesNetwork(kind string) bool {
	return kind == schemas.KindNetworkPolicy || kind == schemas.KindService || kind == schemas.KindAddressPool
}

// withinNetworkBounds refuses changes that would leave too much for the nodes, or pools that overlap.
func withinNetworkBounds(s *state.State, changes []state.Event) error {
	// The pools are under the empty tenant.
	after := map[string]map[state.ObjectKey]*schemas.Manifest{}
	for i := range changes {
		if change := changes[i].Object; shapesNetwork(change.Key.Kind) && change.Manifest != nil && after[change.Key.Tenant] == nil {
			after[change.Key.Tenant] = map[state.ObjectKey]*schemas.Manifest{}
		}
	}
	if len(after) == 0 {
		return nil
	}
	set := func(key state.ObjectKey, m *schemas.Manifest) {
		if shapesNetwork(key.Kind) && after[key.Tenant] != nil {
			if after[key.Tenant][key] = m; m == nil {
				delete(after[key.Tenant], key)
			}
		}
	}
	for key, object := range s.Objects {
		set(key, &object.Manifest)
	}
	for i := range changes {
		set(changes[i].Object.Key, changes[i].Object.Manifest)
	}
	for _, tenant := range slices.Sorted(maps.Keys(after)) {
		objects := slices.Collect(maps.Values(after[tenant]))
		check := checkTenantNetwork
		if tenant == "" {
			check = checkPools
		}
		if err := check(objects); err != nil {
			return err
		}
	}
	return nil
}

func checkPools(pools []*schemas.Manifest) error {
	if len(pools) > maxPools {
		return Refuse(Conflict, "a fleet takes up to %d AddressPools; use fewer and larger ones, as one pool can serve many sites", maxPools)
	}
	ranges := map[string]netip.Prefix{}
	for _, m := range pools {
		var spec schemas.AddressPoolSpec
		_ = json.Unmarshal(m.Spec, &spec) // it was admitted
		ranges[m.Metadata.Name], _ = netip.ParsePrefix(spec.CIDR)
	}
	names := slices.Sorted(maps.Keys(ranges))
	for i, name := range names {
		for _, other := range names[:i] {
			if ranges[name].Overlaps(ranges[other]) {
				return Refuse(Conflict, "addresspool %s: spec.cidr: %s overlaps %s of the pool %s; give each pool a range of its own", name, ranges[name], ranges[other], other)
			}
		}
	}
	return nil
}

func checkTenantNetwork(objects []*schemas.Manifest) error {
	tenant, count, size := objects[0].Metadata.Namespace, map[string]int{}, 0
	for _, m := range objects {
		count[m.Kind]++
		size += len(m.Metadata.Name) + len(m.Spec)
	}
	over := func(has, most int, what, remedy string) error {
		return Refuse(Conflict, "that would take the tenant %s to %d %s, and it may have %d; %s", tenant, has, what, most, remedy)
	}
	switch {
	case count[schemas.KindNetworkPolicy] > maxPolicies:
		return over(count[schemas.KindNetworkPolicy], maxPolicies, "NetworkPolicies", "delete some, or have one select several apps")
	case count[schemas.KindService] > maxServices:
		return over(count[schemas.KindService], maxServices, "Services", "delete some, as an app needs none to be found by its own name")
	case size > maxNetworkBytes:
		return over(size, maxNetworkBytes, "bytes of NetworkPolicies and Services", "delete or shorten some")
	}
	terms, translated := 0, map[schemas.ServicePort]bool{}
	for _, m := range objects {
		if m.Kind == schemas.KindNetworkPolicy {
			var spec schemas.NetworkPolicySpec
			_ = json.Unmarshal(m.Spec, &spec) // it was admitted
			terms += kinds.Terms(&spec)
			continue
		}
		var spec schemas.ServiceSpec
		_ = json.Unmarshal(m.Spec, &spec) // it was admitted
		for _, port := range spec.Ports {
			if target, _ := port.TargetPort.Int(); target != port.Port {
				translated[schemas.ServicePort{Protocol: port.Protocol, Port: port.Port, TargetPort: port.TargetPort}] = true
			}
		}
	}
	switch {
	case terms > maxPolicyTerms:
		return over(terms, maxPolicyTerms, "terms in its NetworkPolicies (the labels of selectors, and each rule's peers times its ports)", "use wider selectors, and ranges of addresses and ports")
	case len(translated) > maxTranslated:
		return over(len(translated), maxTranslated, "different pairs of a Service port and another targetPort", "give some the same number as their targetPort")
	}
	return nil
}
