package workload

import (
	"cmp"
	"fmt"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

// RunStep begins or ends a job's run. A plan that has one has nothing else.
type RunStep struct {
	Type    schemas.EventType
	Message string
}

// NextRun is when a job's schedule is next due, or zero. A time that was missed still counts, within the job's starting deadline.
func NextRun(app *state.App, now time.Time) time.Time {
	job := app.Spec.Job
	if job.Schedule == "" || job.Suspend {
		return time.Time{}
	}
	next, err := kinds.Schedule(job)
	if err != nil {
		return time.Time{}
	}
	after := app.Run.Checked
	if job.StartingDeadlineSeconds > 0 {
		after = latest(after, now.Add(-time.Duration(job.StartingDeadlineSeconds)*time.Second))
	}
	return next(after)
}

// reportGrace lets nodes say what has ended while the centre was away.
const reportGrace = 10 * time.Second

// suspended reports whether a job's tasks are to wait. With a schedule, only its further runs do.
func (p *planner) suspended() bool { return p.app.Spec.Job.Suspend && p.app.Spec.Job.Schedule == "" }

// stepRun finds whether a run is to begin, or has failed.
func (p *planner) stepRun() *RunStep {
	run, job := p.app.Run, p.app.Spec.Job
	active := run.State == schemas.RunActive
	limit, deadline := schemas.DefaultBackoffLimit, time.Duration(job.ActiveDeadlineSeconds)*time.Second
	if job.BackoffLimit != nil {
		limit = *job.BackoffLimit
	}
	switch next := NextRun(p.app, p.Now); {
	case run.Due && !p.suspended():
		return &RunStep{schemas.EventJobStarted, fmt.Sprintf("run %d", run.Number+1)}
	case !next.IsZero() && (!active || job.ConcurrencyPolicy == schemas.ConcurrencyReplace) && p.due(next):
		return &RunStep{schemas.EventJobStarted, fmt.Sprintf("run %d, due at %s", run.Number+1, next.UTC().Format(time.RFC3339))}
	case active && run.Failed > limit:
		return &RunStep{schemas.EventJobFailed, fmt.Sprintf("%s failed; the last, %s", units.Count(run.Failed, "task"), run.Message)}
	case active && deadline > 0 && !p.suspended() && p.due(latest(latest(run.Started, run.Resumed).Add(deadline), p.Awake.Add(reportGrace))):
		return &RunStep{schemas.EventJobFailed, "it did not end within its deadline of " + deadline.String()}
	}
	return nil
}

// left is how many tasks a job still needs to complete in a group.
func (p *planner) left(group Group) int {
	run := p.app.Run
	if run.State != schemas.RunActive {
		return 0
	}
	if p.done == nil {
		p.done = map[Group]int{}
		for _, node := range run.Done {
			p.done[GroupOf(p.app, node)]++
		}
	}
	return max(cmp.Or(p.app.Spec.Job.Completions, p.app.Wants(group.Site))-p.done[group], 0)
}

// endRun finds whether a run has succeeded. It does not wait for the sites and nodes that are lost.
func (p *planner) endRun() *RunStep {
	if p.app.Run.State != schemas.RunActive || p.app.Run.Succeeded == 0 {
		return nil
	}
	away := 0
	for group, r := range p.reach {
		if r == Included && p.left(group) > 0 {
			return nil
		}
		away += count(r == Away && p.left(group) > 0)
	}
	message := units.Count(p.app.Run.Succeeded, "task") + " completed"
	if away > 0 {
		message += fmt.Sprintf("; %d of its sites or nodes were lost, and are left out", away)
	}
	return &RunStep{schemas.EventJobSucceeded, message}
}

func (p *planner) completed(slot int) bool {
	if p.app.Run == nil {
		return false
	}
	_, done := p.app.Run.Done[slot]
	return done
}

// backedOff reports whether a job has waited for long enough to try a failed task again.
func (p *planner) backedOff(ended *state.Task) bool {
	run := p.app.Run
	return run == nil || run.Failed == 0 || ended.Status.State != schemas.TaskFailed || p.due(ended.Ended.Add(time.Second<<min(run.Failed-1, 6)))
}
