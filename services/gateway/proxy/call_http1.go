package proxy

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/skerry-edge/skerry/services/gateway/proxy/http1"
)

const (
	// continueWithin is how long a task has to say whether it wants a body that the client is holding back.
	continueWithin = time.Second
	// maxInterim bounds the responses with a status below 200 before the real one.
	maxInterim = 16
)

func (c *call) sendHTTP1(fresh bool) (err error) {
	if c.conn, err = c.try.HTTP1(fresh); err != nil {
		return err
	}
	c.conn.Begin(c.r.Method, c.target(), c.r.Host)
	c.eachHeader(c.conn.Add)
	for key := range c.declared {
		c.conn.Add("Trailer", key)
	}
	written, err := c.conn.Send(c.r.ContentLength, c.whole)
	c.sent = written > 0
	if err == nil && c.body != nil {
		c.sendBody()
	}
	if err == nil {
		err = c.conn.Wait()
	}
	if err != nil {
		c.stale = c.conn.Reused
		c.sent = c.sent && (c.body != nil || !errors.Is(err, io.EOF) || !c.conn.Unread(written))
		return err
	}
	return c.readHead()
}

func (c *call) sendBody() {
	c.sending = make(chan error, 1)
	if len(c.r.Header["Expect"]) > 0 {
		c.proceed = make(chan bool, 1)
	}
	body := c.bodyReader()
	go func() {
		if c.proceed != nil {
			select {
			case wanted := <-c.proceed:
				if !wanted {
					c.sending <- errTryOver
					return
				}
			case <-time.After(continueWithin):
			}
		}
		buffer := copyBuffers.Get().(*[copyBytes]byte)
		defer copyBuffers.Put(buffer)
		c.sending <- c.conn.SendBody(c.r.ContentLength, body, buffer[:], c.trailer)
	}()
}

// tell gives the first word on whether the body is wanted. Reading it makes the server tell the client to continue.
func (c *call) tell(wanted bool) {
	select {
	case c.proceed <- wanted:
	default:
	}
}

func (c *call) readHead() (err error) {
	header := c.w.Header()
	for range maxInterim {
		if c.status, c.length, err = c.conn.ReadHead(header); err != nil {
			return err
		}
		switch {
		case c.status == http.StatusSwitchingProtocols && c.upgrade == "":
			return fmt.Errorf("%w: it switches protocols unasked", http1.ErrMalformed)
		case c.status >= http.StatusOK || c.status == http.StatusSwitchingProtocols:
			c.source = c.conn
			c.tell(false)
			return nil
		case c.status == http.StatusContinue:
			c.tell(true)
		case c.body == nil && c.r.ProtoAtLeast(1, 1):
			dropHopByHop(header)
			c.w.WriteHeader(c.status)
		}
		clear(header)
	}
	return fmt.Errorf("%w: it has too many interim responses", http1.ErrMalformed)
}

// finishSending waits a moment for the last write of the body to return, which the response may have overtaken.
func (c *call) finishSending() bool {
	select {
	case err := <-c.sending:
		return err == nil
	case <-time.After(50 * time.Millisecond):
		return false
	}
}
