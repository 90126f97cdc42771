package executor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/internal/runtimes"
)

const (
	stepTimeout = 2 * time.Minute
	// pullStall is how long a pull may make no progress before it is started afresh.
	pullStall = 10 * time.Minute
)

var errPullStalled = errors.New("the pull made no progress for " + pullStall.String())

func (a *Agent) launch(ctx context.Context, steps converge.Steps) {
	for _, step := range steps.Removes {
		a.steps.Go(func() { a.remove(ctx, step) })
	}
	for _, step := range steps.Starts {
		a.steps.Go(func() { a.start(ctx, step) })
	}
	for _, image := range steps.Pulls {
		ctx, cancel := context.WithCancel(ctx)
		a.locked(func() { a.pulls[image] = cancel })
		a.steps.Go(func() {
			defer cancel()
			a.pull(ctx, image)
		})
	}
}

func (a *Agent) start(ctx context.Context, step converge.Start) {
	limited, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if !step.By.IsZero() {
		limited, cancel = context.WithDeadline(limited, step.By)
		defer cancel()
	}
	id, err := a.runtime.Start(limited, runtimes.Task{ID: step.Task, Template: step.Template, HostPorts: step.HostPorts, Env: a.environment(step)})
	if ctx.Err() != nil {
		return
	}
	result := converge.StartResult{Container: id, Error: message(err), NoImage: errors.Is(err, runtimes.ErrNoImage)}
	var taken *runtimes.PortTakenError
	switch {
	case err == nil:
		a.log.Info("started a task", "task", step.Task, "runtimeId", id)
	case errors.As(err, &taken):
		result.PortTaken = &taken.Port
		a.log.Info("a task's port is taken; the centre will pick again", "task", step.Task, "error", err)
	case !result.NoImage:
		a.log.Warn("cannot start a task", "task", step.Task, "error", err)
	}
	a.change(func() {
		now := time.Now()
		a.machine.Started(step.Task, result, now)
		a.site.noteTaken(a.machine.TakeTakenPorts(), now)
		if err == nil {
			a.counts.starts++
		} else if !result.NoImage {
			a.counts.failedStarts++
		}
	})
}

func (a *Agent) environment(step converge.Start) []string {
	env := maps.Clone(step.Template.Env)
	if env == nil {
		env = map[string]string{}
	}
	a.locked(func() {
		env["SKERRY_SITE"], env["SKERRY_NODE"], env["SKERRY_TASK"] = a.self.Node.Site, a.self.Node.Host, step.Task
		line := 0
		if isps := step.Template.ISPs; len(isps) > 0 {
			line = max(0, slices.IndexFunc(a.site.lines, func(l resolvedLine) bool { return l.ISP == isps[0] }))
		}
		env["SKERRY_PUBLIC_IP"] = a.site.lines[line].Address
	})
	pairs := make([]string, 0, len(env))
	for _, key := range slices.Sorted(maps.Keys(env)) {
		pairs = append(pairs, key+"="+env[key])
	}
	return pairs
}

func (a *Agent) remove(ctx context.Context, step converge.Remove) {
	limited, cancel := context.WithTimeout(ctx, step.Grace+stepTimeout)
	defer cancel()
	exitCode, err := a.runtime.Remove(limited, step.Container, step.Grace)
	switch {
	case ctx.Err() != nil:
		return
	case err != nil:
		a.log.Warn("cannot remove a container", "task", step.Task, "runtimeId", step.Container, "error", err)
	case step.Task == "":
		a.log.Info("removed a zombie", "runtimeId", step.Container)
	default:
		a.log.Info("removed a task's container", "task", step.Task, "runtimeId", step.Container)
	}
	a.change(func() { a.machine.Removed(step, exitCode, err == nil, time.Now()) })
}

func (a *Agent) pull(ctx context.Context, image string) {
	watched, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	stalled := time.AfterFunc(pullStall, func() { giveUp(errPullStalled) })
	defer stalled.Stop()
	err := a.runtime.Pull(watched, image, func(doneBytes, totalBytes int64) {
		stalled.Reset(pullStall)
		a.locked(func() { a.machine.Progress(image, max(doneBytes, 0), max(totalBytes, 0)) })
		a.tell.Send()
	})
	if err != nil && watched.Err() != nil {
		err = context.Cause(watched)
	}
	if err == nil {
		a.log.Info("pulled an image", "image", image)
	} else if ctx.Err() == nil {
		a.log.Warn("cannot pull an image", "image", image, "error", err)
	}
	a.change(func() {
		delete(a.pulls, image)
		a.machine.Pulled(image, message(err), time.Now())
		a.site.imagesStale = true
	})
	a.look.Send()
}

func (a *Agent) dropUnwantedPulls() {
	for image, cancel := range a.pulls {
		if !a.machine.WantsPull(image) {
			cancel()
		}
	}
}
