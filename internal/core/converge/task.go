package converge

import (
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	// StableAfter is how long a task must run for its earlier exits to be forgotten.
	StableAfter = 10 * time.Second
	// crashingAfter exits in a row make a crash loop.
	crashingAfter = 3
	firstDelay    = 250 * time.Millisecond
	maxDelay      = time.Minute
)

// backOff is the wait after a number of failures in a row.
func backOff(failures int) time.Duration {
	return min(firstDelay<<min(max(failures-1, 0), 10), maxDelay)
}

type task struct {
	TaskMemory
	id        string
	template  schemas.Template
	hostPorts []int
	status    schemas.TaskStatus
	// wanted tasks are in the command. A gone one has been removed, and is
	// remembered until no listing that may show its container is under way.
	wanted, gone bool

	container string
	// running is set from the time that the container is known to run until it is known not to.
	running   bool
	startedAt time.Time
	settled   bool
	// broken is set while a container that cannot be started is in the way.
	broken bool
	// unsure is set while a container may exist that no listing has shown yet.
	unsure     bool
	needsImage bool

	// busy is set during a step. Listings begun before tick touched are out of date for this task.
	busy    bool
	touched uint64
	// exits counts the exits since the task was last stable, and failures the steps that failed in a row.
	exits, failures int
	retryAt         time.Time
}

func newTask(id string, memory TaskMemory) *task {
	return &task{TaskMemory: memory, id: id, status: schemas.TaskStatus{State: schemas.TaskStarting, Restarts: memory.Restarts}}
}

func (t *task) assign(template schemas.Template, hostPorts []int) {
	t.wanted, t.template, t.hostPorts, t.GraceSeconds = true, template, hostPorts, template.StopGraceSeconds
	t.Ports, t.Leased = nil, template.Leased()
	for i, port := range template.Ports {
		t.Ports = append(t.Ports, port.Span(hostPorts[i]))
	}
}

// failed reports whether the task has ended here, and only waits to leave the command.
func (t *task) failed() bool { return t.status.State == schemas.TaskFailed }

// leaving reports whether the task's container is to go.
func (t *task) leaving() bool { return !t.wanted || t.failed() }

func (t *task) crashing() bool { return t.exits >= crashingAfter }

// settlesAt is when a running task counts as ready if it is still seen to run.
func (t *task) settlesAt(settle time.Duration) time.Time {
	if t.crashing() {
		settle = StableAfter
	}
	return t.startedAt.Add(settle)
}

func (t *task) sharesPort(other *task) bool {
	return slices.ContainsFunc(t.Ports, func(span schemas.PortSpan) bool { return slices.ContainsFunc(other.Ports, span.Overlaps) })
}

func (t *task) explain(reason, message string, exitCode *int) {
	t.status.Reason, t.status.Message, t.status.ExitCode = reason, message, exitCode
}
