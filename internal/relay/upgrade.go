package relay

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
)

// Upgrade is the protocol of a request that turns into a plain stream of bytes.
const Upgrade = "skerry-stream"

// Hijack answers the request of a Switch, and returns its stream. Closing that ends both ways, so what needs a half close must frame its bytes.
func Hijack(w http.ResponseWriter) (net.Conn, error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	// The other end sends nothing until it has read this, so nothing is left in the buffer.
	_, _ = buffered.WriteString("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: " + Upgrade + "\r\n\r\n")
	if err := buffered.Flush(); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

const maxRefusalBytes = 1000

// Switch asks for a URL whose handler calls Hijack, and returns the stream. That outlives ctx.
func Switch(ctx context.Context, transport http.RoundTripper, url string) (net.Conn, error) {
	var conn net.Conn
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { conn = got.Conn }})
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {Upgrade}}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if _, switched := response.Body.(io.Writer); switched {
		return switchedConn{Conn: conn, rest: response.Body}, nil
	}
	defer func() { _ = response.Body.Close() }()
	why, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes)) // the status says enough
	return nil, RefusedError(fmt.Sprintf("%s (status %d)", strings.Join(strings.Fields(string(why)), " "), response.StatusCode))
}

// switchedConn first reads what came together with the answer.
type switchedConn struct {
	net.Conn
	rest io.Reader
}

func (c switchedConn) Read(data []byte) (int, error) { return c.rest.Read(data) }
