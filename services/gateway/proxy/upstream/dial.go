package upstream

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"
	"time"

	"github.com/skerry-edge/skerry/internal/relay"
	hublink "github.com/skerry-edge/skerry/services/gateway/link"
)

const (
	// headStart is how long the first way has before the other is tried beside it.
	headStart = 250 * time.Millisecond
	// retryDirect is how often the direct way gets another chance.
	retryDirect = 15 * time.Second
	// leastSilence is the shortest wait for a connection that says anything of a machine. It allows for one lost packet.
	leastSilence = 1500 * time.Millisecond
)

// ErrUnreachable marks the failure to connect to an endpoint.
var ErrUnreachable = errors.New("the task cannot be reached")

var (
	errUnanswered = fmt.Errorf("%w: no answer", ErrUnreachable)
	errNoWay      = errors.New("it has no address that this gateway may dial, and there is no relay")
)

// Unanswered reports whether err says that a task's machine, and so maybe its whole site, does not answer.
func Unanswered(err error) bool { return errors.Is(err, errUnanswered) || errors.Is(err, ErrSilent) }

// siteWide reports whether err is a reason to doubt the other endpoints in the same site or attached cluster.
func siteWide(err error) bool { return Unanswered(err) || errors.Is(err, hublink.ErrAway) }

// Unconnected reports whether err says that a try got no connection, be it for the task or for a full relay.
func Unconnected(err error) bool {
	return errors.Is(err, ErrUnreachable) || errors.Is(err, relay.ErrFull)
}

// way is how an endpoint is reached.
type way int

const (
	direct way = iota
	relayed
)

// wayState is how one way to one endpoint has fared. silent is since when connecting has had no answer, or 0.
type wayState struct{ heard, silent moment }

// memory is how dialling directly has gone, and when it last had its chance.
type memory struct{ worked, failed, tried moment }

func (m *memory) known() bool { return m.worked.get() != 0 || m.failed.get() != 0 }
func (m *memory) works() bool { return m.worked.get() > m.failed.get() }

// firstWay goes by what is known of the endpoint, or else of its node.
func (e *endpoint) firstWay() way {
	m := &e.memory
	if !m.known() {
		m = &e.node.memory
	}
	if !m.known() || m.works() {
		return direct
	}
	if now := clock(); now-max(m.failed.get(), m.tried.get()) > retryDirect {
		m.tried.set(now)
		return direct
	}
	return relayed
}

// order has the ways that there are, beginning with first if that is one.
func (e *endpoint) order(first way) (ways []way) {
	for _, w := range []way{first, direct + relayed - first} {
		if w == direct && e.address.IsValid() || w == relayed && e.pool.set.config.Relay != nil {
			ways = append(ways, w)
		}
	}
	return ways
}

// Dial returns a new connection, which is closed with the Try.
func (t *Try) Dial() (net.Conn, error) {
	e := t.endpoint
	l, err := e.connect(t.context(), e.policy().ConnectTimeout, e.firstWay())
	if err != nil {
		return nil, err
	}
	t.attach(l)
	t.Moved()
	return l.Conn, nil
}

// connect is race, and puts the endpoint in traffic or out of it. It does that even if ctx ends first.
func (e *endpoint) connect(ctx context.Context, timeout time.Duration, first way) (*link, error) {
	done := make(chan dialled)
	go func() {
		l, err := e.race(timeout, first)
		e.reached(err)
		select {
		case done <- dialled{l, err}:
		case <-ctx.Done():
			if l != nil {
				_ = l.Close()
			}
		}
	}()
	select {
	case d := <-done:
		return d.link, d.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

type dialled struct {
	link *link
	err  error
}

// race tries the second way as soon as the first fails, as a refusal may be a NAT's, or once that has had its head start.
// The loser goes on, for what it has to teach.
func (e *endpoint) race(timeout time.Duration, first way) (*link, error) {
	ways := e.order(first)
	if len(ways) == 0 {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, errNoWay)
	}
	deadline, results, over := time.Now().Add(timeout), make(chan dialled), make(chan struct{})
	defer close(over)
	started := 0
	start := func() {
		if started == len(ways) {
			return
		}
		go func(w way) {
			l, err := e.dial(w, deadline)
			select {
			case results <- dialled{l, err}:
			case <-over:
				if l != nil {
					_ = l.Close()
				}
			}
		}(ways[started])
		started++
	}
	start()
	second := time.NewTimer(min(headStart, timeout/4))
	defer second.Stop()
	var failure, full error
	for failed := 0; failed < len(ways); {
		select {
		case <-second.C:
		case d := <-results:
			if d.err == nil {
				return d.link, nil
			}
			if failed++; errors.Is(d.err, relay.ErrFull) {
				full = d.err
			} else if failure == nil || Unanswered(d.err) {
				failure = d.err
			}
		}
		start()
	}
	// Without the relay's word, the direct way speaks for the task only where no NAT is in it.
	if full != nil && (failure == nil || !e.home && e.memory.worked.get() == 0) {
		return nil, full
	}
	return nil, failure
}

// dial tries one way, and notes how that went.
func (e *endpoint) dial(w way, deadline time.Time) (*link, error) {
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	began := clock()
	var conn net.Conn
	var err error
	if w == direct {
		conn, err = (&net.Dialer{KeepAliveConfig: relaxed}).DialContext(ctx, "tcp", e.address.String())
	} else if conn, err = e.relay(ctx); errors.Is(err, relay.ErrFull) {
		return nil, err
	}
	now, state := clock(), &e.ways[w]
	if err == nil {
		state.heard.set(now)
		state.silent.set(0)
		if w == direct {
			e.memory.worked.set(now)
			e.node.memory.worked.set(now)
		}
		return &link{Conn: conn, way: w, born: now}, nil
	}

	late := !time.Now().Before(deadline)
	lost := errors.Is(err, syscall.EHOSTUNREACH) || errors.Is(err, syscall.ENETUNREACH)
	if w == direct {
		e.memory.failed.set(now)
		// One task, which may be any tenant's, does not speak for a node whose others answer.
		if (late || lost) && now-e.node.memory.worked.get() > retryDirect {
			e.node.memory.failed.set(now)
		}
	} else {
		lost = e.doubtful.Load()
	}
	if late && now-began >= leastSilence || lost {
		state.silent.nanos.CompareAndSwap(0, int64(now))
		e.closeUnused(func(l *link) bool { return l.way == w })
	} else if !late {
		state.silent.set(0)
	}
	if late || lost && w == direct {
		return nil, fmt.Errorf("%w: %w", errUnanswered, err)
	}
	return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
}
