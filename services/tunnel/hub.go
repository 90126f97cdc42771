// Package tunnel is the centre's end of the way into attached clusters. It takes the links that their agents dial,
// and passes users' requests for the Kubernetes API along them, checked and audited.
//
// It runs in every process that has the API. An agent links to each of those that it can reach. They tell each other
// which agents they have, and one that lacks a link of its own goes through another.
package tunnel

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/tunnel/link"
)

const (
	strangersPerSecond = 20
	syncTimeout        = 2 * time.Second
	// outOfTouch is how long a server serves users while it cannot hear of revocations, which it tries every touchEvery.
	outOfTouch, touchEvery = 30 * time.Second, 5 * time.Second
	starting               = "the server is starting, and has not yet read its log"
)

// Centre is what a Hub needs of the API beside it.
type Centre interface {
	// Serving is closed once the log has been read.
	Serving() <-chan struct{}
	Intents() *intent.Writer
}

// Config is what a Hub needs.
type Config struct {
	Bus *bus.Bus
	// View is kept running by the caller.
	View      *eventlog.View
	Authority *identity.Authority
	// URLs are those at which agents and other servers reach this one.
	URLs    []string
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Hub serves nothing until Run has caught up with the log. It is a relay.Clusters.
type Hub struct {
	Config
	self   link.Server
	centre Centre
	// running ends with the Hub, and is nil until it serves.
	running atomic.Pointer[context.Context]
	roster  *roster
	guests  guests
	audit   *auditor
	peers   *http.Transport
	// secret is known only to the centre's servers.
	secret string
	// strangers bounds the work done for requests that are refused.
	strangers *rate.Limiter

	requests *prometheus.CounterVec
	open     prometheus.Gauge
	links    prometheus.Gauge
}

// New returns a Hub that has not started.
func New(config Config) (*Hub, error) {
	key, err := config.Authority.Derive("skerry: one server's use of another's tunnels")
	metrics := promauto.With(config.Metrics)
	h := &Hub{
		Config: config, self: link.Server{ID: rand.Text(), URLs: config.URLs}, peers: peerTransport(config.Authority.Pin()), secret: hex.EncodeToString(key),
		guests: guests{byHolder: map[string]*holder{}}, audit: newAuditor(config), strangers: rate.NewLimiter(strangersPerSecond, 10*strangersPerSecond),
		requests: metrics.NewCounterVec(prometheus.CounterOpts{Name: "skerry_tunnel_requests_total", Help: "Requests to attached clusters that have ended, by status."}, []string{"code"}),
		open:     metrics.NewGauge(prometheus.GaugeOpts{Name: "skerry_tunnel_open_requests", Help: "Requests to attached clusters that are under way."}),
		links:    metrics.NewGauge(prometheus.GaugeOpts{Name: "skerry_tunnel_links", Help: "Links of clusters' agents to this server."}),
	}
	h.roster = newRoster(h.self, config.Bus)
	return h, err
}

// Before serves the requests that are the tunnel's, with their paths as they came, and leaves the others to next.
func (h *Hub) Before(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch cluster, prefix, addressed := clusterOf(r); {
		case addressed:
			h.serveKubernetes(w, r, cluster, prefix)
		case r.URL.Path == link.Path:
			h.serveLink(w, r)
		case strings.HasPrefix(r.URL.Path, peerPath+"/"):
			h.servePeer(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// clusterOf also goes by the TLS server name, as kubectl --raw drops the path of its server's URL.
func clusterOf(r *http.Request) (cluster, prefix string, addressed bool) {
	if rest, ok := strings.CutPrefix(r.URL.Path, schemas.PathClusters); ok {
		cluster, _, _ = strings.Cut(rest, "/")
		return cluster, schemas.PathClusters + cluster, true
	}
	if r.TLS != nil {
		cluster, addressed = strings.CutSuffix(r.TLS.ServerName, schemas.ClusterDomain)
	}
	return cluster, "", addressed
}

// Run serves until ctx ends.
func (h *Hub) Run(ctx context.Context, centre Centre) error {
	h.centre = centre
	select {
	case <-centre.Serving():
	case <-ctx.Done():
		return ctx.Err()
	}
	defer h.View.Watch(h.guests.review)()
	defer h.peers.CloseIdleConnections()
	subscription, err := h.Bus.Conn.Subscribe(bus.SubjectTunnels, h.roster.hear)
	if err != nil {
		return err
	}
	defer func() { _ = subscription.Unsubscribe() }()
	group, ctx := errgroup.WithContext(ctx)
	h.running.Store(&ctx)
	group.Go(func() error { return h.roster.run(ctx) })
	group.Go(func() error { return h.guests.keepInTouch(ctx, h.View.Sync) })
	group.Go(func() error { return h.audit.run(ctx, h.guests.gone) })
	return group.Wait()
}

// look reads the view and, if that refuses, reads it again at the end of the log: another server may have just made what is missing.
func (h *Hub) look(ctx context.Context, read func(*state.State) error) (err error) {
	if h.View.Read(func(s *state.State) { err = read(s) }); err == nil || !h.strangers.Allow() {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	if h.View.Sync(ctx) == nil {
		h.View.Read(func(s *state.State) { err = read(s) })
	}
	return err
}
