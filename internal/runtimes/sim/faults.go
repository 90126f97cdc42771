package sim

import (
	"cmp"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

// Exit ends a running container with a code, as a crash would.
func (r *Runtime) Exit(id string, code int) {
	r.change(id, func(c *container) {
		if c.Phase == runtimes.Running {
			c.Phase, c.ExitCode = runtimes.Exited, code
		}
	})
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
