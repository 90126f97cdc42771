package link

import (
	"bytes"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
)

// Corked is a connection on which Pass sends each piece of an answer at once.
// By itself, net/http sends a chunk's first 4 KiB, its rest and its end apart, and TLS each record.
type Corked struct {
	net.Conn
	mu   sync.Mutex
	held *bytes.Buffer
}

var holding = sync.Pool{New: func() any { return new(bytes.Buffer) }}

func (c *Corked) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held != nil {
		return c.held.Write(data)
	}
	return c.Conn.Write(data)
}

// together sends what a function writes in one go.
func (c *Corked) together(write func() error) error {
	held := holding.Get().(*bytes.Buffer)
	defer holding.Put(held)
	held.Reset()
	c.mu.Lock()
	c.held = held
	c.mu.Unlock()
	err := write()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.held = nil; err == nil {
		_, err = held.WriteTo(c.Conn)
	}
	return err
}

type corkKey struct{}

// WithCork is the ConnContext of a server whose connections are Corked, by themselves or under TLS.
func WithCork(ctx context.Context, conn net.Conn) context.Context {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn()
	}
	if corked, ok := conn.(*Corked); ok {
		return context.WithValue(ctx, corkKey{}, corked)
	}
	return ctx
}

// corking flushes each large write.
type corking struct {
	http.ResponseWriter
	conn *Corked
}

func cork(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
	if conn, ok := r.Context().Value(corkKey{}).(*Corked); ok && r.ProtoMajor == 1 {
		return corking{w, conn}
	}
	return w
}

func (c corking) Unwrap() http.ResponseWriter { return c.ResponseWriter }

// smallBytes fit in net/http's buffer, which sends them together with what follows.
const smallBytes = 2 << 10

func (c corking) Write(data []byte) (n int, err error) {
	if len(data) < smallBytes {
		return c.ResponseWriter.Write(data)
	}
	err = c.conn.together(func() error {
		if n, err = c.ResponseWriter.Write(data); err != nil {
			return err
		}
		return http.NewResponseController(c.ResponseWriter).Flush()
	})
	return n, err
}
