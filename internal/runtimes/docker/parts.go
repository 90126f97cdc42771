package docker

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/runtimes"
)

// The values of labelRole. A loader is never started: volumes are filled through it.
const (
	roleSidecar = "sidecar"
	roleInit    = "init"
	roleLoader  = "loader"
)

// loaderPart is a name that no part of a template can have.
const loaderPart = "_loader"

// containerName is that of a task's part or, with part empty, of its main container.
func containerName(task, part string) string {
	if part == "" {
		return "skerry-" + task
	}
	return "skerry-" + task + "_" + part
}

// partOf is empty for a main container. One that an older agent made may have its image's LabelPart.
func partOf(labels map[string]string, names ...string) string {
	if slices.Contains(names, "/"+containerName(labels[LabelTask], "")) {
		return ""
	}
	return labels[LabelPart]
}

// genuine reports whether a container has the name that its labels call for.
func genuine(labels map[string]string, names ...string) bool {
	return slices.Contains(names, "/"+containerName(labels[LabelTask], partOf(labels, names...)))
}

// Part implements runtimes.Runtime.
func (r *Runtime) Part(ctx context.Context, id, name string) (string, error) {
	details, err := r.inspect(ctx, id)
	if details != nil {
		details, err = r.inspect(ctx, containerName(details.Config.Labels[LabelTask], name))
	}
	if details == nil {
		return "", cmp.Or(err, runtimes.ErrNoContainer)
	}
	return details.ID, nil
}

// family lists the genuine containers of a task.
func (r *Runtime) family(ctx context.Context, task string) ([]container.Summary, error) {
	list, err := r.engine.ContainerList(ctx, container.ListOptions{All: true, Filters: r.ownFilter(filters.Arg("label", LabelTask+"="+task))})
	if err != nil {
		return nil, fmt.Errorf("list the containers of task %s: %w", task, err)
	}
	return slices.DeleteFunc(list, func(c container.Summary) bool { return !r.owns(c.Labels) || !genuine(c.Labels, c.Names...) }), nil
}

// Stop implements runtimes.Runtime.
func (r *Runtime) Stop(ctx context.Context, id string, grace time.Duration) (*int, error) {
	details, err := r.inspect(ctx, id)
	if details == nil {
		return nil, err
	}
	return r.stop(ctx, details, time.Now().Add(grace))
}

func (r *Runtime) stop(ctx context.Context, details *container.InspectResponse, deadline time.Time) (*int, error) {
	if id, grace := details.ID, max(time.Until(deadline), 0); details.State.Running {
		// The engine counts in whole seconds, but carries on if this process ends.
		kill := time.AfterFunc(grace, func() { _ = r.engine.ContainerKill(ctx, id, "KILL") })
		defer kill.Stop()
		err := r.engine.ContainerStop(ctx, id, container.StopOptions{Timeout: new(int(math.Ceil(grace.Seconds())))})
		if err != nil && !errdefs.IsNotFound(err) {
			return nil, fmt.Errorf("stop container %s: %w", id, err)
		}
		if details, err = r.inspect(ctx, id); details == nil {
			return nil, err
		}
	}
	if phase(details.State.Status) != runtimes.Exited {
		return nil, nil
	}
	return &details.State.ExitCode, nil
}

// stopAll stops some containers together.
func (r *Runtime) stopAll(ctx context.Context, containers []container.Summary, deadline time.Time) error {
	var stopping errgroup.Group
	for _, c := range containers {
		stopping.Go(func() error {
			_, err := r.Stop(ctx, c.ID, time.Until(deadline))
			return err
		})
	}
	return stopping.Wait()
}

// Remove implements runtimes.Runtime.
func (r *Runtime) Remove(ctx context.Context, id string, grace time.Duration) (*int, error) {
	deadline := time.Now().Add(grace)
	details, err := r.inspect(ctx, id)
	if err != nil {
		return nil, err
	}
	if details == nil {
		return nil, r.removeHolder(ctx, id)
	}
	exitCode, err := r.stop(ctx, details, deadline)
	if err != nil {
		return nil, err
	}
	labels := details.Config.Labels
	if !genuine(labels, details.Name) {
		return exitCode, r.discard(ctx, details.ID)
	}
	var others []container.Summary
	if labels[labelMore] != "" {
		others, err = r.family(ctx, labels[LabelTask])
	}
	if others = slices.DeleteFunc(others, func(c container.Summary) bool { return c.ID == details.ID }); err == nil {
		err = r.stopAll(ctx, others, deadline)
	}
	if err == nil && labels[LabelAddress] != "" {
		err = r.Release(ctx, labels[LabelTask])
	}
	// The one that was asked for goes last, so that a removal that was cut short can be repeated.
	for _, c := range append(others, container.Summary{ID: details.ID}) {
		if err == nil {
			err = r.discard(ctx, c.ID)
		}
	}
	if err == nil && labels[labelMore] != "" {
		r.sweep(ctx, filters.Arg("label", LabelTask+"="+labels[LabelTask]))
	}
	return exitCode, err
}

// discard removes a container with its anonymous volumes. While someone else is at that it fails, and the next attempt finds it gone.
func (r *Runtime) discard(ctx context.Context, id string) error {
	if err := r.engine.ContainerRemove(ctx, id, container.RemoveOptions{Force: true, RemoveVolumes: true}); err != nil && !errdefs.IsNotFound(err) {
		return fmt.Errorf("remove container %s: %w", id, err)
	}
	return nil
}
