package programs

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	// A client must take writeBytes within writeTimeout.
	writeBytes   = 64 << 10
	writeTimeout = 10 * time.Second
	pingEvery    = 30 * time.Second
)

// outbox writes to a connection, so that nothing else waits for one that is slow.
type outbox struct {
	conn net.Conn
	// queued counts the bytes of all the tenant's connections.
	queued *atomic.Int64
	more   wake.Signal

	mu      sync.Mutex
	waiting []byte
	closed  bool
}

// send drops the connection if too much waits already. Its consumers then go on from what it has received or acknowledged.
func (o *outbox) send(data []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed {
		return
	}
	// One that keeps up does not pay for another that has stalled.
	if o.queued.Load() > maxQueuedBytes && len(o.waiting) > writeBytes {
		o.closed = true
		_ = o.conn.Close()
	} else {
		o.queued.Add(int64(len(data)))
		o.waiting = append(o.waiting, data...)
	}
	o.more.Send()
}

// close has run end once all has been written.
func (o *outbox) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
	o.more.Send()
}

// run writes until it is closed or a write fails, and closes the connection.
func (o *outbox) run() {
	defer func() { _ = o.conn.Close() }()
	ping := time.NewTicker(pingEvery)
	defer ping.Stop()
	for {
		select {
		case <-ping.C:
			o.send([]byte("PING\r\n"))
		case <-o.more:
		}
		o.mu.Lock()
		data, closed := o.waiting, o.closed
		o.waiting = nil
		o.mu.Unlock()
		for len(data) > 0 {
			n := min(len(data), writeBytes)
			if write(o.conn, data[:n]) != nil {
				n = len(data)
				o.close()
			}
			data = data[n:]
			o.queued.Add(-int64(n))
		}
		if closed {
			return
		}
	}
}

func write(conn net.Conn, data []byte) error {
	_ = conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // the write says if it is closed
	defer func() { _ = conn.SetWriteDeadline(time.Time{}) }()
	_, err := conn.Write(data)
	return err
}
