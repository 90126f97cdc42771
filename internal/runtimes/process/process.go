// Package process runs tasks as processes of the host, for trying Skerry without
// Docker. It ignores images and enforces no limits.
//
// Each task has a folder, and a shell that waits for it and writes down its exit
// code. Both hold a lock on a file there, so whether they live is known without
// trusting a process ID that may have been used again.
package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/wake"
)

// Name is the runtime's.
const Name = "process"

const (
	// watchEvery is how soon the exit of a task that an earlier agent started is noticed.
	watchEvery  = 500 * time.Millisecond
	rotateEvery = 2 * time.Second
	pollEvery   = 20 * time.Millisecond
)

// Runtime runs the tasks whose folders are in one folder.
type Runtime struct {
	dir string
	// exited is sent when a task that this process started has.
	exited wake.Signal
	// changing keeps List from seeing a folder halfway through a start or removal.
	changing sync.RWMutex
	// children counts the tasks that this process started and that still run.
	children atomic.Int64
}

var _ runtimes.Runtime = (*Runtime)(nil)

// New opens the tasks in dir.
func New(dir string) (*Runtime, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err != nil {
		return nil, fmt.Errorf("make the folder for tasks: %w", err)
	}
	return &Runtime{dir: dir, exited: wake.New()}, nil
}

// Close implements runtimes.Runtime.
func (r *Runtime) Close() error { return nil }

// Info implements runtimes.Runtime.
func (r *Runtime) Info(context.Context) (runtimes.Info, error) {
	return runtimes.Info{Name: Name, DataPath: r.dir, NeedsCommand: true, Lacks: lacks}, nil
}

// Pull has nothing to fetch, and says so.
func (r *Runtime) Pull(context.Context, string, *runtimes.Login, func(int64, int64)) error {
	return errors.New("the process runtime uses no images")
}

// Images lists nothing.
func (r *Runtime) Images(context.Context) ([]runtimes.Image, error) { return nil, nil }

// List implements runtimes.Runtime. A container's ID is that of the task's process.
func (r *Runtime) List(context.Context) ([]runtimes.Container, error) {
	r.changing.RLock()
	defer r.changing.RUnlock()
	entries, err := os.ReadDir(r.dir)
	if err != nil {
		return nil, fmt.Errorf("list tasks: %w", err)
	}
	var list []runtimes.Container
	for _, entry := range entries {
		run, err := r.folder(entry.Name()).read()
		if errors.Is(err, fs.ErrNotExist) || !entry.IsDir() {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("list tasks: %w", err)
		}
		list = append(list, run.Container)
	}
	return list, nil
}

func (r *Runtime) folder(task string) folder { return folder(filepath.Join(r.dir, task)) }

// find returns the folder of the container with an ID, or "".
func (r *Runtime) find(ctx context.Context, id string) (folder, error) {
	list, err := r.List(ctx)
	if i := slices.IndexFunc(list, func(c runtimes.Container) bool { return c.ID == id }); i >= 0 {
		return r.folder(list[i].Task), nil
	}
	return "", err
}

// Stop implements runtimes.Runtime.
func (r *Runtime) Stop(ctx context.Context, id string, grace time.Duration) (*int, error) {
	_, exitCode, err := r.stop(ctx, id, grace)
	return exitCode, err
}

// stop returns no folder if there is no such process, or if it may still run.
func (r *Runtime) stop(ctx context.Context, id string, grace time.Duration) (folder, *int, error) {
	f, err := r.find(ctx, id)
	if f == "" {
		return "", nil, err
	}
	run, err := f.read()
	if err == nil && run.Phase == runtimes.Running {
		_ = syscall.Kill(-run.group, f.stopSignal()) // it fails only if the task has just ended
	}
	for deadline := time.Now().Add(grace); err == nil && run.Phase == runtimes.Running; run, err = f.read() {
		if time.Now().After(deadline) {
			_ = syscall.Kill(-run.group, syscall.SIGKILL)
		}
		if !wake.Sleep(ctx, pollEvery) {
			return "", nil, ctx.Err()
		}
	}
	if err != nil {
		return "", nil, fmt.Errorf("stop process %s: %w", id, err)
	}
	return f, &run.ExitCode, nil
}

// Remove implements runtimes.Runtime.
func (r *Runtime) Remove(ctx context.Context, id string, grace time.Duration) (*int, error) {
	f, exitCode, err := r.stop(ctx, id, grace)
	if f == "" {
		return nil, err
	}
	r.changing.Lock()
	defer r.changing.Unlock()
	if err := os.RemoveAll(string(f)); err != nil {
		return nil, fmt.Errorf("remove process %s: %w", id, err)
	}
	return exitCode, nil
}

// Watch implements runtimes.Runtime. It also rotates the tasks' output.
func (r *Runtime) Watch(ctx context.Context, changed func()) {
	var last []runtimes.Container
	for first := true; ; first = false {
		list, _ := r.List(ctx) // a failure looks like a change, and the caller's List tells of it
		if first || !reflect.DeepEqual(list, last) {
			changed()
		}
		last = list
		adopted, wait := -r.children.Load(), rotateEvery
		for _, c := range list {
			r.folder(c.Task).rotate()
			if c.Phase == runtimes.Running {
				adopted++
			}
		}
		if adopted > 0 {
			wait = watchEvery
		}
		if !r.exited.Wait(ctx, wait) {
			return
		}
	}
}
