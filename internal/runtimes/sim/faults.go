package sim

import (
	"cmp"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

// Exit ends a running container with a code, as a crash would.
func (r *Runtime) Exit(id string, code int) { r.change(id, func(c *container) { c.exit(code) }) }

// Faults are what goes wrong with one image and its containers.
type Faults struct {
	// Pull is the error of each pull.
	Pull string
	// Exit is the code with which a container ends as soon as it starts.
	Exit *int
	// These have the probes of that kind fail.
	Readiness, Liveness, Startup bool
}

// SetFaults replaces an image's, also for the containers that already run.
func (r *Runtime) SetFaults(image string, faults Faults) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.faults == nil {
		r.faults = map[string]Faults{}
	}
	r.faults[runtimes.ShortName(image)] = faults
}

// Passes implements runtimes.Pretender.
func (r *Runtime) Passes(id, kind string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.byID(id)
	if c == nil {
		return false
	}
	faults := r.faults[c.image]
	return !map[string]bool{"readiness": faults.Readiness, "liveness": faults.Liveness, "start-up": faults.Startup}[kind]
}

// Vanish removes a container behind the agent's back, as docker rm -f would.
func (r *Runtime) Vanish(id string) { r.change(id, r.drop) }

// Plant adds a running foreign container that claims to be the task. As with
// Docker, watchers are not told: the next List finds it.
func (r *Runtime) Plant(task string) (id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.add(task)
	c.Foreign = true
	return c.ID
}

// HoldPort lets a stranger take host ports until release.
func (r *Runtime) HoldPort(port schemas.TakenPort) (release func()) {
	port.Protocol = cmp.Or(port.Protocol, schemas.TCP)
	return enlist(&r.mu, &r.held, new(port.Span()))
}
