package proxy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"

	"golang.org/x/net/http/httpguts"

	"github.com/skerry-edge/skerry/services/gateway/proxy/accesslog"
	"github.com/skerry-edge/skerry/services/gateway/proxy/http1"
	"github.com/skerry-edge/skerry/services/gateway/proxy/upstream"
)

// tunnelBytes is the buffer of each direction of a tunnel, which is held also while that is quiet.
const tunnelBytes = 16 << 10

// end is one side of a tunnel. Its in may have some of conn's bytes buffered.
type end struct {
	conn net.Conn
	in   io.Reader
}

func (e end) Interrupt() { _ = e.conn.Close() }

// tunnel copies both ways until both have ended, or one fails. The end of one is passed on, and the other goes on.
func tunnel(client, task end, try *upstream.Try, entry *accesslog.Entry) {
	try.Stream(client)
	pour := func(to, from end, moved func(), count *int64) {
		buffer := make([]byte, tunnelBytes)
		var err error
		for err == nil {
			var n int
			if n, err = from.in.Read(buffer); n > 0 {
				moved()
				written, writeErr := to.conn.Write(buffer[:n])
				*count += int64(written)
				if writeErr != nil {
					return // what that side has already sent is still to be passed on, and its reader will find it closed
				}
			}
		}
		if half, ok := to.conn.(interface{ CloseWrite() error }); ok && errors.Is(err, io.EOF) {
			_ = half.CloseWrite()
			return
		}
		// A reset, so that the other side does not take what it has for the whole.
		if socket, ok := to.conn.(*net.TCPConn); ok && to == client {
			_ = socket.SetLinger(0)
		}
		try.Abort(err)
	}
	var up sync.WaitGroup
	up.Go(func() { pour(task, client, try.Moved, &entry.Received) })
	pour(client, task, try.Heard, &entry.Sent)
	up.Wait()
	if err := try.Explain(nil); err != nil && !errors.Is(err, io.EOF) {
		entry.Error = err.Error()
	}
	_ = client.conn.Close()
}

// switchProtocols passes on a 101, and then whatever the two have to say to each other.
func (c *call) switchProtocols() error {
	header := c.w.Header()
	protocol := header.Get("Upgrade")
	if !httpguts.HeaderValuesContainsToken([]string{c.upgrade}, protocol) || protocol == "" {
		return fmt.Errorf("%w: it switches to %.40q, which was not asked for", http1.ErrMalformed, protocol)
	}
	conn, buffered, err := http.NewResponseController(c.w).Hijack()
	if err != nil {
		return err
	}
	defer c.end(false)
	c.try.Judge(true)
	dropHopByHop(header)
	header["Connection"], header["Upgrade"] = []string{"Upgrade"}, []string{protocol}
	c.entry.Status = c.status
	head := append(http1.AppendHeader([]byte("HTTP/1.1 101 Switching Protocols\r\n"), header), "\r\n"...)
	// The server's reader would end the request's context at a half close, so only what it already holds is taken from it.
	early, _ := buffered.Peek(buffered.Reader.Buffered())
	client := end{conn, io.MultiReader(bytes.NewReader(early), conn)}
	tunnel(client, end{c.conn.Tunnel(), io.MultiReader(bytes.NewReader(head), c.conn.Upgraded())}, c.try, &c.entry)
	c.entry.Sent = max(c.entry.Sent-int64(len(head)), 0)
	return nil
}
