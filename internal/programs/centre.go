package programs

import (
	"context"
	"errors"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/skerry-edge/skerry/internal/bus"
)

var errCentreLost = errors.New("the centre's NATS is out of reach")

// centre is a session's own connection to the centre's NATS, so that agents' messages never queue behind a program's.
// It is made when it is first needed. The session ends with it, as its client knows best how to go on after a gap.
type centre struct {
	mu   sync.Mutex
	conn *nats.Conn
	// passing has the names of the ordered consumers that the session has made, which are of no use to another.
	passing map[string]bool
}

func (c *session) dial() (*nats.Conn, error) {
	c.centre.mu.Lock()
	defer c.centre.mu.Unlock()
	if c.centre.conn != nil {
		return c.centre.conn, nil
	}
	options := c.Bus.Options()
	options.Name, options.AllowReconnect, options.RetryOnFailedConnect, options.DisconnectedErrCB = "skerry program", false, false, nil
	options.ClosedCB = func(*nats.Conn) { c.end(errCentreLost) }
	options.AsyncErrorCB = func(_ *nats.Conn, _ *nats.Subscription, err error) { c.end(err) }
	conn, err := options.Connect()
	if err != nil {
		return nil, errCentreLost
	}
	c.centre.conn, c.centre.passing = conn, map[string]bool{}
	return conn, nil
}

func (c *centre) note(name string, passing bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if delete(c.passing, name); passing && len(c.passing) < maxConsumers {
		c.passing[name] = true
	}
}

// hangUp is called once nothing is under way. A consumer that it fails to delete expires.
func (c *session) hangUp() {
	conn := c.centre.conn
	if conn == nil {
		return
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(c.life, bus.AckTimeout)
	defer cancel()
	for name := range c.centre.passing {
		_, _ = conn.RequestWithContext(ctx, subjectAPI+"CONSUMER.DELETE.FEED."+name, nil)
	}
}
