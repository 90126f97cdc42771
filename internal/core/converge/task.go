package converge

import (
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

type task struct {
	TaskMemory
	// unit is the main container. Its retryAt is also that of the task's other steps.
	unit
	sidecars   []*unit
	id         string
	assignment schemas.Assignment
	template   schemas.Template
	status     schemas.TaskStatus
	// wanted tasks are in the command, and kept ones in its Keep. A gone one has been
	// removed, and is remembered until no listing that may show its container is under way.
	wanted, kept, gone bool

	// phase is the main container's and parts are the others, as far as is known.
	phase Phase
	parts []Part
	// initRunning names the init container that is taken to run, and starting the part that the last Start was for.
	initRunning, starting string
	// first is set if the last Start was the one that set Begun.
	first bool
	// held is set while it may have a holder of its network.
	held bool
	// broken is set while a container that cannot be started is in the way.
	broken bool
	// unsure is set while a container may exist, or have changed, in a way that no listing has shown yet.
	unsure bool
	// needsImage is set until all of its pulls are in pulled.
	needsImage bool
	pulled     []string

	// busy is set during a step. Listings begun before tick touched are out of date for this task.
	busy    bool
	touched uint64
	// failures counts the steps that failed in a row.
	failures int
}

func newTask(id string, memory TaskMemory) *task {
	t := &task{TaskMemory: memory, id: id, status: schemas.TaskStatus{State: schemas.TaskStarting, Restarts: memory.Restarts}}
	if memory.Outcome != nil {
		t.status = *memory.Outcome
	}
	return t
}

func (t *task) assign(assignment schemas.Assignment, template schemas.Template) {
	first := t.assignment.Task == ""
	t.wanted, t.Parked, t.assignment, t.template = true, false, assignment, template
	t.GraceSeconds, t.Ports, t.Leased, t.Address = template.StopGraceSeconds, nil, template.Leased(), assignment.Address
	for i, port := range template.Ports {
		if !port.Private || !t.Address.IsValid() {
			t.Ports = append(t.Ports, port.Span(assignment.HostPorts[i]))
		}
	}
	if !first {
		return
	}
	t.Volumes, t.PreStop = nil, nil
	for i := range template.Volumes {
		if volume, lasts := template.Lasting(&template.Volumes[i], assignment.Slot); lasts {
			t.Volumes = append(t.Volumes, volume)
		}
	}
	t.equip(&t.unit, template.Main())
	for _, c := range template.Sidecars {
		sidecar := &unit{name: c.Name}
		t.equip(sidecar, c)
		t.sidecars = append(t.sidecars, sidecar)
	}
}

func (t *task) memory() TaskMemory {
	memory := t.TaskMemory
	memory.StartedUp = nil
	for _, u := range t.units() {
		if u.startedUp {
			memory.StartedUp = append(memory.StartedUp, u.name)
		}
	}
	return memory
}

// units has the main container first.
func (t *task) units() []*unit { return append([]*unit{&t.unit}, t.sidecars...) }

// ended reports whether the task is over here, and only waits to leave the command.
func (t *task) ended() bool {
	return t.status.State == schemas.TaskFailed || t.status.State == schemas.TaskCompleted
}

// leaving reports whether the task is not to run again.
func (t *task) leaving() bool { return !t.wanted || t.ended() }

// active reports whether any of its containers is known to run, or it still has a holder.
func (t *task) active() bool {
	return t.phase == Running || t.held || slices.ContainsFunc(t.parts, func(p Part) bool { return p.Phase == Running })
}

// contends reports whether two tasks have an address, a port or a lasting volume in common.
func (t *task) contends(other *task) bool {
	return t.Address.IsValid() && t.Address == other.Address ||
		slices.ContainsFunc(t.Ports, func(span schemas.PortSpan) bool { return slices.ContainsFunc(other.Ports, span.Overlaps) }) ||
		slices.ContainsFunc(t.Volumes, func(volume schemas.VolumeID) bool { return slices.Contains(other.Volumes, volume) })
}

func (t *task) explain(reason, message string, exitCode *int) {
	t.status.Reason, t.status.Message, t.status.ExitCode = reason, message, exitCode
}
