package compose

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// The labels by which a project's policies select a service, and the members of a network.
const (
	labelService = "compose.skerry/service"
	labelNetwork = "network.compose.skerry/"
)

const defaultNetwork = "default"

// connect finds the services' names and networks, and whether those need policies.
func (p *project) connect(services []*service) {
	for _, s := range services {
		s.gatherNames(services)
	}
	met := map[string][]string{}
	for _, s := range services {
		s.join()
		if s.joined != nil {
			met[strings.Join(s.joined, " ")] = s.joined
		}
		p.separated = p.separated || s.enclosed()
	}
	for _, one := range met {
		for _, other := range met {
			p.separated = p.separated || !slices.ContainsFunc(one, func(name string) bool { return slices.Contains(other, name) })
		}
	}
}

func (s *service) join() {
	networks := take(&s.Networks)
	if s.joined = slices.Sorted(maps.Keys(networks)); s.joined == nil && s.NetworkMode == "" {
		s.joined = []string{defaultNetwork}
	}
	for name, settings := range networks {
		if _, declared := s.model.Networks[name]; !declared && name != defaultNetwork {
			s.failf(s.at("networks", name), "there is no network %.80q; declare it under networks: at the top", name)
		} else if settings != nil {
			s.accountFor(settings, s.section, s.key, "networks", name)
		}
	}
}

// enclosed reports whether all of the service's networks are internal.
func (s *service) enclosed() bool {
	return s.joined != nil && !slices.ContainsFunc(s.joined, func(name string) bool { return !s.model.Networks[name].Internal })
}

// membership is the label of a network's services, and whether other projects can join that.
func (p *project) membership(key string) (label string, shared bool) {
	network := p.model.Networks[key]
	if network.External {
		return labelNetwork + validName(cmp.Or(network.Name, key)), true
	}
	return labelNetwork + validName(cmp.Or(network.Name, p.name+"_"+key)), network.Name != ""
}

// label gives the app those that this project's policies, or another's, may read.
func (s *service) label() {
	labels := map[string]string{}
	maps.Copy(labels, s.meta.Labels)
	for _, name := range s.joined {
		if label, shared := s.membership(name); shared || s.separated {
			labels[label] = "true"
		}
	}
	if s.separated && s.joined != nil {
		labels[labelService] = s.meta.Name
	}
	s.meta.Labels = labels
}

// emitPolicy lets in the members of the service's networks, and anyone on a published port. It lets an enclosed one out only to those.
func (s *service) emitPolicy() {
	if !s.separated || s.joined == nil || s.failed {
		return
	}
	var members []schemas.PolicyPeer
	for _, name := range s.joined {
		label, _ := s.membership(name)
		members = append(members, schemas.PolicyPeer{PodSelector: &schemas.LabelSelector{MatchLabels: map[string]string{label: "true"}}})
	}
	spec := schemas.NetworkPolicySpec{
		PodSelector: schemas.LabelSelector{MatchLabels: map[string]string{labelService: s.meta.Name}}, Ingress: []schemas.IngressRule{{From: members}},
	}
	var public []schemas.PolicyPort
	for _, port := range s.spec.Ports {
		if bound, _ := netip.ParseAddr(port.HostIP); !port.Private && !bound.IsLoopback() {
			inside := port.Span(cmp.Or(port.ContainerPort, port.HostPort))
			public = append(public, schemas.PolicyPort{Protocol: port.Protocol, Port: schemas.IntOrString(strconv.Itoa(inside.First)), EndPort: inside.Last})
		}
	}
	if public != nil {
		spec.Ingress = append(spec.Ingress, schemas.IngressRule{Ports: public})
	}
	if s.enclosed() {
		spec.Egress = []schemas.EgressRule{{To: members}}
	}
	emit(s.project, schemas.KindNetworkPolicy, schemas.Metadata{Name: s.meta.Name}, spec, map[kinds.Path]*node{"": s.at("networks")})
}

// accountForNetworks covers what the declared networks ask for, beyond who is in them.
func (p *project) accountForNetworks(section *node) {
	for _, network := range section.items {
		for _, setting := range network.items {
			switch icc := setting.get("com.docker.network.bridge.enable_icc"); {
			case slices.Contains([]string{"name", "external", "internal", "attachable"}, setting.key):
			case setting.key == "driver" && (setting.text == "bridge" || setting.text == "overlay"):
			case icc != nil && strings.EqualFold(icc.text, "false"):
				p.failf(setting, "cannot be kept: the network's services would reach each other; give each a network of its own")
			case setting.key == "labels" || strings.HasPrefix(setting.key, "x-"):
				p.warnf(setting, noMeaning)
			default:
				p.warnf(setting, "is left out, as every task has one IPv4 address, from its site's pool")
			}
		}
	}
}
