package tunnel

import (
	"cmp"
	"context"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/services/tunnel/link"
)

// peerPath stands before that of a request which one server has another send on a link of its own.
const (
	peerPath      = "/cluster/v1/peer"
	headerKey     = "Skerry-Key"
	headerCluster = "Skerry-Cluster"
	headerLink    = "Skerry-Link"
	peerTimeout   = time.Second
)

// peerKey has a request's *peer in its context.
type peerKey struct{}

// peerConn is closed when its server is forgotten, as that may have vanished without a word.
type peerConn struct {
	net.Conn
	stop func() bool
}

func (c peerConn) Close() error {
	c.stop()
	return c.Conn.Close()
}

// peerTransport keeps connections by the server's ID, which stands for the host in a URL. It dials that server's addresses in turn.
func peerTransport(pin string) *http.Transport {
	dialer := tls.Dialer{Config: client.PinnedTLS(pin), NetDialer: &net.Dialer{Timeout: peerTimeout}}
	return &http.Transport{
		DisableCompression: true, MaxIdleConnsPerHost: maxIdleStreams, IdleConnTimeout: time.Minute,
		DialTLSContext: func(ctx context.Context, network, _ string) (conn net.Conn, err error) {
			p, _ := ctx.Value(peerKey{}).(*peer) // askPeer has set it
			for _, address := range p.URLs {
				host := strings.TrimPrefix(address, "https://")
				if _, _, portless := net.SplitHostPort(host); portless != nil {
					host += ":443"
				}
				if conn, err = dialer.DialContext(ctx, network, host); err == nil {
					return peerConn{conn, context.AfterFunc(p.there, func() { _ = conn.Close() })}, nil
				}
			}
			return nil, cmp.Or(err, errors.New("it has no address"))
		},
	}
}

func (h *Hub) askPeer(w way, cluster string, request *http.Request) (*http.Response, error) {
	request = request.Clone(context.WithValue(request.Context(), peerKey{}, w.peer))
	request.URL, request.Host = link.Rebase(&url.URL{Scheme: "https", Host: strings.ToLower(w.peer.ID), Path: peerPath}, request.URL, ""), ""
	request.Header.Set(headerKey, h.secret)
	request.Header.Set(headerCluster, cluster)
	request.Header.Set(headerLink, w.id)
	response, err := h.peers.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("only another server has a link to the cluster, and it does not answer: %w", err)
	}
	return response, nil
}

var agentURL, _ = url.Parse(relay.AgentURL)

func (h *Hub) servePeer(w http.ResponseWriter, r *http.Request) {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get(headerKey)), []byte(h.secret)) != 1 {
		http.Error(w, "this is for the centre's own servers", http.StatusForbidden)
		return
	}
	id := r.Header.Get(headerLink)
	link.Pass(httputil.ReverseProxy{
		Transport: transport{Hub: h, cluster: r.Header.Get(headerCluster), fits: func(w way) bool { return w.own != nil && w.id == id }},
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL, p.Out.Host = link.Rebase(agentURL, p.In.URL, peerPath), ""
			for _, name := range []string{headerKey, headerCluster, headerLink} {
				p.Out.Header.Del(name)
			}
		},
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			if onlyReads(r) || errors.Is(err, relay.ErrNoAgent) {
				w.Header().Set(link.HeaderUnserved, "true")
			}
			w.Header().Set("Connection", "close") // the next connection may reach the right server
			link.Refuse(w, http.StatusServiceUnavailable, "the link to the cluster failed: "+err.Error())
		},
	}, w, r)
}
