// Package converge is an agent's reasoning: given its command and the containers
// that it sees, which steps to take and what to report. It does no I/O and reads
// no clock. The caller takes the steps, any number at once, and says how each went.
package converge

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/schemas"
)

// Machine converges one node. It is not safe for concurrent use.
type Machine struct {
	// settle is how long a task must stay up to be ready.
	settle  time.Duration
	command *schemas.Command
	tasks   map[string]*task
	// strays are by container ID.
	strays  map[string]*stray
	images  images
	use     ImageUse
	lookups map[tag]*lookup
	drops   []*drop

	// leases has the end of each task's, as of the last SetLeases.
	leases map[string]time.Time

	// known is false while the runtime does not answer. Nothing is done or listed then.
	known bool
	// tick orders the starts of listings and the ends of steps; listed is the latest listing's.
	tick, listed uint64
	updates      []schemas.TaskUpdate
	taken        []schemas.TakenPort
}

type stray struct {
	Seen
	busy    bool
	retryAt time.Time
}

// Memory is what a Machine keeps across restarts of its agent.
type Memory struct {
	Command *schemas.Command `json:"command,omitempty"`
	// Tasks has those of Command, and those that have left it and are still to be removed.
	Tasks map[string]TaskMemory `json:"tasks,omitempty"`
	// Pulled has the latest request that was met, by image.
	Pulled map[string]uint64 `json:"pulled,omitempty"`
	// Dropped has the volumes that are not to be deleted again.
	Dropped []schemas.VolumeID `json:"dropped,omitempty"`
}

// TaskMemory is what neither the command nor the runtime knows of a task.
type TaskMemory struct {
	// Made is set once the main container has been started, whose absence then means that it is missing.
	Made         bool               `json:"made,omitempty"`
	Restarts     int                `json:"restarts,omitempty"`
	GraceSeconds int                `json:"graceSeconds"`
	Ports        []schemas.PortSpan `json:"ports,omitempty"`
	Address      netip.Addr         `json:"address,omitzero"`
	Leased       bool               `json:"leased,omitempty"`
	Volumes      []schemas.VolumeID `json:"volumes,omitempty"`
	// PreStop is by the container's name.
	PreStop map[string]Action `json:"preStop,omitempty"`
	// WasReady is kept only of a task with probes or sidecars.
	WasReady bool `json:"wasReady,omitempty"`
	// StartedUp names the containers whose start-up probe has passed since they last started.
	StartedUp []string `json:"startedUp,omitempty"`
	// Begun is set while any container of a job may have been started. See Start.First.
	Begun bool `json:"begun,omitempty"`
	// Outcome is how a job ended.
	Outcome *schemas.TaskStatus `json:"outcome,omitempty"`
	// Parked is set once a kept task has nothing more to report.
	Parked bool `json:"parked,omitempty"`
}

// New returns a Machine that knows nothing of its containers until the first Observe.
func New(memory Memory, settle time.Duration) *Machine {
	m := &Machine{settle: settle, tasks: map[string]*task{}, strays: map[string]*stray{}, images: images{pulls: map[string]*pull{}}, lookups: map[tag]*lookup{}}
	for id, remembered := range memory.Tasks {
		m.tasks[id] = newTask(id, remembered)
	}
	for image, request := range memory.Pulled {
		m.images.get(Pull{Key: image, Image: image}).status = schemas.ImageStatus{Image: image, State: schemas.ImagePresent, Request: request}
	}
	for _, volume := range memory.Dropped {
		m.drops = append(m.drops, &drop{volume: volume, done: true})
	}
	if memory.Command != nil {
		m.SetCommand(*memory.Command)
	}
	return m
}

// Memory returns what New needs to carry on.
func (m *Machine) Memory() Memory {
	memory := Memory{Command: m.command, Tasks: map[string]TaskMemory{}, Pulled: map[string]uint64{}, Dropped: m.Dropped()}
	for image, p := range m.images.pulls {
		if p.asked != 0 && !p.outstanding() {
			memory.Pulled[image] = p.asked
		}
	}
	for id, t := range m.tasks {
		if !t.gone {
			memory.Tasks[id] = t.memory()
		}
	}
	return memory
}

// Command is the command in force, or nil if there has been none.
func (m *Machine) Command() *schemas.Command { return m.command }

// follows reports whether a command may take the place of one that is held: it is newer, or the operator has said so.
func follows(command, held *schemas.Command) bool {
	return held == nil || held.Log == command.Log && held.Revision < command.Revision || slices.Contains(command.Supersedes, held.Log)
}

// SetCommand puts a command in force, if it follows the last.
func (m *Machine) SetCommand(command schemas.Command) bool {
	if !follows(&command, m.command) {
		return false
	}
	m.command = &command
	for _, t := range m.tasks {
		t.wanted, t.kept = false, false
	}
	for _, assignment := range command.Tasks {
		m.claim(assignment.Task, TaskMemory{}).assign(assignment, command.Templates[assignment.Template])
	}
	for _, id := range command.Keep {
		t := m.claim(id, TaskMemory{Parked: true, GraceSeconds: int(zombieGrace.Seconds())})
		t.kept = !t.wanted
	}
	maps.DeleteFunc(m.lookups, func(tag tag, _ *lookup) bool {
		_, used := command.Templates[tag.hash]
		return !used
	})
	m.images.request(command.Images)
	m.setDrops(command.Drop)
	return true
}

// claim returns a task of the command, which starts with memory if it is new.
func (m *Machine) claim(id string, memory TaskMemory) *task {
	if t := m.tasks[id]; t != nil && !t.gone {
		return t
	}
	t := newTask(id, memory)
	m.tasks[id] = t
	// A container that was listed before its task was known is adopted, not made twice.
	for container, s := range m.strays {
		if s.Task == id && !s.Foreign && !s.busy {
			delete(m.strays, container)
			t.touched, t.unsure = m.nextTick(), true
		}
	}
	return t
}

func (m *Machine) nextTick() uint64 {
	m.tick++
	return m.tick
}

func (m *Machine) sortedTasks() []*task {
	tasks := make([]*task, 0, len(m.tasks))
	for _, id := range slices.Sorted(maps.Keys(m.tasks)) {
		tasks = append(tasks, m.tasks[id])
	}
	return tasks
}

// report sets a task's state and queues an update.
func (m *Machine) report(t *task, state schemas.TaskState, now time.Time) {
	t.status.State, t.status.Restarts = state, t.Restarts
	t.status.Message = report.Text(t.status.Message, report.MaxTextBytes)
	ready, _ := t.readiness()
	t.status.Ready = state == schemas.TaskRunning && ready
	t.WasReady = t.status.Ready && len(t.probes)+len(t.sidecars) > 0
	// No more are held for a centre that is away than it takes in one report.
	// The oldest go; the next list tells it how things stand.
	if len(m.updates) == report.MaxUpdates {
		m.updates = slices.Delete(m.updates, 0, 1)
	}
	m.updates = append(m.updates, schemas.TaskUpdate{Task: t.id, Time: now.UTC(), TaskStatus: t.status})
}

// TakeUpdates returns what has happened since its last call.
func (m *Machine) TakeUpdates() []schemas.TaskUpdate {
	updates := m.updates
	m.updates = nil
	return updates
}

// TakeTakenPorts returns the ports that starts have found taken since its last call.
func (m *Machine) TakeTakenPorts() []schemas.TakenPort {
	taken := m.taken
	m.taken = nil
	return taken
}

// List returns the node's containers, without a Hash, or false if they are unknown.
func (m *Machine) List() (schemas.Containers, bool) {
	list := schemas.Containers{Containers: []schemas.Container{}, Dropped: m.Dropped()}
	if m.command != nil {
		list.Revision = m.command.Revision
	}
	for _, t := range m.sortedTasks() {
		if !t.gone && !t.Parked {
			list.Containers = append(list.Containers, schemas.Container{Task: t.id, TaskStatus: t.status})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(m.strays)) {
		s, state := m.strays[id], schemas.TaskStopped
		if s.Phase == Running {
			state = schemas.TaskRunning
		}
		list.Containers = append(list.Containers, schemas.Container{
			Task: s.Task, Stray: true, TaskStatus: schemas.TaskStatus{State: state, RuntimeID: id},
		})
	}
	return list, m.known
}

// ContainerOf returns the ID of a task's main container, if it has one, even if it is only kept.
func (m *Machine) ContainerOf(task string) (string, bool) {
	if t := m.tasks[task]; t != nil && t.container != "" {
		return t.container, true
	}
	return "", false
}

// Serving has the addresses of the tasks that are ready and are not about to be stopped, in order. It reports false until they have been listed.
func (m *Machine) Serving(now time.Time) (addresses []netip.Addr, known bool) {
	for _, t := range m.tasks {
		if t.Address.IsValid() && t.status.Ready && t.running && !t.leaving() && t.unhealthy == "" && !m.unleased(t, now) {
			addresses = append(addresses, t.Address)
		}
	}
	slices.SortFunc(addresses, netip.Addr.Compare)
	return addresses, m.listed > 0
}

// Ready reports whether a task is.
func (m *Machine) Ready(task string) bool {
	t := m.tasks[task]
	return t != nil && t.status.Ready
}
