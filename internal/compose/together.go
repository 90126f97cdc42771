package compose

import (
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

// labelProject marks the services that the others of a project are placed beside.
const labelProject = "compose.skerry/project"

// keepTogether has a project's services run in one site, as names and addresses end there.
// Those with volumes choose it, if there are any, since their data may be in a site already.
func (p *project) keepTogether(services []*service) {
	if len(services) < 2 {
		return
	}
	anchored := func(s *service) bool {
		lasting := slices.ContainsFunc(s.spec.Volumes, func(v schemas.VolumeSpec) bool { return v.Local != nil || v.Claim != nil })
		return lasting && s.spec.Job == nil && (s.spec.Replicas == nil || *s.spec.Replicas > 0)
	}
	constrained := func(s *service) bool {
		return s.spec.EveryNode || s.spec.NodeSelector != nil || s.spec.Affinity.NodeAffinity.Required != nil || s.spec.Spread != nil
	}
	anchors, loosely := slices.ContainsFunc(services, anchored), slices.ContainsFunc(services, constrained)
	project := validName(p.name)
	term := schemas.PodTerm{LabelSelector: &schemas.LabelSelector{MatchLabels: map[string]string{labelProject: project}}, TopologyKey: schemas.LabelSite}
	for _, s := range services {
		if !anchors || anchored(s) {
			s.meta.Labels[labelProject] = project
		}
		switch affinity := &s.spec.Affinity.PodAffinity; {
		case s.spec.EveryNode:
		case loosely:
			affinity.Preferred = append(affinity.Preferred, schemas.PreferredPodTerm{Weight: 100, Term: term})
		default:
			affinity.Required = append(affinity.Required, term)
		}
	}
}
