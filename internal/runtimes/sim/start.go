package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/runtimes"
)

var errVolumeInUse = errors.New("a container has the volume")

// Start implements runtimes.Runtime. A container keeps its ID over restarts, as in Docker. An init container succeeds at once.
func (r *Runtime) Start(ctx context.Context, task runtimes.Task) (string, error) {
	if err := task.Check(); err != nil {
		return "", err
	}
	if err := r.make(ctx, task); err != nil {
		return "", err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	main, c := r.member(task.ID, ""), r.member(task.ID, task.Part)
	if main == nil || c == nil {
		return "", fmt.Errorf("start task %s: %w", task.ID, runtimes.ErrNoContainer)
	}
	if !task.MayStart(main.Phase, c.Phase) {
		return main.ID, nil
	}
	if c == main {
		if err := r.checkFree(task.Spans()); err != nil {
			return "", fmt.Errorf("start task %s: %w", task.ID, err)
		}
		c.ports = task.Spans()
		for _, sidecar := range task.Template.Sidecars {
			if part := r.member(task.ID, sidecar.Name); part != nil {
				part.exit(0)
			}
		}
	}
	c.Phase, c.ExitCode, c.started = runtimes.Running, 0, time.Now()
	if code := r.faults[c.image].Exit; code != nil {
		c.exit(*code)
	} else if task.IsInit() {
		c.exit(0)
	}
	return main.ID, nil
}

// make makes those of a task's containers that are missing.
func (r *Runtime) make(ctx context.Context, task runtimes.Task) error {
	r.mu.Lock()
	main, part := r.member(task.ID, ""), r.member(task.ID, task.Part)
	r.mu.Unlock()
	if main != nil && part != nil || main == nil && task.Made {
		return nil
	}
	supplies, err := task.Supplies(ctx)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	t, containers := &task.Template, task.Template.Containers()
	for _, c := range containers {
		if !slices.Contains(r.images, runtimes.ShortName(supplies.Image(&c))) {
			return fmt.Errorf("start task %s from %q: %w", task.ID, c.Image, runtimes.ErrNoImage)
		}
	}
	var volumes []string
	for i := range t.Volumes {
		if id, lasts := t.Lasting(&t.Volumes[i], task.Slot); lasts {
			if volumes = append(volumes, id.String()); !slices.Contains(r.volumes, id.String()) {
				r.volumes = append(r.volumes, id.String())
			}
		}
	}
	for _, c := range containers {
		if r.member(task.ID, c.Name) == nil {
			made := r.add(task.ID)
			made.Phase, made.part, made.image, made.volumes = runtimes.Created, c.Name, runtimes.ShortName(c.Image), volumes
		}
	}
	return nil
}
