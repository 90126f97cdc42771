package workload

import (
	"time"

	"github.com/skerry-edge/skerry/internal/core/match"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// A task is tried elsewhere once it has been blocked, or crashing, for so long.
	// One that has recovered still counts as crashing until it has stayed up for ten seconds.
	blockedGrace  = 5 * time.Second
	crashingGrace = 15 * time.Second
	// maxUnproven bounds the nodes on which a revision that runs nowhere is tried.
	maxUnproven = 3
)

// due reports whether a time has come, and otherwise asks for another plan then.
func (p *planner) due(at time.Time) bool {
	if at.After(p.now) && (p.Again.IsZero() || at.Before(p.Again)) {
		p.Again = at
	}
	return !at.After(p.now)
}

// evict stops a task that a NoExecute taint has caught up with.
func (p *planner) evict(task *state.Task) bool {
	if len(task.Node.Taints) == 0 || task.Stopping() || lost(task) {
		return false
	}
	taint, at := match.Evicting(task.Revision.Template.Tolerations, task.Node.Taints, task.Created)
	if taint == nil || !p.due(at) {
		return false
	}
	p.Stops, p.evicting = append(p.Stops, Stop{Task: task, Cause: schemas.CauseTainted, Taint: taint}), true
	return true
}

// retry offers a successor for a task that keeps failing, if its node may be to blame. A crash
// or a failed pull is usually the app's own fault, so that takes a task that works elsewhere.
func (p *planner) retry(group Group, task *state.Task) {
	if task.Troubled.IsZero() || task.Node.State != schemas.NodeReady || p.app.Spec.EveryNode {
		return
	}
	grace, unstartable := crashingGrace, false
	if task.Status.State == schemas.TaskBlocked {
		grace, unstartable = blockedGrace, task.Status.Reason == schemas.ReasonStartFailed
	}
	if (p.proven || unstartable && len(p.app.Failed) < maxUnproven) && p.due(task.Troubled.Add(grace)) {
		p.Retries = append(p.Retries, Start{Group: group, Slot: task.Placement.Slot, Cause: schemas.CauseUnfit, Replaces: task})
		p.due(p.now.Add(blockedGrace)) // there may be no node for it yet
	}
}
