package tunnel

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/services/tunnel/link"
)

// A user's request waits for awaitAgent where there is none, as one may be dialling again.
const awaitAgent, awaitPoll = 3 * time.Second, 20 * time.Millisecond

// Transport sends each request to a healthy agent: the one with that Instance or, if that is empty, any that does more than tunnel.
func (h *Hub) Transport(cluster, instance string) http.RoundTripper {
	return transport{Hub: h, cluster: cluster, fits: func(w way) bool {
		return w.agent.Trouble == "" && (w.agent.Instance == instance || instance == "" && !w.agent.TunnelOnly)
	}}
}

// Dial asks an agent for a path that turns into a stream.
func (h *Hub) Dial(ctx context.Context, cluster, path string) (net.Conn, error) {
	return relay.Switch(ctx, h.Transport(cluster, ""), relay.AgentURL+path)
}

type transport struct {
	*Hub
	cluster string
	fits    func(way) bool
	// patience is how long a request waits for there to be a way.
	patience time.Duration
}

// RoundTrip tries the next way for a request that was not sent, one without a body that did not reach the cluster, and a read that has no answer.
func (t transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, bare := request.Context(), request.Body == nil || request.Body == http.NoBody
	var sent atomic.Bool
	if !bare || !onlyReads(request) {
		request = request.WithContext(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { sent.Store(true) }}))
	}
	body := request.Body
	if !bare {
		request.Body = unsent{body, &sent}
	}
	var tried map[string]bool
	var unserved *http.Response
	err := relay.ErrNoAgent
	for giveUp := time.Now().Add(t.patience); ctx.Err() == nil; {
		w, found := t.roster.pick(t.cluster, func(w way) bool { return !tried[w.id] && t.fits(w) })
		if !found {
			if unserved != nil {
				return unserved, nil
			}
			if time.Now().After(giveUp) {
				break
			}
			wake.Sleep(ctx, awaitPoll)
			continue
		}
		if unserved != nil {
			_ = unserved.Body.Close()
		}
		var response *http.Response
		response, err = t.send(w, request, bare && onlyReads(request))
		switch unserved = nil; {
		case err == nil && bare && response.Header.Get(link.HeaderUnserved) != "":
			unserved = response
			sent.Store(false)
		case err == nil || sent.Load():
			return response, err
		}
		if tried == nil {
			tried = map[string]bool{}
		}
		tried[w.id] = true
	}
	if unserved != nil {
		_ = unserved.Body.Close()
	}
	if !bare {
		_ = body.Close()
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return nil, err
}

// unsent is a body that stays open for another try, until there is a stream to send it on.
type unsent struct {
	io.ReadCloser
	sent *atomic.Bool
}

func (u unsent) Close() error {
	if u.sent.Load() {
		return u.ReadCloser.Close()
	}
	return nil
}

// onlyReads is false for exec by WebSocket, which is a GET too.
func onlyReads(request *http.Request) bool {
	return (request.Method == http.MethodGet || request.Method == http.MethodHead) && request.Header.Get("Upgrade") == ""
}

var errGivenUp = errors.New("the agent stopped answering")

func (t transport) send(w way, request *http.Request, repeatable bool) (*http.Response, error) {
	if w.own == nil {
		return t.askPeer(w, t.cluster, request)
	}
	if !repeatable {
		return w.own.transport.RoundTrip(request)
	}
	ctx, cancel := context.WithCancel(request.Context())
	w.own.waiting.Store(&cancel, nil)
	response, err := w.own.transport.RoundTrip(request.WithContext(ctx))
	if w.own.waiting.Delete(&cancel); err == nil && ctx.Err() == nil {
		response.Body = closing{response.Body, cancel}
		return response, nil
	}
	if err == nil {
		_ = response.Body.Close()
	}
	if ctx.Err() != nil {
		err = errGivenUp
	}
	cancel()
	return nil, err
}

// closing ends a request's context with its body.
type closing struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (c closing) Close() error {
	defer c.cancel()
	return c.ReadCloser.Close()
}
