package agent

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/services/tunnel/link"
)

const (
	lookEvery = 100 * time.Millisecond
	// A dial that hangs is not waited for: after overlap, the next starts beside it.
	dialTimeout, overlap = 15 * time.Second, 2 * time.Second
	// Each further address of a server waits for stagger, as the first usually works.
	stagger                 = 200 * time.Millisecond
	firstRedial, lastRedial = 100 * time.Millisecond, 2 * time.Second
	// refusedRedial is the wait after the centre has said no.
	refusedRedial = 10 * time.Second
)

// dialling is how the tries at one URL stand.
type dialling struct {
	next     time.Time
	failures int
	// stranger is set if what answered there was not the centre.
	stranger bool
}

// refusal is the centre's.
type refusal struct{ link.Welcome }

func (r refusal) Error() string { return r.Welcome.Error }

var errLinked = errors.New("there is a link to that server already")

// linked has the servers to which there is a link that is not in doubt. The caller holds the lock.
func (a *Agent) linked() (servers []string) {
	for s := range a.links {
		if s.mux.Silent() < link.DoubtAfter {
			servers = append(servers, s.server)
		}
	}
	return servers
}

// due returns the URLs to dial now: those of the servers without a link or, with no link at all, every one that it knows.
func (a *Agent) due(now time.Time) (urls []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	linked, servers, wanted := a.linked(), a.servers, map[string]bool{}
	if len(linked) == 0 {
		servers = append(slices.Clone(servers), link.Server{URLs: a.token.URLs})
	}
	for _, server := range servers {
		for i, url := range server.URLs {
			if slices.Contains(linked, server.ID) || wanted[url] {
				continue
			}
			if wanted[url] = true; a.dials[url] == nil {
				a.dials[url] = &dialling{next: now.Add(time.Duration(i) * stagger)}
			}
			if d := a.dials[url]; !d.next.After(now) {
				d.next, urls = now.Add(overlap), append(urls, url)
			}
		}
	}
	for url, d := range a.dials {
		if !wanted[url] && !d.next.After(now) {
			delete(a.dials, url)
		}
	}
	return urls
}

func (a *Agent) stayLinked(ctx context.Context, group *errgroup.Group) error {
	for a.redial.Send(); a.redial.Wait(ctx, lookEvery); {
		for _, url := range a.due(time.Now()) {
			group.Go(func() error {
				conn, welcome, err := a.dial(ctx, url)
				if err == nil {
					a.serve(ctx, conn, url, welcome)
				}
				if ctx.Err() != nil || err == nil {
					return nil
				}
				return a.failed(url, err)
			})
		}
	}
	return ctx.Err()
}

// failed sets the time of the next try. It returns the error only if the agent has never had a link, and never will.
func (a *Agent) failed(url string, err error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	d := a.dials[url]
	if d == nil {
		d = &dialling{}
	}
	delay, kind := min(firstRedial<<min(d.failures, 10), lastRedial), "network"
	d.failures, d.stranger = d.failures+1, errors.Is(err, client.ErrWrongCentre)
	refused, isRefusal := errors.AsType[refusal](err)
	elsewhere := slices.ContainsFunc(a.token.URLs, func(url string) bool { return a.dials[url] == nil || !a.dials[url].stranger })
	if isRefusal && !refused.Retry || !elsewhere {
		if delay, kind = refusedRedial, err.Error(); !a.welcomed {
			return err
		}
	}
	d.next = time.Now().Add(delay/2 + rand.N(delay/2))
	if len(a.linked()) == 0 && kind != a.complaint {
		a.complaint = kind
		a.config.Log.Warn("no link to the centre; trying again", "centre", url, "error", err)
	}
	return nil
}

// dial returns a connection on which a server has welcomed the agent.
func (a *Agent) dial(ctx context.Context, url string) (_ net.Conn, welcome link.Welcome, _ error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: dialTimeout, KeepAlive: -1}).DialContext,
		TLSClientConfig: client.PinnedTLS(a.token.Pin), TLSHandshakeTimeout: dialTimeout,
	}
	defer transport.CloseIdleConnections()
	conn, err := relay.Switch(ctx, transport, url+link.Path)
	if err != nil {
		return nil, welcome, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	a.mu.Lock()
	hello := link.Hello{Version: link.Version, Secret: a.token.Secret, Agent: a.self, Linked: a.linked()}
	a.mu.Unlock()
	hello.Agent.ClusterHealth = *a.health.Load()
	if err = relay.Send(conn, hello); err == nil {
		welcome, err = relay.Receive[link.Welcome](conn, link.MaxMessageBytes)
	}
	switch {
	case err != nil:
	case welcome.Error != "":
		err = refusal{welcome}
	case slices.Contains(hello.Linked, welcome.Server):
		err = errLinked
	default:
		return conn, welcome, nil
	}
	_ = conn.Close()
	return nil, welcome, err
}
