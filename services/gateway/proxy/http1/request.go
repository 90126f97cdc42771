package http1

import (
	"io"
	"net/http"
	"strconv"
)

// Begin starts the head of a request. Its parts, and those given to Add, are sent as they are, so they must be valid.
func (c *Conn) Begin(method, target, host string) {
	c.method = method
	c.out = append(append(append(append(c.out[:0], method...), ' '), target...), " HTTP/1.1\r\n"...)
	c.Add("Host", host)
}

// Add adds a header, which must say nothing of the body's length.
func (c *Conn) Add(key, value string) { c.out = appendField(c.out, key, value) }

// Send writes the head, and as much of the body as is at hand, and returns how many bytes went out. A length of -1 is for chunks.
func (c *Conn) Send(length int64, body []byte) (int, error) {
	switch {
	case length < 0:
		c.Add("Transfer-Encoding", "chunked")
	case length > 0 || c.method == http.MethodPost || c.method == http.MethodPut || c.method == http.MethodPatch:
		c.Add("Content-Length", strconv.FormatInt(length, 10))
	}
	b := append(append(c.out, "\r\n"...), body...)
	if c.out = b; cap(b) > bufferBytes {
		c.out = nil
	}
	return c.conn.Write(b)
}

func appendField(b []byte, key, value string) []byte {
	return append(append(append(append(b, key...), ": "...), value...), "\r\n"...)
}

// AppendHeader appends a line for each value.
func AppendHeader(b []byte, header http.Header) []byte {
	for key, values := range header {
		for _, value := range values {
			b = appendField(b, key, value)
		}
	}
	return b
}

// SendBody writes a body of the length given to Send as it comes, using buffer. It calls trailer once the body has ended.
func (c *Conn) SendBody(length int64, body io.Reader, buffer []byte, trailer func() http.Header) error {
	// The data is read to where the size of its chunk fits before it, and a line's end after it.
	const before, after = 18, 2
	for {
		n, readErr := body.Read(buffer[before : len(buffer)-after])
		if n > 0 {
			from, to := before, before+n
			if length < 0 {
				size := append(strconv.AppendInt(make([]byte, 0, before), int64(n), 16), "\r\n"...)
				from -= copy(buffer[before-len(size):], size)
				to += copy(buffer[to:], "\r\n")
			}
			if _, err := c.conn.Write(buffer[from:to]); err != nil {
				return err
			}
		}
		switch {
		case readErr == io.EOF && length < 0:
			_, err := c.conn.Write(append(AppendHeader([]byte("0\r\n"), trailer()), "\r\n"...))
			return err
		case readErr == io.EOF:
			return nil
		case readErr != nil:
			return readErr
		}
	}
}
