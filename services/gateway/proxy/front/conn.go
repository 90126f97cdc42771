package front

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"runtime/debug"
	"sync/atomic"
	"time"
)

// watchAfter is how long a request runs before anything looks at whether its client is still there.
const watchAfter = 50 * time.Millisecond

type conn struct {
	server *Server
	socket net.Conn
	remote string
	in     *bufio.Reader
	// idle is set while it waits for a request. Whoever unsets it has the connection.
	idle atomic.Bool

	// ctx is that of all of its requests, and ends when the client has gone.
	ctx    context.Context
	cancel context.CancelFunc
	// watcher sends on watched when it has run.
	watcher *time.Timer
	watched chan struct{}
}

func newConn(s *Server, socket net.Conn) *conn {
	c := &conn{server: s, socket: socket, remote: socket.RemoteAddr().String(), in: bufio.NewReader(socket), watched: make(chan struct{}, 1)}
	c.ctx, c.cancel = context.WithCancel(context.WithValue(context.Background(), http.LocalAddrContextKey, socket.LocalAddr()))
	return c
}

// serve reports whether it has met a request that is for net/http. Otherwise the connection is over.
func (c *conn) serve() (handOver bool) {
	defer c.cancel()
	var w *response
	for wait := c.server.behind.ReadHeaderTimeout; ; wait = c.server.behind.IdleTimeout {
		_ = c.socket.SetReadDeadline(time.Now().Add(wait))
		if c.idle.Store(true); c.server.stopping.Load() {
			return false
		}
		if _, err := c.in.Peek(1); !c.idle.CompareAndSwap(true, false) || err != nil {
			return false
		}
		arrived, _ := c.in.Peek(c.in.Buffered()) // they are there
		head, _, whole := bytes.Cut(arrived, []byte("\r\n\r\n"))
		var r *http.Request
		if whole {
			r = parse(c.ctx, head)
		}
		if r == nil {
			return true
		}
		_, _ = c.in.Discard(len(head) + len("\r\n\r\n"))
		if r.RemoteAddr = c.remote; w == nil {
			w = &response{conn: c, out: bufio.NewWriter(c.socket), header: http.Header{}}
		}
		if !c.handle(w, r) {
			return false
		}
	}
}

// handle reports whether the connection can take another request.
func (c *conn) handle(w *response, r *http.Request) (more bool) {
	if c.watcher == nil {
		c.watcher = time.AfterFunc(watchAfter, c.watch)
	} else {
		c.watcher.Reset(watchAfter)
	}
	defer func() {
		if cause := recover(); cause != nil {
			if err, _ := cause.(error); !errors.Is(err, http.ErrAbortHandler) {
				c.server.behind.ErrorLog.Printf("panic serving %s: %v\n%s", c.remote, cause, debug.Stack())
			}
		}
		if !c.watcher.Stop() {
			c.stopWatching()
		}
		more = more && c.ctx.Err() == nil
	}()
	w.reset()
	c.server.behind.Handler.ServeHTTP(w, r)
	return w.finish()
}

// watch waits for the client to send its next request, or to leave.
func (c *conn) watch() {
	_ = c.socket.SetReadDeadline(time.Time{})
	if _, err := c.in.Peek(1); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		c.cancel()
	}
	c.watched <- struct{}{}
}

// stopWatching sets the deadline until that has had its effect, as the watcher may be just about to lift it.
func (c *conn) stopWatching() {
	for {
		_ = c.socket.SetReadDeadline(time.Unix(1, 0))
		select {
		case <-c.watched:
			return
		case <-time.After(time.Millisecond):
		}
	}
}
