package programs

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	signInTimeout = 10 * time.Second
	// silenceTimeout allows for three pings that are not answered.
	silenceTimeout = 4 * pingEvery
	// maxUnderWay calls and intents of one connection are served at once. The next is read when one is over.
	maxUnderWay = 32
	// A connection is read no faster than bytesPerSecond, and each operation counts as leastBytes or more.
	bytesPerSecond = 8 << 20
	leastBytes     = 512
)

// session is one connection that has signed in.
type session struct {
	*Server
	tenant *tenant
	token  string
	out    *outbox
	inboxes
	// end closes the connection.
	end context.CancelCauseFunc

	places   *semaphore.Weighted
	underWay sync.WaitGroup
	centre   centre
}

// hello is the part of a CONNECT that matters.
type hello struct {
	Token   string `json:"auth_token"`
	Pass    string `json:"pass"`
	Verbose bool   `json:"verbose"`
}

func (s *Server) greet(conn net.Conn, r *bufio.Reader) (h hello, err error) {
	// Clients go by the version for what they may ask of JetStream.
	info, _ := json.Marshal(server.Info{ // strings and numbers always encode
		ID: "skerry", Name: "skerry", Version: server.VERSION, Proto: 1, Headers: true, AuthRequired: true, JetStream: true, MaxPayload: int32(s.MaxIntentBytes),
	})
	if err := write(conn, fmt.Appendf(nil, "INFO %s\r\n", info)); err != nil {
		return h, err
	}
	_ = conn.SetReadDeadline(time.Now().Add(signInTimeout)) // the read says if it is closed
	name, rest, err := readLine(r)
	if _ = conn.SetReadDeadline(time.Time{}); err == nil && (name != "CONNECT" || json.Unmarshal([]byte(rest), &h) != nil) {
		err = errUnauthorized
	}
	return h, err
}

func (s *Server) serve(conn net.Conn) {
	ctx, end := context.WithCancelCause(s.life)
	defer end(nil)
	refuse := func(err error) {
		if told, ok := errors.AsType[protocolError](err); ok {
			_ = write(conn, encodeError(string(told))) // it is closed either way
		}
		_ = conn.Close()
	}
	r := bufio.NewReaderSize(conn, maxLineBytes)
	h, err := s.greet(conn, r)
	if err != nil {
		refuse(err)
		return
	}
	c := &session{Server: s, token: strings.TrimSpace(cmp.Or(h.Token, h.Pass)), end: end, places: semaphore.NewWeighted(maxUnderWay)}
	token, leave, err := s.Admit(ctx, c.token, new(context.CancelFunc(func() { end(errRevoked) })))
	if errors.Is(err, ErrLater) {
		refuse(errBusy)
		return
	} else if err != nil {
		refuse(errUnauthorized)
		return
	}
	defer leave()
	if c.tenant = s.enter(token.Tenant); c.tenant == nil {
		refuse(errBusy)
		return
	}
	defer s.leave(c.tenant)
	if !token.Expires.IsZero() {
		defer time.AfterFunc(time.Until(token.Expires), func() { end(errExpired) }).Stop()
	}
	c.out = &outbox{conn: conn, queued: &c.tenant.queued, more: wake.New()}
	context.AfterFunc(ctx, func() {
		if told, ok := errors.AsType[protocolError](context.Cause(ctx)); ok {
			c.out.send(encodeError(string(told)))
		}
		c.out.close()
	})
	var writing sync.WaitGroup
	writing.Go(c.out.run)
	end(c.read(ctx, conn, r, h.Verbose))
	c.underWay.Wait()
	c.hangUp()
	writing.Wait()
}

// read serves operations until one is malformed, or the connection or ctx ends.
func (c *session) read(ctx context.Context, conn net.Conn, r *bufio.Reader, verbose bool) error {
	allowance := rate.NewLimiter(bytesPerSecond, c.MaxIntentBytes)
	for name := "CONNECT"; ; {
		if verbose && name != "PING" && name != "PONG" {
			c.out.send([]byte("+OK\r\n"))
		}
		_ = conn.SetReadDeadline(time.Now().Add(silenceTimeout)) // the read says if it is closed
		var rest string
		var err error
		if name, rest, err = readLine(r); err != nil || ctx.Err() != nil {
			return err
		}
		cost := leastBytes
		switch args := strings.Fields(rest); name {
		case "PING":
			c.out.send([]byte("PONG\r\n"))
		case "PONG":
		case "SUB":
			err = c.subscribe(args)
		case "UNSUB":
			err = c.unsubscribe(args)
		case "PUB", "HPUB":
			var m *nats.Msg
			if m, err = readMessage(r, args, name == "HPUB", c.MaxIntentBytes); err == nil && ctx.Err() == nil {
				cost, err = max(cost, len(m.Data)), c.route(ctx, m)
			}
		default:
			err = errUnknownOperation
		}
		if err == nil {
			err = allowance.WaitN(ctx, cost)
		}
		if err != nil {
			return err
		}
	}
}

// route has all that a program may publish.
func (c *session) route(ctx context.Context, m *nats.Msg) error {
	if name, ok := strings.CutPrefix(m.Subject, subjectPull); ok {
		return c.pull(name, m)
	}
	if rest, ok := strings.CutPrefix(m.Subject, subjectAck); ok {
		return c.acknowledge(rest, m)
	}
	if call, ok := strings.CutPrefix(m.Subject, subjectAPI); ok {
		return c.answer(ctx, m, func() []byte { return c.call(ctx, call, m.Data) })
	}
	if operation, ok := strings.CutPrefix(m.Subject, schemas.SubjectIntent+"."); ok {
		// Like any message that was published, it outlives its connection.
		return c.answer(ctx, m, func() []byte { return c.intend(c.life, operation, m) })
	}
	c.forbid(m)
	return nil
}

func (c *session) answer(ctx context.Context, m *nats.Msg, work func() []byte) error {
	if err := c.places.Acquire(ctx, 1); err != nil {
		return err
	}
	c.underWay.Go(func() {
		defer c.places.Release(1)
		c.reply(&nats.Msg{Subject: m.Reply, Data: work()})
	})
	return nil
}

// forbid also spares a request its wait.
func (c *session) forbid(m *nats.Msg) {
	c.out.send(encodeError(fmt.Sprintf("Permissions Violation for Publish to %q", m.Subject)))
	c.reply(status(m.Reply, "503", ""))
}
