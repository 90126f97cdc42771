package place

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// Retrial decides again what the log has recorded, under the policy of the time and under another, with the same load.
// Only what the two policies disagree on is a difference, so neither a draw nor a load that was measured otherwise makes one.
type Retrial struct{ own, other *Placer }

// Hearing is the state and time of some decisions, with their own policy and the other.
type Hearing struct {
	State      *state.State
	Now        time.Time
	Own, Other *policy.Policy
}

// Finding is the outcome for one event. Of its Difference, which has no Kind if there is none, it sets only the nodes and the cause.
type Finding struct {
	schemas.Difference
	// Applied is the event, and Reproduced is set if its own policy could have made it again.
	Applied    state.Applied
	Reproduced bool
}

// NewRetrial returns one that has heard nothing. Like a Placer, it follows one state as that advances.
func NewRetrial() *Retrial { return &Retrial{New(), New()} }

// Hear takes a node's offer.
func (r *Retrial) Hear(id schemas.NodeID, heard Heard) {
	r.own.Hear(id, heard)
	r.other.Hear(id, heard)
}

func (r *Retrial) passes(ctx context.Context, h Hearing) (own, other *pass) {
	return r.own.newPass(ctx, Input{State: h.State, Now: h.Now, Policy: h.Own}), r.other.newPass(ctx, Input{State: h.State, Now: h.Now, Policy: h.Other})
}

// Placements judges the wanted tasks among those that one record places, on the state before it. Each finds the earlier ones where they really went.
func (r *Retrial) Placements(ctx context.Context, h Hearing, events []state.Applied, wanted func(state.AppKey) bool) ([]Finding, error) {
	var findings []Finding
	ownPass, otherPass := r.passes(ctx, h)
	own, other := work{pass: ownPass}, work{pass: otherPass}
	defer own.end()
	defer other.end()
	ownPass.index()
	for _, a := range events {
		e := a.Event
		app := h.State.LiveApp(e.AppKey())
		if e.Type != schemas.EventTaskPlaced || app == nil || app.Generation != e.Generation || r.own.byID[e.NodeID()] == nil {
			continue
		}
		start, known := recordedStart(h.State, app, e)
		if !known {
			continue
		}
		before, after := own.resume(app, start), other.resume(app, start)
		if wanted(app.Key) {
			finding := compare(before.retrace(start, e), after.retrace(start, e))
			finding.Applied = a
			findings = append(findings, finding)
		}
		if err := cmp.Or(ctx.Err(), before.slow, after.slow); err != nil {
			return nil, err
		}
		for _, j := range []*job{before, after} {
			j.settle(j.byID[e.NodeID()], e.Placement.HostPorts)
			j.makeVolumes(start.Slot, e.NodeID())
		}
	}
	return findings, nil
}

// recordedStart is the one that an event came of, unless the event is void.
func recordedStart(s *state.State, app *state.App, e *state.Event) (workload.Start, bool) {
	version := app.Numbered(cmp.Or(e.Revision, app.Revision.Number))
	if version == nil || e.Placement == nil || len(e.Placement.HostPorts) != len(version.Revision.Template.Ports) {
		return workload.Start{}, false
	}
	start := workload.Start{Group: workload.GroupOf(app, e.NodeID()), Slot: e.Placement.Slot, Cause: e.Reason, Replaces: s.Tasks[e.Placement.Replaces]}
	start.Revision = version.Revision.At(start.Group.Site)
	if vacated := app.Vacated[start.Slot]; start.Replaces == nil && vacated != nil && vacated.ID == e.Placement.Replaces {
		start.Replaces = vacated
	}
	if start.Replaces == nil {
		start.Cause = schemas.CauseScale
	}
	return start, true
}

// resume returns the job for a start, as it stood when that was surveyed.
func (w *work) resume(app *state.App, start workload.Start) *job {
	if w.app != app {
		w.end()
		w.app, w.current = app, nil
	}
	j := w.job(start.Revision)
	j.begin()
	if old := start.Replaces; old != nil && j.State.Tasks[old.ID] == old && j.byID[old.Node.ID] != nil && old.Node.State != schemas.NodeLost {
		j.setLeaving(j.residentOf(old), true)
	}
	j.aim(start)
	return j
}

// trace is what one policy makes of a recorded placement.
type trace struct {
	*job
	// real is the recorded node. choice is the one that this policy draws and best has its highest score, unless none fits.
	real, choice, best *node
	// mayChoose reports whether the draw could have given a node.
	mayChoose func(*node) bool
}

func (j *job) retrace(start workload.Start, e *state.Event) trace {
	t := trace{job: j, real: j.byID[e.NodeID()], mayChoose: func(*node) bool { return false }}
	// A rebalance chooses by the spread, and makes no move where it is denied.
	if start.Cause == schemas.CauseRebalance {
		t.mayChoose = func(n *node) bool { return n == t.real }
		return t
	}
	group, _ := j.home(start)
	s := j.surveyNear(group, start)
	if len(s.feasible) == 0 {
		return t
	}
	j.random = rand.New(rand.NewPCG(uint64(e.Placement.Why.Seed), uint64(start.Slot)))
	choice, why, note := j.choose(&s, start)
	t.choice = choice
	for _, c := range s.feasible {
		if c.resort == s.resort && c.preference+c.levels[0].total == why.BestScore {
			t.best = j.nodes[c.sample()]
		}
	}
	t.mayChoose = func(n *node) bool {
		if n = j.byID[n.ID]; note != "" || !s.feasibleNode(n) {
			return n == choice
		}
		m := s.member(n)
		return slices.Contains(j.finalists, m.bucket.cell) && m.bucket.cell.preference+m.verdict.Total >= why.BestScore-Band
	}
	return t
}

func (j *job) verdictOn(n *node) *policy.Verdict {
	verdict := j.Policy.Evaluate(j.ctx, &j.input, j.byID[n.ID].policyInput())
	if policy.Slow(verdict.Err) {
		j.slow = verdict.Err
	}
	return verdict
}

func compare(own, other trace) Finding {
	f := Finding{Reproduced: own.mayChoose(own.real) && objection(own.verdictOn(own.real)) == ""}
	f.Site, f.Node = own.real.ID.Site, own.real.ID.Host
	was, is := own.verdictOn(own.real), other.verdictOn(own.real)
	switch {
	case objection(is) != "" && objection(is) != objection(was):
		f.Rule, f.Reason = ruleOf(is), objection(is)
	case other.choice == nil, other.mayChoose(other.real):
	case !f.Reproduced && own.choice != nil && other.mayChoose(own.choice):
	default:
		f.Rule, f.Reason = blame(own, other)
	}
	switch {
	case f.Rule == "":
	case other.choice == nil:
		f.Kind = schemas.DifferenceRefused
	default:
		f.Kind, f.ToSite, f.ToNode = schemas.DifferenceMoved, other.choice.ID.Site, other.choice.ID.Host
	}
	return f
}

func objection(v *policy.Verdict) string {
	if v.Err != nil {
		return v.Err.Error()
	}
	return v.Denial
}

func ruleOf(v *policy.Verdict) string {
	if v.Err != nil {
		return "error"
	}
	return "deny"
}

// blame finds what the other policy says otherwise of the real node, or of those that beat it. Closing a third node is no cause.
func blame(own, other trace) (rule, reason string) {
	was, is := own.verdictOn(own.real), other.verdictOn(own.real)
	if is.Overload != "" && was.Overload == "" {
		return "overloaded", is.Overload
	}
	for _, rival := range []*node{other.choice, other.best} {
		switch then, now := own.verdictOn(rival), other.verdictOn(rival); {
		case objection(now) != "":
		case objection(then) != "":
			return ruleOf(then), fmt.Sprintf("%s is no longer refused for: %s", rival.ID, objection(then))
		case then.Overload != "" && now.Overload == "":
			return "overloaded", fmt.Sprintf("%s is no longer a last resort for: %s", rival.ID, then.Overload)
		case then.Total != now.Total || was.Total != is.Total:
			return "scores", fmt.Sprintf("%s gets %s, and %s gets %s", own.real.ID, rescored(was, is), rival.ID, rescored(then, now))
		}
	}
	return "", ""
}

// rescored has a node's points from the other policy, and the scores that differ.
func rescored(was, is *policy.Verdict) string {
	var changed []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(was.Scores)), maps.Keys(is.Scores))))) {
		if score, set := is.Scores[name]; !set && was.Scores[name] != 0 {
			changed = append(changed, "no "+name)
		} else if score != was.Scores[name] {
			changed = append(changed, fmt.Sprintf("%s %d", name, score))
		}
	}
	if is.Total == was.Total && len(changed) == 0 {
		return fmt.Sprintf("%d as before", is.Total)
	}
	return fmt.Sprintf("%d, not %d (%s)", is.Total, was.Total, cmp.Or(strings.Join(changed, ", "), "other weights"))
}

// Opening is a replica that only the other policy has a node for. Of its Difference, it sets as much as a Finding does.
type Opening struct {
	schemas.Difference
	Group workload.Group
	Slot  int
}

// Openings has both policies place what an app lacks, and returns what its own leaves out for a refusal that the other lifts.
func (r *Retrial) Openings(ctx context.Context, h Hearing, app *state.App) ([]Opening, error) {
	own, other := r.passes(ctx, h)
	type replica struct {
		workload.Group
		slot int
	}
	placed := map[replica]bool{}
	if err := own.startLacking(app); err != nil {
		return nil, err
	}
	for _, e := range own.events {
		if e.Type == schemas.EventTaskPlaced {
			placed[replica{workload.GroupOf(app, e.NodeID()), e.Placement.Slot}] = true
		}
	}
	if err := other.startLacking(app); err != nil {
		return nil, err
	}
	var openings []Opening
	own.index()
	j := own.newJob(app, app.Revision)
	for _, e := range other.events {
		if e.Type != schemas.EventTaskPlaced {
			continue
		}
		at, verdict := replica{workload.GroupOf(app, e.NodeID()), e.Placement.Slot}, j.verdictOn(own.byID[e.NodeID()])
		if !placed[at] && objection(verdict) != "" {
			openings = append(openings, Opening{Group: at.Group, Slot: at.slot, Difference: schemas.Difference{
				Kind: schemas.DifferencePlaceable, ToSite: e.Site, ToNode: e.Node, Rule: ruleOf(verdict),
				Reason: fmt.Sprintf("%s is no longer refused for: %s", e.NodeID(), objection(verdict)),
			}})
		}
	}
	return openings, cmp.Or(ctx.Err(), j.slow)
}

// startLacking is decide for only what starts and moves.
func (p *pass) startLacking(app *state.App) error {
	w := work{pass: p, app: app}
	defer w.end()
	reach, _ := w.job(app.Revision).reach()
	plan := workload.For(p.world(), app, reach)
	starts, _ := w.current.withinQuota(plan.Starts)
	if pending := w.startAll(starts); pending.Count == len(starts) && len(plan.Moves) > 0 {
		w.moveAll(&plan)
	}
	return w.current.slow
}
