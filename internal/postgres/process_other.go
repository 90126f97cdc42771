//go:build !linux

package postgres

import (
	"fmt"
	"os/exec"
	"strconv"
	"syscall"
)

// childPath is the folder as a spawned program names it.
func (c cluster) childPath() string { return c.path() }

// startTethered starts a program, and a shell that stops it when this process
// dies and so closes the shell's input. release ends the shell.
func startTethered(cmd *exec.Cmd) (release func(), err error) {
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	watcher := exec.Command("/bin/sh", "-c", `read -r _; kill -INT "$0"`, strconv.Itoa(cmd.Process.Pid))
	watcher.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if _, err = watcher.StdinPipe(); err == nil {
		err = watcher.Start()
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, fmt.Errorf("start its watcher: %w", err)
	}
	return func() {
		_ = watcher.Process.Kill()
		_ = watcher.Wait()
	}, nil
}
