package proxy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"

	"github.com/skerry-edge/skerry/services/gateway/proxy/http1"
	"github.com/skerry-edge/skerry/services/gateway/proxy/upstream"
)

func (c *call) sendHTTP2() (err error) {
	r := c.r
	header := http.Header{"User-Agent": nil} // if the key is missing, net/http gives its own
	c.eachHeader(header.Add)
	request := &http.Request{
		Method: r.Method, Host: r.Host, Header: header, ContentLength: r.ContentLength,
		URL: &url.URL{Scheme: "http", Host: "task", Opaque: c.entry.Path, RawQuery: c.query(), ForceQuery: r.URL.ForceQuery},
	}
	if c.body != nil {
		request.Body, request.Trailer = c.pipe()
	} else if len(c.whole) > 0 {
		request.Body = io.NopCloser(bytes.NewReader(c.whole))
	}
	c.response, err = c.try.HTTP2(request) //nolint:bodyclose // end closes it
	if c.sent, c.stale = c.try.Connected(), errors.Is(err, upstream.ErrNotSent); err != nil {
		return err
	}
	c.status, c.length, c.source = c.response.StatusCode, c.response.ContentLength, c.response.Body
	if c.status < http.StatusOK || c.status > 999 {
		return fmt.Errorf("%w: the status is %d", http1.ErrMalformed, c.status)
	}
	if r.Method == http.MethodHead || c.status == http.StatusNoContent || c.status == http.StatusNotModified {
		c.length, c.source = 0, http.NoBody
	}
	maps.Copy(c.w.Header(), c.response.Header)
	if len(c.response.Trailer) > 0 && r.ProtoMajor == 1 && c.source != http.NoBody {
		c.w.Header().Del("Content-Length") // HTTP/1.1 has trailers only after chunks
	}
	return nil
}

// pipe returns the body in a form whose Close ends a Read, which net/http relies on. Nothing is read before net/http asks.
func (c *call) pipe() (io.ReadCloser, http.Header) {
	trailer, body := c.declared.Clone(), c.bodyReader()
	out, in := io.Pipe()
	go func() {
		buffer := copyBuffers.Get().(*[copyBytes]byte)
		defer copyBuffers.Put(buffer)
		_, err := in.Write(nil)
		if err == nil {
			_, err = io.CopyBuffer(in, body, buffer[:])
		}
		if err == nil && trailer != nil {
			maps.Copy(trailer, c.trailer())
		}
		_ = in.CloseWithError(err)
	}()
	c.piped = out
	return out, trailer
}
