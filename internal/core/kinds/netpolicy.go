package kinds

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxRules     = 64
	maxPeers     = 256
	maxRulePorts = 64
)

func admitNetworkPolicy(_ string, spec *schemas.NetworkPolicySpec, errs *FieldErrors) {
	admitSelector("spec.podSelector", &spec.PodSelector, errs)
	if len(spec.PolicyTypes) == 0 {
		if spec.PolicyTypes = []schemas.PolicyType{schemas.Ingress}; len(spec.Egress) > 0 {
			spec.PolicyTypes = append(spec.PolicyTypes, schemas.Egress)
		}
	}
	before := len(*errs)
	eachOf("spec.policyTypes", spec.PolicyTypes, 2, errs, func(path Path, direction *schemas.PolicyType) {
		if *direction != schemas.Ingress && *direction != schemas.Egress {
			errs.add(path, fmt.Sprintf("%.80q is not known", *direction), "use Ingress or Egress")
		}
	})
	known := len(*errs) == before
	spec.PolicyTypes = asSet(spec.PolicyTypes)
	slices.Reverse(spec.PolicyTypes)
	governs := func(path Path, direction schemas.PolicyType, rules int) {
		if known && rules > 0 && !slices.Contains(spec.PolicyTypes, direction) {
			errs.add(path, "has no effect, as policyTypes lacks "+string(direction), "add that, or remove these rules")
		}
	}
	governs("spec.ingress", schemas.Ingress, len(spec.Ingress))
	governs("spec.egress", schemas.Egress, len(spec.Egress))
	eachOf("spec.ingress", spec.Ingress, maxRules, errs, func(path Path, rule *schemas.IngressRule) {
		admitRule(path, "from", rule.From, rule.Ports, errs)
	})
	eachOf("spec.egress", spec.Egress, maxRules, errs, func(path Path, rule *schemas.EgressRule) {
		admitRule(path, "to", rule.To, rule.Ports, errs)
	})
}

// eachOf checks a list's length, and then its items.
func eachOf[T any](path Path, list []T, most int, errs *FieldErrors, check func(Path, *T)) {
	if errs.checkCount(path, len(list), most) {
		for i := range list {
			check(path.Index(i), &list[i])
		}
	}
}

func admitSelector(path Path, s *schemas.LabelSelector, errs *FieldErrors) {
	constraints{errs: errs, strict: true}.selector(path, s)
}

func admitRule(path Path, field string, peers []schemas.PolicyPeer, ports []schemas.PolicyPort, errs *FieldErrors) {
	eachOf(path.Field(field), peers, maxPeers, errs, func(path Path, peer *schemas.PolicyPeer) {
		switch selects := peer.PodSelector != nil || peer.NamespaceSelector != nil; {
		case peer.IPBlock == nil && !selects:
			errs.add(path, "is empty", "add podSelector, namespaceSelector or ipBlock, where {} selects all")
		case peer.IPBlock != nil && selects:
			errs.add(path.Field("ipBlock"), "cannot be set together with a selector", "make it an item of its own")
		case selects:
			admitSelector(path.Field("podSelector"), peer.PodSelector, errs)
			admitSelector(path.Field("namespaceSelector"), peer.NamespaceSelector, errs)
		default:
			admitIPBlock(path.Field("ipBlock"), peer.IPBlock, errs)
		}
	})
	eachOf(path.Field("ports"), ports, maxRulePorts, errs, func(path Path, port *schemas.PolicyPort) {
		admitProtocol(path, &port.Protocol, errs)
		valid := port.Port == "" || checkNumberOrName(path.Field("port"), port.Port, errs)
		switch first, numbered := port.Port.Int(); {
		case port.EndPort == 0 || !valid:
		case !numbered:
			errs.add(path.Field("endPort"), "needs a port that is a number", "give the first of the range as port")
		case errs.checkRange(path.Field("endPort"), port.EndPort, first, lastPort) && port.EndPort == first:
			port.EndPort = 0 // the same as none
		}
	})
}

func admitProtocol(port Path, protocol *schemas.Protocol, errs *FieldErrors) {
	*protocol = cmp.Or(schemas.Protocol(strings.ToUpper(string(*protocol))), schemas.TCP)
	if *protocol != schemas.TCP && *protocol != schemas.UDP {
		errs.add(port.Field("protocol"), fmt.Sprintf("%.80q is not supported", *protocol), "use TCP or UDP")
	}
}

func checkNumberOrName(path Path, port schemas.IntOrString, errs *FieldErrors) bool {
	if number, numbered := port.Int(); numbered {
		return errs.checkRange(path, number, 1, lastPort)
	}
	named := schemas.CheckName(string(port)) == nil && strings.Trim(string(port), "0123456789-") != ""
	if !named {
		errs.add(path, fmt.Sprintf("%.80q is neither a port nor the name of one", port), fmt.Sprintf("write one number from 1 to %d, or a name such as http", lastPort))
	}
	return named
}

func admitIPBlock(path Path, block *schemas.IPBlock, errs *FieldErrors) {
	whole := admitCIDR(path.Field("cidr"), &block.CIDR, errs)
	eachOf(path.Field("except"), block.Except, maxPeers, errs, func(path Path, text *string) {
		if part := admitCIDR(path, text, errs); whole.IsValid() && part.IsValid() && (part.Bits() <= whole.Bits() || !whole.Contains(part.Addr())) {
			errs.add(path, fmt.Sprintf("%s is not a part of %s", part, whole), "write a smaller range within that, or remove it")
		}
	})
}

// admitCIDR drops the host bits of a range, as Kubernetes' network plugins do.
func admitCIDR(path Path, text *string, errs *FieldErrors) netip.Prefix {
	prefix, err := netip.ParsePrefix(*text)
	if err != nil || prefix.Addr().Is4In6() {
		errs.add(path, fmt.Sprintf("%.80q is not a range of addresses", *text), "write one such as 192.168.0.0/16, or 192.168.0.7/32 for one address")
		return netip.Prefix{}
	}
	*text = prefix.Masked().String()
	return prefix.Masked()
}

// Terms measures what an admitted policy costs a node: the labels and values
// that its selectors compare, and for each rule its peers and exceptions times its ports.
func Terms(spec *schemas.NetworkPolicySpec) int {
	terms := 1
	selector := func(s *schemas.LabelSelector) {
		if s != nil {
			terms += len(s.MatchLabels)
			for _, r := range s.MatchExpressions {
				terms += max(1, len(r.Values))
			}
		}
	}
	rule := func(peers []schemas.PolicyPeer, ports []schemas.PolicyPort) {
		ranges := max(1, len(peers))
		for _, peer := range peers {
			selector(peer.PodSelector)
			if selector(peer.NamespaceSelector); peer.IPBlock != nil {
				ranges += len(peer.IPBlock.Except)
			}
		}
		terms += ranges * max(1, len(ports))
	}
	selector(&spec.PodSelector)
	for _, r := range spec.Ingress {
		rule(r.From, r.Ports)
	}
	for _, r := range spec.Egress {
		rule(r.To, r.Ports)
	}
	return terms
}
