package proxy

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/services/gateway/proxy/upstream"
)

// holdFor is how long the start of a response of unknown length is held back, in case it is short and its task fails within it.
const holdFor = 100 * time.Millisecond

// respond passes the response on, and ends the call. If it returns an error it has done neither, and the client has had nothing.
func (c *call) respond() error {
	if c.status == http.StatusSwitchingProtocols {
		return c.switchProtocols()
	}
	header := c.w.Header()
	dropHopByHop(header)
	types, typed := header["Content-Type"]
	if !typed {
		header["Content-Type"] = nil // or the server guesses one
	}
	live := c.grpc || typed && strings.HasPrefix(types[0], "text/event-stream")

	buffer := buffers.Get().(*responseBuffer)
	defer buffers.Put(buffer)
	var held int
	var err error
	switch {
	case c.length == 0 || c.length > 0 && c.length <= smallBody && !live:
		for err == nil && held < len(buffer) {
			var n int
			n, err = c.read(buffer[held:])
			held += n
		}
	case !live && c.repeatable():
		held, err = c.hold(buffer[:])
	}
	if c.entry.Status == 0 && err != nil && !errors.Is(err, io.EOF) {
		return err
	}

	if c.entry.Status == 0 {
		c.commit(buffer[:held], err == nil)
	} else if writeErr := c.write(buffer[c.entry.Sent:held], err == nil); err == nil {
		err = writeErr
	}
	for err == nil {
		var n int
		n, err = c.read(buffer[:])
		if writeErr := c.write(buffer[:n], !errors.Is(err, io.EOF)); writeErr != nil {
			err = writeErr
		}
	}
	c.finish(err)
	return nil
}

func (c *call) read(p []byte) (int, error) {
	n, err := c.source.Read(p)
	if n > 0 && err == nil {
		c.try.Heard()
	}
	return n, err
}

// hold reads until the body ends or buffer is full. If holdFor passes first, what has come by then is committed.
func (c *call) hold(buffer []byte) (held int, err error) {
	var mu sync.Mutex
	over := false
	timer := time.AfterFunc(holdFor, func() {
		mu.Lock()
		defer mu.Unlock()
		if !over {
			over = true
			c.commit(buffer[:held], true)
		}
	})
	defer timer.Stop()
	for done := false; !done; {
		var n int
		n, err = c.read(buffer[held:])
		mu.Lock()
		held += n
		over = over || err != nil || held == len(buffer)
		done = over
		mu.Unlock()
	}
	return held, err
}

// commit sends the head and the start of the body. more says that the rest is still to come.
// If it cannot, the next write fails too.
func (c *call) commit(start []byte, more bool) {
	if c.body != nil {
		c.body.forget()
	}
	c.try.Stream(c)
	c.writeHead(c.status)
	_ = c.write(start, more)
}

// Interrupt makes a write to the client fail, after a moment in which a gRPC client can be told why.
func (c *call) Interrupt() {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(linger))
}

var errClientGone = errors.New("the client has gone")

func (c *call) write(p []byte, flush bool) (err error) {
	if len(p) > 0 {
		var n int
		n, err = c.w.Write(p)
		c.entry.Sent += int64(n)
	}
	if err == nil && flush {
		err = http.NewResponseController(c.w).Flush()
		c.try.Moved()
	}
	if err != nil {
		return errClientGone
	}
	return nil
}

// finish ends a response whose body ended with err.
func (c *call) finish(err error) {
	if errors.Is(err, io.EOF) {
		c.judgeStatus()
		c.writeTrailer()
		c.end(true)
		c.limitWrites()
		return
	}
	if err = c.explain(err); c.r.Context().Err() != nil && !errors.Is(err, upstream.ErrIdle) {
		err = errClientGone
	}
	why := refusalFor(err)
	if why == brokenAnswer && !errors.Is(err, errClientGone) {
		c.try.Judge(false)
	}
	c.end(false)
	c.entry.Error, c.broken = err.Error(), !c.grpc
	if c.grpc {
		header := c.w.Header()
		header.Set(http.TrailerPrefix+"Grpc-Status", strconv.Itoa(refusals[why].grpc))
		header.Set(http.TrailerPrefix+"Grpc-Message", refusals[why].text)
	}
}

func (c *call) writeTrailer() {
	var trailer http.Header
	if c.response != nil {
		trailer = c.response.Trailer
	} else {
		trailer = c.conn.Trailer()
	}
	if len(trailer) == 0 {
		return
	}
	// Without this, the server would give a short body a length, and so have no place for trailers.
	_ = c.write(nil, true)
	header := c.w.Header()
	for key, values := range trailer {
		header[http.TrailerPrefix+key] = values
	}
}
