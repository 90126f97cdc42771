package workload

import (
	"slices"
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
	if at.After(p.Now) && (p.Again.IsZero() || at.Before(p.Again)) {
		p.Again = at
	}
	return !at.After(p.Now)
}

// Why a task stays on a node that is drained.
const (
	StaysLocal  = "local"
	StaysVolume = "volume"
	StaysJob    = "job"
)

// Stays says why a task cannot be moved off its node, or is "".
func Stays(s *state.State, task *state.Task) string {
	return (&planner{World: World{State: s}, app: s.Apps[task.App]}).immovable(task)
}

func (p *planner) immovable(task *state.Task) string {
	switch {
	case task.Revision.Template.Pinned():
		return StaysVolume
	case p.app.Run != nil:
		return StaysJob
	case p.app.Spec.Replicas != nil:
		return ""
	case p.app.Spec.EveryNode:
		return StaysLocal
	}
	if p.hasRoom == nil {
		p.hasRoom = map[string]bool{}
		for id, node := range p.State.Nodes {
			p.hasRoom[id.Site] = p.hasRoom[id.Site] || !node.Draining() && !node.Removed
		}
	}
	if p.hasRoom[task.Node.ID.Site] {
		return ""
	}
	return StaysLocal
}

// drain offers a successor for a task on a node that is drained, and reports whether it has.
func (p *planner) drain(group Group, task *state.Task) bool {
	moves := task.Node.Draining() && task.Node.State == schemas.NodeReady && p.immovable(task) == ""
	if moves {
		p.Moves = append(p.Moves, Start{Group: group, Slot: task.Placement.Slot, Cause: schemas.CauseDrain, Replaces: task})
	}
	return moves
}

// evict stops a task that a NoExecute taint has caught up with, or that cannot leave a node that is being emptied.
func (p *planner) evict(task *state.Task) bool {
	if task.Node.Availability == schemas.Emptying && live(task) && p.immovable(task) != "" {
		p.Stops, p.evicting = append(p.Stops, Stop{Task: task, Cause: schemas.CauseEmptied}), true
		return true
	}
	if len(task.Node.Taints) == 0 || !live(task) {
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
	if task.Troubled.IsZero() || task.Node.State != schemas.NodeReady || p.app.Spec.EveryNode || task.Revision.Template.Pinned() {
		return
	}
	grace, unstartable := crashingGrace, false
	if task.Status.State == schemas.TaskBlocked {
		grace, unstartable = blockedGrace, task.Status.Reason == schemas.ReasonStartFailed
	}
	// A block of ports stays where it is for the rollback.
	unstartable = unstartable && (task.Cause != schemas.CauseUpdate || !slices.ContainsFunc(task.Revision.Template.Ports, func(p schemas.Port) bool { return p.Size() > 1 }))
	if (p.proven || unstartable && len(p.app.Failed) < maxUnproven) && p.due(task.Troubled.Add(grace)) {
		p.Retries = append(p.Retries, Start{Group: group, Slot: task.Placement.Slot, Cause: schemas.CauseUnfit, Replaces: task})
		p.due(p.Now.Add(blockedGrace)) // there may be no node for it yet
	}
}
