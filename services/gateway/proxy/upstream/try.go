package upstream

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

// Why a Try is aborted. It may also be for the error of its context.
var (
	ErrTimeout = errors.New("the task did not answer in time")
	ErrIdle    = errors.New("nothing was sent for too long")
	ErrSilent  = errors.New("the task's machine has gone silent")
	ErrFailing = errors.New("the task fails its health check")
	ErrStopped = errors.New("the gateway is stopping")
)

// exactBelow is the time limit below which a Try has a timer of its own. For a longer one the sweep is exact enough, and costs less.
const exactBelow = 2 * time.Second

// The phases of a Try, which only move forward.
const (
	sending int32 = iota
	// waiting is from the end of the request, and answered from the head of the response.
	waiting
	answered
	// streaming is once the client has had some of the answer.
	streaming
)

// Client is the other side of a Try.
type Client interface {
	// Interrupt frees whoever is blocked on it.
	Interrupt()
}

// Try is one request, connection or flow at one endpoint.
type Try struct {
	endpoint *endpoint
	ctx      context.Context
	// LastResort is set if the endpoint was known to be down.
	LastResort bool

	phase atomic.Int32
	// moved is when it last carried anything, and due when its wait is over, or 0.
	moved, due moment
	link       atomic.Pointer[link]
	aborted    atomic.Bool
	// repeatable is set if another try would follow an Abort while it waits.
	repeatable atomic.Bool

	// These are under the endpoint's lock. inspected is when the sweep last asked the kernel about its link.
	next, previous *Try
	inspected      time.Duration

	mu    sync.Mutex
	ended bool
	cause error
	timer *time.Timer
	// cancel, or else closing link, is what stops it on the task's side. client is set once it streams.
	cancel context.CancelFunc
	client Client
	// conn or shared is set if link carries HTTP.
	conn   *Conn
	shared *sharedConn
}

func (e *endpoint) begin(ctx context.Context) *Try {
	t, now := &Try{endpoint: e, ctx: ctx, LastResort: e.down.Load()}, clock()
	t.moved.set(now)
	e.pool.used.set(now)
	e.mu.Lock()
	if t.next, e.tries = e.tries, t; t.next != nil {
		t.next.previous = t
	}
	e.mu.Unlock()
	return t
}

// Endpoint is where it goes.
func (t *Try) Endpoint() *routing.Endpoint { return &t.endpoint.spec }

// WantsHTTP2 reports whether the endpoint's pool speaks that.
func (t *Try) WantsHTTP2() bool { return t.endpoint.pool.terms.Load().pool.HTTP2 }

// Connected reports whether it has had a connection.
func (t *Try) Connected() bool { return t.link.Load() != nil }

// Displaced reports whether the endpoint has left the Config, or is down while another is not.
func (t *Try) Displaced() bool {
	e := t.endpoint
	return e.gone.Load() || e.down.Load() && e.pool.Healthy() > 0
}

// Moved notes that it has carried something towards the task.
func (t *Try) Moved() { t.moved.set(clock()) }

// Heard notes that the task has sent something.
func (t *Try) Heard() {
	now := clock()
	t.moved.set(now)
	t.endpoint.ways[t.link.Load().way].heard.set(now)
}

// Await notes that the request is complete, and gives the task so long to answer. 0 is no limit.
// If it is repeatable, it is given up when the task fails its health check and another is healthy.
func (t *Try) Await(limit time.Duration, repeatable bool) {
	t.repeatable.Store(repeatable)
	if !t.phase.CompareAndSwap(sending, waiting) || limit == 0 {
		return
	}
	t.due.set(clock() + limit)
	if limit < exactBelow {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.timer = time.AfterFunc(limit, func() { t.Abort(ErrTimeout) })
	}
}

// Answered ends the wait. From here on the Route's idle timeout applies.
func (t *Try) Answered() {
	t.phase.Store(answered)
	t.Heard()
}

// Stream notes that it can no longer be repeated. An Abort then also interrupts the client's side.
func (t *Try) Stream(client Client) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.phase.Store(streaming)
	if t.client = client; t.cause != nil {
		client.Interrupt()
	}
}

// Abort makes all that it is doing fail, unless it has ended. ErrTimeout and ErrFailing do so only while it waits.
func (t *Try) Abort(cause error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ended || t.cause != nil || (errors.Is(cause, ErrTimeout) || errors.Is(cause, ErrFailing)) && t.phase.Load() != waiting {
		return
	}
	t.cause = cause
	t.aborted.Store(true)
	if t.cancel != nil {
		t.cancel()
	}
	if l := t.link.Load(); l != nil && (t.shared == nil || errors.Is(cause, ErrSilent)) {
		_ = l.Close()
	}
	if t.client != nil {
		t.client.Interrupt()
	}
}

// Explain returns why it was aborted, which is the reason for any error since, or else err.
func (t *Try) Explain(err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cause != nil {
		return t.cause
	}
	return err
}

// context returns one that ends with the Try.
func (t *Try) context() context.Context {
	ctx, cancel := context.WithCancel(t.ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cancel = cancel; t.cause != nil {
		cancel()
	}
	return ctx
}

// attach makes a link the Try's own, to be closed with it.
func (t *Try) attach(l *link) {
	t.link.Store(l)
	if t.aborted.Load() {
		_ = l.Close()
	}
}

// End frees all that it holds. An HTTP/1.1 connection is kept for another request if reuse is set and it is fit for one.
func (t *Try) End(reuse bool) {
	t.mu.Lock()
	t.ended, reuse = true, reuse && t.cause == nil
	if t.timer != nil {
		t.timer.Stop()
	}
	t.mu.Unlock()
	if t.cancel != nil {
		t.cancel()
	}

	e, l := t.endpoint, t.link.Load()
	reuse = reuse && t.conn != nil && !e.outdated(l, t.moved.get()) && t.conn.Rest()
	e.mu.Lock()
	if t.next != nil {
		t.next.previous = t.previous
	}
	if t.previous != nil {
		t.previous.next = t.next
	} else {
		e.tries = t.next
	}
	kept := l == nil || reuse && e.keep(t.conn, t.moved.get()) || t.shared != nil && e.unshare(t.shared)
	e.mu.Unlock()
	if !kept {
		_ = l.Close()
	}
	e.pool.active.Add(-1)
	e.release()
}
