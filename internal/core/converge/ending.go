package converge

import (
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// Remove asks that a task's containers be stopped and, unless Keep is set, removed. Task is empty for a zombie.
type Remove struct {
	Task      string
	Container string
	// Grace is for all of them together.
	Grace time.Duration
	Keep  bool
	// Release is set with Keep if none of them will run again, so that the task's holder goes.
	Release bool
	// Main is stopped first, if it is set, and then Parts. With Keep, no other is.
	Main  *Halt
	Parts []Halt
}

// Halt is a running container that is to stop.
type Halt struct {
	Container string
	PreStop   *Action
}

// finish ends a job, for good.
func (m *Machine) finish(t *task, state schemas.TaskState, now time.Time) {
	t.running, t.retryAt, t.status.RuntimeID = false, now, t.container
	m.report(t, state, now)
	t.Outcome = new(t.status)
}

func (m *Machine) jobExited(t *task, exit Exit, now time.Time) {
	reason, message := t.end(exit, now)
	if exit.Code == 0 && reason != schemas.ReasonUnhealthy {
		t.explain("", "", &exit.Code)
		m.finish(t, schemas.TaskCompleted, now)
		return
	}
	t.explain(reason, message, &exit.Code)
	m.finish(t, schemas.TaskFailed, now)
}

// stays reports whether the containers of a task that is leaving are only to be stopped.
// Even a stopped one would be in the way of deleting its volume.
func (m *Machine) stays(t *task) bool {
	return (t.kept || t.wanted && t.Outcome != nil) && !t.broken && !m.awaitsDrop(t)
}

// cleared reports whether nothing more is to be done about the containers of a task that is leaving.
func (m *Machine) cleared(t *task) bool {
	return !t.busy && !t.unsure && (t.container == "" || m.stays(t) && !t.active())
}

// retire moves a task that has left the command towards being parked or gone.
func (m *Machine) retire(t *task, now time.Time) {
	told := t.ended() || t.Parked
	switch {
	case t.wanted:
	case m.cleared(t):
		if t.Parked, t.running = t.kept, false; !t.kept {
			t.gone, t.touched = true, m.nextTick()
		}
		if !told {
			m.report(t, schemas.TaskStopped, now)
		}
	case t.status.State != schemas.TaskStopping && !told:
		t.retryAt, t.failures = now, 0
		t.explain("", "", nil)
		m.report(t, schemas.TaskStopping, now)
	}
}

func (t *task) halt(name, container string) Halt {
	if hook, ok := t.PreStop[name]; ok {
		return Halt{Container: container, PreStop: &hook}
	}
	return Halt{Container: container}
}

// removal is the step for all of a task's containers.
func (m *Machine) removal(t *task, now time.Time) Remove {
	step := Remove{Task: t.id, Container: t.container, Grace: m.graceLeft(t, now), Keep: m.stays(t)}
	if step.Release = step.Keep && t.held; t.broken {
		step.Grace = min(step.Grace, zombieGrace) // what is left only holds up a new container
	}
	if t.phase == Running {
		step.Main = new(t.halt("", t.container))
	}
	for _, p := range t.parts {
		if p.Phase == Running {
			step.Parts = append(step.Parts, t.halt(p.Name, p.ID))
		}
	}
	return step
}

// unwell reports whether a container has failed a probe for which it must be stopped.
func (t *task) unwell() bool {
	return t.unhealthy != "" || slices.ContainsFunc(t.sidecars, func(u *unit) bool { return u.unhealthy != "" })
}

// cull is the step for those.
func (m *Machine) cull(t *task, now time.Time) Remove {
	step := Remove{Task: t.id, Container: t.container, Grace: m.graceLeft(t, now), Keep: true}
	if t.unhealthy != "" {
		step.Main = new(t.halt("", t.container))
	}
	for _, u := range t.sidecars {
		if u.unhealthy != "" {
			step.Parts = append(step.Parts, t.halt(u.name, u.container))
		}
	}
	return step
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
	// A runtime cannot find the parts of a container that someone else has just removed.
	if t.unsure = step.Keep || len(t.parts) > 0 || t.held && exitCode == nil; !step.Keep {
		t.container, t.phase, t.parts, t.running, t.broken, t.held, t.initRunning = "", "", nil, false, false, false, ""
	}
	if !t.wanted && !t.ended() && exitCode != nil {
		t.status.ExitCode = exitCode
	}
}
