package divide

import (
	"slices"

	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// A cluster's labels count as those of all its nodes, as a site's do. So a requirement on one of
// them is settled here, one on the name of a site picks only among sites, and any other goes to the Pod.

// settle returns the requirements that are left for a cluster's nodes, and the first that the cluster itself does not meet.
func settle(c *state.Cluster, requirements []schemas.Requirement) (left []schemas.Requirement, unmet *schemas.Requirement) {
	for _, r := range requirements {
		switch value, labelled := c.Labels[r.Key]; {
		case r.Key == schemas.LabelSite:
		case !labelled:
			left = append(left, r)
		case unmet == nil && !match.Meets(&r, value, true):
			unmet = &r
		}
	}
	return left, unmet
}

// settleTerms returns what is left of the terms that a cluster can meet, or nil if any node will do.
func settleTerms(c *state.Cluster, selector *schemas.NodeSelector) (left *schemas.NodeSelector, unmet *schemas.Requirement) {
	if selector == nil {
		return nil, nil
	}
	var terms []schemas.NodeTerm
	for _, term := range selector.Terms {
		var failed *schemas.Requirement
		switch term.MatchExpressions, failed = settle(c, term.MatchExpressions); {
		case failed != nil:
			unmet = failed
		case len(term.MatchExpressions)+len(term.MatchFields) == 0:
			return nil, nil
		default:
			terms = append(terms, term)
		}
	}
	if len(terms) == 0 {
		return nil, unmet
	}
	return &schemas.NodeSelector{Terms: terms}, nil
}

// unmetBy says how a cluster's labels rule out all its nodes for a template, or is "".
func unmetBy(c *state.Cluster, t *schemas.Template) string {
	if _, unmet := settle(c, match.Equal(t.NodeSelector)); unmet != nil {
		return "does not match nodeSelector " + unmet.String()
	}
	if _, unmet := settleTerms(c, t.Affinity.NodeAffinity.Required); unmet != nil {
		return "does not match node affinity " + unmet.String()
	}
	return ""
}

// constrain gives a Pod what a template says of nodes, and of keeping its own tenant's replicas on different ones.
func constrain(pod *podSpec, t *schemas.Template, c *state.Cluster) {
	left, _ := settle(c, match.Equal(t.NodeSelector))
	pod.NodeSelector = map[string]string{}
	for _, r := range left {
		pod.NodeSelector[r.Key] = r.Values[0]
	}
	nodes, apart := &pod.Affinity.NodeAffinity, &pod.Affinity.PodAntiAffinity
	nodes.Required, _ = settleTerms(c, t.Affinity.NodeAffinity.Required)
	for _, preferred := range t.Affinity.NodeAffinity.Preferred {
		if own, _ := settleTerms(c, &schemas.NodeSelector{Terms: []schemas.NodeTerm{preferred.Preference}}); own != nil {
			nodes.Preferred = append(nodes.Preferred, schemas.PreferredNodeTerm{Weight: preferred.Weight, Preference: own.Terms[0]})
		}
	}

	// A term that named other namespaces would bear on the Pods of the cluster's owner.
	own := func(term *schemas.PodTerm) bool {
		meant := term.NamespaceSelector != nil || len(term.Namespaces) == 0 || slices.Contains(term.Namespaces, t.Tenant)
		term.Namespaces, term.NamespaceSelector = nil, nil
		return meant && term.TopologyKey != schemas.LabelSite
	}
	for _, term := range t.Affinity.PodAntiAffinity.Required {
		if own(&term) {
			apart.Required = append(apart.Required, term)
		}
	}
	for _, preferred := range t.Affinity.PodAntiAffinity.Preferred {
		if own(&preferred.Term) {
			apart.Preferred = append(apart.Preferred, preferred)
		}
	}
	for _, spread := range t.Spread {
		if spread.TopologyKey == schemas.LabelHostname {
			pod.Spread = append(pod.Spread, spread)
		}
	}
}
