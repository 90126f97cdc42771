package place

import (
	"slices"

	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// resident is a task on a node.
type resident struct {
	node   *node
	cohort *cohort
	// task is nil for one that this pass has placed or set room aside for.
	task      *state.Task
	hostPorts []int
	// A leaving task is stopping or being replaced, and counts for no spread. An absent one counts for no term at all.
	leaving, absent bool
	// evictedFor is the app for which this pass has stopped it.
	evictedFor string
	at         int
}

// cohort is the tasks of one revision. Selectors cannot tell them apart.
type cohort struct {
	*state.Revision
	residents []*resident
	terms     []term
}

func (c *cohort) app() state.AppKey {
	return state.AppKey{Tenant: c.Template.Tenant, Name: c.Template.App}
}

func (c *cohort) label(key string) (string, bool) {
	value, ok := c.Template.Labels[key]
	if !ok && key == schemas.LabelTemplate {
		return c.Hash, true
	}
	return value, ok
}

// term is one of a revision's terms of pod affinity or anti-affinity.
type term struct {
	choice
	key string
	// weight is negative for anti-affinity, and 1 or -1 if the term is required.
	weight   int32
	required bool
}

// choice is the tasks that a term or a spread constraint is about.
type choice struct {
	// none is set without a label selector.
	none     bool
	selector match.Selector
	tenants  []string
	// tenantSelector counts if byTenantLabels is set.
	tenantSelector match.Selector
	byTenantLabels bool
}

func newChoice(own *cohort, selector *schemas.LabelSelector, same, other []string) choice {
	c := choice{none: selector == nil, tenants: []string{own.Template.Tenant}}
	if c.none {
		return c
	}
	c.selector = match.Of(selector)
	for i, key := range slices.Concat(same, other) {
		operator := schemas.OpIn
		if i >= len(same) {
			operator = schemas.OpNotIn
		}
		if value, ok := own.label(key); ok {
			c.selector = append(c.selector, schemas.Requirement{Key: key, Operator: operator, Values: []string{value}})
		}
	}
	return c
}

func (c *choice) includes(other *cohort, s *state.State) bool {
	if c.none {
		return false
	}
	for i := range c.selector {
		if value, ok := other.label(c.selector[i].Key); !match.Meets(&c.selector[i], value, ok) {
			return false
		}
	}
	tenant := other.Template.Tenant
	if slices.Contains(c.tenants, tenant) {
		return true
	}
	return c.byTenantLabels && !slices.ContainsFunc(c.tenantSelector, func(r schemas.Requirement) bool {
		value, ok := s.TenantLabels[tenant][r.Key]
		if r.Key == schemas.LabelTenant {
			value, ok = tenant, true
		}
		return !match.Meets(&r, value, ok)
	})
}

func (c *choice) String() string {
	switch {
	case c.none:
		return "nothing (it has no labelSelector)"
	case len(c.selector) == 0:
		return "any labels"
	}
	return c.selector.String()
}

// label is a key and its value. The zero label stands for any task.
type label [2]string

// marks returns labels of which every task that c includes has one.
func (c *choice) marks() []label {
	if c.none {
		return nil
	}
	for _, r := range c.selector {
		if r.Operator == schemas.OpIn && r.Key != schemas.LabelTemplate {
			marks := make([]label, len(r.Values))
			for i, value := range r.Values {
				marks[i] = label{r.Key, value}
			}
			return marks
		}
	}
	return []label{{}}
}

func newCohort(revision *state.Revision) *cohort {
	c := &cohort{Revision: revision}
	add := func(from *schemas.PodTerm, weight int, required bool) {
		t := term{choice: newChoice(c, from.LabelSelector, from.MatchLabelKeys, from.MismatchLabelKeys), key: from.TopologyKey, weight: int32(weight), required: required}
		if t.byTenantLabels = from.NamespaceSelector != nil; t.byTenantLabels {
			t.tenantSelector = match.Of(from.NamespaceSelector)
		}
		if t.byTenantLabels || len(from.Namespaces) > 0 {
			t.tenants = from.Namespaces
		}
		c.terms = append(c.terms, t)
	}
	affinity := &revision.Template.Affinity
	for i, a := range []*schemas.PodAffinity{&affinity.PodAffinity, &affinity.PodAntiAffinity} {
		sign := 1 - 2*i
		for i := range a.Required {
			add(&a.Required[i], sign, true)
		}
		for i := range a.Preferred {
			add(&a.Preferred[i].Term, sign*a.Preferred[i].Weight, false)
		}
	}
	return c
}

func (c *cohort) marks() []label {
	marks := []label{{}}
	for key, value := range c.Template.Labels {
		marks = append(marks, label{key, value})
	}
	return marks
}

// cohorts finds the revisions that have tasks: by their labels, and by those that their terms look for.
type cohorts struct {
	byHash           map[string]*cohort
	bearing, seeking shelf
}

type shelf map[label]map[*cohort]struct{}

func (s shelf) set(marks []label, c *cohort, present bool) {
	for _, mark := range marks {
		switch {
		case present && s[mark] == nil:
			s[mark] = map[*cohort]struct{}{c: {}}
		case present:
			s[mark][c] = struct{}{}
		default:
			if delete(s[mark], c); len(s[mark]) == 0 {
				delete(s, mark)
			}
		}
	}
}

// find calls visit once for each cohort under any of the marks, in no order.
func (s shelf) find(marks []label, visit func(*cohort)) {
	for i, mark := range marks {
		for c := range s[mark] {
			if !slices.ContainsFunc(marks[:i], func(earlier label) bool { _, seen := s[earlier][c]; return seen }) {
				visit(c)
			}
		}
	}
}

func newCohorts() cohorts {
	return cohorts{byHash: map[string]*cohort{}, bearing: shelf{}, seeking: shelf{}}
}

// of returns a revision's cohort, which is listed only while it has residents.
func (all *cohorts) of(revision *state.Revision) *cohort {
	if c := all.byHash[revision.Hash]; c != nil {
		return c
	}
	return newCohort(revision)
}

func (all *cohorts) list(c *cohort, present bool) {
	if all.byHash[c.Hash] = c; !present {
		delete(all.byHash, c.Hash)
	}
	all.bearing.set(c.marks(), c, present)
	for i := range c.terms {
		all.seeking.set(c.terms[i].marks(), c, present)
	}
}

func (all *cohorts) add(r *resident, c *cohort) {
	if len(c.residents) == 0 {
		all.list(c, true)
	}
	r.cohort, r.at, c.residents = c, len(c.residents), append(c.residents, r)
}

func (all *cohorts) remove(r *resident) {
	c, last := r.cohort, len(r.cohort.residents)-1
	c.residents[r.at] = c.residents[last]
	c.residents[r.at].at, c.residents[last] = r.at, nil
	if c.residents = c.residents[:last]; last == 0 {
		all.list(c, false)
	}
}
