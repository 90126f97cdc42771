// Package sim is a runtime that runs nothing and reports like a real node, for
// benchmarks and tests. Thousands share one process, so a Runtime is a few
// slices, with no goroutine or timer of its own.
package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/schemas"
)

// Name is the runtime's. Its nodes derive their load from their tasks.
const Name = "sim"

// Runtime is one simulated machine. It keeps working after Close, so a test can
// hand it to a second agent, which then adopts its containers.
type Runtime struct {
	mu         sync.Mutex
	containers []*container
	images     []string
	volumes    []string
	// faults are by an image's short name.
	faults   map[string]Faults
	held     []*schemas.PortSpan
	watchers []*func()
}

var _ runtimes.Runtime = (*Runtime)(nil)

type container struct {
	runtimes.Container
	// part is empty for a main container, and image is the short name in its template.
	part, image string
	ports       []schemas.PortSpan
	volumes     []string
	output      *output
	inside      *inside
	started     time.Time
}

// exit ends it, if it runs.
func (c *container) exit(code int) {
	if c.Phase == runtimes.Running {
		c.Phase, c.ExitCode = runtimes.Exited, code
		c.output.wake()
	}
}

// New returns a machine with no images and no containers.
func New() *Runtime { return &Runtime{} }

// Info describes a machine with 32 CPUs, 128 GiB of memory and 1 TiB of disk.
func (r *Runtime) Info(context.Context) (runtimes.Info, error) {
	capacity := schemas.Resources{CPUMillis: 32_000, MemoryBytes: 128 << 30, DiskBytes: 1 << 40}
	return runtimes.Info{Name: Name, Arch: "amd64", Capacity: capacity}, nil
}

// List returns the containers, oldest first.
func (r *Runtime) List(context.Context) ([]runtimes.Container, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	list := make([]runtimes.Container, 0, len(r.containers))
	for _, c := range r.containers {
		if c.part == "" {
			list = append(list, c.Container)
			continue
		}
		at := slices.IndexFunc(list, func(main runtimes.Container) bool { return main.Task == c.Task && !main.Foreign })
		if at < 0 {
			at, list = len(list), append(list, runtimes.Container{ID: c.ID, Task: c.Task, Phase: runtimes.Removing})
		}
		list[at].Parts = append(list[at].Parts, runtimes.Part{Name: c.part, ID: c.ID, Phase: c.Phase, ExitCode: c.ExitCode})
	}
	return list, nil
}

// Remove implements runtimes.Runtime. A running container stops at once, with code 0.
func (r *Runtime) Remove(_ context.Context, id string, _ time.Duration) (exitCode *int, err error) {
	r.change(id, func(c *container) {
		exitCode = new(c.ExitCode)
		for _, other := range slices.Clone(r.containers) {
			if other == c || other.Task == c.Task && !other.Foreign && !c.Foreign {
				r.drop(other)
			}
		}
	})
	return exitCode, nil
}

// Watch implements runtimes.Runtime. changed runs on the goroutine that made the change.
func (r *Runtime) Watch(ctx context.Context, changed func()) {
	defer enlist(&r.mu, &r.watchers, &changed)()
	// Something may have changed between the caller's last List and now.
	changed()
	<-ctx.Done()
}

// Close implements runtimes.Runtime.
func (r *Runtime) Close() error { return nil }

func (r *Runtime) add(task string) *container {
	id := fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64())
	c := &container{Container: runtimes.Container{ID: id, Task: task, Phase: runtimes.Running}}
	r.containers = append(r.containers, c)
	return c
}

func (r *Runtime) drop(c *container) {
	c.Phase = runtimes.Removing
	c.output.wake()
	r.containers = slices.DeleteFunc(r.containers, func(other *container) bool { return other == c })
}

func (r *Runtime) find(match func(*container) bool) *container {
	if i := slices.IndexFunc(r.containers, match); i >= 0 {
		return r.containers[i]
	}
	return nil
}

func (r *Runtime) byID(id string) *container {
	return r.find(func(c *container) bool { return c.ID == id })
}

// change edits a container, if there is one, and then tells the watchers,
// without the lock so that they may call List.
func (r *Runtime) change(id string, edit func(*container)) {
	r.mu.Lock()
	var watchers []*func()
	if c := r.byID(id); c != nil {
		edit(c)
		watchers = slices.Clone(r.watchers)
	}
	r.mu.Unlock()
	for _, changed := range watchers {
		(*changed)()
	}
}

func (r *Runtime) checkFree(wanted []schemas.PortSpan) error {
	if len(wanted) == 0 {
		return nil
	}
	var used []schemas.PortSpan
	for _, span := range r.held {
		used = append(used, *span)
	}
	for _, c := range r.containers {
		if c.Phase == runtimes.Running {
			used = append(used, c.ports...)
		}
	}
	for _, want := range wanted {
		i := slices.IndexFunc(used, want.Overlaps)
		if i < 0 {
			continue
		}
		taken := schemas.TakenPort{Port: max(want.First, used[i].First), Protocol: want.Protocol}
		if last := min(want.Last, used[i].Last); last > taken.Port {
			taken.Count = last - taken.Port + 1
		}
		return &runtimes.PortTakenError{Port: taken}
	}
	return nil
}

// enlist keeps item in a list that mu guards, until remove.
func enlist[T any](mu *sync.Mutex, list *[]*T, item *T) (remove func()) {
	mu.Lock()
	defer mu.Unlock()
	*list = append(*list, item)
	return func() {
		mu.Lock()
		defer mu.Unlock()
		*list = slices.DeleteFunc(*list, func(other *T) bool { return other == item })
	}
}
