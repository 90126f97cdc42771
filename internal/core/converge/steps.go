package converge

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	// maxStarts bounds the starts under way. Stops and pulls do not count, as they may take long.
	maxStarts = 32
	// zombieGrace is how long a zombie gets to stop by itself.
	zombieGrace = 2 * time.Second
	zombieRetry = 5 * time.Second
	// earlyRetry leaves other tasks their turn to start.
	earlyRetry = 250 * time.Millisecond
)

// Start asks that a task's containers be made if need be, and that one of them be started.
type Start struct {
	Task      string
	Template  schemas.Template
	HostPorts []int
	Slot      int
	Address   netip.Addr
	// Part names a sidecar or an init container, or is empty for the main one.
	Part string
	// Made is set if the last listing had the main container.
	Made bool
	// First is set if it may be the first to run anything of a job. The Memory must be stored before it is taken.
	First bool
	// Images has one for each of the template's Containers, in their order.
	Images []Pull
	// By is the end of the task's lease, or zero if it needs none.
	By time.Time
}

// Steps is what to do now. They are answered, in this order, by Started, Removed, Pulled, LookedUp, Checked and VolumeRemoved.
type Steps struct {
	Starts  []Start
	Removes []Remove
	// Pulls has the Key of each Pull.
	Pulls   []string
	Lookups []Lookup
	Checks  []Check
	Drops   []schemas.VolumeID
	// Again is when a step that waits for its back-off is due, or zero.
	Again time.Time
}

// Next returns the steps that are due and not yet under way.
func (m *Machine) Next(now time.Time) Steps {
	var steps Steps
	if !m.known {
		return steps
	}
	var again soonest
	due := func(at time.Time) bool {
		if at.After(now) {
			again.offer(at)
		}
		return !at.After(now)
	}

	tasks := m.sortedTasks()
	var leaving []*task
	starting := 0
	for _, t := range tasks {
		if t.leaving() && !t.busy && !t.gone {
			m.retire(t, now)
		}
		switch {
		case t.leaving() && !m.cleared(t):
			leaving = append(leaving, t)
		case t.busy:
			starting++
		}
	}
	for _, t := range tasks {
		unleased := m.unleased(t, now)
		if unleased && !t.busy {
			m.suspend(t, now)
		} else if t.Leased && !t.leaving() {
			due(m.leases[t.id])
		}
		if t.running && !t.leaving() && !unleased {
			steps.Checks = append(steps.Checks, t.checks(due)...)
		}
		var step Remove
		var stop bool
		switch {
		case t.busy || t.gone:
		case t.leaving() || t.broken || unleased:
			// Containers that stay are stopped one by one, which takes a fresh list of them.
			if stop = t.container != "" && (!m.stays(t) || t.active() && !t.unsure) && due(t.retryAt); stop {
				step = m.removal(t, now)
			}
		case t.unsure:
		case t.running && t.unwell():
			step, stop = m.cull(t, now), due(t.retryAt)
		case t.needsImage || starting == maxStarts || !t.running && slices.ContainsFunc(leaving, t.contends):
		case t.container == "" && (m.awaitsDrop(t) || !m.pin(t.assignment.Template, &t.template, &steps, due)):
		default:
			if t.starting, t.busy = t.nextStart(due); t.busy {
				starting++
				t.first, t.Begun = t.template.Job && !t.Begun && !t.Made, t.template.Job
				steps.Starts = append(steps.Starts, Start{
					Task: t.id, Template: t.template, HostPorts: t.assignment.HostPorts, Slot: t.assignment.Slot, Address: t.Address,
					Part: t.starting, Made: t.container != "", First: t.first, Images: m.pullsOf(t.assignment.Template, &t.template), By: m.leases[t.id],
				})
			}
		}
		if stop {
			t.busy = true
			steps.Removes = append(steps.Removes, step)
		}
	}

	if m.command != nil {
		for _, id := range slices.Sorted(maps.Keys(m.strays)) {
			if s := m.strays[id]; !s.busy && slices.Contains(m.command.Zombies, id) && due(s.retryAt) {
				s.busy = true
				steps.Removes = append(steps.Removes, Remove{Container: id, Grace: zombieGrace})
			}
		}
	}
	m.nextPulls(tasks, &steps, due)
	steps.Drops = m.nextDrops(tasks, due)
	steps.Again = again.at
	return steps
}

// StartResult is how a Start went. With Error empty, it has been started, and Container is the main one.
type StartResult struct {
	Container string
	Error     string
	NoImage   bool
	// Unsure is set if the container may have been started in spite of Error.
	Unsure bool
	// Vanished is set if the container that was Made has gone.
	Vanished bool
	// Early is set if the node's network does not know of the task yet, which is no fault of the task's.
	Early     bool
	PortTaken *schemas.TakenPort
}

// Started takes the result of a Start.
func (m *Machine) Started(id string, result StartResult, now time.Time) {
	t := m.tasks[id]
	t.busy, t.touched = false, m.nextTick()
	if result.Error != "" && !result.Unsure {
		m.NotStarted(id)
	}
	sidecar := slices.IndexFunc(t.sidecars, func(u *unit) bool { return u.name == t.starting })
	switch {
	case result.Vanished:
		t.unsure = true
	case sidecar >= 0:
		m.sidecarStarted(t, t.sidecars[sidecar], result, now)
	case result.Error == "" && t.starting != "":
		t.container, t.unsure, t.failures = result.Container, true, 0
		m.initStarted(t, t.starting, now)
	case result.Error == "":
		t.container, t.held = result.Container, t.Address.IsValid()
		m.started(t, false, now)
		m.judge(t, now)
	case result.NoImage:
		// An image that is pulled and yet not found must not be pulled in a tight loop.
		t.needsImage, t.pulled, t.retryAt = true, nil, now.Add(time.Duration(min(t.failures, 1))*backOff(t.failures))
		t.failures++
		if t.status.State != schemas.TaskPulling {
			m.report(t, schemas.TaskPulling, now)
		}
	case result.Early:
		t.unsure, t.retryAt = true, now.Add(earlyRetry)
		m.block(t, schemas.ReasonStartFailed, result.Error, now)
	case result.PortTaken != nil:
		t.unsure = true
		m.taken = append(m.taken, takenFrom(*result.PortTaken, t))
		t.explain(schemas.ReasonPortTaken, result.Error, nil)
		m.report(t, schemas.TaskFailed, now)
	default:
		t.unsure = true
		t.failures++
		t.retryAt = now.Add(backOff(t.failures))
		m.block(t, schemas.ReasonStartFailed, result.Error, now)
	}
}

// NotStarted notes that a Start has surely started nothing. An agent that is stopping calls it in place of Started.
func (m *Machine) NotStarted(id string) {
	if t := m.tasks[id]; t.first {
		t.Begun = false
	}
}

// takenFrom widens a taken port to the rest of its block, whose other ports were not tried.
func takenFrom(port schemas.TakenPort, t *task) schemas.TakenPort {
	for _, span := range t.Ports {
		if span.Overlaps(port.Span()) && span.Last > port.Port {
			port.Count = span.Last - port.Port + 1
			break
		}
	}
	return port
}

func (m *Machine) block(t *task, reason, message string, now time.Time) {
	if t.status.State != schemas.TaskBlocked || t.status.Message != message {
		t.explain(reason, message, nil)
		m.report(t, schemas.TaskBlocked, now)
	}
}
