package docker

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	execPollEvery = 20 * time.Millisecond
	abortTimeout  = 5 * time.Second
)

// killMarked kills the processes of a container that have the variable $0.
const killMarked = `for p in /proc/[0-9]*; do case $(tr '\0' ' ' <$p/environ) in *"$0"*) kill -9 ${p#/proc/};; esac; done 2>/dev/null`

// Exec implements runtimes.Inspector.
func (r *Runtime) Exec(ctx context.Context, id string, e runtimes.Exec) (int, error) {
	if len(e.Command) == 0 {
		return 0, runtimes.ErrNoCommand
	}
	details, err := r.running(ctx, id)
	if err != nil {
		return 0, err
	}
	mark := "SKERRY_EXEC=" + rand.Text()
	options := container.ExecOptions{Cmd: e.Command, Env: []string{mark}, Tty: e.TTY, AttachStdin: e.Stdin != nil, AttachStdout: true, AttachStderr: true}
	if e.TTY {
		options.Env = append(options.Env, runtimes.TerminalVariable)
	}
	created, err := r.engine.ContainerExecCreate(ctx, details.ID, options)
	if err != nil {
		return 0, fmt.Errorf("run %s: %w", e.Command[0], plain(err))
	}
	code, err := r.attend(ctx, created.ID, e)
	if err != nil {
		r.abort(ctx, details.ID, created.ID, mark)
		return 0, fmt.Errorf("run %s: %w", e.Command[0], cmp.Or(ctx.Err(), plain(err)))
	}
	return code, nil
}

// attend starts an exec, and carries its streams until it ends.
func (r *Runtime) attend(ctx context.Context, exec string, e runtimes.Exec) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	options := container.ExecAttachOptions{Tty: e.TTY}
	if e.TTY && e.Size.Rows > 0 {
		options.ConsoleSize = &[2]uint{uint(e.Size.Rows), uint(e.Size.Columns)}
	}
	attached, err := r.engine.ContainerExecAttach(ctx, exec, options)
	if err != nil {
		return 0, err
	}
	context.AfterFunc(ctx, attached.Close)
	resize := func(size runtimes.TerminalSize) {
		// It fails if the command has ended.
		_ = r.engine.ContainerExecResize(ctx, exec, container.ResizeOptions{Height: uint(size.Rows), Width: uint(size.Columns)})
	}
	if options.ConsoleSize != nil {
		resize(e.Size) // engines before API 1.42 ignore the option
	}
	if e.Stdin != nil {
		go func() {
			// An engine takes the end of a terminal's input for the end of its output too.
			if _, _ = io.Copy(attached.Conn, e.Stdin); !e.TTY {
				_ = attached.CloseWrite()
			}
		}()
	}
	if stdout := cmp.Or(e.Stdout, io.Discard); e.TTY {
		go e.FollowResizes(ctx, resize)
		_, err = io.Copy(stdout, attached.Reader)
	} else {
		_, err = stdcopy.StdCopy(stdout, cmp.Or(e.Stderr, io.Discard), attached.Reader)
	}
	// A command that ends with input unread has its connection reset.
	if err != nil && !errors.Is(err, syscall.ECONNRESET) {
		return 0, err
	}
	for {
		state, err := r.engine.ContainerExecInspect(ctx, exec)
		if err != nil || !state.Running {
			return state.ExitCode, err
		}
		wake.Sleep(ctx, execPollEvery)
	}
}

// abort kills an exec, for which the engine has no call: by a signal if its process is in
// reach, and otherwise from inside the container, which works if that has a shell.
func (r *Runtime) abort(ctx context.Context, id, exec, mark string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	state, err := r.engine.ContainerExecInspect(ctx, exec)
	for ; err == nil && state.Running && state.Pid == 0; state, err = r.engine.ContainerExecInspect(ctx, exec) {
		wake.Sleep(ctx, execPollEvery) // it is being started
	}
	if err != nil || !state.Running {
		return
	}
	// The engine's process IDs may be those of another machine.
	groups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", state.Pid))
	if state.Pid > 1 && bytes.Contains(groups, []byte(id)) && syscall.Kill(-state.Pid, syscall.SIGKILL) == nil {
		return
	}
	if killer, err := r.engine.ContainerExecCreate(ctx, id, container.ExecOptions{Cmd: []string{"sh", "-c", killMarked, mark}}); err == nil {
		_ = r.engine.ContainerExecStart(ctx, killer.ID, container.ExecStartOptions{Detach: true})
	}
}
