// Package front stands before a net/http server, and serves its commonest requests for less.
//
// For each request net/http starts a goroutine and a read, to see whether the client leaves. That is a fifth of what a proxy
// spends on it. Here only a request that takes a while gets them. This serves nothing but a well-formed GET of HTTP/1.1
// without a body, which has come in one piece. At the first request that is anything else, the connection goes to
// net/http for good, with that request unread, so no message's length is ever decided here.
package front

import (
	"context"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const acceptRetry = 50 * time.Millisecond

// Server takes its handler, its ReadHeaderTimeout, IdleTimeout and ErrorLog from the one behind it, which must set them all.
type Server struct {
	behind *http.Server
	// stopping is set once no connection is to wait for another request.
	stopping atomic.Bool

	mu    sync.Mutex
	conns map[*conn]struct{}
}

// New returns one that does nothing until Serve.
func New(behind *http.Server) *Server { return &Server{behind: behind, conns: map[*conn]struct{}{}} }

// Serve is as net/http's, and may be called once.
func (s *Server) Serve(listener net.Listener) error {
	rest := &handover{Listener: listener, conns: make(chan net.Conn), ended: make(chan struct{})}
	go func() {
		defer close(rest.ended)
		for {
			socket, err := listener.Accept()
			// As when the process has too many files open.
			if passing, ok := err.(interface{ Temporary() bool }); ok && passing.Temporary() {
				time.Sleep(acceptRetry)
				continue
			}
			if rest.err = err; err != nil {
				return
			}
			c := newConn(s, socket)
			s.track(c, true)
			go func() {
				defer s.track(c, false)
				if !c.serve() || !rest.take(c) {
					_ = socket.Close()
				}
			}()
		}
	}()
	return s.behind.Serve(rest)
}

func (s *Server) track(c *conn, open bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.conns, c); open {
		s.conns[c] = struct{}{}
	}
}

// closeConns closes those that are idle, or all, and reports whether there were none of any kind.
func (s *Server) closeConns(all bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		if c.idle.CompareAndSwap(true, false) || all {
			_ = c.socket.Close()
		}
	}
	return len(s.conns) == 0
}

// Shutdown is as net/http's.
func (s *Server) Shutdown(ctx context.Context) error {
	s.stopping.Store(true)
	behind := make(chan error, 1)
	go func() { behind <- s.behind.Shutdown(ctx) }()
	for !s.closeConns(false) && ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
	}
	return <-behind
}

// Close is as net/http's.
func (s *Server) Close() error {
	s.stopping.Store(true)
	defer s.closeConns(true)
	return s.behind.Close()
}

// handover is the listener of the server behind.
type handover struct {
	net.Listener
	conns chan net.Conn
	// err is set once ended is closed.
	ended chan struct{}
	err   error
}

func (h *handover) Accept() (net.Conn, error) {
	select {
	case c := <-h.conns:
		return c, nil
	case <-h.ended:
		return nil, h.err
	}
}

func (h *handover) take(c *conn) bool {
	unread, _ := c.in.Peek(c.in.Buffered()) // they are there
	_ = c.socket.SetDeadline(time.Time{})
	select {
	case h.conns <- &rewound{Conn: c.socket, unread: unread}:
		return true
	case <-h.ended:
		return false
	}
}

// rewound is a connection that first gives what was read from it, and not used.
type rewound struct {
	net.Conn
	unread []byte
}

func (r *rewound) Read(data []byte) (int, error) {
	if len(r.unread) == 0 {
		return r.Conn.Read(data)
	}
	n := copy(data, r.unread)
	if r.unread = r.unread[n:]; len(r.unread) == 0 {
		r.unread = nil
	}
	return n, nil
}

func (r *rewound) CloseWrite() error {
	if half, ok := r.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return r.Close()
}
