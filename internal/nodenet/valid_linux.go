package nodenet

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxPort = 65535
	// maxIDBytes is the most that a link's alias holds.
	maxIDBytes = 255
)

func validPorts(protocol schemas.Protocol, low, high int) bool {
	return protocolNumbers[protocol] != 0 && 0 < low && low <= high && high <= maxPort
}

func (t Task) check() error {
	switch {
	case t.ID == "" || len(t.ID) > maxIDBytes:
		return fmt.Errorf("a task's ID has 1 to %d bytes, unlike %q", maxIDBytes, t.ID)
	case !t.Address.Is4():
		return fmt.Errorf("task %s has no IPv4 address", t.ID)
	case t.BandwidthBits < 0:
		return fmt.Errorf("task %s has a negative bandwidth", t.ID)
	}
	for _, port := range t.Ports {
		if !validPorts(port.Protocol, port.First, port.Last) || !validPorts(port.Protocol, port.Inside, port.Inside+port.Last-port.First) {
			return fmt.Errorf("task %s cannot lead host port %s to its port %d", t.ID, port.PortSpan, port.Inside)
		}
		if address, _ := netip.ParseAddr(port.IP); port.IP != "" && !address.Is4() {
			return fmt.Errorf("task %s: hostIP %q is not an IPv4 address, and tenant networks have no others", t.ID, port.IP)
		}
	}
	return nil
}

// checkPlan refuses what would make a rule mean something else.
func checkPlan(plan netpolicy.Plan) error {
	addresses, spans := planned(plan), slices.Clone(plan.Published)
	for _, block := range slices.Concat(plan.Own, plan.Others) {
		addresses = append(addresses, block.Masked().Addr())
	}
	for _, host := range plan.Hosts {
		addresses, spans = append(addresses, host.Address), append(spans, host.Published...)
	}
	for _, alias := range plan.Aliases {
		if !alias.Address.Is4() || !validPorts(alias.Protocol, alias.Port, alias.Port) || !validPorts(alias.Protocol, alias.Target, alias.Target) {
			return fmt.Errorf("the network's plan has the impossible alias %v", alias)
		}
	}
	for _, group := range plan.Groups {
		for _, allow := range slices.Concat(group.Ingress, group.Egress) {
			spans = append(spans, allow.Ports...)
			for _, peers := range allow.Peers {
				if !peers.First.Is4() || !peers.Last.Is4() || peers.Last.Less(peers.First) {
					return fmt.Errorf("the network's plan has the impossible range %v", peers)
				}
			}
		}
	}
	for _, address := range addresses {
		if !address.Is4() {
			return fmt.Errorf("the network's plan has %s, which is not an IPv4 address", address)
		}
	}
	for _, span := range spans {
		// A policy's range may begin at 0.
		if !validPorts(span.Protocol, max(span.First, 1), span.Last) || span.First < 0 {
			return fmt.Errorf("the network's plan has the impossible ports %s", span)
		}
	}
	return nil
}
