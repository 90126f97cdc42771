package executor

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	watchdogLock = "watchdog.lock"
	watchdogLog  = "watchdog.log"
	watchEvery   = 250 * time.Millisecond
)

// Opener returns what opens a runtime by its name, for a data folder.
type Opener func(runtime, dataDir string) runtimes.Opener

// startWatchdog starts one, in a session of its own, unless one runs.
func (a *Agent) startWatchdog() error {
	if len(a.config.Watchdog) == 0 || a.config.Simulated {
		return nil
	}
	lock := flock.New(filepath.Join(a.config.DataDir, watchdogLock))
	if free, err := lock.TryLock(); !free || lock.Unlock() != nil {
		return err
	}
	output, err := os.OpenFile(filepath.Join(a.config.DataDir, watchdogLog), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = output.Close() }()
	cmd := exec.Command(a.config.Watchdog[0], slices.Concat(a.config.Watchdog[1:], []string{a.config.DataDir})...)
	cmd.Stderr, cmd.SysProcAttr = output, &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start the watchdog: %w", err)
	}
	go func() {
		_ = cmd.Wait() // its log says why, if it failed
		a.ask.Send()
	}()
	return nil
}

// Watch stops each task of a data folder whose lease has ended, whether or not its agent
// lives. It returns once there is no lease to watch, or if another process is at it.
func Watch(ctx context.Context, dataDir string, opener Opener, log *slog.Logger) error {
	runtime, _, err := openRuntime(dataDir, opener)
	if err != nil {
		return err
	}
	defer func() { _ = runtime.Close() }()
	w := watchdog{dataDir: dataDir, runtime: runtime, log: log}
	// An agent that finds the lock held starts no other, so after letting go there is one more look.
	for lock := flock.New(filepath.Join(dataDir, watchdogLock)); w.look(ctx); {
		// An agent holds it for a moment to look.
		limited, cancel := context.WithTimeout(ctx, time.Second)
		locked, _ := lock.TryLockContext(limited, watchEvery/10)
		if cancel(); !locked {
			return ctx.Err()
		}
		for w.look(ctx) && wake.Sleep(ctx, watchEvery) {
		}
		if err := lock.Unlock(); err != nil || ctx.Err() != nil {
			return err
		}
	}
	return nil
}

type watchdog struct {
	dataDir string
	runtime runtimes.Runtime
	log     *slog.Logger
	// leases are the last that could be read.
	leases map[string]lease
	// stopping has the IDs of containers.
	stopping sync.Map
}

// look reports whether anything is left to watch.
func (w *watchdog) look(ctx context.Context) (more bool) {
	if leases, err := readLeases(w.dataDir); err == nil && leases != nil {
		w.leases = leases
	} else if _, err := os.Stat(w.dataDir); err != nil {
		// No agent can renew them now, or start anything.
		for task := range w.leases {
			w.leases[task] = lease{End: -stepTimeout}
		}
	}
	now, ended := uptime(), false
	for _, l := range w.leases {
		more, ended = more || !l.forgotten(now), ended || l.End <= now
	}
	if !ended {
		return more
	}
	limited, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	containers, err := w.runtime.List(limited)
	if _, gone := os.Stat(w.dataDir); err != nil {
		return gone == nil
	}
	for _, c := range containers {
		l, leased := w.leases[c.Task]
		if !leased || l.End > now || !c.Active() {
			continue
		}
		more = true
		if _, already := w.stopping.LoadOrStore(c.ID, true); !already {
			go w.stop(ctx, c, max(l.End+l.Grace-uptime(), 0))
		}
	}
	return more
}

func (w *watchdog) stop(ctx context.Context, c runtimes.Container, grace time.Duration) {
	defer w.stopping.Delete(c.ID)
	ctx, cancel := context.WithTimeout(ctx, grace+listTimeout)
	defer cancel()
	_, err := w.runtime.Remove(ctx, c.ID, grace)
	w.log.Warn("stopping a task whose lease has ended", "task", c.Task, "error", err)
}
