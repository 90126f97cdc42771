package converge

import (
	"slices"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// Part is a sidecar or an init container in a listing.
type Part struct {
	Name, ID string
	Phase    Phase
	Exit     Exit
}

// Speaker is the container whose output tells how a task is doing: the main one or, before that has started, an init container that runs or has failed.
func (c Seen) Speaker() string {
	i := slices.IndexFunc(c.Parts, func(p Part) bool { return p.Phase == Running || p.Phase == Exited && p.Exit.Code != 0 })
	if c.Phase == Created && i >= 0 {
		return c.Parts[i].ID
	}
	return c.ID
}

// OutputOf is ContainerOf, but with the task's Speaker.
func (m *Machine) OutputOf(task string) (string, bool) {
	if t := m.tasks[task]; t != nil && t.container != "" {
		return Seen{ID: t.container, Phase: t.phase, Parts: t.parts}.Speaker(), true
	}
	return "", false
}

func (t *task) part(name string) Part {
	if i := slices.IndexFunc(t.parts, func(p Part) bool { return p.Name == name }); i >= 0 {
		return t.parts[i]
	}
	return Part{Name: name}
}

// pendingInit is the first init container that has yet to succeed. The containers
// are the record of that, so it holds across a restart of the agent.
func (t *task) pendingInit() (Part, bool) {
	if t.phase == "" || t.phase == Created {
		for _, c := range t.template.Init {
			if p := t.part(c.Name); p.Phase != Exited || p.Exit.Code != 0 {
				return p, true
			}
		}
	}
	return Part{}, false
}

func (m *Machine) observeInit(t *task, now time.Time) {
	p, pending := t.pendingInit()
	if t.initRunning != "" && t.initRunning != p.Name {
		t.exits = 0
	}
	ran := t.initRunning == p.Name
	t.initRunning = ""
	switch {
	case !pending:
	case p.Phase == Running && ran:
		t.initRunning = p.Name
	case p.Phase == Running:
		m.initStarted(t, p.Name, now)
	case p.Phase == Exited && (ran || t.template.Job):
		_, message := p.Exit.explain()
		t.explain(schemas.ReasonInitFailed, "init container "+p.Name+" "+message, &p.Exit.Code)
		if t.template.Job {
			m.finish(t, schemas.TaskFailed, now)
			return
		}
		t.fail(now)
		m.restarting(t, now)
	}
}

func (m *Machine) initStarted(t *task, name string, now time.Time) {
	t.initRunning, t.status.RuntimeID, t.Begun = name, t.container, t.template.Job
	if t.exits == 0 {
		t.explain("", "running init container "+name, nil)
		m.report(t, schemas.TaskStarting, now)
	}
}

func (m *Machine) observeSidecars(t *task, adopted bool, listedAt, now time.Time) {
	for _, u := range t.sidecars {
		p := t.part(u.name)
		switch u.container = p.ID; {
		case p.Phase == Running && !u.running:
			u.begin(m.settle, adopted, t.WasReady, now)
		case p.Phase == Running:
			u.settled = u.settled || !listedAt.Before(u.settlesAt(m.settle))
		case p.Phase == Exited && u.running:
			_, u.down = u.end(p.Exit, now)
		case u.running:
			u.down = "its container is gone"
			u.fail(now)
		}
	}
}

// nextStart names the part that is due to start, which is empty for the main container.
func (t *task) nextStart(due func(time.Time) bool) (part string, ok bool) {
	if !t.running {
		p, _ := t.pendingInit()
		return p.Name, t.initRunning == "" && due(t.retryAt)
	}
	for _, u := range t.sidecars {
		if !u.running && due(u.retryAt) {
			return u.name, true
		}
	}
	return "", false
}

// sidecarStarted takes the result of a Start, which leaves the task running however it went.
func (m *Machine) sidecarStarted(t *task, u *unit, result StartResult, now time.Time) {
	if t.unsure = true; result.Error == "" {
		u.begin(m.settle, false, false, now)
		return
	}
	t.needsImage, t.pulled, u.down = result.NoImage, nil, result.Error
	u.fail(now)
	m.judge(t, now)
}
