package postgres

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	// stopSignal is Postgres' fast shutdown.
	stopSignal  = syscall.SIGINT
	stopTimeout = 10 * time.Second
	tailBytes   = 1500
)

// process is a running initdb or postgres.
type process struct {
	cmd    *exec.Cmd
	output tail
	// err is set once done is closed.
	done chan struct{}
	err  error
}

// spawn starts a program as the folder's owner, with the held folder as its
// descriptor 3. It has a session of its own, out of reach of the terminal's
// Ctrl-C, and ends if this process dies.
func (c cluster) spawn(held *os.File, program string, args ...string) (*process, error) {
	owner, err := c.owner()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program, args...)
	p := &process{cmd: cmd, done: make(chan struct{})}
	cmd.Dir, cmd.Env, cmd.ExtraFiles = "/", childEnv(), []*os.File{held}
	cmd.Stderr, cmd.WaitDelay = &p.output, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: owner}

	started := make(chan error)
	go func() {
		// Linux ties a child to the thread that started it, which must therefore outlive it.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		release, err := startTethered(cmd)
		started <- err
		if err == nil {
			p.err = cmd.Wait()
			release()
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		if owner != nil {
			return nil, fmt.Errorf("run %s as user %d: %w", program, owner.Uid, err)
		}
		return nil, fmt.Errorf("run %s: %w", program, err)
	}
	return p, nil
}

// childEnv leaves out the caller's secrets, and PG variables meant for another server.
func childEnv() []string {
	env := []string{"LC_ALL=C", "TZ=UTC"}
	for _, name := range []string{"PATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"} {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// stop returns once the process has ended, by force if need be.
func (p *process) stop() {
	for _, signal := range []syscall.Signal{stopSignal, syscall.SIGQUIT, syscall.SIGKILL} {
		_ = p.cmd.Process.Signal(signal) // it fails only if the process is gone
		select {
		case <-p.done:
			return
		case <-time.After(stopTimeout):
		}
	}
}

// failure describes a process that has ended, with its last words.
func (p *process) failure() error {
	return fmt.Errorf("%s ended (%s): %s", filepath.Base(p.cmd.Path), p.cmd.ProcessState, p.output.String())
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, data...)
	t.text = t.text[max(0, len(t.text)-tailBytes):]
	return len(data), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.Join(strings.Fields(string(t.text)), " ")
}
