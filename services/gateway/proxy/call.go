package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/skerry-edge/skerry/services/gateway/proxy/upstream"
)

// call is one try of an exchange. The headers of its response go straight into those for the client.
type call struct {
	*exchange
	try *upstream.Try
	// sent is set once some of the request may have gone out, and stale if it seems to have met a connection that the task was closing.
	sent, stale bool
	// spare is set if its method and the Route's attempts allow another try after this one.
	spare bool

	status int
	// length is that of the response's body, or -1.
	length int64
	source io.Reader

	// conn is for HTTP/1.1, and response and piped for HTTP/2.
	conn     *upstream.Conn
	response *http.Response
	piped    io.Closer
	// sending gets the outcome of sending a body that is not whole. proceed says whether to, if the client has asked for that.
	sending chan error
	proceed chan bool
}

// send returns once it has the head of a response.
func (c *call) send(fresh bool) (err error) {
	if c.body == nil {
		c.try.Await(c.patience(&c.to.route.Policy), c.spare)
	}
	if c.grpc || c.try.WantsHTTP2() && c.upgrade == "" {
		err = c.sendHTTP2()
	} else {
		err = c.sendHTTP1(fresh)
	}
	if err == nil {
		c.try.Answered()
	}
	return err
}

// bodyReader starts the wait for the response at the body's end.
func (c *call) bodyReader() io.Reader {
	policy := &c.to.route.Policy
	return c.body.reader(func(err error) {
		switch c.try.Moved(); {
		case errors.Is(err, io.EOF):
			c.try.Await(c.patience(policy), c.spare && c.body.intact())
		case err != nil && !errors.Is(err, errTryOver):
			c.try.Abort(fmt.Errorf("%w: %w", errClientBody, err))
		}
	})
}

// judgeStatus does not hold 501 and 505 against a task, as any client can ask for what it does not implement.
func (c *call) judgeStatus() {
	c.try.Judge(c.status < http.StatusInternalServerError || c.status == http.StatusNotImplemented || c.status == http.StatusHTTPVersionNotSupported)
}

// explain finds the reason behind an error.
func (c *call) explain(err error) error {
	if err = c.try.Explain(err); c.body != nil && !errors.Is(err, upstream.ErrIdle) {
		return cmp.Or(c.body.failure(), err)
	}
	return err
}

// discard reads a response that nobody wants if it is all there, and reports whether it was.
func (c *call) discard() bool {
	if c.conn == nil || c.length < 0 || c.length > int64(c.conn.Buffered()) {
		return false
	}
	_, err := io.Copy(io.Discard, c.source)
	return err == nil
}

// end gives up the try. whole says that all of the response was read.
func (c *call) end(whole bool) {
	c.tell(false)
	if whole && c.sending != nil {
		whole = !c.body.completed().IsZero() && c.finishSending()
	}
	if c.piped != nil {
		_ = c.piped.Close()
	}
	c.try.End(whole)
	if c.response != nil {
		_ = c.response.Body.Close()
	}
}
