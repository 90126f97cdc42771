package converge

import (
	"maps"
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
)

// Start asks that a task's container be made if need be, and started.
type Start struct {
	Task      string
	Template  schemas.Template
	HostPorts []int
	// By is the end of the task's lease, or zero if it needs none.
	By time.Time
}

// Remove asks that a container be stopped and removed. Task is empty for a zombie.
type Remove struct {
	Task      string
	Container string
	Grace     time.Duration
}

// Steps is what to do now. Each is answered by Started, Removed or Pulled.
type Steps struct {
	Starts  []Start
	Removes []Remove
	Pulls   []string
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
		case t.leaving() && (t.busy || t.unsure || t.container != ""):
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
		switch {
		case t.busy || t.gone:
		case t.leaving() || t.broken || unleased:
			if t.container != "" && due(t.retryAt) {
				t.busy = true
				steps.Removes = append(steps.Removes, Remove{Task: t.id, Container: t.container, Grace: m.graceLeft(t, now)})
			}
		case t.running || t.needsImage || t.unsure || starting == maxStarts || slices.ContainsFunc(leaving, t.sharesPort):
		case due(t.retryAt):
			t.busy = true
			starting++
			steps.Starts = append(steps.Starts, Start{Task: t.id, Template: t.template, HostPorts: t.hostPorts, By: m.leases[t.id]})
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
	steps.Pulls = m.images.next(m.neededImages(), due)
	steps.Again = again.at
	return steps
}

// retire moves a task that has left the command towards being gone.
func (m *Machine) retire(t *task, now time.Time) {
	switch {
	case t.wanted:
	case t.container == "" && !t.unsure:
		t.gone, t.touched = true, m.nextTick()
		if !t.failed() {
			m.report(t, schemas.TaskStopped, now)
		}
	case t.status.State != schemas.TaskStopping && !t.failed():
		t.retryAt, t.failures = now, 0
		t.explain("", "", nil)
		m.report(t, schemas.TaskStopping, now)
	}
}

// StartResult is how a Start went. With Error empty, the container runs.
type StartResult struct {
	Container string
	Error     string
	NoImage   bool
	PortTaken *schemas.TakenPort
}

// Started takes the result of a Start.
func (m *Machine) Started(id string, result StartResult, now time.Time) {
	t := m.tasks[id]
	t.busy, t.touched = false, m.nextTick()
	switch {
	case result.Error == "":
		m.started(t, result.Container, false, now)
	case result.NoImage:
		// An image that is pulled and yet not found must not be pulled in a tight loop.
		t.needsImage, t.retryAt = true, now.Add(time.Duration(min(t.failures, 1))*backOff(t.failures))
		t.failures++
		if t.status.State != schemas.TaskPulling {
			m.report(t, schemas.TaskPulling, now)
		}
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

// Removed takes the result of a Remove. With ok false it is tried again.
func (m *Machine) Removed(step Remove, exitCode *int, ok bool, now time.Time) {
	if step.Task == "" {
		if s := m.strays[step.Container]; s != nil {
			s.busy, s.retryAt = false, now.Add(zombieRetry)
		}
		if ok {
			delete(m.strays, step.Container)
		}
		return
	}
	t := m.tasks[step.Task]
	t.busy, t.touched = false, m.nextTick()
	if !ok {
		t.failures++
		t.retryAt = now.Add(backOff(t.failures))
		return
	}
	t.container, t.running, t.broken = "", false, false
	if !t.wanted && !t.failed() {
		t.status.ExitCode = exitCode
	}
}
