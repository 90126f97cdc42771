// Package placement decides where tasks run, and keeps each node's command up
// to date. Any number may run; one leads and the others stand by.
package placement

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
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
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

type service struct {
	Config
	view *eventlog.View

	passSeconds prometheus.Histogram
	decisions   *prometheus.CounterVec
	written     prometheus.Counter
}

// Run serves until ctx ends or the log turns out to be damaged.
func Run(ctx context.Context, config Config) error {
	metrics := promauto.With(config.Metrics)
	s := &service{
		Config: config,
		// A slow policy holds this fold still, so it is shared with nothing.
		view: eventlog.NewView(eventlog.New(config.Bus)),
		passSeconds: metrics.NewHistogram(prometheus.HistogramOpts{
			Name: "skerry_placement_pass_seconds", Help: "Time taken to decide one batch.", Buckets: prometheus.ExponentialBuckets(0.0001, 4, 9),
		}),
		decisions: metrics.NewCounterVec(prometheus.CounterOpts{Name: "skerry_placement_events_total", Help: "Decisions recorded, by type."}, []string{"type"}),
		written:   metrics.NewCounter(prometheus.CounterOpts{Name: "skerry_placement_commands_total", Help: "Commands written."}),
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.view.Run(ctx) })
	group.Go(func() error { return eventlog.Lead(ctx, s.view, state.Placement, s.lead) })
	return group.Wait()
}

// leader is one term of placement.
type leader struct {
	*service
	term     *eventlog.Term
	commands *commands
	work     wake.Signal

	policy    place.Judge
	policySeq uint64

	mu     sync.Mutex
	todo   backlog
	offers map[schemas.NodeID]place.Heard
}

func (s *service) lead(ctx context.Context, term *eventlog.Term) error {
	l := &leader{
		service: s, term: term, commands: newCommands(s), work: wake.New(),
		todo: backlog{all: true}, offers: map[schemas.NodeID]place.Heard{},
	}
	defer s.view.Watch(func(st *state.State, applied []state.Applied) {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.todo.note(st, applied)
		l.work.Send()
		l.commands.work.Send()
	})()
	offers := bus.Source{Stream: schemas.StreamOffers}
	if err := s.Bus.Read(ctx, offers, l.hear); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.Bus.Follow(ctx, offers, l.hear) })
	group.Go(func() error { return l.commands.run(ctx) })
	group.Go(func() error { return l.decide(ctx) })
	return group.Wait()
}

func (l *leader) hear(m bus.Message) error {
	node, _, named := schemas.ParseSubject(m.Subject)
	if offer, err := report.DecodeOffer(m.Data); named && err == nil {
		l.mu.Lock()
		l.offers[node] = place.Heard{Offer: offer, At: m.Time}
		l.mu.Unlock()
		l.commands.holds(node, offer.Revision)
	}
	return nil
}

func (l *leader) decide(ctx context.Context) error {
	var reviewAt time.Time
	for {
		var events []state.Event
		l.view.Read(func(s *state.State) {
			// Load changes without an event, and a policy may read it.
			review := !time.Now().Before(reviewAt)
			if review {
				reviewAt = time.Now().Add(s.Timings.OfferEvery())
			}
			events = l.pass(ctx, s, review)
		})
		if ctx.Err() != nil {
			return ctx.Err() // the policy may have been cut short
		}
		if err := l.term.Append(ctx, events); err != nil {
			return err
		}
		l.mu.Lock()
		for i := range events {
			// A decision may have been void, in which case no event calls for another.
			l.todo.mark(events[i].AppKey())
			l.decisions.WithLabelValues(string(events[i].Type)).Inc()
		}
		l.mu.Unlock()
		if !l.work.Wait(ctx, time.Until(reviewAt)) {
			return ctx.Err()
		}
	}
}

func (l *leader) pass(ctx context.Context, s *state.State, review bool) []state.Event {
	l.mu.Lock()
	todo := l.todo
	l.todo, todo.fleet = backlog{}, todo.fleet || review
	keys := todo.keys(s)
	var offers map[schemas.NodeID]place.Heard
	if len(keys) > 0 {
		offers = maps.Clone(l.offers)
	}
	l.mu.Unlock()
	if len(keys) == 0 {
		return nil
	}
	defer prometheus.NewTimer(l.passSeconds).ObserveDuration()
	if l.policy == nil || l.policySeq != s.PolicySeq {
		l.policy, l.policySeq = l.compile(ctx, s.Policy), s.PolicySeq
	}
	return place.Decide(ctx, place.Input{State: s, Offers: offers, Policy: l.policy, Seed: rand.Uint32()}, keys)
}

func (l *leader) compile(ctx context.Context, stored schemas.Policy) place.Judge {
	compiled, err := policy.Compile(ctx, slices.Clone(stored.Files))
	if err != nil {
		l.Log.Error("the stored policy does not compile with this release; nothing is placed until another is applied", "error", err)
		return brokenPolicy{fmt.Errorf("it does not compile: %s", report.Text(err.Error(), report.MaxTextBytes))}
	}
	return compiled
}

// brokenPolicy allows nothing: placing without the operator's rules could break them.
type brokenPolicy struct{ err error }

func (brokenPolicy) Version() string { return "" }

func (b brokenPolicy) Evaluate(context.Context, *policy.App, *policy.Node) (policy.Verdict, error) {
	return policy.Verdict{}, b.err
}
