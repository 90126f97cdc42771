package place

import (
	"fmt"
	"maps"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// job is the work on one of an app's templates in one pass.
type job struct {
	*pass
	app      *state.App
	revision *state.Revision
	template *schemas.Template
	input    policy.App
	selector match.Selector
	need     room
	ports    int
	needs    []schemas.Feature
	// bound is set while the nodes in question are the only ones that their tasks can run on.
	bound bool
	// guarded is set if a NetworkPolicy selects its tasks.
	guarded bool

	texts         map[*schemas.Requirement]string
	extendedNames []string
	// slow, once set, stands for every further evaluation of the policy.
	slow error

	// The rest is set by begin.
	cohort   *cohort
	topology *topology
	tiers    *tiers
	notes    []string
	pools    map[workload.Group]*pool
	// marked has the nodes that this app sees otherwise than one with no tasks and no terms would.
	marked []*node
	// evictions has the best way found so far to make room on each node.
	evictions map[*node]*eviction
}

func (p *pass) newJob(app *state.App, revision *state.Revision) *job {
	t := &revision.Template
	j := &job{
		pass: p, app: app, revision: revision, template: t, needs: t.Needs(), bound: app.Spec.EveryNode, input: policy.App{Template: t, Priority: app.Spec.Priority},
		guarded: guarded(p.State, t), selector: match.Equal(t.NodeSelector), need: room{t.Resources, new(state.Usage).CommandCost(revision)},
	}
	for _, own := range revision.Sites {
		j.need.commandBytes = max(j.need.commandBytes, new(state.Usage).CommandCost(own))
	}
	for _, port := range t.Ports {
		j.ports += port.Size()
	}
	return j
}

// begin finds where the tasks are that matter to the app. Only one job at a time may have begun.
func (j *job) begin() {
	if j.pools != nil {
		return
	}
	j.index()
	j.pools, j.cohort = map[workload.Group]*pool{}, j.cohorts.of(j.revision)
	j.topology, j.notes = j.newTopology(), j.metricNotes()
	if len(j.app.Spec.Tiers) > 0 {
		j.tiers = j.countTiers()
	}
	for _, task := range j.app.Tasks {
		if n := j.byID[task.Node.ID]; n != nil && !task.Stopping() && !task.Orphan && n.State != schemas.NodeLost {
			j.countReplica(n, 1)
		}
	}
	for id, at := range j.app.Failed {
		if n := j.byID[id]; n != nil && j.Now.Before(at.Add(avoidFor)) {
			n.failed, j.marked = true, append(j.marked, n)
		}
	}
	if t := j.topology; t != nil {
		for c, effects := range t.effects {
			if slices.ContainsFunc(effects, func(e effect) bool { return e.fine }) {
				for _, r := range c.residents {
					j.marked = append(j.marked, r.node)
				}
			}
		}
	}
	slices.SortFunc(j.marked, func(a, b *node) int { return a.index - b.index })
	j.marked = slices.Compact(j.marked)
}

func (j *job) countReplica(n *node, change int) {
	n.replicas += change
	j.inSite[n.site] += change
	j.marked = append(j.marked, n)
}

func (j *job) end() {
	for _, n := range j.marked {
		n.replicas, n.failed, j.inSite[n.site] = 0, false, 0
	}
	if p := j.pools[workload.Group{}]; p != nil {
		p.job, p.marked = nil, j.marked
		if j.slow != nil {
			maps.DeleteFunc(j.shared, func(_ string, other *pool) bool { return other == p })
		}
	}
}

// retry starts a successor for a task that keeps failing, if there is a node where none has failed.
func (j *job) retry(start workload.Start) {
	j.begin()
	for id := range j.app.Failed {
		if n := j.byID[id]; n != nil && !n.failed {
			n.failed, j.marked = true, append(j.marked, n)
			j.touch(n)
		}
	}
	j.aim(start)
	old := j.residentOf(start.Replaces)
	j.setLeaving(old, true)
	switch s := j.pool(start.Group).survey(); {
	case len(s.feasible) == 0 || s.resort >= failing:
		j.setLeaving(old, false)
	case j.template.Leased() || j.template.Job:
		j.stop(workload.Stop{Task: start.Replaces, Cause: schemas.CauseUnfit})
	default:
		j.start(&s, start)
	}
}

// residentOf finds a task on a node that is ready.
func (j *job) residentOf(task *state.Task) *resident {
	residents := j.byID[task.Node.ID].residents
	return residents[slices.IndexFunc(residents, func(r *resident) bool { return r.task == task })]
}

// touch has every pool look at a node again.
func (j *job) touch(n *node) {
	j.doubt(n)
	n.read, j.changed, j.tightest = 0, append(j.changed, n), j.tightest.least(n.free)
	delete(j.evictions, n)
}

func (j *job) setLeaving(r *resident, leaving bool) {
	if r.leaving == leaving {
		return
	}
	j.topology.count(r, -1)
	r.leaving = leaving
	j.topology.count(r, 1)
	if r.task.App == j.app.Key && leaving {
		j.countReplica(r.node, -1)
	} else if r.task.App == j.app.Key {
		j.countReplica(r.node, 1)
	}
	j.touch(r.node)
}

// lift takes a task off its node for a trial, or puts it back. Pools do not notice.
func (j *job) lift(r *resident, lifted bool) {
	j.topology.count(r, -1)
	r.absent = lifted
	j.topology.count(r, 1)
	r.node.reserve(r, !lifted)
	j.doubt(r.node)
}

// without answers a question as if a task had gone.
func (j *job) without(r *resident, ask func() bool) bool {
	j.lift(r, true)
	j.touch(r.node)
	answer := ask()
	j.lift(r, false)
	j.touch(r.node)
	return answer
}

// settle counts one more of the app's tasks on a node.
func (j *job) settle(n *node, hostPorts []int) {
	r := &resident{node: n, hostPorts: hostPorts}
	j.cohorts.add(r, j.cohort)
	n.residents = append(n.residents, r)
	n.expect(j.template)
	n.reserve(r, true)
	j.topology.count(r, 1)
	j.countReplica(n, 1)
	j.touch(n)
	if t := j.tiers; t != nil {
		t.seat(t.slot, t.of[n.site])
	}
}

func (j *job) start(s *survey, start workload.Start) {
	n, why, note := j.choose(s, start)
	j.place(s, start, n, why, note)
}

// choose draws a node, unless an update stays on its own for the reason in note.
func (j *job) choose(s *survey, start workload.Start) (n *node, why schemas.Why, note string) {
	n, why = s.draw()
	if start.Cause == schemas.CauseUpdate {
		old := j.byID[start.Replaces.Node.ID]
		if old != nil && j.inherits(start) && s.feasibleNode(old) {
			return old, why, "an update stays on its node, where its block of ports is"
		}
		if old != nil && s.favours(old) {
			return old, why, "an update stays on its node, which has pulled its image"
		}
	}
	return n, why, ""
}

// place decides for a node. note says why that was not drawn, if it was not.
func (j *job) place(s *survey, start workload.Start, n *node, why schemas.Why, note string) {
	why.Policy, why.Seed, why.Notes = j.Policy.Version(), j.Seed, j.notes
	if note != "" {
		why.Notes, why.Finalists = append(slices.Clip(why.Notes), note), 0
		why.Scores, why.Score = s.scores(n)
	}
	better := "no better node fits"
	if j.tiers != nil {
		why.Notes, better = slices.Concat(why.Notes, s.tierNotes(start, n)), "no better node of its tier fits"
	}
	if reason := s.lastResort(n); reason != "" {
		why.Notes = append(slices.Clip(why.Notes), better+", although "+reason)
	}
	if n.offer == nil {
		why.Notes = append(slices.Clip(why.Notes), "its load was unknown, for want of a fresh offer")
	}
	placement := &schemas.Placement{Slot: start.Slot, HostPorts: j.portsFor(n, start), Address: j.giveAddress(n), Why: why}
	placement.Displaced = j.tiers != nil && !j.bound && j.displaces(start, j.tiers.of[n.site])

	number := j.revision.Number
	message := fmt.Sprintf("replica %d of revision %d", start.Slot, number)
	if start.Replaces != nil {
		placement.Replaces = start.Replaces.ID
		message += fmt.Sprintf(", in place of %s on %s (%s)", start.Replaces.ID, start.Replaces.Node.ID, start.Cause)
	}
	j.emit(j.app, schemas.EventTaskPlaced, schemas.EventData{
		Site: n.ID.Site, Node: n.ID.Host, Task: j.taskID(j.app.Key.Name),
		Reason: start.Cause, Message: message, Revision: number, Placement: placement,
	})
	j.settle(n, placement.HostPorts)
	j.makeVolumes(start.Slot, n.ID)
}
