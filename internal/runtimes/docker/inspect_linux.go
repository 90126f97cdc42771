package docker

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// inNetwork calls do on a thread that is in the network namespace at path, and reports whether it could.
func inNetwork(path string, do func()) bool {
	theirs, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = theirs.Close() }()
	entered := make(chan bool)
	go func() {
		runtime.LockOSThread()
		ours, err := os.Open("/proc/thread-self/ns/net")
		if err == nil {
			defer func() { _ = ours.Close() }()
			err = unix.Setns(int(theirs.Fd()), unix.CLONE_NEWNET)
		}
		if err == nil {
			do()
		}
		// A thread that cannot come back stays locked, and so ends with this goroutine.
		if err != nil || unix.Setns(int(ours.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
		entered <- err == nil
	}()
	return <-entered
}
