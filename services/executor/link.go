package executor

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	connectTimeout = 3 * time.Second
	dialTimeout    = 10 * time.Second
	requestTimeout = 30 * time.Second
	firstRedial    = 100 * time.Millisecond
	lastRedial     = 5 * time.Second
	// steadyLink is how long a link must last for the next one to be dialled at once.
	steadyLink = 5 * time.Second
)

var errUnknownNode = errors.New("the centre does not know this node's key; if the node was removed, start its agent again with a join token")

// redialDelay stays well under the silent time, with jitter so that a fleet does not dial in step.
func redialDelay(failures int, timings schemas.Timings) time.Duration {
	delay := min(firstRedial<<min(failures, 10), lastRedial, timings.SilentAfter()/3)
	return delay/2 + rand.N(delay/2+1)
}

// httpClient reaches only the centre that the node's token pinned, through $HTTPS_PROXY if set.
func (a *Agent) httpClient() *http.Client {
	var pin string
	a.locked(func() { pin = a.self.Pin })
	return &http.Client{Transport: &http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		DialContext:     (&net.Dialer{Timeout: connectTimeout, KeepAlive: -1}).DialContext,
		TLSClientConfig: client.PinnedTLS(pin),
		IdleConnTimeout: time.Second,
	}}
}

// stayLinked keeps a link to the centre, until ctx ends.
func (a *Agent) stayLinked(ctx context.Context) {
	// A node that was removed joins again only on being started with a token, not by itself.
	mayJoin := a.config.Token != ""
	var logged string
	for failures, turn := 0, 0; ; failures++ {
		url := a.self.URLs[turn%len(a.self.URLs)]
		conn, err := a.dial(ctx, url)
		if errors.Is(err, errUnknownNode) && mayJoin {
			if err = a.join(ctx, url); err == nil {
				conn, err = a.dial(ctx, url)
			}
		}
		if err == nil {
			a.log.Info("connected to the centre", "centre", url)
			a.locked(func() { a.linkFailure = nil; a.counts.links++ })
			since := time.Now()
			err = a.serveLink(ctx, conn, url)
			if mayJoin, logged = false, ""; time.Since(since) >= steadyLink {
				failures = 0
			}
		} else {
			turn++
		}
		if ctx.Err() != nil {
			return
		}
		a.locked(func() { a.linkFailure = err })
		if kind := failureKind(err); kind != logged {
			a.log.Warn("no link to the centre; tasks keep running", "centre", url, "error", err)
			logged = kind
		}
		if !wake.Sleep(ctx, redialDelay(failures, a.timings())) {
			return
		}
	}
}

// failureKind lumps together the failures that need no more than one line in the log.
func failureKind(err error) string {
	var refused *schemas.Problem
	if errors.Is(err, errUnknownNode) || errors.Is(err, client.ErrWrongCentre) || errors.As(err, &refused) {
		return err.Error()
	}
	return "network"
}

// dial signs in to NATS over WebSocket. The connection never reconnects or
// buffers by itself, so nothing stale is ever sent on a later one.
func (a *Agent) dial(ctx context.Context, url string) (*nats.Conn, error) {
	pair, public, err := a.self.key()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	socket, err := relay.Dial(ctx, a.httpClient(), url+schemas.PathNATS)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer stop()
	conn, err := nats.Connect("", nats.InProcessServer(dialled{socket}), nats.Nkey(public, pair.Sign),
		nats.Name(a.self.Node.String()), nats.CustomInboxPrefix(a.self.Node.SignalSubject(schemas.SignalInbox)),
		nats.NoReconnect(), nats.PingInterval(24*time.Hour), nats.Timeout(dialTimeout), nats.FlusherTimeout(requestTimeout),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			a.log.Warn("the link reported an error", "error", err)
		}))
	if err != nil {
		_ = socket.Close()
		if errors.Is(err, nats.ErrAuthorization) {
			return nil, errUnknownNode
		}
		return nil, fmt.Errorf("sign in: %w", err)
	}
	return conn, nil
}

// dialled hands nats.go a connection that is already open.
type dialled struct{ conn net.Conn }

func (d dialled) InProcessConn() (net.Conn, error) { return d.conn, nil }
