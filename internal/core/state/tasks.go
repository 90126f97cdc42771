package state

import (
	"cmp"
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
	ID        string             `json:"id,omitzero"`
	App       AppKey             `json:"app,omitzero"`
	Node      *Node              `json:"-"`
	Revision  *Revision          `json:"-"`
	Placement *schemas.Placement `json:"placement,omitzero"`
	// Placed is the record that placed the task, for Cause.
	Placed  uint64             `json:"placed,omitzero"`
	Cause   string             `json:"cause,omitzero"`
	Created time.Time          `json:"created,omitzero"`
	Status  schemas.TaskStatus `json:"status,omitzero"`
	// Stamp is that of the report behind Status. Older reports say nothing new.
	Stamp schemas.Stamp `json:"stamp,omitzero"`
	// Troubled is since when the task has been blocked or crashing, or zero.
	Troubled time.Time `json:"troubled,omitzero"`
	// ReadySince is when it last became ready, or zero if it never has. Unready is since when it has run without being so.
	Unready    time.Time `json:"unready,omitzero"`
	ReadySince time.Time `json:"readySince,omitzero"`
	Ahead      *Ahead    `json:"ahead,omitzero"`
	// Started is set once a task with ports has run, and so has found them free.
	Started bool `json:"started,omitzero"`
	// Keep is set if its output is to outlast it.
	Keep bool `json:"keep,omitzero"`
	// Fled is the node on which the task's predecessor kept failing, if that is why it was placed.
	Fled *schemas.NodeID `json:"fled,omitzero"`
	// StopCause is set once the task is to stop, and StopFor is the app that preempted it.
	StopCause string `json:"stopCause,omitzero"`
	StopFor   string `json:"stopFor,omitzero"`
	// Departure is set while a stopping task waits for gateways to be done with it.
	Departure *Departure `json:"departure,omitzero"`
	// Orphan is set if the task's app was deleted, even if another now has its name.
	Orphan bool `json:"orphan,omitzero"`
	// Overdue is set once its node has been lost for longer than its grace period.
	Overdue bool `json:"overdue,omitzero"`
	// LongestLease is the longest that it can have been given, as its site's timings may change.
	LongestLease time.Duration `json:"longestLease,omitzero"`
	Ended        time.Time     `json:"ended,omitzero"`
}

// Leased reports whether the task runs only under a lease.
func (t *Task) Leased() bool { return t.Revision.Template.Leased() }

// Lease is how long a task may run on one answer of the reconciler's, or 0 if it needs none.
func (s *State) Lease(task *Task) time.Duration {
	if !task.Leased() {
		return 0
	}
	return s.TimingsOf(task.Node.ID.Site).LostAfter() + task.Revision.Template.AwayGrace()
}

// Stopping reports whether the task has left traffic, and is to stop.
func (t *Task) Stopping() bool { return t.StopCause != "" }

// Evicted reports whether the task was told to stop although its app still wants it.
func (t *Task) Evicted() bool {
	return t.StopCause == schemas.CauseTainted || t.StopCause == schemas.CausePreempted || t.StopCause == schemas.CauseEmptied
}

func (t *Task) compareAge(other *Task) int {
	return cmp.Or(cmp.Compare(t.Placed, other.Placed), cmp.Compare(t.ID, other.ID))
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

// KeptBecause says why the task may not be replaced while its node is lost, or is "".
func (t *Task) KeptBecause() string {
	switch template := &t.Revision.Template; {
	case template.Pinned() && !t.Node.Removed:
		return "its node is lost; it stays there with its volume"
	case template.Leased():
		return "its node is lost; it is replaced once its lease has surely run out"
	case t.Node.Removed:
	case template.WhenDisconnected == schemas.DisconnectedKeep:
		return "its node is lost; it is kept there"
	case t.Node.Awaited:
		return "its node is lost, but its site is coming back"
	case template.AwayGraceSeconds > 0 && !t.Overdue:
		return "its node is lost; it is replaced after its grace period of " + template.AwayGrace().String()
	}
	return ""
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
	if t.Node.State == schemas.NodeLost {
		view.Message = cmp.Or(t.KeptBecause(), view.Message)
	}
	template := &t.Revision.Template
	if line := t.Node.Line(LinesOf(template)[0]); line >= 0 {
		public, own := t.Node.Resource.Lines[line].Address, t.ownAddress().IsValid()
		if view.Address = public; own {
			view.Address = t.Placement.Address
		}
		for i, port := range template.Ports {
			host, number := cmp.Or(port.HostIP, public), t.Placement.HostPorts[i]
			if port.Private && own {
				host, number = view.Address, cmp.Or(port.ContainerPort, number)
			} else if port.Private && t.Node.Resource.Runtime == "docker" {
				host = "127.0.0.1"
			}
			view.Endpoints[port.Name] = net.JoinHostPort(host, strconv.Itoa(number))
		}
	}
	return view
}

// SortedTasks lists tasks by app and slot, and within a slot from the oldest.
func SortedTasks(tasks map[string]*Task) []*Task {
	// The keys are copied, as most of a sort's time would go into fetching them.
	type keyed struct {
		app  AppKey
		slot int
		task *Task
	}
	keys := make([]keyed, 0, len(tasks))
	for _, task := range tasks {
		keys = append(keys, keyed{task.App, task.Placement.Slot, task})
	}
	slices.SortFunc(keys, func(a, b keyed) int {
		switch {
		case a.app != b.app:
			return a.app.Compare(b.app)
		case a.slot != b.slot:
			return a.slot - b.slot
		}
		return a.task.compareAge(b.task)
	})
	sorted := make([]*Task, len(keys))
	for i := range keys {
		sorted[i] = keys[i].task
	}
	return sorted
}

func (s *State) placeTask(a *Applied) bool {
	e := a.Event
	app, node := s.decidedApp(e), s.LiveNode(e.NodeID())
	if app == nil || app.Deleted || node == nil || s.Tasks[e.Task] != nil || e.Placement == nil || !s.mayHold(node, e.Placement.Address) {
		return false
	}
	// A site that an update has yet to reach gets the revision that it had.
	version := app.Numbered(cmp.Or(e.Revision, app.Revision.Number))
	if version == nil || len(e.Placement.HostPorts) != len(version.Revision.Template.Ports) {
		return false
	}
	task := &Task{
		ID: e.Task, App: app.Key, Node: node, Revision: version.Revision.At(node.ID.Site), Placement: e.Placement, Keep: app.Run != nil,
		Placed: s.Seq, Cause: e.Reason, Created: a.Time, Status: schemas.TaskStatus{State: schemas.TaskAssigned},
	}
	if !s.makeVolumes(task) {
		return false
	}
	if old := s.Tasks[e.Placement.Replaces]; old != nil && e.Reason == schemas.CauseUnfit {
		task.Fled = new(old.Node.ID)
	}
	s.addTask(app, task)
	s.holdAddress(task)
	delete(app.Vacated, e.Placement.Slot)
	task.LongestLease, node.Revision, s.Networks[node.ID.Site] = s.Lease(task), s.Seq, s.Seq
	s.touch(node)
	a.Task = task
	return true
}

func (s *State) addTask(app *App, task *Task) {
	s.Tasks[task.ID], app.Tasks[task.ID], task.Node.Tasks[task.ID] = task, task, task
	task.Node.Usage.Add(task.Revision, task.Placement.HostPorts)
	if task.Departure != nil {
		s.Departing[task.ID] = true
	}
}

func (s *State) markOverdue(a *Applied) bool {
	if a.Task = s.Tasks[a.Event.Task]; a.Task != nil {
		a.Task.Overdue = true
		s.touch(a.Task.Node)
	}
	return a.Task != nil
}

func (s *State) stopTask(a *Applied) bool {
	task := s.Tasks[a.Event.Task]
	if task == nil || task.Stopping() || s.decidedApp(a.Event) == nil {
		return false
	}
	if task.StopCause, task.StopFor = a.Event.Reason, cmp.Or(a.Event.StopFor, a.Event.For); !s.depart(task, a.Time) {
		task.Node.Revision = s.Seq
	}
	s.touch(task.Node)
	if task.Evicted() {
		s.vacate(task)
	}
	// A move that has failed would be tried again and again.
	if task.Cause == schemas.CauseRebalance && task.StopCause == schemas.CauseUnfit {
		s.setRebalancing(s.Apps[task.App], false)
	}
	a.Task = task
	return true
}

func (s *State) setStatus(a *Applied) bool {
	task := s.Tasks[a.Event.Task]
	if task == nil {
		return false
	}
	if a.Event.Status.Ready && !task.Status.Ready {
		task.ReadySince, task.Unready = a.Time, time.Time{}
	} else if a.Event.Status.State == schemas.TaskRunning && !a.Event.Status.Ready && task.Unready.IsZero() {
		task.Unready = a.Time
	}
	if !task.Started && a.Event.Status.State == schemas.TaskRunning && len(task.Placement.HostPorts) > 0 {
		task.Started, s.Networks[task.Node.ID.Site] = true, s.Seq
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
	current := app.Current(task)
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
	case state == schemas.TaskRunning, state == schemas.TaskSuspended:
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
	s.endDeparture(task)
	delete(s.Tasks, task.ID)
	delete(app.Tasks, task.ID)
	delete(node.Tasks, task.ID)
	node.Usage.Remove(task.Revision, task.Placement.HostPorts)
	s.freeAddress(task)
	s.Networks[node.ID.Site] = s.Seq
	if !task.Stopping() || task.Keep || task.Ahead != nil {
		node.Revision = s.Seq
	}
	if task.Keep && !node.Removed {
		node.keep(task)
		app.Kept = true
	}
	if app.Run.Owns(task) {
		app.Run.count(task)
	}
	if task.Status.State != schemas.TaskCompleted && (!task.Stopping() || task.StopCause == schemas.CauseMakeRoom) {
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
