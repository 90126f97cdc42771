package sim

import (
	"context"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

// member finds a task's part or, with name empty, its main container.
func (r *Runtime) member(task, name string) *container {
	return r.find(func(c *container) bool { return c.Task == task && c.part == name && !c.Foreign })
}

// Part implements runtimes.Runtime.
func (r *Runtime) Part(_ context.Context, id, name string) (string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if main := r.byID(id); main != nil {
		if part := r.member(main.Task, name); part != nil {
			return part.ID, nil
		}
	}
	return "", runtimes.ErrNoContainer
}

// Stop implements runtimes.Runtime. A running container stops at once, with code 0.
func (r *Runtime) Stop(_ context.Context, id string, _ time.Duration) (exitCode *int, err error) {
	r.change(id, func(c *container) {
		if c.exit(0); c.Phase == runtimes.Exited {
			exitCode = new(c.ExitCode)
		}
	})
	return exitCode, nil
}

// RemoveVolume implements runtimes.Runtime.
func (r *Runtime) RemoveVolume(_ context.Context, id schemas.VolumeID) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.find(func(c *container) bool { return slices.Contains(c.volumes, id.String()) }) != nil {
		return errVolumeInUse
	}
	r.volumes = slices.DeleteFunc(r.volumes, func(name string) bool { return name == id.String() })
	return nil
}

// Volumes implements runtimes.Runtime. A name is TENANT/NAME.
func (r *Runtime) Volumes(context.Context) ([]string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(slices.Values(r.volumes)), nil
}
