package state

import (
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// Run is a job's latest.
type Run struct {
	schemas.Run
	// Seq is the record that began it. Tasks that were placed before are not its own.
	Seq uint64 `json:"seq,omitzero"`
	// Done has the node on which each slot completed.
	Done map[int]schemas.NodeID `json:"done,omitzero"`
	// Due is set if another is to begin, whatever the schedule says. That counts from Checked.
	Due     bool      `json:"due,omitzero"`
	Checked time.Time `json:"checked,omitzero"`
	// Resumed is when its tasks were last let go on.
	Resumed time.Time `json:"resumed,omitzero"`
}

// Owns reports whether a task is one of the run's, and that is active. The run may be nil.
func (r *Run) Owns(task *Task) bool {
	return r != nil && r.State == schemas.RunActive && !task.Orphan && task.Placed > r.Seq
}

func (r *Run) clone() *Run {
	if r == nil {
		return nil
	}
	clone := *r
	clone.Done = maps.Clone(r.Done)
	return &clone
}

// followJob keeps an app's run in step with a change that is about to be made to it.
func followJob(app *App, change *ObjectChange, at time.Time) {
	job := change.spec.Job
	if job == nil {
		app.Run = nil
		return
	}
	if app.Run == nil {
		app.Run = &Run{Run: schemas.Run{State: schemas.RunWaiting}, Due: job.Schedule == "", Checked: at}
		return
	}
	if old := app.Spec.Job; old.Schedule != job.Schedule || old.TimeZone != job.TimeZone || old.Suspend != job.Suspend {
		app.Run.Checked, app.Run.Due = at, app.Run.Due && job.Schedule == ""
		if old.Suspend && old.Schedule == "" {
			app.Run.Resumed = at
		}
	}
	if job.Schedule == "" && (app.Run.Number == 0 || !app.Revision.Same(change.revision)) || app.Revision.Template.Restarted < change.revision.Template.Restarted {
		app.Run.Due = true
	}
}

func (s *State) applyRun(app *App, a *Applied) bool {
	switch run := app.Run; {
	case run == nil:
		return false
	case a.Event.Type == schemas.EventJobStarted:
		*run = Run{Run: schemas.Run{Number: run.Number + 1, State: schemas.RunActive, Started: a.Time}, Seq: s.Seq, Checked: a.Time}
	case a.Event.Type == schemas.EventJobSucceeded:
		run.State, run.Ended, run.Message = schemas.RunSucceeded, a.Time, a.Event.Message
	default:
		run.State, run.Ended, run.Message = schemas.RunFailed, a.Time, a.Event.Message
	}
	app.Vacated = nil
	return true
}

// count notes how a task of the run has ended.
func (r *Run) count(task *Task) {
	switch status := task.Status; {
	case status.State == schemas.TaskCompleted:
		if r.Done == nil {
			r.Done = map[int]schemas.NodeID{}
		}
		r.Done[task.Placement.Slot] = task.Node.ID
		r.Succeeded = len(r.Done)
	case status.State == schemas.TaskFailed && status.Reason != schemas.ReasonPortTaken && !task.Stopping():
		r.Failed, r.Message = r.Failed+1, task.ID+" "+status.Message
	}
}

// A node keeps the output of so many ended tasks of one app, and of all.
const (
	keptOfApp = 3
	keptOfAll = 100
)

// keep has a node hold on to the container of a task that has ended, in place of the oldest if it has many.
func (n *Node) keep(task *Task) {
	if n.Kept == nil {
		n.Kept = map[string]*Task{}
	}
	n.Kept[task.ID] = task
	own, all := 0, 0
	for _, other := range slices.SortedFunc(maps.Values(n.Kept), func(a, b *Task) int { return b.compareAge(a) }) {
		if other.App == task.App {
			own++
		}
		if all++; other.App == task.App && own > keptOfApp || all > keptOfAll {
			delete(n.Kept, other.ID)
		}
	}
}

// release lets go of what nodes keep of an app.
func (s *State) release(a *Applied, app *App) {
	if !app.Kept {
		return
	}
	app.Kept = false
	for _, node := range s.Nodes {
		s.releaseOn(a, node, func(task *Task) bool { return task.App == app.Key })
	}
}

func (s *State) releaseOn(a *Applied, node *Node, goes func(*Task) bool) {
	for id, task := range node.Kept {
		if goes(task) {
			delete(node.Kept, id)
			s.command(a, node)
		}
	}
}
