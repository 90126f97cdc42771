package upstream

import (
	"net"
	"sync/atomic"
	"time"
)

// A link has relaxed keep-alives until there is reason to doubt it. In neither case is the kernel quick to give up: that is left to the
// sweep. TCP_USER_TIMEOUT is not set, as it also ends a connection to a live task that is slow to read.
var (
	relaxed = net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 5 * time.Second, Count: 6}
	eager   = net.KeepAliveConfig{Enable: true, Idle: time.Second, Interval: time.Second, Count: 30}
)

// link is a connection to an endpoint.
type link struct {
	net.Conn
	way      way
	born     time.Duration
	hastened atomic.Bool
}

// socket is nil unless the other end of its TCP is the task's machine.
func (l *link) socket() *net.TCPConn {
	if socket, ok := l.Conn.(*net.TCPConn); ok && l.way == direct {
		return socket
	}
	return nil
}

// hasten has the kernel ask for signs of life.
func (l *link) hasten() {
	if socket := l.socket(); socket != nil && !l.hastened.Swap(true) {
		_ = socket.SetKeepAliveConfig(eager)
	}
}

func (l *link) relax() {
	if l.hastened.Load() && l.hastened.Swap(false) {
		_ = l.socket().SetKeepAliveConfig(relaxed)
	}
}
