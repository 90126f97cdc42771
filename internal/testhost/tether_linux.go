package testhost

import (
	"os/exec"
	"syscall"
)

// tether has the kernel kill a command when the thread that starts it ends.
func tether(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
