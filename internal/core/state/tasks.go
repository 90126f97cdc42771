package state

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// MaxEnded is how many ended tasks the fold remembers, over the whole fleet.
const MaxEnded = 1000

// Task is one replica of an app on one node. It holds its share of the node
// from its placement until its end, which for a stopping task is when the node
// confirms.
type Task struct {
	ID        string
	App       AppKey
	Node      *Node
	Revision  *Revision
	Placement *schemas.Placement
	// Placed is the record that placed the task, for Cause.
	Placed  uint64
	Cause   string
	Created time.Time
	Status  schemas.TaskStatus
	// Stamp is that of the report behind Status. Older reports say nothing new.
	Stamp schemas.Stamp
	// Troubled is since when the task has been blocked or crashing, or zero.
	Troubled time.Time
	// Fled is the node on which the task's predecessor kept failing, if that is why it was placed.
	Fled *schemas.NodeID
	// StopCause is set once the task is to stop, and StopFor is the app that preempted it.
	StopCause, StopFor string
	// Orphan is set if the task's app was deleted, even if another now has its name.
	Orphan bool
	Ended  time.Time
}

// Stopping reports whether the task has left its node's command.
func (t *Task) Stopping() bool { return t.StopCause != "" }

// Evicted reports whether the task was told to stop although its app still wants it.
func (t *Task) Evicted() bool {
	return t.StopCause == schemas.CauseTainted || t.StopCause == schemas.CausePreempted
}

// Serving reports whether the task is ready, as far as the centre can tell.
func (t *Task) Serving() bool {
	return t.Status.Ready && !t.Stopping() && t.Node.State != schemas.NodeLost
}

// Event starts an event about the task.
func (t *Task) Event(kind schemas.EventType, writer Writer) Event {
	return Event{Type: kind, EventData: schemas.EventData{
		Actor: string(writer), Tenant: t.App.Tenant, App: t.App.Name, Site: t.Node.ID.Site, Node: t.Node.ID.Host, Task: t.ID,
	}}
}

// State is what the task's node last said, unless the centre knows better.
func (t *Task) State() schemas.TaskState {
	switch {
	case !t.Ended.IsZero():
	case t.Node.State == schemas.NodeLost:
		return schemas.TaskLost
	case t.Stopping():
		return schemas.TaskStopping
	}
	return t.Status.State
}

// View is the task as users see it.
func (t *Task) View() schemas.Task {
	view := schemas.Task{
		ID: t.ID, Tenant: t.App.Tenant, App: t.App.Name, Revision: t.Revision.Number, Slot: t.Placement.Slot,
		Site: t.Node.ID.Site, Node: t.Node.ID.Host, State: t.State(), Ready: t.Serving(),
		RuntimeID: t.Status.RuntimeID, Restarts: t.Status.Restarts, Endpoints: map[string]string{},
		ExitCode: t.Status.ExitCode, Reason: t.Status.Reason, Message: t.Status.Message,
		Created: t.Created, Ended: t.Ended,
	}
	if !t.Ended.IsZero() {
		view.Ready = false
		return view
	}
	template := &t.Revision.Template
	if line := t.Node.Line(LinesOf(template)[0]); line >= 0 {
		view.Address = t.Node.Resource.Lines[line].Address
		for i, port := range template.Ports {
			view.Endpoints[port.Name] = net.JoinHostPort(cmp.Or(port.HostIP, view.Address), strconv.Itoa(t.Placement.HostPorts[i]))
		}
	}
	return view
}

// SortedTasks lists tasks by app and slot, and within a slot from the oldest.
func SortedTasks(tasks map[string]*Task) []*Task {
	return slices.SortedFunc(maps.Values(tasks), func(a, b *Task) int {
		return cmp.Or(a.App.Compare(b.App), cmp.Compare(a.Placement.Slot, b.Placement.Slot),
			cmp.Compare(a.Placed, b.Placed), cmp.Compare(a.ID, b.ID))
	})
}

func (s *State) placeTask(a *Applied) bool {
	e := a.Event
	app, node := s.decidedApp(e), s.LiveNode(e.NodeID())
	if app == nil || app.Deleted || node == nil || s.Tasks[e.Task] != nil ||
		e.Placement == nil || len(e.Placement.HostPorts) != len(app.Revision.Template.Ports) {
		return false
	}
	task := &Task{
		ID: e.Task, App: app.Key, Node: node, Revision: app.Revision, Placement: e.Placement,
		Placed: s.Seq, Cause: e.Reason, Created: a.Time, Status: schemas.TaskStatus{State: schemas.TaskAssigned},
	}
	if old := s.Tasks[e.Placement.Replaces]; old != nil && e.Reason == schemas.CauseUnfit {
		task.Fled = new(old.Node.ID)
	}
	s.Tasks[task.ID], app.Tasks[task.ID], node.Tasks[task.ID] = task, task, task
	delete(app.Vacated, e.Placement.Slot)
	node.Usage.Add(task.Revision, task.Placement.HostPorts)
	node.Revision = s.Seq
	s.touch(node)
	a.Task = task
	return true
}

func (s *State) stopTask(a *Applied) bool {
	task := s.Tasks[a.Event.Task]
	if task == nil || task.Stopping() || s.decidedApp(a.Event) == nil {
		return false
	}
	task.StopCause, task.StopFor, task.Node.Revision = a.Event.Reason, a.Event.For, s.Seq
	s.touch(task.Node)
	if task.Evicted() {
		s.vacate(task)
	}
	a.Task = task
	return true
}

func (s *State) setStatus(a *Applied) bool {
	task := s.Tasks[a.Event.Task]
	if task == nil {
		return false
	}
	task.Status, task.Stamp, a.Task = *a.Event.Status, a.Event.Stamp, task
	s.touch(task.Node)
	s.noteHealth(task, a.Time)
	if a.Event.Type == schemas.EventTaskEnded {
		s.endTask(task, a.Time)
	}
	return true
}

// noteHealth remembers where tasks fail, so that placement can avoid those nodes.
func (s *State) noteHealth(task *Task, at time.Time) {
	app, node := s.Apps[task.App], task.Node
	current := !task.Orphan && task.Revision.Hash == app.Revision.Hash
	switch state := task.Status.State; {
	case task.Status.Ready:
		task.Troubled, node.Faults = time.Time{}, 0
		if current {
			delete(app.Failed, node.ID)
		}
		if task.Fled != nil && s.Nodes[*task.Fled] != nil {
			fled := s.Nodes[*task.Fled]
			fled.Faults, fled.LastFault, task.Fled = fled.Faults+1, at, nil
			s.touch(fled)
		}
	case state == schemas.TaskBlocked || state == schemas.TaskCrashing:
		if task.Troubled.IsZero() {
			task.Troubled = at
		}
		if current {
			if app.Failed == nil {
				app.Failed = map[schemas.NodeID]time.Time{}
			}
			app.Failed[node.ID] = at
		}
	case state == schemas.TaskRunning:
		task.Troubled = time.Time{}
	}
}

func (s *State) vacate(task *Task) {
	if app := s.Apps[task.App]; !task.Orphan {
		if app.Vacated == nil {
			app.Vacated = map[int]*Task{}
		}
		app.Vacated[task.Placement.Slot] = task
	}
}

func (s *State) endTask(task *Task, at time.Time) {
	app, node := s.Apps[task.App], task.Node
	task.Ended = at
	delete(s.Tasks, task.ID)
	delete(app.Tasks, task.ID)
	delete(node.Tasks, task.ID)
	node.Usage.Remove(task.Revision, task.Placement.HostPorts)
	if !task.Stopping() {
		node.Revision = s.Seq
	}
	if !task.Stopping() || task.StopCause == schemas.CauseMakeRoom {
		s.vacate(task)
	}
	s.forgetIfDone(app)
	s.forgetIfRemoved(node)

	if len(s.Ended) == MaxEnded {
		s.Ended[0] = nil
		s.Ended = s.Ended[1:]
	}
	s.Ended = append(s.Ended, task)
}
