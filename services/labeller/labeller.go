// Package labeller runs the query of each MetricLabel, and records the labels
// that change. Any number may run; one leads and the others stand by.
package labeller

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/measure"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/promquery"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// Config is what the labeller needs.
type Config struct {
	// View is kept running by the caller.
	View *eventlog.View
	Log  *slog.Logger
}

// Run serves until ctx ends.
func Run(ctx context.Context, config Config) error {
	return eventlog.Lead(ctx, config.View, state.Labeller, func(ctx context.Context, term *eventlog.Term) error {
		l := &leader{Config: config, term: term, running: map[string]*query{}, answers: make(chan answered)}
		return l.lead(ctx)
	})
}

// leader is one term of the labeller.
type leader struct {
	Config
	term    *eventlog.Term
	running map[string]*query
	answers chan answered
	queries sync.WaitGroup
}

// query asks at its own pace, so that a slow server holds up no other.
type query struct {
	measure.Tracker
	stop context.CancelFunc
}

type answered struct {
	*query
	measure.Answer
}

func (l *leader) lead(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer l.queries.Wait()
	defer cancel()
	changed := wake.New()
	defer l.View.Watch(func(_ *state.State, applied []state.Applied) {
		for _, a := range applied {
			if a.Event.Object != nil && a.Event.Object.Key.Kind == schemas.KindMetricLabel {
				changed.Send()
			}
		}
	})()
	changed.Send()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
			l.View.Read(func(s *state.State) { l.follow(ctx, s) })
		case a := <-l.answers:
			if err := l.record(ctx, a); err != nil {
				return err
			}
		}
	}
}

// follow keeps one query running for each metric as it is now, but for those that only clusters ask.
func (l *leader) follow(ctx context.Context, s *state.State) {
	for name, q := range l.running {
		if metric := s.Metrics[name]; metric == nil || metric.Generation != q.Generation {
			q.stop()
			delete(l.running, name)
		}
	}
	for name, metric := range s.Metrics {
		if l.running[name] == nil && metric.QueryFrom != schemas.QueryFromCluster {
			ctx, stop := context.WithCancel(ctx)
			q, spec := &query{Tracker: measure.Tracker{Name: name, Generation: metric.Generation}, stop: stop}, metric.MetricLabel
			l.running[name] = q
			l.queries.Go(func() { l.keepAsking(ctx, q, spec) })
		}
	}
}

func (l *leader) keepAsking(ctx context.Context, q *query, spec kinds.MetricLabel) {
	ticks := time.NewTicker(spec.Every)
	defer ticks.Stop()
	for {
		answer := promquery.Ask(ctx, spec)
		if ctx.Err() != nil {
			return
		}
		select {
		case l.answers <- answered{q, answer}:
		case <-ctx.Done():
		}
		select {
		case <-ticks.C:
		case <-ctx.Done():
		}
	}
}

func (l *leader) record(ctx context.Context, a answered) error {
	var events []state.Event
	l.View.Read(func(s *state.State) { events = a.Conclude(s, a.Answer, time.Now()) })
	for _, e := range events {
		if e.Type == schemas.EventMetricChecked && e.Reason != string(schemas.MetricOK) {
			l.Log.Warn("a MetricLabel is "+e.Reason+"; placement goes on", "name", e.Name, "detail", e.Message)
		}
	}
	return l.term.Append(ctx, events)
}
