package sim

import (
	"context"
	"fmt"
	"io"

	"github.com/skerry-edge/skerry/internal/runtimes"
)

// output is made on first use, as most containers never print and are never read.
type output struct {
	lines []string
	// woken is closed and replaced at each new line and change of phase.
	woken chan struct{}
}

func (c *container) log() *output {
	if c.output == nil {
		c.output = &output{woken: make(chan struct{})}
	}
	return c.output
}

func (o *output) wake() {
	if o != nil {
		close(o.woken)
		o.woken = make(chan struct{})
	}
}

// Print adds a line to a container's output, which is otherwise empty.
func (r *Runtime) Print(id, line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.byID(id); c != nil {
		log := c.log()
		log.lines = append(log.lines, line)
		log.wake()
	}
}

// Logs implements runtimes.Runtime.
func (r *Runtime) Logs(ctx context.Context, id string, tail int, follow bool, w io.Writer) error {
	r.mu.Lock()
	c, next := r.byID(id), 0
	if c != nil && tail >= 0 {
		next = max(0, len(c.log().lines)-tail)
	}
	r.mu.Unlock()
	if c == nil {
		return fmt.Errorf("read the output of container %s: %w", id, runtimes.ErrNoContainer)
	}
	for {
		r.mu.Lock()
		log, running := *c.log(), c.Phase == runtimes.Running
		r.mu.Unlock()
		for ; next < len(log.lines); next++ {
			if _, err := fmt.Fprintln(w, log.lines[next]); err != nil {
				return fmt.Errorf("copy the output of container %s: %w", id, err)
			}
		}
		if !follow || !running {
			return nil
		}
		select {
		case <-log.woken:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
