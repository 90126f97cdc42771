// Package reconciler records what is so: which nodes are alive, how tasks are
// doing, and what is missing or should not be there. Placement acts on that. Any
// number may run; one leads and the others stand by.
package reconciler

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/observe"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// Config is what the reconciler needs.
type Config struct {
	Bus *bus.Bus
	// View is kept running by the caller.
	View *eventlog.View
	// Timings become the fleet's when this process leads.
	Timings schemas.Timings
	// KeyLife is how long a node's key lasts unless it is renewed.
	KeyLife time.Duration
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

type service struct {
	Config
	conclusions *prometheus.CounterVec
	unreadable  prometheus.Counter
}

// Run serves until ctx ends.
func Run(ctx context.Context, config Config) error {
	metrics := promauto.With(config.Metrics)
	s := &service{
		Config:      config,
		conclusions: metrics.NewCounterVec(prometheus.CounterOpts{Name: "skerry_reconciler_events_total", Help: "Conclusions recorded, by type."}, []string{"type"}),
		unreadable: metrics.NewCounter(prometheus.CounterOpts{
			Name: "skerry_reconciler_reports_dropped_total", Help: "Malformed reports and offers that reached NATS by another way than the API.",
		}),
	}
	return eventlog.Lead(ctx, s.View, state.Reconciler, s.lead)
}

// leader is one term of the reconciler.
type leader struct {
	*service
	term *eventlog.Term
	work wake.Signal

	mu       sync.Mutex
	observer *observe.Observer
	probed   time.Time
	// reports wait here until the view holds all that their nodes can have seen.
	reports []nodeReport
	// asked has the requests for leases, until the term is next confirmed, and granted those that may then be answered.
	asked, granted []*nats.Msg
	confirm        wake.Signal
	confirmed      time.Time
	// gone has the nodes whose reports are to be dropped.
	gone []schemas.NodeID
}

type nodeReport struct {
	node   schemas.NodeID
	report schemas.Report
}

func (s *service) lead(ctx context.Context, term *eventlog.Term) error {
	l := &leader{service: s, term: term, work: wake.New(), confirm: wake.New(), observer: observe.New(s.KeyLife), probed: time.Now(), confirmed: time.Now()}
	if err := l.configure(ctx); err != nil {
		return err
	}
	// Offers are heard as they pass, never from the stream: a stored one says nothing of now.
	offers, err := s.Bus.Conn.Subscribe(schemas.SubjectOffer+".>", l.hearOffer)
	if err != nil {
		return fmt.Errorf("subscribe to offers: %w", err)
	}
	defer func() { _ = offers.Unsubscribe() }()
	requests, err := s.Bus.Conn.Subscribe(schemas.SubjectLease+".*.*", l.hearLeaseRequest)
	if err != nil {
		return fmt.Errorf("subscribe to requests for leases: %w", err)
	}
	defer func() { _ = requests.Unsubscribe() }()
	defer s.View.Watch(l.noteEvents)()

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return l.followReports(ctx) })
	group.Go(func() error { return l.keepConfirming(ctx) })
	group.Go(func() error { return s.View.KeepSnapshots(ctx) })
	group.Go(func() error { return l.conclude(ctx) })
	group.Go(func() error {
		for wake.Sleep(ctx, observe.ProbeEvery) {
			_ = s.Bus.Conn.Publish(bus.SubjectProbe, nil) // a probe that is lost stops the clock, as it should
		}
		return ctx.Err()
	})
	return group.Wait()
}

func (l *leader) configure(ctx context.Context) error {
	var events []state.Event
	l.View.Read(func(s *state.State) {
		if t := l.Timings; s.Timings != t {
			events = append(events, state.Event{Type: schemas.EventFleetConfigured, EventData: schemas.EventData{
				Actor: string(state.Reconciler), Timings: &t, Message: t.String(),
			}})
		}
	})
	return l.term.Append(ctx, events)
}

func (l *leader) noteEvents(_ *state.State, applied []state.Applied) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range applied {
		if kind := a.Event.Type; kind == schemas.EventNodeRemoved || kind == schemas.EventNodeRevoked {
			l.gone = append(l.gone, a.Event.NodeID())
		}
	}
	if l.observer.Note(applied); l.observer.HasNews() {
		l.work.Send()
	}
}

func (l *leader) hearOffer(m *nats.Msg) {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer func() {
		if l.observer.HasNews() {
			l.work.Send()
		}
	}()
	if m.Subject == bus.SubjectProbeEcho {
		// A server that is cut off hears its own probes, but not the offers that reach the others.
		if time.Since(l.confirmed) < 3*confirmEvery {
			l.observer.Probe(time.Since(l.probed), l.Timings)
			l.probed = time.Now()
		}
		return
	}
	node, _, named := schemas.ParseSubject(m.Subject)
	offer, err := report.DecodeOffer(m.Data)
	if !named || err != nil {
		l.unreadable.Inc()
	} else if signal := l.observer.Offer(node, offer); signal != "" {
		_ = l.Bus.Conn.Publish(node.SignalSubject(signal), nil) // later offers ask again
	}
}

// followReports skips the past, as a node's latest list says how things stand, whatever its earlier updates did.
func (l *leader) followReports(ctx context.Context) error {
	reports, err := l.Bus.Stream(ctx, schemas.StreamReports)
	for ; err != nil; reports, err = l.Bus.Stream(ctx, schemas.StreamReports) {
		if !wake.Sleep(ctx, observe.ProbeEvery) {
			return ctx.Err()
		}
	}
	if err := l.Bus.Read(ctx, bus.Source{Stream: schemas.StreamLatest}, l.hearReport); err != nil {
		return err
	}
	return l.Bus.Follow(ctx, bus.Source{Stream: schemas.StreamReports, After: reports.CachedInfo().State.LastSeq}, l.hearReport)
}

func (l *leader) hearReport(m bus.Message) error {
	if node, r, ok := report.FromSubject(m.Subject, m.Data); ok {
		l.mu.Lock()
		l.reports = append(l.reports, nodeReport{node, r})
		l.mu.Unlock()
		l.work.Send()
	} else {
		l.unreadable.Inc()
	}
	return nil
}

func (l *leader) conclude(ctx context.Context) error {
	for l.work.Wait(ctx, time.Second) {
		l.mu.Lock()
		reports, granted, gone := l.reports, l.granted, l.gone
		l.reports, l.granted, l.gone = nil, nil, nil
		l.mu.Unlock()
		for len(reports)+len(granted) > 0 && l.View.Sync(ctx) != nil {
			if !wake.Sleep(ctx, observe.ProbeEvery) {
				return ctx.Err()
			}
		}
		var events []state.Event
		l.View.Read(func(s *state.State) {
			l.mu.Lock()
			defer l.mu.Unlock()
			for _, r := range reports {
				l.observer.Report(r.node, r.report)
			}
			l.answer(s, granted)
			// An append would wait for room, and leases with it.
			if l.Bus.Room(bus.RoomForConclusions) == nil {
				events = l.observer.Conclude(s, time.Now())
			}
		})
		if err := l.term.Append(ctx, events); err != nil {
			return err
		}
		for i := range events {
			l.tell(&events[i])
		}
		for _, id := range gone {
			// What is left behind does no harm.
			_ = l.Bus.Purge(ctx, schemas.StreamLatest, id.Subject(schemas.SubjectLatest)+".*", math.MaxInt64)
			_ = l.Bus.Purge(ctx, schemas.StreamOffers, id.Subject(schemas.SubjectOffer), math.MaxInt64)
		}
	}
	return ctx.Err()
}

func (l *leader) tell(e *state.Event) {
	l.conclusions.WithLabelValues(string(e.Type)).Inc()
	switch e.Type {
	case schemas.EventNodeSilent, schemas.EventNodeLost, schemas.EventZombieFound, schemas.EventNodeExpired:
		l.Log.Warn(string(e.Type), "node", e.NodeID().String(), "detail", e.Message)
	case schemas.EventFleetHeld, schemas.EventFleetReleased:
		l.Log.Warn(string(e.Type), "detail", e.Message)
	case schemas.EventNodeReady:
		l.Log.Info(string(e.Type), "node", e.NodeID().String(), "detail", e.Message)
	default:
	}
}
