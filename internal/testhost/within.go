package testhost

import (
	"runtime"
	"sync"

	"github.com/vishvananda/netns"
)

// Within has a socket made in the network namespace at a path.
func Within[Socket any](path string, open func() (Socket, error)) (socket Socket, err error) {
	theirs, err := netns.GetFromPath(path)
	if err != nil {
		return socket, err
	}
	defer func() { _ = theirs.Close() }()
	var opening sync.WaitGroup
	opening.Go(func() {
		runtime.LockOSThread()
		var ours netns.NsHandle
		if ours, err = netns.Get(); err != nil {
			return
		}
		defer func() { _ = ours.Close() }()
		if err = netns.Set(theirs); err == nil {
			socket, err = open()
		}
		if netns.Set(ours) == nil { // or else the thread ends with the goroutine
			runtime.UnlockOSThread()
		}
	})
	opening.Wait()
	return socket, err
}
