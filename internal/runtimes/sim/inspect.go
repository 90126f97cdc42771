package sim

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/runtimes"
)

// Use is what a container uses for as long as a test says so.
type Use struct {
	CPUMillis, MemoryBytes int64
	// InBits and OutBits are a second.
	InBits, OutBits int64
}

// inside is what a test has said of a container.
type inside struct {
	exec func(context.Context, runtimes.Exec) (int, error)
	dial func(ctx context.Context, port int) (net.Conn, error)
	use  Use
	// metered is the reading when use was set.
	metered runtimes.Usage
}

// OnExec has run stand for every command in a container. Without it, each prints its words and succeeds.
func (r *Runtime) OnExec(id string, run func(context.Context, runtimes.Exec) (exitCode int, err error)) {
	r.arrange(id, func(in *inside) { in.exec = run })
}

// OnDial has dial stand for a container's ports. Without it, each takes a connection and closes it.
func (r *Runtime) OnDial(id string, dial func(ctx context.Context, port int) (net.Conn, error)) {
	r.arrange(id, func(in *inside) { in.dial = dial })
}

// SetUse sets what a container uses from now on. At first that is nothing.
func (r *Runtime) SetUse(id string, use Use) {
	r.arrange(id, func(in *inside) { in.metered, in.use = in.reading(), use })
}

func (r *Runtime) arrange(id string, edit func(*inside)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.byID(id); c != nil {
		c.inside = cmp.Or(c.inside, &inside{})
		edit(c.inside)
	}
}

func (r *Runtime) enter(id string) (inside, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch c := r.byID(id); {
	case c == nil:
		return inside{}, runtimes.ErrNoContainer
	case c.Phase != runtimes.Running:
		return inside{}, runtimes.ErrNotRunning
	case c.inside != nil:
		return *c.inside, nil
	}
	return inside{}, nil
}

func (in *inside) reading() runtimes.Usage {
	now := time.Now()
	grown := func(rate int64) int64 { return int64(float64(rate) * now.Sub(in.metered.At).Seconds()) }
	return runtimes.Usage{
		At: now, CPU: in.metered.CPU + time.Duration(grown(in.use.CPUMillis*int64(time.Millisecond))), MemoryBytes: in.use.MemoryBytes,
		InBytes: in.metered.InBytes + grown(in.use.InBits)/8, OutBytes: in.metered.OutBytes + grown(in.use.OutBits)/8,
	}
}

// Exec implements runtimes.Inspector.
func (r *Runtime) Exec(ctx context.Context, id string, e runtimes.Exec) (int, error) {
	in, err := r.enter(id)
	switch {
	case len(e.Command) == 0:
		return 0, runtimes.ErrNoCommand
	case err != nil:
		return 0, err
	case in.exec != nil:
		return in.exec(ctx, e)
	}
	_, err = fmt.Fprintln(cmp.Or(e.Stdout, io.Discard), strings.Join(e.Command, " "))
	return 0, err
}

// Dial implements runtimes.Inspector.
func (r *Runtime) Dial(ctx context.Context, id string, port int) (net.Conn, error) {
	in, err := r.enter(id)
	if err != nil {
		return nil, err
	}
	if in.dial != nil {
		return in.dial(ctx, port)
	}
	ours, theirs := net.Pipe()
	return ours, theirs.Close()
}

// Usage implements runtimes.Inspector.
func (r *Runtime) Usage(_ context.Context, id string) (runtimes.Usage, error) {
	in, err := r.enter(id)
	usage := in.reading()
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.byID(id); c != nil && err == nil {
		if usage.Started = c.started; c.part == "" {
			usage.Link = id
		}
	}
	return usage, err
}

// Follow implements runtimes.Inspector. A mark is the container's ID and a number of lines.
func (r *Runtime) Follow(ctx context.Context, id string, cursor *runtimes.Cursor, emit func([]byte) error) error {
	next := 0
	if count, ours := strings.CutPrefix(cursor.Mark, id+" "); ours {
		next, _ = strconv.Atoi(count)
	}
	r.mu.Lock()
	c := r.byID(id)
	if c != nil && cursor.Mark == "" && cursor.Tail >= 0 {
		next = len(c.log().lines) - cursor.Tail
	}
	r.mu.Unlock()
	if c == nil {
		return runtimes.ErrNoContainer
	}
	for next = max(next, 0); ; {
		r.mu.Lock()
		log, running := *c.log(), c.Phase == runtimes.Running
		r.mu.Unlock()
		unread := log.lines[min(next, len(log.lines)):]
		next = len(log.lines)
		if cursor.Mark = fmt.Sprint(id, " ", next); len(unread) > 0 {
			if err := emit([]byte(strings.Join(unread, "\n") + "\n")); err != nil {
				return err
			}
		}
		if !running {
			return nil
		}
		select {
		case <-log.woken:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// RemoveImage implements runtimes.Inspector.
func (r *Runtime) RemoveImage(_ context.Context, name string) error {
	name = runtimes.ShortName(name)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.find(func(c *container) bool { return c.image == name }) != nil {
		return runtimes.ErrImageInUse
	}
	r.images = slices.DeleteFunc(r.images, func(held string) bool { return held == name })
	return nil
}
