// Package http1 is the client's side of an HTTP/1.1 connection, for a proxy.
//
// It does its work in the caller's goroutine and allocates twice for a response, which is what net/http's Transport cannot.
// A response whose length is open to doubt is an error, so that none is taken for the answer to another request.
package http1

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"syscall"
)

const (
	bufferBytes = 4 << 10
	// maxHeadBytes bounds the headers of a response, and its trailers.
	maxHeadBytes = 64 << 10
)

// Conn carries one request at a time. One goroutine may send while another reads.
type Conn struct {
	conn    net.Conn
	in      *bufio.Reader
	out     []byte
	scratch []byte
	method  string

	// raw is nil unless conn is a socket. For any other, a goroutine waits for the next byte, and tells next.
	raw   syscall.RawConn
	peek  func(fd uintptr)
	quiet bool
	next  chan error

	// left is how much of the body is still to come, or -1 if chunks or the end of the connection will tell.
	left    int64
	chunks  io.Reader
	closing bool
	trailer http.Header
}

// NewConn takes over a connection that has not been used.
func NewConn(conn net.Conn) *Conn {
	c := &Conn{conn: conn, in: bufio.NewReaderSize(conn, bufferBytes)}
	if socket, ok := conn.(*net.TCPConn); ok {
		c.raw, _ = socket.SyscallConn()
		one := make([]byte, 1)
		c.peek = func(fd uintptr) {
			_, err := syscall.Read(int(fd), one)
			c.quiet = errors.Is(err, syscall.EAGAIN)
		}
	}
	return c
}

// Rest readies it for another request, and reports whether it can take one.
func (c *Conn) Rest() bool {
	if c.left != 0 || c.closing || c.in.Buffered() > 0 {
		return false
	}
	if c.raw == nil {
		next := make(chan error, 1)
		c.next = next
		go func() {
			_, err := c.in.Peek(1)
			next <- err
		}()
	}
	return true
}

// Usable reports whether the server has neither closed it nor sent anything since Rest.
func (c *Conn) Usable() bool {
	if c.raw == nil {
		return len(c.next) == 0
	}
	return c.raw.Control(c.peek) == nil && c.quiet
}

// Wait returns once the first byte of a response is there.
func (c *Conn) Wait() error {
	if next := c.next; next != nil {
		c.next = nil
		return <-next
	}
	_, err := c.in.Peek(1)
	return err
}

// Buffered counts the bytes that can be read without waiting.
func (c *Conn) Buffered() int { return c.in.Buffered() }

// Upgraded returns what the server sends after a 101.
func (c *Conn) Upgraded() io.Reader { return c.in }
