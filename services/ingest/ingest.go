// Package ingest derives what the outside reads: the public feed from the log,
// and the Postgres projection from the log and the agents' reports. Neither
// holds up the other, or anything else. Any number may run.
package ingest

import (
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/postgres"
)

// Config is what ingest needs.
type Config struct {
	Bus *bus.Bus
	// View is kept running by the caller.
	View *eventlog.View
	// Postgres is a URL, or empty for no projection.
	Postgres string
	// History is how long Postgres keeps what is past, and Samples the samples of usage, from their arrival.
	History, Samples time.Duration
	// Tried, if set, is called once Postgres has been set up or has first failed to be.
	Tried   func()
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Run serves until ctx ends or the log turns out to be damaged.
func Run(ctx context.Context, config Config) error {
	metrics := promauto.With(config.Metrics)
	group, ctx := errgroup.WithContext(ctx)
	if config.Postgres != "" {
		database, err := postgres.ParseURL(config.Postgres)
		if err != nil {
			return err
		}
		p := &projector{
			Config: config, database: database,
			up:       metrics.NewGauge(prometheus.GaugeOpts{Name: "skerry_projection_up", Help: "1 while this process writes to Postgres."}),
			position: metrics.NewGauge(prometheus.GaugeOpts{Name: "skerry_projection_records", Help: "Records of the log that are in Postgres."}),
		}
		group.Go(func() error { return p.run(ctx) })
	}
	f := &feed{
		bus: config.Bus, view: config.View, log: config.Log,
		published: metrics.NewCounter(prometheus.CounterOpts{Name: "skerry_feed_events_total", Help: "Events published on the feed."}),
	}
	group.Go(func() error { return f.run(ctx) })
	return group.Wait()
}
