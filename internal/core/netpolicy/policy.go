package netpolicy

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/schemas"
)

type policy struct {
	name     string
	selector match.Selector
	// rules has an entry for each direction that it governs.
	rules map[schemas.PolicyType][]*rule
}

type rule struct {
	tenant *tenant
	// blocks has the addresses that it matches whoever has them, and peers the tasks that it selects.
	blocks spans
	peers  []peer
	ports  Ports
	names  []portName
}

// peer selects tasks: in the rule's own tenant, unless it goes abroad.
type peer struct {
	tasks, tenants match.Selector
	abroad         bool
}

type portName struct {
	name     string
	protocol schemas.Protocol
}

func compilePolicy(t *tenant, from *schemas.NamedPolicy) *policy {
	p := &policy{name: from.Name, selector: match.Of(&from.PodSelector), rules: map[schemas.PolicyType][]*rule{}}
	if len(from.PolicyTypes) == 0 || slices.Contains(from.PolicyTypes, schemas.Ingress) {
		p.rules[schemas.Ingress] = nil
		for _, r := range from.Ingress {
			p.rules[schemas.Ingress] = append(p.rules[schemas.Ingress], compileRule(t, r.From, r.Ports))
		}
	}
	if len(from.PolicyTypes) == 0 && len(from.Egress) > 0 || slices.Contains(from.PolicyTypes, schemas.Egress) {
		p.rules[schemas.Egress] = nil
		for _, r := range from.Egress {
			p.rules[schemas.Egress] = append(p.rules[schemas.Egress], compileRule(t, r.To, r.Ports))
		}
	}
	return p
}

func compileRule(t *tenant, peers []schemas.PolicyPeer, ports []schemas.PolicyPort) *rule {
	r := &rule{tenant: t}
	var blocks, numbered []span
	for _, from := range peers {
		if from.IPBlock != nil {
			blocks = append(blocks, blockOf(from.IPBlock)...)
		} else if from.PodSelector != nil || from.NamespaceSelector != nil {
			all := new(schemas.LabelSelector)
			r.peers = append(r.peers, peer{match.Of(cmp.Or(from.PodSelector, all)), match.Of(cmp.Or(from.NamespaceSelector, all)), from.NamespaceSelector != nil})
		}
	}
	for _, port := range ports {
		switch first, isNumber := port.Port.Int(); {
		case port.Port == "":
			numbered = append(numbered, PortsOf(port.Protocol, 1, lastPort).spans...)
		case isNumber:
			numbered = append(numbered, PortsOf(port.Protocol, first, cmp.Or(port.EndPort, first)).spans...)
		default:
			r.names = append(r.names, portName{string(port.Port), cmp.Or(port.Protocol, schemas.TCP)})
		}
	}
	if r.blocks = merged(blocks); len(peers) == 0 {
		r.blocks = everyAddress
	}
	if r.ports = (Ports{merged(numbered)}); len(ports) == 0 {
		r.ports = AllPorts
	}
	return r
}

// blockOf is empty for a range of IPv6, and for one that is unsound.
func blockOf(block *schemas.IPBlock) spans {
	var all []span
	for _, cidr := range append([]string{block.CIDR}, block.Except...) {
		prefix, err := netip.ParsePrefix(cidr)
		if err != nil || !prefix.Addr().Is4() {
			return nil
		}
		first := number(prefix.Masked().Addr())
		all = append(all, span{first, first + 1<<(32-prefix.Bits()) - 1})
	}
	return spans{all[0]}.without(merged(all[1:]))
}

func (r *rule) selects(g *group) bool {
	return slices.ContainsFunc(r.peers, func(p peer) bool {
		return (p.abroad || g.tenant == r.tenant) && matches(p.tenants, g.tenant.labels) && matches(p.tasks, g.Labels)
	})
}

// portsAt is the rule's ports for one receiver. Names mean nothing unless that is a task with an address.
func (r *rule) portsAt(receiver *task) Ports {
	ports := r.ports
	for _, name := range r.names {
		if receiver == nil {
			break
		}
		if i := receiver.group.portNamed(name); i >= 0 {
			ports = ports.Or(receiver.listens(i))
		}
	}
	return ports
}
