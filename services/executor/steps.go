package executor

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

const stepTimeout = 2 * time.Minute

func (a *Agent) launch(ctx context.Context, steps converge.Steps) {
	for _, step := range steps.Removes {
		a.steps.Go(func() { a.remove(ctx, step) })
	}
	for _, step := range steps.Starts {
		a.steps.Go(func() { a.start(ctx, step) })
	}
	for _, key := range steps.Pulls {
		ctx, cancel := context.WithCancel(ctx)
		var pull converge.Pull
		a.locked(func() { a.pulls[key], pull = cancel, a.machine.Pull(key) })
		a.steps.Go(func() {
			defer cancel()
			a.pull(ctx, pull)
		})
	}
	for _, step := range steps.Lookups {
		a.steps.Go(func() { a.lookUp(ctx, step) })
	}
	for _, step := range steps.Checks {
		a.steps.Go(func() { a.check(ctx, step) })
	}
	for _, volume := range steps.Drops {
		a.steps.Go(func() { a.drop(ctx, volume) })
	}
}

func (a *Agent) start(ctx context.Context, step converge.Start) {
	limited, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if !step.By.IsZero() {
		limited, cancel = context.WithDeadline(limited, step.By)
		defer cancel()
	}
	id, err := a.startPart(limited, step)
	_, unsure := errors.AsType[runtimes.UnsureError](err)
	if ctx.Err() != nil {
		if err != nil && !unsure {
			a.locked(func() { a.machine.NotStarted(step.Task) })
		}
		return
	}
	result := converge.StartResult{
		Container: id, Error: message(err), Unsure: unsure, NoImage: errors.Is(err, runtimes.ErrNoImage), Vanished: errors.Is(err, runtimes.ErrNoContainer),
		Early: errors.Is(err, errNoView) || errors.Is(err, errUndecided),
	}
	var taken *runtimes.PortTakenError
	switch {
	case err == nil && step.Part != "":
		a.log.Info("started a part of a task", "task", step.Task, "container", step.Part)
	case err == nil:
		a.log.Info("started a task", "task", step.Task, "runtimeId", id)
	case errors.As(err, &taken):
		result.PortTaken = &taken.Port
		a.log.Info("a task's port is taken; the centre will pick again", "task", step.Task, "error", err)
	case !result.NoImage && !result.Vanished && !result.Early:
		a.log.Warn("cannot start a task", "task", step.Task, "error", err)
	}
	a.change(func() {
		now := time.Now()
		a.machine.Started(step.Task, result, now)
		a.site.noteTaken(a.machine.TakeTakenPorts(), now)
		if err == nil {
			a.counts.starts++
		} else if !result.NoImage && !result.Early {
			a.counts.failedStarts++
		}
	})
}

func (a *Agent) startPart(ctx context.Context, step converge.Start) (string, error) {
	address, done, err := a.network.admit(step)
	if err != nil {
		return "", err
	}
	defer done()
	return a.runtime.Start(ctx, runtimes.Task{
		ID: step.Task, Template: step.Template, HostPorts: step.HostPorts, Slot: step.Slot, Address: address, Part: step.Part, Made: step.Made, Env: a.environment(step, address),
		Supply: func(ctx context.Context) (runtimes.Supplies, error) { return a.supply(ctx, step) },
	})
}

func (a *Agent) environment(step converge.Start, own netip.Addr) []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	line := 0
	if isps := step.Template.ISPs; len(isps) > 0 {
		line = max(0, slices.IndexFunc(a.site.lines, func(l resolvedLine) bool { return l.ISP == isps[0] }))
	}
	address := a.site.lines[line].Address
	if own.IsValid() {
		address = own.String()
	}
	return []string{
		"SKERRY_SITE=" + a.self.Node.Site, "SKERRY_NODE=" + a.self.Node.Host, "SKERRY_TASK=" + step.Task,
		"SKERRY_REPLICA=" + strconv.Itoa(step.Slot), "SKERRY_PUBLIC_IP=" + a.site.lines[line].Address, "SKERRY_ADDRESS=" + address,
	}
}

// supply finds a task's images among those that its tenant may run, and its secrets.
func (a *Agent) supply(ctx context.Context, step converge.Start) (supplies runtimes.Supplies, err error) {
	supplies.Images = map[string]string{}
	for i, c := range step.Template.Containers() {
		usable := func() bool {
			a.locked(func() { supplies.Images[c.Name] = a.usable(step.Images[i], step.Template.Tenant) })
			return supplies.Images[c.Name] != ""
		}
		switch {
		case a.imageUse() == converge.NoImages:
		case !usable() && (!a.surveyImages(ctx) || !usable()):
			return supplies, fmt.Errorf("start from %q: %w", c.Image, runtimes.ErrNoImage)
		case !step.Images[i].Never:
			a.shelf.note(supplies.Images[c.Name])
		}
	}
	supplies.Secrets, err = a.secretsOf(ctx, &step.Template)
	return supplies, err
}

func (a *Agent) remove(ctx context.Context, step converge.Remove) {
	limited, cancel := context.WithTimeout(ctx, step.Grace+stepTimeout)
	defer cancel()
	exitCode, err := a.stop(limited, step)
	switch {
	case ctx.Err() != nil:
		return
	case err != nil:
		a.log.Warn("cannot stop or remove a container", "task", step.Task, "runtimeId", step.Container, "error", err)
	case step.Task == "":
		a.log.Info("removed a zombie", "runtimeId", step.Container)
	case step.Keep:
		a.log.Info("stopped a task's container", "task", step.Task, "runtimeId", step.Container)
	default:
		a.log.Info("removed a task's container", "task", step.Task, "runtimeId", step.Container)
	}
	a.change(func() { a.machine.Removed(step, exitCode, err == nil, time.Now()) })
}

// stop has all the hooks and signals share one grace period.
func (a *Agent) stop(ctx context.Context, step converge.Remove) (exitCode *int, err error) {
	deadline := time.Now().Add(step.Grace)
	stopped := a.readLast(ctx, step)
	halt := func(c converge.Halt) (*int, error) {
		if c.PreStop != nil && time.Now().Before(deadline) {
			// A hook that overruns may take a while to abort, which must not delay the stop.
			limited, cancel := context.WithDeadline(ctx, deadline)
			a.steps.Go(func() {
				defer cancel()
				if err := a.act(limited, c.Container, *c.PreStop); err != nil && ctx.Err() == nil {
					a.log.Warn("a preStop hook failed", "task", step.Task, "error", err)
				}
			})
			if <-limited.Done(); ctx.Err() != nil {
				return nil, ctx.Err()
			}
		}
		return a.runtime.Stop(ctx, c.Container, time.Until(deadline))
	}
	if step.Main != nil {
		a.network.awaitWithdrawal(ctx)
		if exitCode, err = halt(*step.Main); err != nil {
			return nil, err
		}
	}
	var parts errgroup.Group
	for _, part := range step.Parts {
		parts.Go(func() error {
			_, err := halt(part)
			return err
		})
	}
	err = parts.Wait()
	stopped()
	if routable, ok := a.runtime.(runtimes.Routable); ok && err == nil && step.Release {
		err = routable.Release(ctx, step.Task)
	}
	if err != nil || step.Keep {
		return exitCode, err
	}
	return a.runtime.Remove(ctx, step.Container, time.Until(deadline))
}

func (a *Agent) drop(ctx context.Context, volume schemas.VolumeID) {
	limited, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	err := a.runtime.RemoveVolume(limited, volume)
	if err == nil {
		a.log.Info("deleted a volume", "volume", volume)
	} else if ctx.Err() == nil {
		a.log.Warn("cannot delete a volume yet", "error", err)
	}
	a.change(func() { a.machine.VolumeRemoved(volume, err == nil, time.Now()) })
}
