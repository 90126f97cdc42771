package executor

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"reflect"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/core/converge"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/runtimes"
)

const (
	memoryFile    = "tasks.json"
	memoryVersion = 1

	listTimeout = 10 * time.Second
	// listRetry is the wait after a listing that failed.
	listRetry = 500 * time.Millisecond
)

func (a *Agent) loadMemory() (converge.Memory, error) {
	memory, _, err := atomicfile.Load[converge.Memory](filepath.Join(a.config.DataDir, memoryFile), memoryVersion)
	if err == nil && memory.Command != nil {
		err = checkCommand(*memory.Command, a.self.Node)
	}
	if err != nil && !errors.Is(err, atomicfile.ErrNewer) {
		// The containers stay as they are, and the centre's next command adopts them.
		a.log.Warn("the stored command is damaged; waiting for the centre's", "error", err)
		return converge.Memory{}, nil
	}
	return memory, err
}

func (a *Agent) saveMemory(memory converge.Memory) {
	if a.config.Simulated {
		return
	}
	if err := atomicfile.Save(filepath.Join(a.config.DataDir, memoryFile), memoryVersion, memory); err != nil {
		a.log.Error("cannot store the command; after a restart this node will need the centre", "error", err)
	}
}

// converge starts every step and listing that is due, until ctx ends. Each runs
// by itself, so one that hangs holds up nothing else. It returns once they have all ended.
func (a *Agent) converge(ctx context.Context, saved converge.Memory) {
	save := func(memory converge.Memory) {
		if !reflect.DeepEqual(memory, saved) {
			a.saveMemory(memory)
		}
		saved = memory
	}
	var lastListing time.Time
	for {
		now := time.Now()
		every := a.timings().ListEvery()
		var steps converge.Steps
		var memory converge.Memory
		var wait time.Duration
		var serving []netip.Addr
		var listed, unknown bool
		a.locked(func() {
			a.machine.SetLeases(a.leaseEnds(now))
			if _, waiting := a.machine.Leased(now); waiting {
				a.ask.Send()
			}
			steps, memory = a.machine.Next(now), a.machine.Memory()
			serving, listed = a.machine.Serving(now)
			unknown = a.listFailure != nil
			if a.ahead {
				a.network.follow("")
			} else {
				a.network.follow(memory.Command.Held().Log)
			}
			a.dropUnwantedPulls()
			if wait = a.nextListing(lastListing, every).Sub(now); wait <= 0 && !a.listing {
				listing := a.machine.BeginListing(now)
				a.listWanted, a.listing, lastListing = false, true, now
				a.steps.Go(func() { a.list(ctx, listing) })
			}
			if a.listing {
				wait = every
			}
		})

		// A new command, or that a job begins, is on disk before anything is done about it; lesser changes hold up no restart.
		if memory.Command != saved.Command || slices.ContainsFunc(steps.Starts, func(s converge.Start) bool { return s.First }) {
			save(memory)
		}
		if unknown {
			serving = a.network.stillLinked(memory.Command)
		}
		if listed || unknown {
			a.network.serve(serving)
		}
		a.launch(ctx, steps)
		a.tell.Send()
		save(memory)

		if !steps.Again.IsZero() {
			wait = min(wait, steps.Again.Sub(now))
		}
		if !a.work.Wait(ctx, wait-time.Since(now)) {
			a.steps.Wait()
			a.locked(func() { memory = a.machine.Memory() })
			save(memory)
			return
		}
	}
}

func (a *Agent) nextListing(last time.Time, every time.Duration) time.Time {
	next := last.Add(every)
	switch wanted, ok := a.machine.NextListing(); {
	case a.listFailure != nil:
		return last.Add(listRetry)
	case a.listWanted:
		return last
	case ok && wanted.After(last) && wanted.Before(next):
		return wanted
	case ok && wanted.Before(next):
		return last
	}
	return next
}

func (a *Agent) list(ctx context.Context, listing converge.Listing) {
	containers, err := a.containers(ctx)
	if ctx.Err() != nil {
		return
	}
	seen := make([]converge.Seen, len(containers))
	for i, c := range containers {
		seen[i] = see(c)
	}
	a.change(func() {
		switch {
		case err != nil && a.listFailure == nil:
			a.log.Warn("the runtime does not answer; its containers are unknown until it does", "error", err)
			a.listFailedAt = time.Now()
		case err == nil && a.listFailure != nil:
			a.log.Info("the runtime answers again")
			a.look.Send()
		}
		a.listing, a.listFailure = false, err
		if err != nil {
			a.machine.Unknown()
			return
		}
		a.machine.SetLeases(a.leaseEnds(time.Now()))
		a.machine.Observe(listing, seen, time.Now())
	})
}

// containers lists them, once it has tried to decide how the node connects them.
func (a *Agent) containers(ctx context.Context) ([]runtimes.Container, error) {
	a.decideMode(ctx)
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	began := time.Now()
	containers, err := a.runtime.List(ctx)
	if err == nil {
		a.network.review(containers, a.held(), began)
	}
	return containers, err
}

func see(c runtimes.Container) converge.Seen {
	seen := converge.Seen{
		ID: c.ID, Task: report.Text(c.Task, report.MaxIDBytes), Foreign: c.Foreign,
		Phase: converge.Phase(c.Phase), ExitCode: c.ExitCode, OutOfMemory: c.OutOfMemory, Held: c.Held, Unlinked: c.Unlinked,
	}
	for _, p := range c.Parts {
		seen.Parts = append(seen.Parts, converge.Part{
			Name: p.Name, ID: p.ID, Phase: converge.Phase(p.Phase), Exit: converge.Exit{Code: p.ExitCode, OutOfMemory: p.OutOfMemory},
		})
	}
	return seen
}

// message is an error as a report may hold it.
func message(err error) string {
	if err == nil {
		return ""
	}
	if text := report.Text(err.Error(), report.MaxTextBytes); text != "" {
		return text
	}
	return fmt.Sprintf("%T", err)
}
