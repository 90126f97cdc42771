package http1

import (
	"io"
	"net/http"
	"strconv"
)

// Request is the head of one. Its parts are sent as they are, so they must be valid, and Header must say nothing of the body's length.
type Request struct {
	Method, Target, Host string
	Header               http.Header
	// Length is that of the body, or -1 for one in chunks.
	Length int64
}

// Send writes the head, and as much of the body as is at hand, and returns how many bytes went out.
func (c *Conn) Send(r *Request, body []byte) (int, error) {
	b := append(append(append(c.out[:0], r.Method...), ' '), r.Target...)
	b = append(append(append(b, " HTTP/1.1\r\nHost: "...), r.Host...), "\r\n"...)
	b = AppendHeader(b, r.Header)
	switch {
	case r.Length < 0:
		b = append(b, "Transfer-Encoding: chunked\r\n"...)
	case r.Length > 0 || r.Method == http.MethodPost || r.Method == http.MethodPut || r.Method == http.MethodPatch:
		b = append(strconv.AppendInt(append(b, "Content-Length: "...), r.Length, 10), "\r\n"...)
	}
	b = append(append(b, "\r\n"...), body...)
	if cap(b) <= bufferBytes {
		c.out = b
	}
	return c.conn.Write(b)
}

// AppendHeader appends a line for each value.
func AppendHeader(b []byte, header http.Header) []byte {
	for key, values := range header {
		for _, value := range values {
			b = append(append(append(append(b, key...), ": "...), value...), "\r\n"...)
		}
	}
	return b
}

// SendBody writes the body of r as it comes, using buffer. It calls trailer once the body has ended.
func (c *Conn) SendBody(r *Request, body io.Reader, buffer []byte, trailer func() http.Header) error {
	// The data is read to where the size of its chunk fits before it, and a line's end after it.
	const before, after = 18, 2
	for {
		n, readErr := body.Read(buffer[before : len(buffer)-after])
		if n > 0 {
			from, to := before, before+n
			if r.Length < 0 {
				size := append(strconv.AppendInt(make([]byte, 0, before), int64(n), 16), "\r\n"...)
				from -= copy(buffer[before-len(size):], size)
				to += copy(buffer[to:], "\r\n")
			}
			if _, err := c.conn.Write(buffer[from:to]); err != nil {
				return err
			}
		}
		switch {
		case readErr == io.EOF && r.Length < 0:
			_, err := c.conn.Write(append(AppendHeader([]byte("0\r\n"), trailer()), "\r\n"...))
			return err
		case readErr == io.EOF:
			return nil
		case readErr != nil:
			return readErr
		}
	}
}
