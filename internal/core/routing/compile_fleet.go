package routing

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *Compiler) fleetOf(s *state.State) *Fleet {
	fleet := &Fleet{ProbeKey: c.probeKey, Capacity: map[string]int{}}
	millis := map[string]int64{}
	for _, id := range slices.Sorted(maps.Keys(s.Gateways)) {
		if gateway, live := s.LiveGateway(id); live {
			fleet.Gateways, millis[gateway.Site] = append(fleet.Gateways, gateway.GatewayInfo), 0
		}
	}
	for id, node := range s.Nodes {
		if _, wanted := millis[id.Site]; wanted && !node.Removed && node.Resource != nil {
			millis[id.Site] += node.Resource.Capacity.CPUMillis
		}
	}
	for site, sum := range millis {
		cores, err := strconv.ParseUint(s.SiteLabels[site][schemas.LabelCapacity], 10, 24)
		if err != nil {
			cores = uint64(min(sum/1000, 1<<24))
		}
		fleet.Capacity[site] = max(int(cores), 1)
	}
	if !c.tables && c.config.Log != "" {
		fleet.Clients, fleet.Zones = c.config.Fleet.Clients, c.config.Fleet.Zones
		return fleet
	}
	for _, m := range manifestsOf(s, schemas.KindTrafficMap) {
		var spec schemas.TrafficMapSpec
		_ = json.Unmarshal(m.Spec, &spec) // it was admitted
		fleet.Clients = append(fleet.Clients, spec.Clients...)
	}
	for _, m := range manifestsOf(s, schemas.KindDNSZone) {
		var spec schemas.DNSZoneSpec
		_ = json.Unmarshal(m.Spec, &spec) // it was admitted
		fleet.Zones = append(fleet.Zones, Zone{Domain: spec.Domain, Nameservers: spec.Nameservers, TTL: duration(spec.TTL, DefaultTTL)})
	}
	return fleet
}

func manifestsOf(s *state.State, kind string) (found []*schemas.Manifest) {
	for key, object := range s.Objects {
		if key.Kind == kind {
			found = append(found, &object.Manifest)
		}
	}
	slices.SortFunc(found, func(a, b *schemas.Manifest) int { return strings.Compare(a.Metadata.Name, b.Metadata.Name) })
	return found
}
