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

// job is the work on one app in one pass.
type job struct {
	*pass
	app      *state.App
	template *schemas.Template
	input    policy.App
	selector match.Selector
	need     room
	ports    int

	texts         map[*schemas.Requirement]string
	extendedNames []string
	// slow, once set, stands for every further evaluation of the policy.
	slow error

	// The rest is set by begin.
	cohort   *cohort
	topology *topology
	notes    []string
	pools    map[workload.Group]*pool
	// marked has the nodes that this app sees otherwise than one with no tasks and no terms would.
	marked []*node
	// evictions has the best way found so far to make room on each node.
	evictions map[*node]*eviction
}

func (p *pass) newJob(app *state.App) *job {
	t := &app.Revision.Template
	j := &job{
		pass: p, app: app, template: t, input: policy.App{Template: t, Priority: app.Spec.Priority},
		selector: match.Equal(t.NodeSelector), need: room{t.Resources, new(state.Usage).CommandCost(app.Revision)},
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
	j.pools, j.cohort = map[workload.Group]*pool{}, j.cohorts.of(j.app.Revision)
	j.topology, j.notes = j.newTopology(), j.metricNotes()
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

// startAll places what fits, makes room where it may, and returns what has to wait.
func (j *job) startAll(starts []workload.Start) schemas.Pending {
	var pending schemas.Pending
	if len(starts) == 0 {
		return pending
	}
	if j.app.Spec.Replicas != nil {
		j.recent = &state.App{Key: j.app.Key, Spec: j.app.Spec, Revision: j.app.Revision}
	}
	// told has the groups whose refusals are counted, and full those where no room can be made either.
	why, told, full := refusals{}, map[workload.Group]bool{}, map[workload.Group]bool{}
	for _, start := range starts {
		if full[start.Group] {
			pending.Count++
			continue
		}
		s := j.pool(start.Group).survey()
		if len(s.feasible) > 0 {
			j.start(&s, start)
			continue
		}
		if pending.Count++; !told[start.Group] {
			s.addRefusals(why)
			told[start.Group] = true
		}
		if full[start.Group] = !j.claim(start.Group); !full[start.Group] {
			pending.Waiting++
		}
	}
	if pending.Count > 0 {
		pending.Refusals = j.summary(why)
	}
	return pending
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
	old := j.residentOf(start.Replaces)
	j.setLeaving(old, true)
	switch s := j.pool(start.Group).survey(); {
	case len(s.feasible) == 0 || s.resort >= failing:
		j.setLeaving(old, false)
	case j.template.Leased():
		j.stop(workload.Stop{Task: start.Replaces, Cause: schemas.CauseUnfit})
	default:
		j.start(&s, start)
	}
}

// updateOne takes one step of an update: it starts a successor beside the task
// that it replaces or, where only one of the two fits or may run, stops that task first.
func (j *job) updateOne(updates []workload.Start) schemas.Pending {
	j.begin()
	makeRoom := func(update workload.Start) schemas.Pending {
		j.stop(workload.Stop{Task: update.Replaces, Cause: schemas.CauseMakeRoom})
		return schemas.Pending{}
	}
	for _, update := range updates {
		old := j.residentOf(update.Replaces)
		j.setLeaving(old, true)
		if s := j.pool(update.Group).survey(); len(s.feasible) > 0 && !j.template.Leased() {
			j.start(&s, update)
			return schemas.Pending{}
		}
		fitsInstead := j.without(old, func() bool { return len(j.pool(update.Group).survey().feasible) > 0 })
		if j.setLeaving(old, false); fitsInstead {
			return makeRoom(update)
		}
	}

	first, why := updates[0], refusals{}
	s := j.pool(first.Group).survey()
	s.addRefusals(why)
	pending := schemas.Pending{Count: 1, Refusals: j.summary(why)}
	if j.claim(first.Group) {
		pending.Waiting = 1
		return pending
	}
	// A successor that needs both its predecessor's room and that of others claims the rest once its slot is empty.
	if old := j.residentOf(first.Replaces); j.mayEvict() && j.without(old, func() bool { return j.evictionOn(old.node) != nil }) {
		return makeRoom(first)
	}
	return pending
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
}

func (j *job) start(s *survey, start workload.Start) {
	n, why := s.draw()
	why.Policy, why.Seed, why.Notes = j.Policy.Version(), j.Seed, j.notes
	if reason := s.lastResort(n); reason != "" {
		why.Notes = append(slices.Clip(why.Notes), "no better node fits, although "+reason)
	}
	if n.offer == nil {
		why.Notes = append(slices.Clip(why.Notes), "its load was unknown, for want of a fresh offer")
	}
	placement := &schemas.Placement{Slot: start.Slot, Why: why}
	placement.HostPorts, _ = pickPorts(n, j.template, j.random.IntN)

	number := j.app.Revision.Number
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
}
