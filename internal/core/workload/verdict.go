package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// usualDeadline is how long a task may run without being ready, beside what its probes allow.
	usualDeadline = time.Minute
	// unprovenGrace is how long a revision that works nowhere may fail to be pulled or started.
	unprovenGrace = 10 * time.Second
)

// deadline is how long a task of a template may take.
func (p *planner) deadline(template *schemas.Template) time.Duration {
	if own := p.app.Spec.ProgressDeadlineSeconds; own > 0 {
		return time.Duration(own) * time.Second
	}
	seconds := 0
	for _, c := range template.Containers() {
		allowed := 0
		for _, probe := range []*schemas.Probe{c.Startup, c.Readiness} {
			if probe == nil {
				continue
			}
			tries := max(probe.SuccessThreshold-1, 0)
			if probe == c.Startup {
				tries = cmp.Or(probe.FailureThreshold, schemas.DefaultProbeFailureThreshold)
			}
			allowed += probe.InitialDelaySeconds + tries*cmp.Or(probe.PeriodSeconds, schemas.DefaultProbePeriodSeconds)
		}
		seconds = max(seconds, allowed)
	}
	return usualDeadline + time.Duration(seconds)*time.Second
}

// past reports whether something that began at a time has lasted so long. Time during which its node could not be heard does not count.
func (p *planner) past(since time.Time, node *state.Node, wait time.Duration) bool {
	return p.due(latest(since, node.Since, p.app.Rollout.Began, p.Awake).Add(wait))
}

// late reports whether a task has been on its way to being ready for too long. Unless the app sets the deadline, its pull and init containers do not count.
func (p *planner) late(task *state.Task) bool {
	since := cmp.Or(task.Unready, task.Troubled)
	if p.app.Spec.ProgressDeadlineSeconds > 0 && task.ReadySince.IsZero() {
		since = task.Created
	}
	return !task.Status.Ready && !since.IsZero() && p.past(since, task.Node, p.deadline(&task.Revision.Template))
}

// judge finds whether the app's revision has failed, or its rollout is over.
func (p *planner) judge(tasks []*state.Task) {
	r := &p.app.Rollout
	watched := r.Active() || !r.Ended.IsZero() && p.Now.Before(r.Ended.Add(state.Probation))
	if watched && r.Stable != 0 && r.Stable != p.app.Revision.Number && !r.Insisted && !p.frozen() {
		if p.Failure = p.failure(tasks); p.Failure != nil {
			p.Failure.Revision = p.app.Revision.Number
			return
		}
	}
	if !r.Active() || p.frozen() {
		return
	}
	var outdated, fresh int
	for _, s := range p.sites {
		if s.reachable+s.busy > 0 {
			return
		}
		outdated, fresh = outdated+s.outdated, fresh+s.fresh
	}
	p.RolledOut = fresh > 0 || outdated == 0
}

func (p *planner) failure(tasks []*state.Task) *schemas.Failure {
	fresh := slices.DeleteFunc(slices.Clone(tasks), func(t *state.Task) bool { return t.Stopping() || t.Node.State != schemas.NodeReady || !p.fresh(t) })
	proven, crashing := map[string]bool{}, 0
	for _, task := range fresh {
		proven[task.Revision.Hash] = proven[task.Revision.Hash] || task.Serving() && task.Status.Restarts == 0
		crashing += count(task.Status.State == schemas.TaskCrashing)
	}
	active := p.app.Rollout.Active()
	for _, task := range fresh {
		status, alone := task.Status, !proven[task.Revision.Hash]
		blame := func(what string) *schemas.Failure {
			return &schemas.Failure{Task: task.ID, Message: fmt.Sprintf("%s on %s %s", task.ID, task.Node.ID, what)}
		}
		switch {
		case status.State == schemas.TaskCrashing && (2*crashing > len(fresh) || active && alone):
			return blame(strings.TrimSuffix(status.Message, "; restarting with back-off"))
		case !active, status.Reason == schemas.ReasonPullFailed && !alone:
		case status.State == schemas.TaskBlocked && alone && p.past(task.Troubled, task.Node, unprovenGrace):
			return blame("cannot start: " + status.Message)
		case p.late(task):
			return blame(fmt.Sprintf("was not ready within %s: %s", p.deadline(&task.Revision.Template), cmp.Or(status.Message, "it is "+string(status.State))))
		}
	}
	if !active {
		return nil
	}
	return cmp.Or(p.unpullable(tasks), p.unplaceable(tasks), p.stalled())
}

// unpullable finds a template whose images no node has got, of all that have tried.
func (p *planner) unpullable(tasks []*state.Task) *schemas.Failure {
	hope := map[string]bool{}
	var failed []*state.Task
	for _, task := range tasks {
		hash := p.app.Revision.At(task.Node.ID.Site).Hash
		switch ready := task.Node.State == schemas.NodeReady; {
		case p.app.Current(task), task.Ahead != nil && task.Ahead.Done, ready && pulling(task):
			hope[hash] = true
		case ready && task.Ahead != nil && !task.Stopping():
			failed = append(failed, task)
		}
	}
	for _, task := range failed {
		if !hope[p.app.Revision.At(task.Node.ID.Site).Hash] && p.past(task.Ahead.Since, task.Node, unprovenGrace) {
			return &schemas.Failure{Message: fmt.Sprintf("%s cannot pull its image: %s", task.Node.ID, task.Ahead.Error)}
		}
	}
	return nil
}

// unplaceable finds a slot that the update has emptied, and cannot fill.
func (p *planner) unplaceable(tasks []*state.Task) *schemas.Failure {
	for _, task := range p.emptied(tasks) {
		if refusals := p.app.Pending.Refusals; len(refusals) > 0 && p.past(task.Ended, p.State.Nodes[task.Node.ID], p.deadline(&p.app.Revision.Template)) {
			return &schemas.Failure{Message: fmt.Sprintf("replica %d fits nowhere: %s", task.Placement.Slot, refusals[0])}
		}
	}
	return nil
}
