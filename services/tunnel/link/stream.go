package link

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/skerry-edge/skerry/internal/relay"
)

// Stream is one that closes as net/http expects: at once, and both ways.
type Stream struct {
	*yamux.Stream
	closed atomic.Bool
}

func (s *Stream) Read(data []byte) (int, error) {
	if s.closed.Load() {
		return 0, net.ErrClosed
	}
	n, err := s.Stream.Read(data)
	if err != nil && s.closed.Load() {
		err = net.ErrClosed
	} else if errors.Is(err, io.EOF) {
		// The other end reads no more either, so a write that waits for room would get none.
		_ = s.SetWriteDeadline(time.Unix(1, 0))
	}
	return n, err
}

// Close never waits for a link that has stalled.
func (s *Stream) Close() error {
	if !s.closed.Swap(true) {
		_ = s.SetReadDeadline(time.Unix(1, 0))
		go relay.Abort(s.Stream)
	}
	return nil
}

// A frame of yamux begins with a header, in which a type of 0 says that data of the given length follows.
const (
	headerBytes      = 12
	typeAt, lengthAt = 1, 8
)

// framed joins each header to its data, which yamux writes apart at the cost of a further record and packet.
type framed struct {
	net.Conn
	held []byte
}

func (f *framed) Write(data []byte) (int, error) {
	if len(f.held) == 0 {
		if len(data) != headerBytes || data[typeAt] != 0 || binary.BigEndian.Uint32(data[lengthAt:]) == 0 {
			return f.Conn.Write(data)
		}
		f.held = append(f.held, data...)
		return len(data), nil
	}
	whole := append(f.held, data...) //nolint:gocritic // its room is kept for the next
	f.held = whole[:0]
	n, err := f.Conn.Write(whole)
	return max(n-headerBytes, 0), err
}
