package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/skerry-edge/skerry/internal/runtimes"
)

// The files in a task's folder.
const (
	lockFile   = "lock"
	pidFile    = "pid" // formatVersion, the task's process and its group
	exitFile   = "exit"
	outputFile = "output"
	workFolder = "work"
	signalFile = "signal" // the name or number of the one that stops the task, if that is not SIGTERM
)

const formatVersion = 1

// killedCode is taken for a task whose shell was killed with it, or whose machine went down.
const killedCode = 128 + int(syscall.SIGKILL)

type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

// run is the latest start of a task.
type run struct {
	runtimes.Container
	group int
}

// read fails with fs.ErrNotExist if the task has never started.
func (f folder) read() (run, error) {
	text, err := os.ReadFile(f.path(pidFile))
	if err != nil {
		return run{}, err
	}
	var version, pid, group int
	_, err = fmt.Sscan(string(text), &version, &pid, &group)
	if version > formatVersion {
		return run{}, fmt.Errorf("%s has format %d; run a newer agent", f.path(pidFile), version)
	}
	// Signalling the group 0 or 1 would reach far more than a task.
	if err != nil || group <= 1 {
		return run{}, fs.ErrNotExist
	}
	r := run{Container: runtimes.Container{ID: strconv.Itoa(pid), Task: filepath.Base(string(f)), Phase: runtimes.Exited}, group: group}

	// The shell writes the code before it lets go of the lock, so the lock is looked at first.
	held, err := f.locked()
	if err != nil {
		return run{}, err
	}
	text, _ = os.ReadFile(f.path(exitFile)) // absent while the task runs
	if _, err := fmt.Sscan(string(text), &r.ExitCode); err == nil {
		return r, nil
	}
	// What has left the group and holds the lock is not the task.
	if held && !errors.Is(syscall.Kill(-group, 0), syscall.ESRCH) {
		r.Phase = runtimes.Running
	} else {
		r.ExitCode = killedCode
	}
	return r, nil
}

func (f folder) stopSignal() syscall.Signal {
	name, _ := os.ReadFile(f.path(signalFile)) // most tasks have none
	number, _ := strconv.Atoi(string(name))
	return cmp.Or(syscall.Signal(number), unix.SignalNum(string(name)), syscall.SIGTERM)
}

func (f folder) locked() (bool, error) {
	lock, err := os.Open(f.path(lockFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer func() { _ = lock.Close() }()
	// A child that is being forked has a copy of the descriptor, so closing it would not be enough.
	defer func() { _ = syscall.Flock(int(lock.Fd()), syscall.LOCK_UN) }()
	err = syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return true, nil
	}
	return false, err
}

// prepare clears away the last run, and returns the lock for the next one, held.
func (f folder) prepare() (*os.File, error) {
	if err := os.MkdirAll(f.path(workFolder), 0o700); err != nil {
		return nil, err
	}
	for _, name := range []string{pidFile, exitFile, lockFile} {
		if err := os.Remove(f.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	lock, err := os.Create(f.path(lockFile))
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}
