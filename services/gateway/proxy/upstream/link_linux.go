package upstream

import (
	"time"

	"golang.org/x/sys/unix"
)

func (l *link) control(ask func(fd int)) {
	if socket := l.socket(); socket != nil {
		if raw, err := socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { ask(int(fd)) })
		}
	}
}

// ignored is for how long the other machine has left data or keep-alives without an answer, if the kernel can tell.
// It answers for a task however slow that is.
func (l *link) ignored() (since time.Duration, known bool) {
	l.control(func(fd int) {
		info, err := unix.GetsockoptTCPInfo(fd, unix.IPPROTO_TCP, unix.TCP_INFO)
		if known = err == nil; known && (info.Unacked > 0 && info.Retransmits > 0 || info.Probes > 1) {
			since = time.Duration(min(info.Last_ack_recv, info.Last_data_recv)) * time.Millisecond
		}
	})
	return since, known
}

// unacknowledged counts the bytes that are known not to have been taken by the other machine.
func (l *link) unacknowledged() (bytes int) {
	l.control(func(fd int) { bytes, _ = unix.IoctlGetInt(fd, unix.SIOCOUTQ) })
	return bytes
}
