package place

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// Verdict judges one node for one more replica of an app, or returns nil if it has not described itself.
func (p *Placer) Verdict(ctx context.Context, in Input, app *state.App, id schemas.NodeID) *schemas.Candidate {
	j := p.newPass(ctx, in).newJob(app, app.Revision)
	defer j.end()
	s := j.pool(workload.Group{}).survey()
	if n := p.byID[id]; n != nil {
		return new(j.candidate(&s, n))
	}
	return nil
}

// Nearest returns the refused node that comes closest to taking an app's pending replica: the one
// with the fewest obstacles, then the easiest, then the least shortfall. It is nil if there is none.
func (p *Placer) Nearest(ctx context.Context, in Input, app *state.App) *schemas.Candidate {
	j := p.newPass(ctx, in).newJob(app, app.Revision)
	defer j.end()
	s := j.pool(workload.Group{}).survey()
	reach, _ := j.reach()
	plan, wanting := workload.For(j.world(), app, reach), map[workload.Group]bool{}
	for _, start := range slices.Concat(plan.Starts, plan.Moves) {
		wanting[start.Group] = true
	}
	var nearest *node
	var least []hindrance
	for _, n := range j.nodes {
		if len(wanting) > 0 && !wanting[workload.GroupOf(app, n.ID)] {
			continue
		}
		if found := j.hindrances(n); len(found) > 0 && (nearest == nil || closer(found, least)) {
			nearest, least = n, found
		}
	}
	if nearest == nil {
		return nil
	}
	return new(j.candidate(&s, nearest))
}

func closer(a, b []hindrance) bool {
	measure := func(all []hindrance) (hardest obstacle, shortfall float64) {
		hardest = noCPU // want of room is all alike
		for _, h := range all {
			hardest, shortfall = min(hardest, h.obstacle), shortfall+h.shortfall
		}
		return hardest, shortfall
	}
	hardestA, shortfallA := measure(a)
	hardestB, shortfallB := measure(b)
	return cmp.Or(len(a)-len(b), cmp.Compare(hardestB, hardestA), cmp.Compare(shortfallA, shortfallB)) < 0
}

// Objections lists the tasks that a policy would not place where they run.
func (p *Placer) Objections(ctx context.Context, in Input) (objections []schemas.Objection, checked int) {
	pass, inputs := p.newPass(ctx, in), map[*cohort]*policy.App{}
	pass.index()
	for _, n := range p.nodes {
		for _, r := range n.residents {
			if r.task.Stopping() || r.task.Orphan {
				continue
			}
			if checked++; inputs[r.cohort] == nil {
				inputs[r.cohort] = &policy.App{Template: &r.cohort.Template, Priority: pass.priorityOf(r)}
			}
			n.reserve(r, false)
			verdict := in.Policy.Evaluate(ctx, inputs[r.cohort], n.policyInput())
			n.reserve(r, true)
			p.doubt(n)
			reason := verdict.Denial
			if verdict.Err != nil {
				reason = policyFailure + verdict.Err.Error()
			}
			if reason != "" {
				objections = append(objections, schemas.Objection{
					Tenant: r.task.App.Tenant, App: r.task.App.Name, Task: r.task.ID, Site: n.ID.Site, Node: n.ID.Host, Reason: reason,
				})
			}
		}
	}
	return objections, checked
}

// candidates has the verdict on every node, from the survey that a draw would use.
func (j *job) candidates() []schemas.Candidate {
	s := j.pool(workload.Group{}).survey()
	all := make([]schemas.Candidate, len(j.nodes))
	for i, n := range j.nodes {
		all[i] = j.candidate(&s, n)
	}
	return all
}

func (j *job) candidate(s *survey, n *node) schemas.Candidate {
	c := schemas.Candidate{Site: n.ID.Site, Node: n.ID.Host, Reasons: []string{}, Scores: map[string]int{}}
	if s.feasibleNode(n) {
		scores, total := s.scores(n)
		c.Feasible, c.Score, c.LastResort = true, total, s.lastResort(n)
		c.Scores[schemas.ScoreNodeAffinity], c.Scores[schemas.ScorePodAffinity] = 0, 0
		maps.Copy(c.Scores, scores)
		return c
	}
	for _, h := range j.hindrances(n) {
		c.Reasons, c.Remedies = append(c.Reasons, j.describe(h.refusal)), append(c.Remedies, j.remedy(n, h))
	}
	return c
}

// hindrance is one of the reasons for which a node is refused.
type hindrance struct {
	refusal
	// shortfall is the share of what is needed that is missing.
	shortfall float64
	against   *tally
}

// hindrances runs every check, where a draw stops at the first that fails.
func (j *job) hindrances(n *node) []hindrance {
	var all []hindrance
	checks := slices.Concat(standingChecks, roomChecks)
	if j.lines(n).obstacle == fits {
		checks = append(checks, shareChecks...)
	}
	for _, check := range append(checks, func(j *job, n *node) refusal { _, r := j.evaluate(n); return r }) {
		if h := (hindrance{refusal: check(j, n)}); h.obstacle != fits {
			if free, need, _ := j.amounts(n, h.obstacle); need > 0 {
				h.shortfall = float64(need-free) / float64(need)
			}
			all = append(all, h)
		}
	}
	j.topology.obstacles(n.index, func(against *tally, unlabelled bool) bool {
		// An app's anti-affinity to itself is also that of its tasks to it.
		if against.mirror && slices.ContainsFunc(all, func(h hindrance) bool { return h.obstacle == tooNear && h.against.key == against.key }) {
			return true
		}
		all = append(all, hindrance{refusal: against.refuses(unlabelled), against: against})
		return true
	})
	if j.tiers != nil && j.tiers.refuses(n.site).obstacle != fits {
		all = append(all, hindrance{refusal: j.tiers.refuses(n.site)})
	}
	return all
}

// amounts is what a node has free of a resource and what the app needs, or zeros for another obstacle.
func (j *job) amounts(n *node, o obstacle) (free, need int64, write func(int64) string) {
	switch o {
	case noCPU:
		return n.free.CPUMillis, j.need.CPUMillis, units.CPU
	case noMemory:
		return n.free.MemoryBytes, j.need.MemoryBytes, units.Bytes
	case noDisk:
		return n.free.DiskBytes, j.need.DiskBytes, units.Bytes
	case noBandwidth:
		_, free = j.narrowLine(n)
		return free, j.template.BandwidthBits, units.Bits
	case noExtended:
		name := j.lacking(n)
		return max(n.Resource.Extended[name]-n.usage.Extended[name], 0), j.template.Extended[name], func(n int64) string { return fmt.Sprint(n) }
	default:
		return 0, 0, nil
	}
}

// remedy says what would make one hindrance go.
func (j *job) remedy(n *node, h hindrance) string {
	if free, need, write := j.amounts(n, h.obstacle); need > 0 {
		switch {
		case h.obstacle == noExtended && n.Resource.Extended[j.lacking(n)] == 0:
			return fmt.Sprintf("it has none; if it should, start its agent with --resource %s=%d", j.lacking(n), need)
		case free == 0:
			return fmt.Sprintf("it has none free; it takes %s more", write(need))
		}
		return fmt.Sprintf("it has %s free; ask for no more than that, or find it %s more", write(free), write(need-free))
	}
	switch h.obstacle {
	case wrongLabels:
		return j.labelRemedy(n, h)
	case noLine:
		return "start its agent with that --isp, or take the ISP out of isps"
	case notReady:
		return "bring back its agent or its link"
	case cordoned:
		return "run skerry node uncordon " + n.ID.String()
	case tainted:
		taint := match.Barring(j.template.Tolerations, n.Taints)
		return fmt.Sprintf("add the toleration {key: %s, operator: Exists}, or run skerry node taint %s %[1]s:%[3]s-", taint.Key, n.ID, taint.Effect)
	case denied, policyFailed:
		return "change the app or the policy; see skerry policy show"
	case noTopology:
		return fmt.Sprintf("run skerry node label %s %s=VALUE", n.ID, h.against.key)
	case notNear:
		return "run such a task there first (of the same tenant, unless the term names others), or make the affinity preferred"
	case tooNear:
		return fmt.Sprintf("%s is in the way; add a node with another %s, or make the anti-affinity preferred", j.inTheWay(n, h.against), h.against.key)
	case skewed:
		count, _ := h.against.at(n.index)
		return fmt.Sprintf("make room in the %s with the fewest, raise maxSkew to %d, or use ScheduleAnyway", h.against.key, h.against.spread.skew(count))
	case tierFull:
		return fmt.Sprintf("raise spec.tiers[%d].maxReplicas, or add a site to a later tier", j.tiers.of[n.site])
	case otherTier:
		return "it takes replicas once the tiers before its own are full; to use it now, put its site in an earlier one"
	case unisolated:
		return "use a node whose agent runs Docker as root on Linux; skerry describe node " + n.ID.String() + " says what this one lacks"
	case noAddress:
		return "apply a further AddressPool, or remove the nodes that are gone for good"
	case noPorts:
		return "free the ports, ask for fewer, or leave hostPort out to have one picked"
	case crowded, commandFull:
		return "stop one of its tasks, or add a node"
	default:
		return "see skerry describe node " + n.ID.String()
	}
}

func (j *job) labelRemedy(n *node, h hindrance) string {
	for r, text := range j.texts {
		value, labelled := n.Labels[r.Key]
		switch {
		case text != h.text || len(r.Values) == 0 && r.Operator == "":
		case r.Operator == schemas.OpIn && !labelled && r.Key != schemas.FieldName:
			return fmt.Sprintf("it has no such label; run skerry node label %s %s=%s, or change the app", n.ID, r.Key, r.Values[0])
		case labelled:
			return fmt.Sprintf("it has %s=%s; change that or the app", r.Key, value)
		case r.Key != schemas.FieldName:
			return "it has no label " + r.Key + "; give it one, or change the app"
		}
	}
	return "change the app"
}

// inTheWay names an app that has a task in a node's domain of a tally. It is the first by name.
func (j *job) inTheWay(n *node, against *tally) string {
	if against.blockers == nil {
		against.blockers = map[int32]string{}
		for c, effects := range j.topology.effects {
			if !slices.ContainsFunc(effects, func(e effect) bool { return e.tally == against }) {
				continue
			}
			name := strings.TrimPrefix(c.app().String(), j.app.Key.Tenant+"/")
			if j.Discreet && c.app().Tenant != j.app.Key.Tenant {
				name = "another tenant"
			}
			for _, r := range c.residents {
				if domain := against.of[r.node.index]; !r.absent && (against.blockers[domain] == "" || name < against.blockers[domain]) {
					against.blockers[domain] = name
				}
			}
		}
	}
	return "a task of " + against.blockers[against.of[n.index]]
}
