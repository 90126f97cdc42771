package upstream

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http2"
)

// ErrNotSent marks the failure of a request that the task has surely not acted on.
var ErrNotSent = errors.New("the request did not arrive")

// sharedConn is an HTTP/2 connection. Its users and rested are under the endpoint's lock.
type sharedConn struct {
	*http.ClientConn
	link   *link
	users  int
	rested time.Duration
}

// speakHTTP2 takes over a connection, which is closed if that fails.
func speakHTTP2(conn net.Conn) (*http.ClientConn, error) {
	transport := &http.Transport{
		Protocols: new(http.Protocols), DisableCompression: true, ExpectContinueTimeout: time.Second, MaxResponseHeaderBytes: 64 << 10,
		HTTP2:       &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 20},
		DialContext: func(context.Context, string, string) (net.Conn, error) { return conn, nil },
	}
	transport.Protocols.SetUnencryptedHTTP2(true)
	client, err := transport.NewClientConn(context.Background(), "http", "task:80")
	if err != nil {
		_ = conn.Close()
	}
	return client, err
}

// HTTP2 sends a request on a connection that it shares with others. Ending the Try closes the response's body.
func (t *Try) HTTP2(r *http.Request) (*http.Response, error) {
	ctx := t.context()
	c, err := t.endpoint.share(ctx)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	t.shared = c
	t.link.Store(c.link)
	t.mu.Unlock()

	var begun atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaderField: func(string, []string) { begun.Store(true) }})
	response, err := c.RoundTrip(r.WithContext(ctx))
	if err != nil && ctx.Err() == nil && (!begun.Load() || declined(err)) {
		err = fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	return response, err
}

// declined is true if the task has said that it did not take the request. For a GOAWAY, net/http has only the text.
func declined(err error) bool {
	var reset http2.StreamError
	return errors.As(err, &reset) && reset.Code == http2.ErrCodeRefusedStream || strings.Contains(err.Error(), "graceful shutdown GOAWAY")
}

// share reserves a stream. Those who find none wait for the same new connection.
func (e *endpoint) share(ctx context.Context) (*sharedConn, error) {
	// A task that allows no streams must not have connections made without end.
	for range 8 {
		if c := e.reserve(); c != nil {
			return c, nil
		}
		select {
		case made := <-e.dialing.DoChan("", func() (any, error) { return nil, e.addShared() }):
			if made.Err != nil {
				return nil, made.Err
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, fmt.Errorf("%w: the task takes no more streams", ErrNotSent)
}

func (e *endpoint) reserve() *sharedConn {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := clock()
	for i, c := range e.shared {
		newest := i == len(e.shared)-1 && now-c.link.born < time.Second
		if (newest || !e.outdated(c.link, now)) && c.Reserve() == nil {
			c.users++
			return c
		}
	}
	return nil
}

func (e *endpoint) addShared() error {
	// Like a Try, this keeps the task busy, as those who wait for it may give up.
	e.active.Add(1)
	defer e.release()
	l, err := e.connect(context.Background(), e.policy().ConnectTimeout, e.firstWay())
	if err != nil {
		return err
	}
	client, err := speakHTTP2(l.Conn)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrNotSent, err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed && e.tries == nil {
		return l.Close()
	}
	e.shared = append(e.shared, &sharedConn{ClientConn: client, link: l, rested: clock()})
	e.pooled.Store(true)
	return nil
}

// unshare reports whether the connection is to stay open. It needs the endpoint's lock.
func (e *endpoint) unshare(c *sharedConn) bool {
	c.users, c.rested = c.users-1, clock()
	if c.users > 0 {
		return true
	}
	if !e.closed && c.Err() == nil {
		c.link.relax()
		return true
	}
	e.shared = slices.DeleteFunc(e.shared, func(other *sharedConn) bool { return other == c })
	return false
}
