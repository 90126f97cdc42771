// Package placement decides where tasks run, and keeps each node's command up
// to date. Any number may run; one leads and the others stand by.
package placement

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/place"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// Config is what placement needs.
type Config struct {
	Bus     *bus.Bus
	Events  *eventlog.Log
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

type service struct {
	Config
	view *eventlog.View

	passSeconds prometheus.Histogram
	decisions   *prometheus.CounterVec
	decided     prometheus.Gauge
	written     prometheus.Counter
	commanded   prometheus.Gauge
}

// Run serves until ctx ends or the log turns out to be damaged.
func Run(ctx context.Context, config Config) error {
	metrics := promauto.With(config.Metrics)
	s := &service{
		Config: config,
		// A slow policy holds this fold still, so it is shared with nothing.
		view: eventlog.NewView(config.Events),
		passSeconds: metrics.NewHistogram(prometheus.HistogramOpts{
			Name: "skerry_placement_pass_seconds", Help: "Time taken to decide one batch.", Buckets: prometheus.ExponentialBuckets(0.0001, 4, 9),
		}),
		decisions: metrics.NewCounterVec(prometheus.CounterOpts{Name: "skerry_placement_events_total", Help: "Decisions recorded, by type."}, []string{"type"}),
		decided:   metrics.NewGauge(prometheus.GaugeOpts{Name: "skerry_placement_last_placed_timestamp_seconds", Help: "When the latest placement was known to be on disk."}),
		written:   metrics.NewCounter(prometheus.CounterOpts{Name: "skerry_placement_commands_total", Help: "Commands written."}),
		commanded: metrics.NewGauge(prometheus.GaugeOpts{Name: "skerry_placement_last_command_timestamp_seconds", Help: "When the latest command for a ready node had been stored and sent."}),
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.view.Run(ctx) })
	group.Go(func() error { return eventlog.Lead(ctx, s.view, state.Placement, s.lead) })
	return group.Wait()
}

// While there is nothing to decide, the nodes that have changed are judged: often, so that
// a decision is never kept waiting long, but for no more than a share of the time.
const (
	prepareEvery = 50 * time.Millisecond
	prepareShare = 10
)

// offersWait is how long a new leader waits for the stored offers, before it places tasks as if loads were unknown.
const offersWait = time.Second

// leader is one term of placement.
type leader struct {
	*service
	term     *eventlog.Term
	commands *commands
	work     wake.Signal

	placer    *place.Placer
	policy    *policy.Policy
	policySeq uint64

	mu   sync.Mutex
	todo place.Backlog
	// offers has those that the placer has yet to hear.
	offers map[schemas.NodeID]place.Heard
}

func (s *service) lead(ctx context.Context, term *eventlog.Term) error {
	l := &leader{
		service: s, term: term, commands: newCommands(s), work: wake.New(), placer: place.New(),
		todo: place.Backlog{All: true}, offers: map[schemas.NodeID]place.Heard{},
	}
	defer s.view.Watch(func(st *state.State, applied []state.Applied) {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.todo.Note(st, applied); !l.todo.Empty() {
			l.work.Send()
		}
		l.commands.note(st, applied)
	})()

	// A stored offer is as old as NATS says. Later ones are timed by this process's own clock.
	var live bool
	loaded := make(chan struct{})
	offers := bus.Source{Stream: schemas.StreamOffers, CaughtUp: func() error {
		if !live {
			live = true
			close(loaded)
		}
		return nil
	}}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return s.Bus.Follow(ctx, offers, func(m bus.Message) error {
			if now := time.Now(); live || m.Time.After(now) {
				m.Time = now
			}
			l.hear(m)
			return nil
		})
	})
	group.Go(func() error { return l.commands.run(ctx) })
	group.Go(func() error {
		select {
		case <-loaded:
		case <-time.After(offersWait):
		case <-ctx.Done():
		}
		return l.decide(ctx)
	})
	return group.Wait()
}

func (l *leader) hear(m bus.Message) {
	node, _, named := schemas.ParseSubject(m.Subject)
	if offer, err := report.DecodeOffer(m.Data); named && err == nil {
		l.mu.Lock()
		l.offers[node] = place.Heard{Offer: offer, At: m.Time}
		l.mu.Unlock()
		l.commands.holds(node, offer.Revision)
	}
}

func (l *leader) decide(ctx context.Context) error {
	var reviewAt, prepareAt time.Time
	for ctx.Err() == nil {
		var events []state.Event
		l.view.Read(func(s *state.State) {
			in := l.input(ctx, s)
			// Load changes without an event, and a policy may read it.
			review := !in.Now.Before(reviewAt)
			if review {
				reviewAt = in.Now.Add(s.Timings.OfferEvery())
			}
			events = l.pass(ctx, in, review)
			if len(events) == 0 && !in.Now.Before(prepareAt) {
				l.placer.Prepare(ctx, in)
				prepareAt = time.Now().Add(max(prepareEvery, prepareShare*time.Since(in.Now)))
			}
		})
		if ctx.Err() != nil {
			break // the policy may have been cut short
		}
		if err := l.record(ctx, events); err != nil {
			return err
		}
		wait := min(time.Until(reviewAt), time.Until(prepareAt))
		if due, ok := l.placer.Due(); ok {
			wait = min(wait, time.Until(due))
		}
		l.work.Wait(ctx, min(wait, time.Second))
	}
	return ctx.Err()
}

func (l *leader) input(ctx context.Context, s *state.State) place.Input {
	if l.policy == nil || l.policySeq != s.PolicySeq {
		l.policy, l.policySeq = policy.Stored(ctx, s.Policy), s.PolicySeq
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, heard := range l.offers {
		l.placer.Hear(id, heard)
	}
	clear(l.offers)
	return place.Input{State: s, Policy: l.policy, Now: time.Now(), Seed: rand.Uint32()}
}

func (l *leader) pass(ctx context.Context, in place.Input, review bool) []state.Event {
	l.mu.Lock()
	l.todo.Fleet = l.todo.Fleet || review
	keys := l.todo.Take(in.State)
	l.mu.Unlock()
	if len(keys) > 0 {
		defer prometheus.NewTimer(l.passSeconds).ObserveDuration()
	}
	return l.placer.Decide(ctx, in, keys)
}

func (l *leader) record(ctx context.Context, events []state.Event) error {
	if len(events) == 0 {
		return nil
	}
	if err := l.term.Append(ctx, events); err != nil {
		return err
	}
	counts := map[schemas.EventType]int{}
	for i := range events {
		counts[events[i].Type]++
	}
	if counts[schemas.EventTaskPlaced] > 0 {
		l.decided.Set(float64(l.term.Stored.UnixMicro()) / 1e6)
	}
	for kind, n := range counts {
		l.decisions.WithLabelValues(string(kind)).Add(float64(n))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range events {
		// A decision may have been void, in which case no event calls for another.
		if events[i].Type != schemas.EventAppPending {
			l.todo.Mark(events[i].AppKey())
			l.work.Send()
		}
	}
	return nil
}
