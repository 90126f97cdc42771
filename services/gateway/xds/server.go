// Package xds serves a routing.Config to Envoys and to gRPC's own clients, by ADS in its state-of-the-world form.
//
// A world is the resources of one Config for all the clients that stand in the same place. Each client is led
// from world to world in an order that makes before it breaks, and is sent only what differs from what it has.
// go-control-plane supplies the service and the resources. Its caches know nothing of that order, so they are not used.
package xds

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"google.golang.org/grpc"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

// Path is where a Server is to be mounted, on a port that speaks HTTP/2.
const Path = "/envoy.service.discovery.v3.AggregatedDiscoveryService/"

// Config is what a Server needs. All but Admit may be nil.
type Config struct {
	// Admit checks the token of a client that says it is in a site and on a host, and says where it stands.
	// The client is told its error. The context that it returns ends with the token, and so ends the stream.
	Admit func(ctx context.Context, token, site, host string, from netip.Addr) (context.Context, routing.Vantage, error)
	// Changed is called when Reports may have changed. It must not block.
	Changed func()
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Server is the control plane.
type Server struct {
	config Config
	grpc   *grpc.Server
	latest atomic.Pointer[routing.Config]

	connected             prometheus.Gauge
	responses, rejections *prometheus.CounterVec

	mu      sync.Mutex
	clients map[*client]bool
	views   map[place]*view
}

// New returns one that holds its clients, and sends them nothing, until the first Update.
func New(config Config) *Server {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	if config.Changed == nil {
		config.Changed = func() {}
	}
	metrics := promauto.With(config.Metrics)
	s := &Server{
		config: config, grpc: grpc.NewServer(), clients: map[*client]bool{}, views: map[place]*view{},
		connected:  metrics.NewGauge(prometheus.GaugeOpts{Name: "skerry_xds_clients", Help: "Connected xDS clients."}),
		responses:  metrics.NewCounterVec(prometheus.CounterOpts{Name: "skerry_xds_responses_total", Help: "Responses sent to xDS clients."}, []string{"type"}),
		rejections: metrics.NewCounterVec(prometheus.CounterOpts{Name: "skerry_xds_rejections_total", Help: "Responses that xDS clients rejected."}, []string{"type"}),
	}
	discovery.RegisterAggregatedDiscoveryServiceServer(s.grpc, &service{server: s})
	return s
}

// ServeHTTP serves one stream, for as long as the request's context lasts.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A stream outlives any limit that the port has for a request. A writer that cannot lift those has none.
	limits := http.NewResponseController(w)
	_, _ = limits.SetReadDeadline(time.Time{}), limits.SetWriteDeadline(time.Time{})
	s.grpc.ServeHTTP(w, r)
}

// Update sets what is to be served. The work is done by the clients' own goroutines.
func (s *Server) Update(c *routing.Config) {
	s.latest.Store(c)
	s.mu.Lock()
	defer s.mu.Unlock()
	for client := range s.clients {
		client.wake.Send()
	}
}

// Reports has one for each connected client, in the order of their IDs. Its Log is empty until it has acknowledged a whole Config.
func (s *Server) Reports() []routing.Report {
	s.mu.Lock()
	clients := slices.Collect(maps.Keys(s.clients))
	s.mu.Unlock()
	latest, reports := s.latest.Load(), make([]routing.Report, len(clients))
	for i, client := range clients {
		report := *client.report.Load()
		report.Current = report.Current && latest != nil && report.Log == latest.Log && report.Seq == latest.Seq
		reports[i] = report
	}
	slices.SortFunc(reports, func(a, b routing.Report) int { return cmp.Or(cmp.Compare(a.ID(), b.ID()), a.Since.Compare(b.Since)) })
	return reports
}

func (s *Server) join(c *client) {
	defer s.config.Changed()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.views[c.place] == nil {
		s.views[c.place] = &view{last: &world{place: c.place, config: &routing.Config{}}}
	}
	c.view, s.clients[c] = s.views[c.place], true
	c.view.clients++
	s.connected.Inc()
}

func (s *Server) leave(c *client) {
	defer s.config.Changed()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.clients, c)
	if c.view.clients--; c.view.clients == 0 {
		delete(s.views, c.place)
	}
	s.connected.Dec()
}

// view has the last world that was built for a place.
type view struct {
	clients int // under the Server's lock

	mu   sync.Mutex
	last *world
}

// world returns that of the latest Config, or nil before the first.
func (v *view) world(latest *atomic.Pointer[routing.Config]) *world {
	v.mu.Lock()
	defer v.mu.Unlock()
	config := latest.Load()
	if config == nil {
		return nil
	}
	if config != v.last.config {
		v.last = v.last.next(config)
	}
	return v.last
}
