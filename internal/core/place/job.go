package place

import (
	"context"
	"fmt"

	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// job is the work on one app in one pass.
type job struct {
	filter
	app   *state.App
	pools map[workload.Group]*pool
	// replicas counts the app's tasks by node, and by site under the site's group.
	replicas map[workload.Group]int
}

func newJob(p *pass, app *state.App) *job {
	j := &job{filter: newFilter(p, app.Revision), app: app}
	if p.policySlow && policyTimedOut(app) {
		j.failed = policy.ErrTimeout
	} else if p.policySlow {
		j.failed = errSlowElsewhere
	}
	return j
}

// reach finds the groups that want replicas: those with a node that the app's
// selectors and the policy allow. A policy never takes away a group where the
// app already runs, and one that fails leaves replicas pending. The refusals say
// why no group does, if none does and the app wants any.
func (j *job) reach(ctx context.Context) (map[workload.Group]workload.Reach, []schemas.Refusal) {
	if j.app.Deleted || j.app.Spec.Replicas != nil {
		return map[workload.Group]workload.Reach{{}: workload.Included}, nil
	}
	reach, excluded := map[workload.Group]workload.Reach{}, refusals{}
	running := map[workload.Group]bool{}
	for _, task := range j.app.Tasks {
		if !task.Orphan && (!task.Stopping() || task.StopCause == schemas.CauseMakeRoom) {
			running[workload.GroupOf(j.app, task.Node.ID)] = true
		}
	}
	for _, task := range j.app.Vacated {
		running[workload.GroupOf(j.app, task.Node.ID)] = true
	}
	wanted := j.app.Spec.EveryNode || *j.app.Spec.PerSite > 0
	for _, n := range j.pass.nodesIn(workload.Group{}) {
		group := workload.GroupOf(j.app, n.ID)
		if reach[group] == workload.Included {
			continue
		}
		refusal := j.selectors(n)
		if refusal == "" && n.State == schemas.NodeLost {
			reach[group], refusal = workload.Away, j.ability(n)
		}
		if refusal == "" && !running[group] {
			if verdict, err := j.evaluate(ctx, n); err == nil {
				refusal = denial(verdict)
			}
		}
		if refusal != "" {
			excluded.add(n, refusal)
			continue
		}
		reach[group], wanted = workload.Included, false
	}
	if !wanted {
		return reach, nil
	}
	return reach, excluded.summary()
}

// startAll places what fits, and returns what does not.
func (j *job) startAll(ctx context.Context, starts []workload.Start) schemas.Pending {
	var pending schemas.Pending
	why, told := refusals{}, map[*pool]bool{}
	for _, start := range starts {
		if pool := j.pool(ctx, start.Group); !j.start(ctx, pool, start) {
			pending.Count++
			if !told[pool] {
				why.merge(pool.refused)
				told[pool] = true
			}
		}
	}
	if pending.Count > 0 {
		pending.Refusals = why.summary()
	}
	return pending
}

// updateOne takes one step of an update: it starts a successor beside the task
// that it replaces or, where only one of the two fits, stops that task first.
func (j *job) updateOne(ctx context.Context, updates []workload.Start) schemas.Pending {
	for _, update := range updates {
		pool, old := j.pool(ctx, update.Group), update.Replaces
		if len(pool.candidates) > 0 {
			pool.count(old.Node.ID, -1)
			j.start(ctx, pool, update)
			return schemas.Pending{}
		}
		for _, n := range j.pass.nodesIn(old.Node.ID) {
			if workload.GroupOf(j.app, n.ID) != update.Group {
				continue
			}
			if _, refusal := j.judge(ctx, n.without(old)); refusal == "" {
				j.pass.stop(j.app, workload.Stop{Task: old, Cause: schemas.CauseMakeRoom})
				return schemas.Pending{}
			}
		}
	}
	return schemas.Pending{Count: 1, Refusals: j.pool(ctx, updates[0].Group).refused.summary()}
}

func (j *job) start(ctx context.Context, pool *pool, start workload.Start) bool {
	if len(pool.candidates) == 0 {
		return false
	}
	p := j.pass
	i, why := pool.draw(p.random)
	n := pool.candidates[i].node
	why.Policy, why.Seed = p.Policy.Version(), p.Seed
	placement := &schemas.Placement{Slot: start.Slot, Why: why}
	placement.HostPorts, _ = pickPorts(n, j.template, p.random.IntN)

	message := fmt.Sprintf("replica %d of revision %d", start.Slot, j.revision.Number)
	if start.Replaces != nil {
		placement.Replaces = start.Replaces.ID
		message += fmt.Sprintf(", in place of %s on %s (%s)", start.Replaces.ID, start.Replaces.Node.ID, start.Cause)
	}
	p.emit(j.app, schemas.EventTaskPlaced, schemas.EventData{
		Site: n.ID.Site, Node: n.ID.Host, Task: p.taskID(j.app.Key.Name),
		Reason: start.Cause, Message: message, Revision: j.revision.Number, Placement: placement,
	})

	n.take(j.revision, placement.HostPorts)
	verdict, refusal := j.judge(ctx, n)
	pool.took(i, verdict, refusal)
	return true
}

// pool judges a group's nodes, once for all the replicas that start there.
func (j *job) pool(ctx context.Context, group workload.Group) *pool {
	if known := j.pools[group]; known != nil {
		return known
	}
	if j.pools == nil {
		j.pools, j.replicas = map[workload.Group]*pool{}, map[workload.Group]int{}
		for _, task := range j.app.Tasks {
			if !task.Stopping() && !task.Orphan && task.Node.State != schemas.NodeLost {
				j.replicas[task.Node.ID]++
				j.replicas[workload.Group{Site: task.Node.ID.Site}]++
			}
		}
	}
	nodes := j.pass.nodesIn(group)
	pool := &pool{nodes: len(nodes), refused: refusals{}, inSite: map[string]*int{}}
	for _, n := range nodes {
		verdict, refusal := j.judge(ctx, n)
		if refusal != "" {
			pool.refused.add(n, refusal)
			continue
		}
		pool.add(n, verdict, j.replicas[n.ID], j.replicas[workload.Group{Site: n.ID.Site}])
	}
	j.pools[group] = pool
	return pool
}
