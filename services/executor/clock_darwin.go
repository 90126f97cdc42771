package executor

import "golang.org/x/sys/unix"

const uptimeClock = unix.CLOCK_MONOTONIC

func bootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid") // without one, no stored lease counts
	return id
}
