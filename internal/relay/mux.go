package relay

import (
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	// missedPings in a row end a session. Any byte counts as one, so a link that is only slow lives on.
	missedPings  = 4
	writeTimeout = 30 * time.Second
	// acceptBacklog bounds the streams that have been opened, and not yet accepted.
	acceptBacklog = 1024
)

// Mux carries many streams on one connection. Both ends must ping equally often, and just one sets opens.
func Mux(conn io.ReadWriteCloser, opens bool, pingEvery time.Duration) *yamux.Session {
	return NewLink(conn, opens, Tuning{PingEvery: pingEvery, Patience: missedPings}).Session
}

// Tuning is that of a Link.
type Tuning struct {
	PingEvery time.Duration
	// Patience is how many pings in a row may be missed.
	Patience int32
	// Window is how much of a stream may be on its way, or wait for its reader. It is at least 256 KiB.
	Window uint32
}

// Link is a Mux that can say how long it has been silent.
type Link struct {
	*yamux.Session
	heard *listened
	every time.Duration
}

// NewLink starts one.
func NewLink(conn io.ReadWriteCloser, opens bool, tuning Tuning) *Link {
	config := yamux.DefaultConfig()
	config.EnableKeepAlive, config.ConnectionWriteTimeout, config.AcceptBacklog, config.LogOutput = false, writeTimeout, acceptBacklog, io.Discard
	config.MaxStreamWindowSize = max(config.MaxStreamWindowSize, tuning.Window)
	start, heard := yamux.Server, &listened{ReadWriteCloser: conn}
	if opens {
		start = yamux.Client
	}
	session, _ := start(heard, config) // only a config can be at fault
	go func() {
		ticker := time.NewTicker(tuning.PingEvery)
		defer ticker.Stop()
		for {
			select {
			case <-session.CloseChan():
				return
			case <-ticker.C:
			}
			if heard.missed.Add(1) > tuning.Patience {
				// Closing waits for the Read that is under way, and that for a goodbye which will not come.
				if timed, ok := conn.(net.Conn); ok {
					_ = timed.SetReadDeadline(time.Unix(1, 0))
				}
				_ = session.Close()
			}
			go func() { _, _ = session.Ping() }() // its answer may wait behind data
		}
	}()
	return &Link{Session: session, heard: heard, every: tuning.PingEvery}
}

// Silent is the least time for which nothing has come. It counts pings, so a pause of this process adds nothing.
func (l *Link) Silent() time.Duration {
	return time.Duration(max(l.heard.missed.Load()-1, 0)) * l.every
}

type listened struct {
	io.ReadWriteCloser
	missed atomic.Int32
}

func (l *listened) Read(data []byte) (int, error) {
	n, err := l.ReadWriteCloser.Read(data)
	l.missed.Store(0)
	return n, err
}

// Abort closes a stream, and ends any Read or Write that waits on it.
func Abort(stream *yamux.Stream) {
	_ = stream.Close()
	_ = stream.SetReadDeadline(time.Unix(1, 0))
}

// Join passes two streams to each other, until either is closed.
func Join(a, b *yamux.Stream) {
	pass := func(to, from *yamux.Stream) {
		_, _ = io.Copy(to, from) // each end can tell from what it reads whether that was all
		Abort(a)
		Abort(b)
	}
	go pass(a, b)
	pass(b, a)
}
