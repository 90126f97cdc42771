package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/wake"
)

// lastOutputWait is how long output may pause once a command has ended, in case it has left something behind that holds it open.
const lastOutputWait = 500 * time.Millisecond

// Exec implements runtimes.Inspector. The command also ends if the task does.
func (r *Runtime) Exec(ctx context.Context, id string, e runtimes.Exec) (int, error) {
	if len(e.Command) == 0 {
		return 0, runtimes.ErrNoCommand
	}
	s, err := r.setting(ctx, id)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		for wake.Sleep(ctx, watchEvery) {
			if _, _, err := r.running(ctx, id); errors.Is(err, runtimes.ErrNoContainer) || errors.Is(err, runtimes.ErrNotRunning) {
				cancel(runtimes.ErrNotRunning)
			}
		}
	}()
	// The shell looks the program up in the task's PATH, and interprets none of the words.
	cmd := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", `exec "$@"`, "sh"}, e.Command...)...)
	cmd.Env, cmd.Dir, cmd.SysProcAttr = s.Env, s.Dir, &syscall.SysProcAttr{Setsid: true, Setctty: e.TTY}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }

	streams := &streams{failed: cancel}
	if e.TTY {
		err = streams.terminal(ctx, cmd, e)
	} else {
		err = streams.pipes(cmd, e)
	}
	if err == nil {
		forking.Lock()
		err = cmd.Start()
		forking.Unlock()
	}
	closeAll(streams.theirs)
	if err == nil {
		err = cmd.Wait()
	}
	streams.finish()
	if cmd.ProcessState == nil || ctx.Err() != nil {
		return 0, fmt.Errorf("run %s: %w", e.Command[0], cmp.Or(context.Cause(ctx), err))
	}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 128 + int(status.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

// streams joins a command's files to an Exec's readers and writers.
type streams struct {
	ours, theirs []*os.File
	failed       func(error)
	ended        atomic.Bool
	copying      sync.WaitGroup
}

func (s *streams) pipes(cmd *exec.Cmd, e runtimes.Exec) error {
	for i, to := range []io.Writer{e.Stdout, e.Stderr} {
		ours, theirs, err := os.Pipe()
		if err != nil {
			return err
		}
		s.ours, s.theirs = append(s.ours, ours), append(s.theirs, theirs)
		*[]*io.Writer{&cmd.Stdout, &cmd.Stderr}[i] = theirs
		s.copying.Go(func() { s.copyOut(to, ours) })
	}
	if e.Stdin == nil {
		return nil
	}
	input, err := cmd.StdinPipe()
	if err == nil {
		go func() {
			_, _ = io.Copy(input, e.Stdin) // the command need not read it all
			_ = input.Close()
		}()
	}
	return err
}

func (s *streams) terminal(ctx context.Context, cmd *exec.Cmd, e runtimes.Exec) error {
	blocking, theirs, err := pty.Open()
	if err != nil {
		return err
	}
	defer func() { _ = blocking.Close() }()
	s.theirs = append(s.theirs, theirs)
	// Only a file that was made non-blocking has deadlines.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		err = unix.SetNonblock(fd, true)
	}
	if err != nil {
		return err
	}
	ours := os.NewFile(uintptr(fd), "terminal")
	s.ours = append(s.ours, ours)
	raw, err := ours.SyscallConn()
	if err != nil {
		return err
	}
	resize := func(size runtimes.TerminalSize) {
		// It fails if the command has ended.
		_ = raw.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
		})
	}
	resize(e.Size)
	go e.FollowResizes(ctx, resize)
	if e.Stdin != nil {
		go func() { _, _ = io.Copy(ours, e.Stdin) }()
	}
	s.copying.Go(func() { s.copyOut(e.Stdout, ours) })
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = theirs, theirs, theirs, append(cmd.Env, runtimes.TerminalVariable)
	return nil
}

func (s *streams) copyOut(to io.Writer, from *os.File) {
	for block := make([]byte, 32<<10); ; {
		n, err := from.Read(block)
		if err != nil {
			return
		}
		if _, err := cmp.Or(to, io.Discard).Write(block[:n]); err != nil {
			s.failed(err)
			return
		}
		if s.ended.Load() {
			_ = from.SetReadDeadline(time.Now().Add(lastOutputWait))
		}
	}
}

// finish delivers the rest of the output of a command that has ended.
func (s *streams) finish() {
	s.ended.Store(true)
	for _, file := range s.ours {
		_ = file.SetReadDeadline(time.Now().Add(lastOutputWait))
	}
	s.copying.Wait()
	closeAll(s.ours)
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
