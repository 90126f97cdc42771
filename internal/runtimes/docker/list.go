package docker

import (
	"context"
	"fmt"
	"slices"

	"github.com/docker/docker/api/types/container"

	"github.com/skerry-edge/skerry/internal/runtimes"
)

// List implements runtimes.Runtime.
func (r *Runtime) List(ctx context.Context) ([]runtimes.Container, error) {
	summaries, err := r.engine.ContainerList(ctx, container.ListOptions{All: true, Filters: r.fleetFilter()})
	if err != nil {
		return nil, fmt.Errorf("list containers: %w", err)
	}
	r.exits.keepOnly(summaries)
	var list []runtimes.Container
	var parts, holders []container.Summary
	for _, summary := range summaries {
		foreign := !genuine(summary.Labels, summary.Names...)
		switch {
		case r.heldTask(summary.Labels) != "":
			holders = append(holders, summary)
		case !r.owns(summary.Labels):
		case partOf(summary.Labels, summary.Names...) != "" && !foreign:
			parts = append(parts, summary)
		default:
			c, err := r.current(ctx, summary)
			if err != nil {
				return nil, err
			}
			if c.Phase != "" {
				list = append(list, runtimes.Container{
					ID: c.ID, Task: summary.Labels[LabelTask], Foreign: foreign, Phase: c.Phase, ExitCode: c.ExitCode, OutOfMemory: c.OutOfMemory,
					Unlinked: !foreign && summary.Labels[LabelAddress] != "",
				})
			}
		}
	}
	for _, summary := range parts {
		task, role := summary.Labels[LabelTask], summary.Labels[labelRole]
		at := slices.IndexFunc(list, func(c runtimes.Container) bool { return c.Task == task && !c.Foreign })
		if at < 0 {
			at, list = len(list), append(list, runtimes.Container{ID: summary.ID, Task: task, Phase: runtimes.Removing})
		}
		if role == roleLoader || role == roleInit && list[at].Phase != runtimes.Created && summary.State != container.StateRunning {
			continue
		}
		part, err := r.current(ctx, summary)
		if err != nil {
			return nil, err
		}
		if part.Phase != "" {
			list[at].Parts = append(list[at].Parts, part)
		}
	}
	return r.addHolders(list, holders), nil
}

// addHolders lists one that has outlived its task's containers as what is left of that task.
func (r *Runtime) addHolders(list []runtimes.Container, holders []container.Summary) []runtimes.Container {
	for _, summary := range holders {
		task := r.heldTask(summary.Labels)
		foreign := !slices.Contains(summary.Names, "/"+holderName(task))
		at := slices.IndexFunc(list, func(c runtimes.Container) bool { return c.Task == task && !c.Foreign })
		if at < 0 || foreign {
			at, list = len(list), append(list, runtimes.Container{ID: summary.ID, Task: task, Foreign: foreign, Phase: runtimes.Removing})
		}
		list[at].Held, list[at].Unlinked = true, list[at].Unlinked && phase(summary.State) != runtimes.Running
	}
	return list
}

// current adds how a container ended, if it has. Its Phase is empty if it has gone meanwhile.
func (r *Runtime) current(ctx context.Context, summary container.Summary) (runtimes.Part, error) {
	c := runtimes.Part{Name: summary.Labels[LabelPart], ID: summary.ID, Phase: phase(summary.State)}
	if c.Phase != runtimes.Exited {
		return c, nil
	}
	known, era, ok := r.exits.get(summary)
	if ok {
		return known, nil
	}
	details, err := r.inspect(ctx, c.ID)
	if details == nil {
		return runtimes.Part{}, err
	}
	c.Phase, c.ExitCode, c.OutOfMemory = phase(details.State.Status), details.State.ExitCode, details.State.OOMKilled
	r.exits.put(c, era)
	return c, nil
}

func phase(state container.ContainerState) runtimes.Phase {
	switch state {
	case container.StateCreated:
		return runtimes.Created
	case container.StateExited:
		return runtimes.Exited
	case container.StateRemoving, container.StateDead:
		return runtimes.Removing
	}
	return runtimes.Running
}
