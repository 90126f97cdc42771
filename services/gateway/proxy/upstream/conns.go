package upstream

import (
	"net"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/services/gateway/proxy/http1"
)

const (
	maxIdleConns = 1024
	// keepIdle is how long an unused connection is kept.
	keepIdle = 30 * time.Second
)

// Conn is an HTTP/1.1 connection to a task.
type Conn struct {
	*http1.Conn
	link *link
	// Reused is set if it has carried a request before, so that the task may have been closing it as this one went out.
	Reused bool
	rested time.Duration
}

// HTTP1 returns a connection for the Try: a new one if fresh is set, or if none is idle.
func (t *Try) HTTP1(fresh bool) (*Conn, error) {
	for !fresh {
		c := t.endpoint.takeIdle()
		if c == nil {
			break
		}
		if c.Usable() {
			t.conn, c.Reused = c, true
			t.attach(c.link)
			return c, nil
		}
		_ = c.link.Close()
	}
	conn, err := t.Dial()
	if err != nil {
		return nil, err
	}
	t.conn = &Conn{Conn: http1.NewConn(conn), link: t.link.Load()}
	return t.conn, nil
}

// Unread reports whether the task's machine is known to have taken none of the last bytes that were sent.
// After it has closed its end, that proves that the task never saw them.
func (c *Conn) Unread(sent int) bool { return c.link.unacknowledged() >= sent }

// Tunnel is the connection itself, to write to after an upgrade.
func (c *Conn) Tunnel() net.Conn { return c.link.Conn }

func (e *endpoint) takeIdle() *Conn {
	e.mu.Lock()
	defer e.mu.Unlock()
	last := len(e.idle) - 1
	if last < 0 {
		return nil
	}
	c := e.idle[last]
	e.idle[last], e.idle = nil, e.idle[:last]
	return c
}

// keep needs the endpoint's lock.
func (e *endpoint) keep(c *Conn, now time.Duration) bool {
	if e.closed || len(e.idle) >= maxIdleConns {
		return false
	}
	c.link.relax()
	c.rested, e.idle = now, append(e.idle, c)
	e.pooled.Store(true)
	return true
}

// outdated is true of a relayed link that should make way for a direct one, or for another try at that.
func (e *endpoint) outdated(l *link, now time.Duration) bool {
	return l.way == relayed && e.address.IsValid() && (e.memory.works() || now-l.born > 2*retryDirect)
}

// closeUnused closes the connections without a request that have been so for too long, or for which unwanted is true.
func (e *endpoint) closeUnused(unwanted func(*link) bool) {
	var links []*link
	now := clock()
	drop := func(l *link, rested time.Duration) bool {
		if now-rested < keepIdle && !unwanted(l) {
			return false
		}
		links = append(links, l)
		return true
	}
	e.mu.Lock()
	e.idle = slices.DeleteFunc(e.idle, func(c *Conn) bool { return drop(c.link, c.rested) })
	e.shared = slices.DeleteFunc(e.shared, func(c *sharedConn) bool { return c.users == 0 && drop(c.link, c.rested) })
	e.pooled.Store(len(e.idle)+len(e.shared) > 0)
	e.mu.Unlock()
	for _, l := range links {
		_ = l.Close()
	}
}
