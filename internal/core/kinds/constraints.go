package kinds

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	// maxTerms bounds each list of terms, requirements, tolerations and spread constraints.
	maxTerms    = 32
	maxValues   = 1000
	maxWeight   = 100
	maxPriority = math.MaxInt32
)

// CheckConstraints holds the fields that say where tasks may run to what Kubernetes accepts of a Pod.
func CheckConstraints(spec *schemas.AppSpec) FieldErrors {
	var errs FieldErrors
	constraints{errs: &errs}.admit(spec)
	return errs
}

// constraints checks where an app may run, and reduces equal meanings to one form.
type constraints struct {
	errs *FieldErrors
	// strict also refuses what Kubernetes accepts although it can never match.
	strict bool
}

func (c constraints) admit(spec *schemas.AppSpec) {
	const affinity Path = "spec.affinity"
	checkLabels("spec.nodeSelector", spec.NodeSelector, c.errs)
	c.nodeAffinity(affinity.Field("nodeAffinity"), &spec.Affinity.NodeAffinity)
	c.podAffinity(affinity.Field("podAffinity"), &spec.Affinity.PodAffinity)
	c.podAffinity(affinity.Field("podAntiAffinity"), &spec.Affinity.PodAntiAffinity)
	each(c, "spec.tolerations", &spec.Tolerations, c.toleration)
	seen := map[[2]string]bool{}
	each(c, "spec.topologySpreadConstraints", &spec.Spread, func(path Path, s *schemas.SpreadConstraint) {
		c.spread(path, s)
		pair := [2]string{s.TopologyKey, s.WhenUnsatisfiable}
		if seen[pair] {
			c.errs.add(path.Field("topologyKey"), "has two constraints with the same whenUnsatisfiable", "remove one")
		}
		seen[pair] = true
	})
	c.errs.checkRange("spec.priority", spec.Priority, -maxPriority, maxPriority)
	c.choice("spec.preemptionPolicy", &spec.PreemptionPolicy, schemas.PreemptLowerPriority, schemas.PreemptNever)
}

// each checks a list's length and items. An empty list is the same as none.
func each[T any](c constraints, path Path, list *[]T, check func(Path, *T)) {
	if len(*list) == 0 {
		*list = nil
	} else if c.errs.checkCount(path, len(*list), maxTerms) {
		for i := range *list {
			check(path.Index(i), &(*list)[i])
		}
	}
}

// choice checks a field with two values, of which the first is the same as none.
func (c constraints) choice(path Path, value *string, usual, other string) {
	if *value == usual {
		*value = ""
	}
	if *value != "" && *value != other {
		c.errs.add(path, fmt.Sprintf("%.80q is not known", *value), "use "+usual+" or "+other)
	}
}

const (
	requiredField  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferredField = "preferredDuringSchedulingIgnoredDuringExecution"
)

func (c constraints) nodeAffinity(path Path, a *schemas.NodeAffinity) {
	if a.Required != nil {
		terms := path.Field(requiredField).Field("nodeSelectorTerms")
		if len(a.Required.Terms) == 0 {
			c.errs.add(terms, "is empty", "add a term with matchExpressions")
		}
		each(c, terms, &a.Required.Terms, c.nodeTerm)
	}
	each(c, path.Field(preferredField), &a.Preferred, func(path Path, p *schemas.PreferredNodeTerm) {
		c.errs.checkRange(path.Field("weight"), p.Weight, 1, maxWeight)
		c.nodeTerm(path.Field("preference"), &p.Preference)
	})
}

var (
	labelOperators = []schemas.Operator{schemas.OpIn, schemas.OpNotIn, schemas.OpExists, schemas.OpDoesNotExist}
	nodeOperators  = slices.Concat(labelOperators, []schemas.Operator{schemas.OpGt, schemas.OpLt})
)

func (c constraints) nodeTerm(path Path, term *schemas.NodeTerm) {
	each(c, path.Field("matchExpressions"), &term.MatchExpressions, func(path Path, r *schemas.Requirement) { c.requirement(path, r, nodeOperators) })
	each(c, path.Field("matchFields"), &term.MatchFields, func(path Path, r *schemas.Requirement) {
		if r.Key != schemas.FieldName || len(r.Values) != 1 || r.Operator != schemas.OpIn && r.Operator != schemas.OpNotIn {
			c.errs.add(path, "is not a field that can be matched", "write {key: metadata.name, operator: In or NotIn, values: [one host name]}")
		}
	})
}

func (c constraints) requirement(path Path, r *schemas.Requirement, operators []schemas.Operator) {
	c.key(path.Field("key"), r.Key)
	values := path.Field("values")
	switch op := r.Operator; {
	case !slices.Contains(operators, op):
		c.errs.add(path.Field("operator"), fmt.Sprintf("%.80q is not an operator here", op), "use one of: "+strings.Trim(fmt.Sprint(operators), "[]"))
	case op == schemas.OpExists || op == schemas.OpDoesNotExist:
		if len(r.Values) > 0 {
			c.errs.add(values, "cannot be given with "+string(op), "remove them, or use In or NotIn")
		}
	case op == schemas.OpGt || op == schemas.OpLt:
		if _, err := strconv.ParseUint(strings.Join(r.Values, " "), 10, 63); len(r.Values) != 1 || err != nil && c.strict {
			c.errs.add(values, "must be one whole number, from 0 up, for "+string(op), `write one such as ["80"]`)
		}
	case len(r.Values) == 0:
		c.errs.add(values, "is required with "+string(op), "list the values, or use Exists or DoesNotExist")
	case c.errs.checkCount(values, len(r.Values), maxValues):
		for i, value := range r.Values {
			c.errs.check(values.Index(i), schemas.CheckLabel("key", value))
		}
	}
}

func (c constraints) key(path Path, key string) {
	if key == "" {
		c.errs.add(path, "is required", "name a label, such as "+schemas.LabelHostname+" or "+schemas.LabelSite)
	} else {
		c.errs.check(path, schemas.CheckLabel(key, ""))
	}
}

func (c constraints) podAffinity(path Path, a *schemas.PodAffinity) {
	each(c, path.Field(requiredField), &a.Required, c.podTerm)
	each(c, path.Field(preferredField), &a.Preferred, func(path Path, p *schemas.PreferredPodTerm) {
		c.errs.checkRange(path.Field("weight"), p.Weight, 1, maxWeight)
		c.podTerm(path.Field("podAffinityTerm"), &p.Term)
	})
}

func (c constraints) podTerm(path Path, term *schemas.PodTerm) {
	c.key(path.Field("topologyKey"), term.TopologyKey)
	c.selector(path.Field("labelSelector"), term.LabelSelector)
	c.selector(path.Field("namespaceSelector"), term.NamespaceSelector)
	each(c, path.Field("namespaces"), &term.Namespaces, func(path Path, name *string) { c.errs.check(path, schemas.CheckName(*name)) })
	c.labelKeys(path.Field("matchLabelKeys"), &term.MatchLabelKeys, term.LabelSelector)
	c.labelKeys(path.Field("mismatchLabelKeys"), &term.MismatchLabelKeys, term.LabelSelector)
	if slices.ContainsFunc(term.MatchLabelKeys, func(key string) bool { return slices.Contains(term.MismatchLabelKeys, key) }) {
		c.errs.add(path.Field("mismatchLabelKeys"), "has a key that matchLabelKeys has too", "remove one")
	}
}

func (c constraints) labelKeys(path Path, keys *[]string, selector *schemas.LabelSelector) {
	if len(*keys) > 0 && selector == nil {
		c.errs.add(path, "needs a labelSelector to add to", "add labelSelector: {}")
	}
	each(c, path, keys, func(path Path, key *string) { c.key(path, *key) })
}

func (c constraints) selector(path Path, s *schemas.LabelSelector) {
	if s != nil {
		checkLabels(path.Field("matchLabels"), s.MatchLabels, c.errs)
		each(c, path.Field("matchExpressions"), &s.MatchExpressions, func(path Path, r *schemas.Requirement) { c.requirement(path, r, labelOperators) })
	}
}

func (c constraints) toleration(path Path, t *schemas.Toleration) {
	c.choice(path.Field("operator"), (*string)(&t.Operator), string(schemas.OpEqual), string(schemas.OpExists))
	switch {
	case t.Key == "" && t.Operator == "":
		c.errs.add(path.Field("key"), "is required", "name the taint's key, or to tolerate every taint write operator: Exists")
	case t.Operator == schemas.OpExists && t.Value != "":
		c.errs.add(path.Field("value"), "cannot be given with Exists", "remove it, or use Equal")
	case t.Key != "":
		c.errs.check(path, schemas.CheckLabel(t.Key, t.Value))
	}
	if t.Effect != "" {
		c.errs.check(path.Field("effect"), t.Effect.Check())
	}
	if t.Seconds != nil && t.Effect != schemas.NoExecute {
		c.errs.add(path.Field("tolerationSeconds"), "is only for the effect NoExecute", "remove it, or add that effect")
	}
}

func (c constraints) spread(path Path, s *schemas.SpreadConstraint) {
	c.errs.checkRange(path.Field("maxSkew"), s.MaxSkew, 1, MaxReplicas)
	c.key(path.Field("topologyKey"), s.TopologyKey)
	c.choice(path.Field("whenUnsatisfiable"), &s.WhenUnsatisfiable, schemas.DoNotSchedule, schemas.ScheduleAnyway)
	s.WhenUnsatisfiable = cmp.Or(s.WhenUnsatisfiable, schemas.DoNotSchedule)
	c.selector(path.Field("labelSelector"), s.LabelSelector)
	c.labelKeys(path.Field("matchLabelKeys"), &s.MatchLabelKeys, s.LabelSelector)
	c.choice(path.Field("nodeAffinityPolicy"), &s.NodeAffinityPolicy, schemas.Honor, schemas.Ignore)
	c.choice(path.Field("nodeTaintsPolicy"), &s.NodeTaintsPolicy, schemas.Ignore, schemas.Honor)
	if s.MinDomains != nil && c.errs.checkRange(path.Field("minDomains"), *s.MinDomains, 1, MaxReplicas) && s.WhenUnsatisfiable == schemas.ScheduleAnyway {
		c.errs.add(path.Field("minDomains"), "is only for DoNotSchedule", "remove it")
	}
}
