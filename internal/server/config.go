package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/postgres"
	"github.com/skerry-edge/skerry/schemas"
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

const minOfferEvery = 50 * time.Millisecond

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
	Log                                *slog.Logger
}

func (c *Config) runs(service string) bool { return slices.Contains(c.Services, service) }

func (c *Config) timings() schemas.Timings {
	return schemas.Timings{
		OfferEveryMillis: c.OfferEvery.Milliseconds(), ListEveryMillis: min(c.OfferEvery.Milliseconds(), schemas.DefaultTimings().ListEveryMillis),
		SilentAfterMillis: c.SilentAfter.Milliseconds(), LostAfterMillis: c.LostAfter.Milliseconds(),
	}
}

// check refuses what cannot work, and rewrites Advertise as https URLs.
func (c *Config) check() error {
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
	case c.OfferEvery < minOfferEvery:
		return fmt.Errorf("--offer-every is %s; use at least %s", c.OfferEvery, minOfferEvery)
	case c.SilentAfter <= c.OfferEvery:
		return fmt.Errorf("--silent-after (%s) must be longer than --offer-every (%s); three times as long allows for a lost offer", c.SilentAfter, c.OfferEvery)
	case c.LostAfter < c.SilentAfter:
		return fmt.Errorf("--lost-after (%s) must be at least --silent-after (%s)", c.LostAfter, c.SilentAfter)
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
