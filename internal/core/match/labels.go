// Package match says which nodes, tasks and taints an app's constraints mean, by Kubernetes' rules.
package match

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// Meets reports whether a label, which may be absent, meets a requirement.
func Meets(r *schemas.Requirement, value string, present bool) bool {
	switch r.Operator {
	case schemas.OpIn:
		return present && slices.Contains(r.Values, value)
	case schemas.OpNotIn:
		return !present || !slices.Contains(r.Values, value)
	case schemas.OpExists:
		return present
	case schemas.OpDoesNotExist:
		return !present
	case schemas.OpGt, schemas.OpLt:
		if !present || len(r.Values) != 1 {
			return false
		}
		have, haveErr := strconv.ParseInt(value, 10, 64)
		bound, boundErr := strconv.ParseInt(r.Values[0], 10, 64)
		return haveErr == nil && boundErr == nil && (r.Operator == schemas.OpGt && have > bound || r.Operator == schemas.OpLt && have < bound)
	default:
		return false
	}
}

// Selector is requirements that must all be met.
type Selector []schemas.Requirement

// Equal is the selector for some labels, in the order of their keys.
func Equal(labels map[string]string) Selector {
	if len(labels) == 0 {
		return nil
	}
	var s Selector
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		s = append(s, schemas.Requirement{Key: key, Operator: schemas.OpIn, Values: []string{labels[key]}})
	}
	return s
}

// Of flattens a label selector.
func Of(s *schemas.LabelSelector) Selector {
	return append(Equal(s.MatchLabels), s.MatchExpressions...)
}

// Unmet returns the first requirement that some labels do not meet, or nil.
func (s Selector) Unmet(labels map[string]string) *schemas.Requirement {
	for i := range s {
		if value, present := labels[s[i].Key]; !Meets(&s[i], value, present) {
			return &s[i]
		}
	}
	return nil
}

func (s Selector) String() string {
	parts := make([]string, len(s))
	for i, r := range s {
		parts[i] = r.String()
	}
	return strings.Join(parts, ", ")
}

// never stands for the requirement of an empty node term.
var never = schemas.Requirement{Key: "an empty term, which matches no node"}

// NodeTerm returns the first of a term's requirements that a node does not meet, or nil.
func NodeTerm(term *schemas.NodeTerm, host string, labels map[string]string) *schemas.Requirement {
	if len(term.MatchExpressions)+len(term.MatchFields) == 0 {
		return &never
	}
	for i := range term.MatchFields {
		if !Meets(&term.MatchFields[i], host, true) {
			return &term.MatchFields[i]
		}
	}
	return Selector(term.MatchExpressions).Unmet(labels)
}

// NodeSelector returns nil if there is no selector or any of its terms matches, and else what the first term lacks.
func NodeSelector(selector *schemas.NodeSelector, host string, labels map[string]string) *schemas.Requirement {
	if selector == nil {
		return nil
	}
	unmet := &never
	for i := len(selector.Terms) - 1; i >= 0 && unmet != nil; i-- {
		unmet = NodeTerm(&selector.Terms[i], host, labels)
	}
	return unmet
}
