package converge

import (
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// Phase is what a container is doing.
type Phase string

// The phases of a container.
const (
	Created  Phase = "created"
	Running  Phase = "running"
	Exited   Phase = "exited"
	Removing Phase = "removing"
)

// Seen is a container in a listing.
type Seen struct {
	ID   string
	Task string
	// Foreign is set if it claims to be Task but is not the container that starting Task would use.
	Foreign     bool
	Phase       Phase
	ExitCode    int
	OutOfMemory bool
	// Parts need not have the init containers once Phase is past Created.
	Parts []Part
	// Held is set if the task has a holder of its network. Unlinked is set if it must start again to have the right one.
	Held, Unlinked bool
}

// Listing marks the start of a listing, which takes time, during which steps may end.
type Listing struct {
	tick uint64
	at   time.Time
}

// BeginListing is called just before asking the runtime. One listing of containers runs at a time.
func (m *Machine) BeginListing(now time.Time) Listing { return Listing{tick: m.nextTick(), at: now} }

// Unknown says that the runtime did not answer.
func (m *Machine) Unknown() { m.known = false }

// Observe takes the containers that a listing found.
func (m *Machine) Observe(listing Listing, containers []Seen, now time.Time) {
	m.known, m.listed = true, listing.tick
	own := map[string]*Seen{}
	strays := map[string]*stray{}
	for i, c := range containers {
		if m.tasks[c.Task] != nil && !c.Foreign && own[c.Task] == nil {
			own[c.Task] = &containers[i]
			continue
		}
		s := m.strays[c.ID]
		if s == nil {
			s = &stray{}
		}
		s.Seen, strays[c.ID] = c, s
	}
	m.strays = strays

	for _, t := range m.sortedTasks() {
		switch {
		case t.busy || t.touched > listing.tick:
		case t.gone:
			delete(m.tasks, t.id)
		default:
			m.observeTask(t, own[t.id], listing.at, now)
		}
	}
}

func (m *Machine) observeTask(t *task, c *Seen, listedAt, now time.Time) {
	if c == nil {
		c = &Seen{}
	}
	t.unsure, t.container, t.phase, t.parts, t.broken = false, c.ID, c.Phase, c.Parts, c.Phase == Removing
	t.held = c.Held
	exit := Exit{Code: c.ExitCode, OutOfMemory: c.OutOfMemory}
	switch {
	case t.leaving():
	case c.Phase == Exited && t.template.Job:
		m.jobExited(t, exit, now)
	case m.unleased(t, now):
	case c.ID == "" || t.broken || t.Made && c.Phase == Created:
		m.vanished(t, now)
	case c.Phase == Running && !t.running:
		// It was started by an earlier agent, or by a call that then failed.
		adopted := t.Made && t.status.State == schemas.TaskStarting
		m.started(t, adopted, now)
		m.observeSidecars(t, adopted, listedAt, now)
		m.judge(t, now)
	case c.Phase == Running:
		t.settled = t.settled || !listedAt.Before(t.settlesAt(m.settle))
		m.observeSidecars(t, false, listedAt, now)
		m.judge(t, now)
	case c.Phase == Exited && (t.running || t.status.State == schemas.TaskStarting):
		reason, message := t.end(exit, now)
		t.Made = true
		t.explain(reason, message, &exit.Code)
		m.restarting(t, now)
	default:
		t.running = false
		m.observeInit(t, now)
	}
	if c.Unlinked && t.running && !t.leaving() && t.unhealthy == "" {
		t.unhealthy = "it had lost its network"
	}
}

func (m *Machine) vanished(t *task, now time.Time) {
	switch t.initRunning = ""; {
	case !t.Made && !t.Begun:
	case t.template.Job:
		t.explain(schemas.ReasonVanished, "its container was removed before it was seen to end", nil)
		m.finish(t, schemas.TaskFailed, now)
	default:
		t.Made, t.running, t.settled, t.exits, t.retryAt, t.status.RuntimeID = false, false, false, 0, now, ""
		t.explain(schemas.ReasonVanished, "its container was removed; making it again", nil)
		m.report(t, schemas.TaskMissing, now)
	}
}

// started notes that the main container runs. Its sidecars start afresh with it, or are found to run on.
func (m *Machine) started(t *task, adopted bool, now time.Time) {
	if state := t.status.State; state == schemas.TaskBlocked || state == schemas.TaskMissing || state == schemas.TaskSuspended || state == schemas.TaskStarting {
		t.explain("", "", nil)
	}
	t.Made, t.phase, t.status.RuntimeID, t.initRunning, t.needsImage, t.failures = true, Running, t.container, "", false, 0
	t.begin(m.settle, adopted, t.WasReady, now)
	for _, u := range t.sidecars {
		*u = unit{name: u.name, probes: u.probes, startedUp: adopted && u.startedUp}
	}
}

// restarting reports an exit that has been explained.
func (m *Machine) restarting(t *task, now time.Time) {
	t.Restarts++
	state := schemas.TaskRestarting
	if t.status.RuntimeID = t.container; t.crashing() {
		state = schemas.TaskCrashing
		t.status.Message += ", and keeps exiting; restarting with back-off"
	}
	m.report(t, state, now)
}

// NextListing is when a listing is next needed, or false if only a hint or the usual interval calls for one.
func (m *Machine) NextListing() (time.Time, bool) {
	var next soonest
	for _, t := range m.tasks {
		switch {
		case t.busy:
		case t.touched > m.listed:
			return time.Time{}, true
		case t.running && !t.leaving():
			for _, u := range t.units() {
				if u.running && !u.settled {
					next.offer(u.settlesAt(m.settle))
				}
			}
		}
	}
	return next.at, next.set
}

// soonest keeps the earliest of some times.
type soonest struct {
	at  time.Time
	set bool
}

func (s *soonest) offer(at time.Time) {
	if !s.set || at.Before(s.at) {
		s.at, s.set = at, true
	}
}
