package relay

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/skerry-edge/skerry/schemas"
)

// TunnelPingEvery is that of a node's tunnel: the Mux on which the centre opens a stream for each connection to a task.
const TunnelPingEvery = time.Second

// MaxRequestBytes bounds the message that begins such a stream, and the Verdict.
const MaxRequestBytes = 8 << 10

// Target is the first message on a stream of a tunnel. After the Verdict, it is a Conn.
type Target struct {
	Task string `json:"task"`
	// Port is as the container sees it.
	Port int  `json:"port"`
	UDP  bool `json:"udp,omitempty"`
}

// Verdict has why a stream is not served, or else whether it carries datagrams.
type Verdict struct {
	Error string `json:"error,omitempty"`
	// Full is set with an Error that says nothing of the task.
	Full bool `json:"full,omitempty"`
	UDP  bool `json:"udp,omitempty"`
}

// ErrFull is that of a Verdict with Full set.
var ErrFull = errors.New("the centre relays as many connections as it may")

// Conn is a connection on a stream. It is framed, so that it has datagrams, and can tell a half close from a whole one.
type Conn struct {
	*yamux.Stream
	datagrams bool
	closed    atomic.Bool

	writing sync.Mutex
	// A Read that times out leaves what it has of a frame's header, or of a datagram, for the next.
	header  [3]byte
	have    int
	left    int
	partial []byte
	ended   bool
}

// NewConn makes one. With datagrams, each Read and each Write is one.
func NewConn(stream *yamux.Stream, datagrams bool) *Conn {
	return &Conn{Stream: stream, datagrams: datagrams}
}

func (c *Conn) Read(data []byte) (int, error) {
	for c.have < len(c.header) && !c.ended {
		n, err := c.Stream.Read(c.header[c.have:])
		if c.have += n; err != nil {
			return 0, c.translate(err)
		}
		if c.have == len(c.header) {
			c.left, c.ended = int(binary.BigEndian.Uint16(c.header[1:])), schemas.Frame(c.header[0]) == schemas.FrameEnd
		}
	}
	if c.ended {
		return 0, io.EOF
	}
	if c.datagrams {
		return c.readDatagram(data)
	}
	n, err := c.Stream.Read(data[:min(len(data), c.left)])
	if c.left -= n; c.left == 0 {
		c.have = 0
	}
	return n, c.translate(err)
}

func (c *Conn) readDatagram(data []byte) (int, error) {
	if c.partial == nil {
		c.partial = make([]byte, c.left)
	}
	n, err := io.ReadFull(c.Stream, c.partial[len(c.partial)-c.left:])
	if c.left -= n; err != nil {
		return 0, c.translate(err)
	}
	n = copy(data, c.partial)
	c.have, c.partial = 0, nil
	return n, nil
}

func (c *Conn) Write(data []byte) (n int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if !c.datagrams {
		n, err = schemas.FrameWriter{To: c.Stream, Kind: schemas.FrameData}.Write(data)
	} else if err = schemas.WriteFrame(c.Stream, schemas.FrameData, data); err == nil {
		n = len(data)
	}
	return n, c.translate(err)
}

// CloseWrite has the other end read io.EOF. After a Close alone, it reads io.ErrUnexpectedEOF.
func (c *Conn) CloseWrite() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	return c.translate(schemas.WriteFrame(c.Stream, schemas.FrameEnd, nil))
}

// Close never waits for the other end, or for a link that has stalled.
func (c *Conn) Close() error {
	if !c.closed.Swap(true) {
		_ = c.SetReadDeadline(time.Unix(1, 0))
		go Abort(c.Stream)
	}
	return nil
}

// AwaitClose returns, after a Read has ended, once the other end has closed too.
func (c *Conn) AwaitClose() { _, _ = io.Copy(io.Discard, c.Stream) }

func (c *Conn) translate(err error) error {
	switch {
	case err == nil:
		return nil
	case c.closed.Load():
		return net.ErrClosed
	case errors.Is(err, yamux.ErrTimeout):
		return os.ErrDeadlineExceeded
	case errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	}
	return err
}
