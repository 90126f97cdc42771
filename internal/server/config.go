package server

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/postgres"
	"github.com/skerry-edge/skerry/internal/registry"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/gateway"
)

// The services of a centre.
const (
	API        = "api"
	Placement  = "placement"
	Reconciler = "reconciler"
	Ingest     = "ingest"
	Labeller   = "labeller"
)

// AllServices is what a whole centre runs.
func AllServices() []string { return []string{API, Placement, Reconciler, Ingest, Labeller} }

// NoPostgres is the value of Config.Postgres that does without a projection.
const NoPostgres = "off"

// What a Config's zero values stand for.
const (
	DefaultKeyLife           = 30 * 24 * time.Hour
	DefaultHistory           = 90 * 24 * time.Hour
	DefaultSampleHistory     = 3 * 24 * time.Hour
	DefaultLogBytes          = 2 << 30
	DefaultRequestsPerSecond = 200
)

// Config describes one process of a centre.
type Config struct {
	DataDir string
	Listen  string
	// Advertise has the addresses at which agents reach this server. With none, they are those of the machine.
	Advertise []string
	// NATS and Postgres are URLs. Empty ones stand for an embedded and a private server.
	NATS, Postgres string
	Services       []string
	// JoinTokenFile, if set, is kept filled with a join token.
	JoinTokenFile                      string
	OfferEvery, SilentAfter, LostAfter time.Duration
	// UsageEvery may be 0, for the default.
	UsageEvery time.Duration
	// Join is a token with which a further server joins a centre.
	Join string
	// ClusterListen is where an embedded NATS meets the others, and ClusterAdvertise how they reach that.
	ClusterListen, ClusterAdvertise string
	// KeyLife is that of a node's key, and History how long Postgres keeps the past.
	KeyLife, History time.Duration
	// SampleHistory is how long it keeps samples of usage, within History.
	SampleHistory time.Duration
	// A log that grows past LogBytes is archived into ArchiveDir.
	LogBytes   uint64
	ArchiveDir string
	// Salvage has a damaged log cut back to what is sound, in place of stopping.
	Salvage           bool
	RequestsPerSecond int
	// Registries are those at which the centre looks up tags itself.
	Registries registry.Reach
	// Gateway has the addresses of the centre's own. It has none without a Listen.
	Gateway gateway.Config
	Log     *slog.Logger
}

func (c *Config) runs(service string) bool { return slices.Contains(c.Services, service) }

func (c *Config) timings() schemas.Timings {
	timings := schemas.NewTimings(c.OfferEvery, c.SilentAfter, c.LostAfter)
	if c.UsageEvery != schemas.DefaultUsageEvery {
		timings.UsageEveryMillis = c.UsageEvery.Milliseconds()
	}
	return timings
}

func (c *Config) path(name string) string { return filepath.Join(c.DataDir, name) }

// check refuses what cannot work, fills in the defaults, and rewrites Advertise as https URLs.
func (c *Config) check() error {
	c.KeyLife, c.History, c.LogBytes = cmp.Or(c.KeyLife, DefaultKeyLife), cmp.Or(c.History, DefaultHistory), cmp.Or(c.LogBytes, DefaultLogBytes)
	c.SampleHistory = min(cmp.Or(c.SampleHistory, DefaultSampleHistory), c.History)
	c.RequestsPerSecond, c.ArchiveDir = cmp.Or(c.RequestsPerSecond, DefaultRequestsPerSecond), cmp.Or(c.ArchiveDir, c.path("archive"))
	for _, service := range c.Services {
		if !slices.Contains(AllServices(), service) {
			return fmt.Errorf("--services: %q is not a service; choose from %s", service, strings.Join(AllServices(), ", "))
		}
	}
	switch {
	case len(c.Services) == 0:
		return fmt.Errorf("--services is empty; choose from %s", strings.Join(AllServices(), ", "))
	case c.NATS == "" && (!c.runs(API) || !c.runs(Placement) || !c.runs(Reconciler)):
		return errors.New("--services leaves some to other processes, which cannot reach an embedded NATS; give them all the same --nats URL")
	case c.timings().Check() != nil:
		return c.timings().Check()
	case c.KeyLife < time.Second || c.History < time.Second || c.RequestsPerSecond < 0:
		return errors.New("--credential-life and --history must be at least 1s, and --requests-per-second at least 1")
	case c.checkGateway() != nil:
		return c.checkGateway()
	case c.Join != "" && !c.runs(API):
		return errors.New("--join is for a process with the api service; the others need only the same --nats")
	case c.JoinTokenFile != "" && !c.runs(API):
		return errors.New("--join-token-file needs the api service")
	}
	if c.Postgres != "" && c.Postgres != NoPostgres {
		if _, err := postgres.ParseURL(c.Postgres); err != nil {
			return fmt.Errorf("--postgres: %w", err)
		}
	}
	c.Advertise = slices.Clone(c.Advertise)
	for i, address := range c.Advertise {
		// One port serves both schemes, and agents always use TLS.
		parsed, err := url.Parse("https://" + strings.TrimPrefix(strings.TrimPrefix(address, "http://"), "https://"))
		if err != nil || parsed.Hostname() == "" || parsed.User != nil || strings.Trim(parsed.RequestURI(), "/") != "" {
			return fmt.Errorf("--advertise is %q; write https://HOST:PORT", address)
		}
		c.Advertise[i] = "https://" + parsed.Host
	}
	return nil
}
