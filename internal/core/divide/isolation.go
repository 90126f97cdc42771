package divide

import (
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// linkLocal is closed to Pods as it is to tasks: it has a cloud's credentials for the node.
var linkLocal = netip.MustParsePrefix("169.254.0.0/16")

// anywhere is all that a Pod may ever connect to. Some networks match no Pod by its address.
var anywhere = []schemas.PolicyPeer{
	{NamespaceSelector: &schemas.LabelSelector{}},
	{IPBlock: &schemas.IPBlock{CIDR: "0.0.0.0/0", Except: []string{linkLocal.String()}}},
	{IPBlock: &schemas.IPBlock{CIDR: "::/0", Except: []string{"fe80::/10", "fd00:ec2::/32"}}},
}

// resolvers is where a cluster's DNS usually is: in its own Pods, or in a cache on each node.
var resolvers = schemas.EgressRule{
	To:    []schemas.PolicyPeer{{NamespaceSelector: namespaces("kube-system")}, {IPBlock: &schemas.IPBlock{CIDR: linkLocal.String()}}},
	Ports: []schemas.PolicyPort{{Protocol: schemas.UDP, Port: "53"}, {Protocol: schemas.TCP, Port: "53"}},
}

func namespaces(names ...string) *schemas.LabelSelector {
	return &schemas.LabelSelector{MatchExpressions: []schemas.Requirement{{Key: schemas.LabelTenant, Operator: schemas.OpIn, Values: names}}}
}

// networkPolicy says of the app's Pods what a node's firewall says of its tasks: the rules of the tenant's policies that select them, or else the default.
func (r *renderer) networkPolicy() object {
	t := &r.version.Revision.Template
	spec := schemas.NetworkPolicySpec{PodSelector: schemas.LabelSelector{MatchLabels: r.own()}, PolicyTypes: []schemas.PolicyType{schemas.Ingress, schemas.Egress}}
	governed := map[schemas.PolicyType]bool{}
	for _, policy := range r.Rules[t.Tenant].Policies {
		if match.Of(&policy.PodSelector).Unmet(t.Labels) != nil {
			continue
		}
		for _, direction := range policy.PolicyTypes {
			governed[direction] = true
		}
		// A rule that is left with no peer, or no port, would match any.
		for _, rule := range policy.Ingress {
			if !keepPodPorts(&rule.Ports) {
				continue
			}
			if from := r.peers(rule.From); len(from) > 0 || len(rule.From) == 0 {
				spec.Ingress = append(spec.Ingress, schemas.IngressRule{From: from, Ports: rule.Ports})
			}
		}
		for _, rule := range policy.Egress {
			if !keepPodPorts(&rule.Ports) {
				continue
			}
			if len(rule.To) == 0 {
				spec.Egress = append(spec.Egress, schemas.EgressRule{To: anywhere, Ports: rule.Ports})
			} else if to := r.peers(rule.To); len(to) > 0 {
				spec.Egress = append(spec.Egress, schemas.EgressRule{To: to, Ports: rule.Ports})
			}
		}
	}
	var declared, published []schemas.PolicyPort
	for i, port := range containerPorts(t) {
		one := schemas.PolicyPort{Protocol: port.Protocol, Port: schemas.IntOrString(strconv.Itoa(port.ContainerPort))}
		if declared = append(declared, one); !t.Ports[i].Private {
			published = append(published, one)
		}
	}
	if !governed[schemas.Ingress] {
		if spec.Ingress = []schemas.IngressRule{{From: []schemas.PolicyPeer{{PodSelector: &schemas.LabelSelector{}}}}}; len(published) > 0 {
			spec.Ingress = append(spec.Ingress, schemas.IngressRule{Ports: published})
		}
	}
	// The agents carry what gateways send, as a node does.
	if len(declared) > 0 {
		spec.Ingress = append(spec.Ingress, schemas.IngressRule{From: []schemas.PolicyPeer{{NamespaceSelector: namespaces(agentNamespace)}}, Ports: declared})
	}
	if !governed[schemas.Egress] {
		spec.Egress = []schemas.EgressRule{{To: anywhere}}
	}
	spec.Egress = append(spec.Egress, resolvers)
	o := r.object("networking.k8s.io/v1", "NetworkPolicy", t.App)
	o.Spec = policySpec{spec}
	return o
}

// keepPodPorts leaves out the names that no Pod's port can have, which a cluster would refuse. It is false if those were all.
func keepPodPorts(ports *[]schemas.PolicyPort) bool {
	given := len(*ports)
	*ports = slices.DeleteFunc(slices.Clone(*ports), func(p schemas.PolicyPort) bool {
		_, numbered := p.Port.Int()
		return p.Port != "" && !numbered && validation.IsValidPortName(string(p.Port)) != nil
	})
	return given == 0 || len(*ports) > 0
}

// peers puts namespaces in the place of tenants, and leaves out what can match nothing.
func (r *renderer) peers(given []schemas.PolicyPeer) (peers []schemas.PolicyPeer) {
	for _, peer := range given {
		switch {
		case peer.IPBlock != nil:
			if peer.IPBlock = withoutLinkLocal(*peer.IPBlock); peer.IPBlock == nil {
				continue
			}
		case peer.NamespaceSelector != nil:
			names := r.namespacesOf(peer.NamespaceSelector)
			if peer.NamespaceSelector = namespaces(names...); len(names) == 0 {
				continue
			}
		}
		peers = append(peers, peer)
	}
	return peers
}

// withoutLinkLocal is nil if nothing is left. As on sites, a range of IPv6 matches nothing.
func withoutLinkLocal(block schemas.IPBlock) *schemas.IPBlock {
	prefix, err := netip.ParsePrefix(block.CIDR)
	switch {
	case err != nil || !prefix.Addr().Is4() || prefix.Overlaps(linkLocal) && prefix.Bits() >= linkLocal.Bits():
		return nil
	case prefix.Overlaps(linkLocal):
		block.Except = append(slices.Clone(block.Except), linkLocal.String())
	}
	return &block
}

// namespacesOf lists those of the tenants that a selector picks, and that may have Pods in the cluster.
func (r *renderer) namespacesOf(selector *schemas.LabelSelector) []string {
	picked := map[string]bool{}
	for _, app := range r.others {
		tenant := app.Key.Tenant
		labels := map[string]string{}
		if object := r.Objects[state.ObjectKey{Kind: schemas.KindTenant, Name: tenant}]; object != nil {
			maps.Copy(labels, object.Manifest.Metadata.Labels)
		}
		if labels[schemas.LabelTenant] = tenant; r.cluster.Hosts(tenant) && hasNamespace(tenant) && match.Of(selector).Unmet(labels) == nil {
			picked[bundle.Namespace(tenant)] = true
		}
	}
	return slices.Sorted(maps.Keys(picked))
}
