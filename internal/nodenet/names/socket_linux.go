package names

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// backlogBytes holds what a flood sends before it is shut out.
const backlogBytes = 4 << 20

// prepare lets a socket bind to the gateway, which is on no link until a task is.
func prepare(network, _ string, conn syscall.RawConn) error {
	var failure error
	err := conn.Control(func(fd uintptr) {
		failure = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_FREEBIND, 1)
		if network == "udp4" {
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, backlogBytes) // the usual size serves too, if less well
		}
	})
	return errors.Join(err, failure)
}
