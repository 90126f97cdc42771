package place_test

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/skerry-edge/skerry/internal/core/place"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// reference judges one replica the plain way: each node against each task, with no index and
// nothing remembered, and with Kubernetes' own matching of labels.
type reference struct {
	*fleet
	app   *schemas.Template
	tasks []*state.Task
}

func newReference(f *fleet, app *state.App) reference {
	r := reference{fleet: f, app: &app.Revision.Template}
	for _, task := range f.state.Tasks {
		if task.Node.State != schemas.NodeLost || task.Revision.Template.WhenDisconnected == schemas.DisconnectedKeep {
			r.tasks = append(r.tasks, task)
		}
	}
	return r
}

var operators = map[schemas.Operator]selection.Operator{
	schemas.OpIn: selection.In, schemas.OpNotIn: selection.NotIn, schemas.OpExists: selection.Exists,
	schemas.OpDoesNotExist: selection.DoesNotExist, schemas.OpGt: selection.GreaterThan, schemas.OpLt: selection.LessThan,
}

func meets(requirements []schemas.Requirement, set map[string]string) bool {
	for _, r := range requirements {
		if parsed, err := labels.NewRequirement(r.Key, operators[r.Operator], r.Values); err != nil || !parsed.Matches(labels.Set(set)) {
			return false
		}
	}
	return true
}

func selects(s *schemas.LabelSelector, set map[string]string) bool {
	return s != nil && labels.SelectorFromSet(s.MatchLabels).Matches(labels.Set(set)) && meets(s.MatchExpressions, set)
}

func nodeMatches(term schemas.NodeTerm, n *state.Node) bool {
	return len(term.MatchExpressions)+len(term.MatchFields) > 0 && meets(term.MatchExpressions, n.Labels) &&
		meets(term.MatchFields, map[string]string{schemas.FieldName: n.ID.Host})
}

func agrees(keys []string, owner, other *schemas.Template, same bool) bool {
	return !slices.ContainsFunc(keys, func(key string) bool {
		own, has := owner.Labels[key]
		theirs, theyHave := other.Labels[key]
		return has && (theyHave && own == theirs) != same
	})
}

func chooses(term schemas.PodTerm, owner, other *schemas.Template) bool {
	tenant := slices.Contains(term.Namespaces, other.Tenant) || selects(term.NamespaceSelector, map[string]string{schemas.LabelTenant: other.Tenant}) ||
		len(term.Namespaces) == 0 && term.NamespaceSelector == nil && owner.Tenant == other.Tenant
	return tenant && selects(term.LabelSelector, other.Labels) && agrees(term.MatchLabelKeys, owner, other, true) && agrees(term.MismatchLabelKeys, owner, other, false)
}

func domain(n *state.Node, key string) (string, bool) {
	value, ok := n.Labels[key]
	if key == schemas.LabelHostname {
		return n.ID.String(), ok
	}
	return value, ok
}

func together(a, b *state.Node, key string) bool {
	ofA, okA := domain(a, key)
	ofB, okB := domain(b, key)
	return okA && okB && ofA == ofB
}

func (r reference) selected(n *state.Node) bool {
	required := r.app.Affinity.NodeAffinity.Required
	return labels.SelectorFromSet(r.app.NodeSelector).Matches(labels.Set(n.Labels)) &&
		(required == nil || slices.ContainsFunc(required.Terms, func(term schemas.NodeTerm) bool { return nodeMatches(term, n) }))
}

// untolerated counts the taints of the soft effect, or of the others.
func (r reference) untolerated(n *state.Node, soft bool) (count int) {
	for _, taint := range n.Taints {
		if (taint.Effect == schemas.PreferNoSchedule) == soft && !slices.ContainsFunc(r.app.Tolerations, func(t schemas.Toleration) bool {
			return cmp.Or(t.Key, taint.Key) == taint.Key && cmp.Or(t.Effect, taint.Effect) == taint.Effect && (t.Operator == schemas.OpExists || t.Value == taint.Value)
		}) {
			count++
		}
	}
	return count
}

// holds adds up templates afresh, and reports whether a node has room for them all.
func holds(n *state.Node, templates []*schemas.Template) bool {
	var sum schemas.Resources
	var gpus, bits int64
	var ports []schemas.PortSpan
	picked := 0
	for _, t := range templates {
		sum, gpus, bits = sum.Plus(t.Resources), gpus+t.Extended[gpu], bits+t.BandwidthBits
		for _, port := range t.Ports {
			if port.HostPort == 0 {
				picked++
			} else if span := port.Span(port.HostPort); slices.ContainsFunc(ports, span.Overlaps) {
				return false
			} else {
				ports = append(ports, span)
			}
		}
	}
	has := n.Resource
	return sum.CPUMillis <= has.Capacity.CPUMillis && sum.MemoryBytes <= has.Capacity.MemoryBytes && sum.DiskBytes <= has.Capacity.DiskBytes &&
		gpus <= has.Extended[gpu] && bits <= has.Lines[0].BandwidthBits && picked <= pickablePorts
}

func templatesOn(n *state.Node) (templates []*schemas.Template) {
	for _, task := range n.Tasks {
		templates = append(templates, &task.Revision.Template)
	}
	return templates
}

func (r reference) nearEnough(n *state.Node) bool {
	terms := r.app.Affinity.PodAffinity.Required
	all := func(other *schemas.Template) bool {
		return !slices.ContainsFunc(terms, func(term schemas.PodTerm) bool { return !chooses(term, r.app, other) })
	}
	found, anywhere := 0, false
	for _, term := range terms {
		if _, ok := n.Labels[term.TopologyKey]; !ok {
			return false
		}
		here := false
		for _, task := range r.tasks {
			if _, ok := task.Node.Labels[term.TopologyKey]; ok && all(&task.Revision.Template) {
				anywhere, here = true, here || together(n, task.Node, term.TopologyKey)
			}
		}
		if here {
			found++
		}
	}
	return found == len(terms) || !anywhere && all(r.app)
}

func (r reference) farEnough(n *state.Node) bool {
	for _, task := range r.tasks {
		other := &task.Revision.Template
		for _, pair := range [][2]*schemas.Template{{r.app, other}, {other, r.app}} {
			for _, term := range pair[0].Affinity.PodAntiAffinity.Required {
				if chooses(term, pair[0], pair[1]) && together(n, task.Node, term.TopologyKey) {
					return false
				}
			}
		}
	}
	return true
}

// spreadOver counts a constraint's tasks in each domain that it goes by.
func (r reference) spreadOver(c schemas.SpreadConstraint) map[string]int {
	counts := map[string]int{}
	for _, n := range r.state.Nodes {
		if n.State == schemas.NodeLost || !r.labelledFor(n, c.WhenUnsatisfiable) ||
			c.NodeAffinityPolicy != schemas.Ignore && !r.selected(n) || c.NodeTaintsPolicy == schemas.Honor && r.untolerated(n, false) > 0 {
			continue
		}
		name, _ := domain(n, c.TopologyKey)
		counts[name] += 0
		for _, task := range n.Tasks {
			if other := &task.Revision.Template; !task.Stopping() && other.Tenant == r.app.Tenant && selects(c.LabelSelector, other.Labels) && agrees(c.MatchLabelKeys, r.app, other, true) {
				counts[name]++
			}
		}
	}
	return counts
}

func (r reference) labelledFor(n *state.Node, when string) bool {
	return !slices.ContainsFunc(r.app.Spread, func(c schemas.SpreadConstraint) bool {
		_, ok := n.Labels[c.TopologyKey]
		return c.WhenUnsatisfiable == when && !ok
	})
}

func (r reference) evenEnough(n *state.Node) bool {
	for _, c := range r.app.Spread {
		if c.WhenUnsatisfiable != schemas.DoNotSchedule {
			continue
		}
		counts, least := r.spreadOver(c), 0
		if len(counts) > 0 && (c.MinDomains == nil || len(counts) >= *c.MinDomains) {
			least = slices.Min(slices.Collect(maps.Values(counts)))
		}
		name, ok := domain(n, c.TopologyKey)
		if selects(c.LabelSelector, r.app.Labels) {
			counts[name]++
		}
		if !ok || counts[name]-least > c.MaxSkew {
			return false
		}
	}
	return true
}

// verdict takes every task to be too new for the offer, as none in these fleets ever starts.
func (r reference) verdict(n *state.Node) *policy.Verdict {
	capacity, line := n.Resource.Capacity, n.Resource.Lines[0]
	var cpu, memory, bits, reserved int64
	for _, task := range n.Tasks {
		t := &task.Revision.Template
		if reserved += t.BandwidthBits; !task.Stopping() {
			cpu, memory, bits = cpu+max(t.Resources.CPUMillis, 100), memory+t.Resources.MemoryBytes, bits+t.BandwidthBits
		}
	}
	share := func(part, whole int64) int { return int(min(part, whole) * 100 / whole) }
	input := &policy.Node{Site: n.ID.Site, Name: n.ID.Host, Labels: n.Labels, Tasks: len(n.Tasks), Lines: []policy.Line{
		{ISP: line.ISP, BandwidthBits: line.BandwidthBits, ReservedPercent: share(reserved, line.BandwidthBits), UsedPercent: share(max(reserved, bits), line.BandwidthBits)},
	}}
	if heard, ok := r.offers[n.ID]; ok && r.now.Sub(heard.At) < 3*r.state.Timings.OfferEvery() {
		input.Load = &policy.Load{
			CPUPercent: min(100, heard.Offer.CPUPercent+share(cpu, capacity.CPUMillis)), MemoryPercent: share(memory, capacity.MemoryBytes), LoadPercent: share(cpu, capacity.CPUMillis),
		}
	}
	return r.policy.Evaluate(context.Background(), &policy.App{Template: r.app}, input)
}

func (r reference) feasible(within string) (nodes []*state.Node) {
	for _, n := range r.state.Nodes {
		if cmp.Or(within, n.ID.Site) == n.ID.Site && n.State == schemas.NodeReady && r.selected(n) && r.untolerated(n, false) == 0 &&
			holds(n, append(templatesOn(n), r.app)) && r.nearEnough(n) && r.farEnough(n) && r.evenEnough(n) && r.verdict(n).Denial == "" {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func (r reference) liking(n *state.Node) (sum int) {
	for _, task := range r.tasks {
		other := &task.Revision.Template
		add := func(term schemas.PodTerm, owner, chosen *schemas.Template, weight int) {
			if chooses(term, owner, chosen) && together(n, task.Node, term.TopologyKey) {
				sum += weight
			}
		}
		for _, pair := range [][2]*schemas.Template{{r.app, other}, {other, r.app}} {
			for _, p := range pair[0].Affinity.PodAffinity.Preferred {
				add(p.Term, pair[0], pair[1], p.Weight)
			}
			for _, p := range pair[0].Affinity.PodAntiAffinity.Preferred {
				add(p.Term, pair[0], pair[1], -p.Weight)
			}
		}
		for _, term := range other.Affinity.PodAffinity.Required {
			add(term, other, r.app, 1)
		}
	}
	return sum
}

func (r reference) wanted(n *state.Node) (sum int) {
	for _, p := range r.app.Affinity.NodeAffinity.Preferred {
		if nodeMatches(p.Preference, n) {
			sum += p.Weight
		}
	}
	return sum
}

func (r reference) crowding(n *state.Node, among []*state.Node) int {
	sum := 0.0
	for _, c := range r.app.Spread {
		if c.WhenUnsatisfiable == schemas.ScheduleAnyway {
			domains := map[string]bool{}
			for _, other := range among {
				name, _ := domain(other, c.TopologyKey)
				domains[name] = true
			}
			name, _ := domain(n, c.TopologyKey)
			sum += float64(r.spreadOver(c)[name])*math.Log(float64(len(domains)+2)) + float64(c.MaxSkew-1)
		}
	}
	return int(math.Round(sum))
}

func extremes(nodes []*state.Node, of func(*state.Node) int) (least, most int) {
	least, most = math.MaxInt, math.MinInt
	for _, n := range nodes {
		least, most = min(least, of(n)), max(most, of(n))
	}
	return least, most
}

func (r reference) preference(n *state.Node, feasible []*state.Node) (sum int) {
	if _, most := extremes(feasible, r.wanted); most > 0 {
		sum += 2 * (100 * r.wanted(n) / most)
	}
	if least, most := extremes(feasible, r.liking); most > least {
		sum += 2 * int(100*(float64(r.liking(n)-least)/float64(most-least)))
	}
	if _, most := extremes(feasible, func(n *state.Node) int { return r.untolerated(n, true) }); most > 0 {
		sum += 3 * (100 - 100*r.untolerated(n, true)/most)
	}
	if slices.ContainsFunc(r.app.Spread, func(c schemas.SpreadConstraint) bool { return c.WhenUnsatisfiable == schemas.ScheduleAnyway }) && r.labelledFor(n, schemas.ScheduleAnyway) {
		labelled := slices.DeleteFunc(slices.Clone(feasible), func(n *state.Node) bool { return !r.labelledFor(n, schemas.ScheduleAnyway) })
		if least, most := extremes(labelled, func(n *state.Node) int { return r.crowding(n, labelled) }); most == 0 {
			sum += 2 * 100
		} else {
			sum += 2 * (100 * (most + least - r.crowding(n, labelled)) / most)
		}
	}
	return sum
}

func (r reference) replicas(counts func(*state.Node) bool) (sum int) {
	for _, task := range r.state.Apps[state.AppKey{Tenant: r.app.Tenant, Name: r.app.App}].Tasks {
		if !task.Stopping() && !task.Orphan && task.Node.State != schemas.NodeLost && counts(task.Node) {
			sum++
		}
	}
	return sum
}

// finalists returns the score of each node that may be drawn, and the best of any that was in the running.
func (r reference) finalists(feasible []*state.Node) (scores map[schemas.NodeID]int, best int) {
	preferences := map[*state.Node]int{}
	for _, n := range feasible {
		preferences[n] = r.preference(n, feasible)
	}
	score := func(n *state.Node) int { return preferences[n] + r.verdict(n).Total }
	keepLeast := func(nodes []*state.Node, of func(*state.Node) int) []*state.Node {
		least, _ := extremes(nodes, of)
		return slices.DeleteFunc(slices.Clone(nodes), func(n *state.Node) bool { return of(n) > least })
	}
	nodes := keepLeast(feasible, func(n *state.Node) int { return min(1, len(r.verdict(n).Overload)) })
	_, best = extremes(nodes, score)
	nodes = slices.DeleteFunc(nodes, func(n *state.Node) bool { return score(n) < best-place.Band })
	nodes = keepLeast(nodes, func(n *state.Node) int { return -preferences[n] })
	nodes = keepLeast(nodes, func(n *state.Node) int { return r.replicas(func(other *state.Node) bool { return other == n }) })
	nodes = keepLeast(nodes, func(n *state.Node) int {
		return r.replicas(func(other *state.Node) bool { return other.ID.Site == n.ID.Site })
	})
	scores = map[schemas.NodeID]int{}
	for _, n := range nodes {
		scores[n.ID] = score(n)
	}
	return scores, best
}
