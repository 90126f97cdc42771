package netpolicy

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/schemas"
)

type service struct {
	*schemas.NamedService
	selector match.Selector
}

func (t *tenant) addServices(all []schemas.NamedService) {
	t.named = map[string][]*service{}
	for i := range all {
		t.services = append(t.services, &service{&all[i], match.Equal(all[i].Selector)})
	}
	slices.SortStableFunc(t.services, func(a, b *service) int { return cmp.Compare(a.Name, b.Name) })
	for _, s := range t.services {
		t.translates = t.translates || slices.ContainsFunc(s.Ports, translates)
		for _, name := range append([]string{s.Name}, s.Aliases...) {
			t.named[name] = append(t.named[name], s)
		}
	}
}

func (s *service) selects(g *group) bool {
	return s.App == g.App || s.selector != nil && matches(s.selector, g.Labels)
}

// target is the port of a task that one of a Service's leads to, or 0.
func (t *task) target(port schemas.ServicePort) int {
	if n, isNumber := port.TargetPort.Int(); isNumber || port.TargetPort == "" {
		return cmp.Or(n, port.Port)
	}
	if i := t.group.portNamed(portName{string(port.TargetPort), cmp.Or(port.Protocol, schemas.TCP)}); i >= 0 {
		return t.inside(i)
	}
	return 0
}

func translates(port schemas.ServicePort) bool {
	target, _ := port.TargetPort.Int()
	return port.TargetPort != "" && target != port.Port
}

// translated has the ports of the group's Services that may lead to another. Of those with one number, the first counts.
func (g *group) translated() (ports []schemas.ServicePort) {
	if !g.tenant.translates {
		return nil
	}
	var seen map[schemas.ServicePort]bool
	for _, s := range g.tenant.services {
		if len(s.Ports) == 0 || !s.selects(g) {
			continue
		}
		if seen == nil {
			seen = map[schemas.ServicePort]bool{}
		}
		for _, port := range s.Ports {
			port.Protocol = cmp.Or(port.Protocol, schemas.TCP)
			_, isNumber := port.TargetPort.Int()
			leads := isNumber || port.TargetPort == "" || g.portNamed(portName{string(port.TargetPort), port.Protocol}) >= 0
			if key := (schemas.ServicePort{Protocol: port.Protocol, Port: port.Port}); leads && !seen[key] {
				if seen[key] = true; translates(port) {
					ports = append(ports, port)
				}
			}
		}
	}
	return ports
}

// MaxTranslations bounds the different pairs of a port and its target that one tenant has in a site, as each is a rule on every node.
const MaxTranslations = 256

// aliases leaves out those past MaxTranslations, which only a target that is named can lead to.
func (t *task) aliases(translated []schemas.ServicePort) []Alias {
	return slices.DeleteFunc(t.wantedAliases(translated), func(a Alias) bool {
		a.Address = netip.Addr{}
		return !t.group.tenant.translation(a)
	})
}

func (t *tenant) translation(kind Alias) bool {
	t.listing.Do(func() {
		t.translations = map[Alias]bool{}
		for _, g := range t.groups {
			translated := g.translated()
			for i := range g.tasks {
				for _, alias := range g.tasks[i].wantedAliases(translated) {
					if alias.Address = (netip.Addr{}); len(t.translations) < MaxTranslations {
						t.translations[alias] = true
					}
				}
			}
		}
	})
	return t.translations[kind]
}

// wantedAliases leaves out the ports that the task itself declares.
func (t *task) wantedAliases(translated []schemas.ServicePort) (aliases []Alias) {
	for _, port := range translated {
		target := t.target(port)
		for i, own := range t.group.Ports {
			if first := t.inside(i); cmp.Or(own.Protocol, schemas.TCP) == port.Protocol && first != 0 && first <= port.Port && port.Port < first+own.Size() {
				target = 0
			}
		}
		if t.number != 0 && target != 0 {
			aliases = append(aliases, Alias{t.Address, port.Protocol, port.Port, target})
		}
	}
	return aliases
}

func (s *Site) aliases() (all []Alias) {
	for _, g := range s.groups {
		translated := g.translated()
		for i := range g.tasks {
			all = append(all, g.tasks[i].aliases(translated)...)
		}
	}
	return all
}
