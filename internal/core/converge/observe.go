package converge

import (
	"fmt"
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
	t.unsure, t.container, t.broken = false, "", false
	if c != nil {
		t.container, t.broken = c.ID, c.Phase == Removing
	}
	switch {
	case t.leaving(), m.unleased(t, now):
	case c == nil || t.broken:
		if t.Made {
			t.Made, t.running, t.settled, t.exits, t.retryAt, t.status.RuntimeID = false, false, false, 0, now, ""
			t.explain(schemas.ReasonVanished, "its container was removed; making it again", nil)
			m.report(t, schemas.TaskMissing, now)
		}
	case c.Phase == Running && !t.running:
		// It was started by an earlier agent, or by a call that then failed.
		m.started(t, c.ID, t.Made && t.status.State == schemas.TaskStarting, now)
	case c.Phase == Running:
		if !t.settled && !listedAt.Before(t.settlesAt(m.settle)) {
			t.settled = true
			m.report(t, schemas.TaskRunning, now)
		}
	case c.Phase == Exited && (t.running || t.status.State == schemas.TaskStarting):
		m.exited(t, c, now)
	default:
		t.running = false
	}
}

func (m *Machine) started(t *task, container string, adopted bool, now time.Time) {
	if t.status.State == schemas.TaskBlocked || t.status.State == schemas.TaskMissing || t.status.State == schemas.TaskSuspended {
		t.explain("", "", nil)
	}
	t.container, t.status.RuntimeID, t.startedAt = container, container, now
	t.Made, t.running, t.needsImage, t.failures = true, true, false, 0
	t.settled = adopted || !t.settlesAt(m.settle).After(now)
	if !t.crashing() {
		m.report(t, schemas.TaskRunning, now)
	}
}

func (m *Machine) exited(t *task, c *Seen, now time.Time) {
	if now.Sub(t.startedAt) >= StableAfter {
		t.exits = 0
	}
	t.Made, t.running, t.settled, t.retryAt, t.status.RuntimeID = true, false, false, now, c.ID
	if t.exits > 0 {
		t.retryAt = now.Add(backOff(t.exits))
	}
	t.exits++
	t.Restarts++

	code := c.ExitCode
	reason, message := schemas.ReasonExited, fmt.Sprintf("exited with code %d", code)
	if c.OutOfMemory {
		reason, message = schemas.ReasonOutOfMemory, fmt.Sprintf("was killed at its memory limit, with code %d", code)
	}
	state := schemas.TaskRestarting
	if t.crashing() {
		state, message = schemas.TaskCrashing, message+", and keeps exiting; restarting with back-off"
	}
	t.explain(reason, message, &code)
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
		case t.running && !t.settled && !t.leaving():
			next.offer(t.settlesAt(m.settle))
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
