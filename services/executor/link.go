package executor

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/atomicfile"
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

var errNotSignedIn = errors.New("the centre did not let this node's key sign in")

// redialDelay stays well under the silent time, with jitter so that a fleet does not dial in step.
func redialDelay(failures int, timings schemas.Timings) time.Duration {
	delay := min(firstRedial<<min(failures, 10), lastRedial, timings.SilentAfter()/3)
	return delay/2 + rand.N(delay/2+1)
}

// httpClient reaches only the centre that the node's token pinned, through $HTTPS_PROXY if set.
func (a *Agent) httpClient(protocols ...string) *http.Client {
	var config *tls.Config
	a.locked(func() { config = client.PinnedTLS(a.self.Pin) })
	config.NextProtos = slices.Concat(protocols, []string{"http/1.1"})
	return &http.Client{Transport: keepingProtocols{&http.Transport{
		Proxy:           http.ProxyFromEnvironment,
		DialContext:     (&net.Dialer{Timeout: connectTimeout, KeepAlive: -1}).DialContext,
		TLSClientConfig: config,
		IdleConnTimeout: time.Second,
	}}}
}

// keepingProtocols hides from net/http that a request is for a WebSocket, as it would then leave them out of the TLS hello.
type keepingProtocols struct{ *http.Transport }

func (t keepingProtocols) RoundTrip(r *http.Request) (*http.Response, error) {
	if upgrade := r.Header.Values("Upgrade"); upgrade != nil {
		r = r.Clone(r.Context())
		r.Header.Del("Upgrade")
		r.Header["upgrade"] = upgrade
	}
	return t.Transport.RoundTrip(r)
}

// centres has the URLs that the node was given, and those of the centre's other servers.
func (a *Agent) centres() (urls []string, several bool) {
	a.locked(func() {
		if urls = slices.Clone(a.self.URLs); a.machine.Command() != nil {
			others := a.machine.Command().Centres
			several = len(others) > 1
			urls = append(urls, slices.DeleteFunc(slices.Clone(others), func(url string) bool { return slices.Contains(urls, url) })...)
		}
	})
	return urls, several
}

// stayLinked keeps a link to the centre, until ctx ends.
func (a *Agent) stayLinked(ctx context.Context) {
	// A node that was removed, or whose key has expired, joins again only on being started with a token.
	mayJoin := a.config.Token != ""
	var logged string
	for failures, turn := 0, 0; ; failures++ {
		urls, several := a.centres()
		url, timeout := urls[turn%len(urls)], requestTimeout
		if several {
			timeout = min(max(a.timings().LostAfter()/6, minPingTimeout), dialTimeout)
		}
		conn, err := a.signIn(ctx, url, timeout, mayJoin)
		if turn++; err == nil {
			a.linked(url)
			since := time.Now()
			err = a.serveLink(ctx, conn, url)
			if mayJoin, logged = false, ""; time.Since(since) >= steadyLink {
				failures = 0
			}
			a.locked(func() { a.dropped, a.droppedAt = message(err), time.Now() })
			// One server is worth trying again. Of several, the others share its nodes.
			if urls, several = a.centres(); several {
				turn += rand.N(len(urls) - 1)
			} else {
				turn--
			}
		}
		if ctx.Err() != nil {
			return
		}
		a.locked(func() { a.linkFailure = err })
		if kind := failureKind(err); kind != logged {
			a.log.Warn("no link to the centre; tasks keep running", "centre", url, "error", err)
			a.showLink(LinkStatus{Centre: url, Error: message(err)})
			logged = kind
		}
		if !wake.Sleep(ctx, redialDelay(failures/len(urls), a.timings())) {
			return
		}
	}
}

func (a *Agent) signIn(ctx context.Context, url string, timeout time.Duration, mayJoin bool) (*nats.Conn, error) {
	conn, err := a.dial(ctx, url, timeout)
	if !errors.Is(err, errNotSignedIn) {
		return conn, err
	}
	err = a.findKey(ctx, url)
	if refusal, ok := errors.AsType[*schemas.Problem](err); ok && refusal.Status < http.StatusInternalServerError && mayJoin {
		if joinErr := a.join(ctx, url); joinErr != nil {
			return nil, fmt.Errorf("%w; and its token does not do: %w", err, joinErr)
		}
	} else if err != nil {
		return nil, err
	}
	return a.dial(ctx, url, timeout)
}

func (a *Agent) linked(url string) {
	a.log.Info("connected to the centre", "centre", url)
	var again bool
	a.locked(func() {
		if a.linkFailure, again = nil, a.dropped != ""; again {
			a.self.Reconnects++
		}
		a.counts.links++
	})
	if a.showLink(LinkStatus{Connected: true, Centre: url}); again && !a.config.Simulated {
		_ = a.saveMembership(a.self) // it is only a count
	}
}

// showLink leaves word for skerry-agent status.
func (a *Agent) showLink(status LinkStatus) {
	if status.Since = time.Now().UTC(); !a.config.Simulated {
		_ = atomicfile.Save(filepath.Join(a.config.DataDir, linkFile), linkVersion, status) // the log says the same
	}
}

// failureKind lumps together the failures that need no more than one line in the log.
func failureKind(err error) string {
	var refused *schemas.Problem
	if errors.Is(err, errNotSignedIn) || errors.Is(err, client.ErrWrongCentre) || errors.As(err, &refused) {
		return err.Error()
	}
	return "network"
}

// dial signs in to NATS over WebSocket. The connection never reconnects or
// buffers by itself, so nothing stale is ever sent on a later one.
func (a *Agent) dial(ctx context.Context, url string, timeout time.Duration) (*nats.Conn, error) {
	pair, public, err := keyOf(a.self.Seed)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	socket, err := relay.Dial(ctx, a.httpClient(fmt.Sprint(schemas.ProtocolWait, 2*timeout.Milliseconds()/3)), url+schemas.PathNATS)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	defer stop()
	conn, err := nats.Connect("", nats.InProcessServer(dialled{socket}), nats.Nkey(public, pair.Sign),
		nats.Name(a.self.Node.String()), nats.CustomInboxPrefix(a.self.Node.SignalSubject(schemas.SignalInbox)),
		nats.NoReconnect(), nats.PingInterval(24*time.Hour), nats.Timeout(timeout), nats.FlusherTimeout(requestTimeout),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			a.log.Warn("the link reported an error", "error", err)
		}))
	if err != nil {
		_ = socket.Close()
		if errors.Is(err, nats.ErrAuthorization) {
			return nil, errNotSignedIn
		}
		return nil, fmt.Errorf("sign in: %w", err)
	}
	return conn, nil
}

// dialled hands nats.go a connection that is already open.
type dialled struct{ conn net.Conn }

func (d dialled) InProcessConn() (net.Conn, error) { return d.conn, nil }
