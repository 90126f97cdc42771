// Package authdns is the gateways' authoritative name server. It answers for Routes' hosts
// with the gateways of the site that routing.Steering chooses for the client, and never recurses.
package authdns

import (
	"cmp"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// chooseEvery is how long a choice is used again whatever has become of health, so that a query's cost does not grow with the fleet.
	chooseEvery = 100 * time.Millisecond
	// maxKept bounds the choices, and their candidates, that are kept.
	maxKept = 1 << 16
)

// versioned is a Health with a number that changes whenever it does. Choices then hold until that happens.
type versioned interface{ Version() uint64 }

// Config is what a Server needs.
type Config struct {
	// Site is that of this gateway. A client that is in no range is taken to be near it.
	Site   string
	Health routing.Health
	Log    *slog.Logger
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Server answers from the last config that it was given, and with SERVFAIL before the first.
type Server struct {
	config      Config
	updating    sync.Mutex
	view        atomic.Pointer[view]
	rates       *rates
	connections connections

	queries, steered *prometheus.CounterVec
	limited          prometheus.Counter
}

// view is one routing.Config, indexed.
type view struct {
	config   *routing.Config
	steering *routing.Steering
	names    *names

	mu      sync.Mutex
	since   time.Time
	version uint64
	kept    atomic.Int64
	choices map[choiceKey]func() choice
}

// choiceKey has the first element of a host's Routes, whose address is that host's alone.
type choiceKey struct {
	host    **routing.Route
	clients *schemas.ClientRange
}

type choice struct{ v4, v6 []routing.Candidate }

// New returns one that has no config yet.
func New(config Config) *Server {
	config.Log = cmp.Or(config.Log, slog.Default())
	metrics := promauto.With(config.Metrics)
	return &Server{
		config: config, rates: newRates(),
		queries: metrics.NewCounterVec(prometheus.CounterOpts{Name: "skerry_gateway_dns_queries_total", Help: "Queries answered, by response code."}, []string{"code"}),
		steered: metrics.NewCounterVec(prometheus.CounterOpts{Name: "skerry_gateway_dns_steered_total", Help: "Answers with a site's gateways, by site."}, []string{"site"}),
		limited: metrics.NewCounter(prometheus.CounterOpts{Name: "skerry_gateway_dns_limited_total", Help: "Queries and connections that were beyond a limit."}),
	}
}

// Update takes the next config.
func (s *Server) Update(c *routing.Config) {
	s.updating.Lock()
	defer s.updating.Unlock()
	last := cmp.Or(s.view.Load(), &view{})
	next := &view{config: c, steering: last.steering.Next(c), names: last.names}
	if last.config == nil || last.config.Fleet != c.Fleet || !maps.Equal(last.config.Routes, c.Routes) {
		next.names = newNames(c)
	}
	s.view.Store(next)
}

// choose gives IPv6 addresses only of the best sites, as clients prefer them and would pass a nearer site by.
// For IPv4, which many clients cannot do without, it looks further.
func (s *Server) choose(v *view, routes []*routing.Route, match routing.Match) choice {
	key := choiceKey{&routes[0], match.Clients}
	v.mu.Lock()
	version := v.version + 1
	if health, is := s.config.Health.(versioned); is {
		version = health.Version()
	}
	if now := time.Now(); v.choices == nil || v.kept.Load() >= maxKept || version != v.version && now.Sub(v.since) > chooseEvery {
		v.since, v.version, v.choices = now, version, map[choiceKey]func() choice{}
		v.kept.Store(0)
	}
	get := v.choices[key]
	if get == nil {
		get = sync.OnceValue(func() choice {
			question := routing.Question{Routes: routes, Match: match, Home: s.config.Site}
			best := v.steering.Answer(question, s.config.Health).Candidates
			c := choice{routing.InFamily(best, false), routing.InFamily(best, true)}
			if question.OnlyIPv4 = true; len(c.v4) == 0 {
				c.v4 = v.steering.Answer(question, s.config.Health).Candidates
			}
			v.kept.Add(int64(1 + len(c.v4) + len(c.v6)))
			return c
		})
		v.choices[key] = get
	}
	v.mu.Unlock()
	return get()
}
