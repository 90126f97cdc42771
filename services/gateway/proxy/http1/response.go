package http1

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"net/textproto"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// ErrMalformed is a response that is not HTTP/1.
var ErrMalformed = errors.New("malformed response")

// ReadHead follows Wait. It reads the head of the next response into header, which must be empty, and returns its status and the
// length of its body, or -1. After a status below 200 comes another head. Read then gives the body.
func (c *Conn) ReadHead(header http.Header) (status int, length int64, err error) {
	c.left, c.chunks, c.trailer = -1, nil, nil
	head, lines, err := c.readBlock()
	if err != nil {
		return 0, 0, err
	}
	first, fields, _ := strings.Cut(head, "\n")
	version, rest, _ := strings.Cut(strings.TrimSuffix(first, "\r"), " ")
	code, _, _ := strings.Cut(rest, " ")
	if status, _ = strconv.Atoi(code); version != "HTTP/1.1" && version != "HTTP/1.0" || len(code) != 3 || status < 100 {
		return 0, 0, fmt.Errorf("%w: it begins with %.40q", ErrMalformed, first)
	}
	if err := parseFields(fields, lines, header); err != nil {
		return 0, 0, err
	}
	c.closing = version == "HTTP/1.0" || status == http.StatusSwitchingProtocols || httpguts.HeaderValuesContainsToken(header["Connection"], "close")
	if status < http.StatusOK {
		return status, 0, nil
	}
	if err := c.frame(header); err != nil {
		return 0, 0, err
	}
	if c.method == http.MethodHead || status == http.StatusNoContent || status == http.StatusNotModified {
		c.left, c.chunks = 0, nil
	}
	return status, c.left, nil
}

// frame finds where the body ends.
func (c *Conn) frame(header http.Header) error {
	codings, lengths := header["Transfer-Encoding"], header["Content-Length"]
	if len(codings) > 0 {
		if len(codings) > 1 || !strings.EqualFold(codings[0], "chunked") {
			return fmt.Errorf("%w: the Transfer-Encoding is not just chunked", ErrMalformed)
		}
		delete(header, "Content-Length")
		c.chunks, c.closing = httputil.NewChunkedReader(c.in), c.closing || len(lengths) > 0
		return nil
	}
	for _, text := range lengths {
		length, err := strconv.ParseUint(text, 10, 63)
		if err != nil || text != lengths[0] {
			return fmt.Errorf("%w: the Content-Length is not one number", ErrMalformed)
		}
		c.left = int64(length)
	}
	if len(lengths) > 1 {
		header["Content-Length"] = lengths[:1]
	}
	return nil
}

// readBlock returns the lines before the next empty one, and their count.
func (c *Conn) readBlock() (block string, lines int, err error) {
	b := c.scratch[:0]
	for start := 0; ; {
		part, err := c.in.ReadSlice('\n')
		b = append(b, part...)
		switch {
		case len(b) > maxHeadBytes:
			return "", 0, fmt.Errorf("%w: its headers are over %d bytes", ErrMalformed, maxHeadBytes)
		case errors.Is(err, bufio.ErrBufferFull):
		case err != nil:
			return "", 0, unexpected(err)
		case string(b[start:]) == "\r\n" || string(b[start:]) == "\n":
			if cap(b) <= bufferBytes {
				c.scratch = b
			}
			return string(b[:start]), lines, nil
		default:
			start, lines = len(b), lines+1
		}
	}
}

func parseFields(block string, lines int, header http.Header) error {
	values := make([]string, 0, lines)
	for block != "" {
		var line string
		line, block, _ = strings.Cut(block, "\n")
		name, value, found := strings.Cut(line, ":")
		value = textproto.TrimString(value)
		// RFC 9112 has a proxy mend these two forms. Where the body ends must not depend on that.
		if bare := strings.TrimRight(name, " \t"); len(bare) < len(name) || folded(block) {
			if strings.EqualFold(bare, "Content-Length") || strings.EqualFold(bare, "Transfer-Encoding") {
				return fmt.Errorf("%w: the %s is folded, or has a space before its colon", ErrMalformed, bare)
			}
			name = bare
			value, block = unfold(value, block)
		}
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return fmt.Errorf("%w: %.40q is not a header", ErrMalformed, name)
		}
		name = textproto.CanonicalMIMEHeaderKey(name)
		if earlier := header[name]; earlier != nil {
			header[name] = append(earlier, value)
			continue
		}
		values = append(values, value)
		header[name] = values[len(values)-1 : len(values) : len(values)]
	}
	return nil
}

func folded(rest string) bool { return rest != "" && (rest[0] == ' ' || rest[0] == '\t') }

// unfold adds the lines that continue a value, and returns what follows them.
func unfold(value, rest string) (whole, after string) {
	parts := []string{value}
	for folded(rest) {
		value, rest, _ = strings.Cut(rest, "\n")
		parts = append(parts, textproto.TrimString(value))
	}
	return textproto.TrimString(strings.Join(parts, " ")), rest
}

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Read reads the body. Where it can, it returns io.EOF along with the last bytes.
func (c *Conn) Read(p []byte) (n int, err error) {
	switch {
	case c.left == 0:
		return 0, io.EOF
	case c.chunks != nil:
		if n, err = c.chunks.Read(p); errors.Is(err, io.EOF) {
			err = c.readTrailer()
		}
		return n, err
	case c.left < 0:
		return c.in.Read(p)
	}
	n, err = c.in.Read(p[:min(int64(len(p)), c.left)])
	if c.left -= int64(n); c.left == 0 {
		return n, io.EOF
	}
	return n, unexpected(err)
}

func (c *Conn) readTrailer() error {
	block, lines, err := c.readBlock()
	if err == nil && lines > 0 {
		c.trailer = http.Header{}
		err = parseFields(block, lines, c.trailer)
	}
	if err != nil {
		return err
	}
	c.left = 0
	return io.EOF
}

// Trailer is that of the body that Read has come to the end of.
func (c *Conn) Trailer() http.Header { return c.trailer }
