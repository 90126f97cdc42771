package postgres

import "os/exec"

// childPath is the folder as a spawned program names it. By way of its
// descriptor, the server's user needs no right to any folder above.
func (cluster) childPath() string { return "/proc/self/fd/3" }

// startTethered starts a program that the kernel stops when the calling thread ends.
func startTethered(cmd *exec.Cmd) (release func(), err error) {
	cmd.SysProcAttr.Pdeathsig = stopSignal
	return func() {}, cmd.Start()
}
