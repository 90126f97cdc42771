// Package clusters keeps attached clusters as the log wants them. It runs beside each API; one leads, and the others stand by.
package clusters

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/observe"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/keyring"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// Record appends what decide makes of the state, as the leader. It may be called at once from many goroutines. After an error the term is over.
type Record = func(ctx context.Context, decide func(*state.State) []state.Event) error

// Config is what the service needs.
type Config struct {
	Bus *bus.Bus
	// View is kept running by the caller.
	View  *eventlog.View
	Keys  *keyring.Ring
	Reach relay.Clusters
	// Also are further loops that run while this process leads.
	Also []func(context.Context, Record) error
	Log  *slog.Logger
}

// Run serves until ctx ends. It elects no leader until the fleet has a cluster.
func Run(ctx context.Context, config Config) error {
	if err := config.View.Until(ctx, func(s *state.State) bool { return len(s.Clusters) > 0 }); err != nil {
		return err
	}
	return eventlog.Lead(ctx, config.View, state.Clusters, config.lead)
}

// leader is one term.
type leader struct {
	Config
	open opener
	work wake.Signal
	// replan is set by an event that may change what Propagations and grants want.
	replan atomic.Bool

	mu       sync.Mutex
	liveness observe.Clusters
	links    map[string]*link
}

func (c Config) lead(ctx context.Context, term *eventlog.Term) error {
	l := &leader{Config: c, open: c.Keys.Open, work: wake.New(), links: map[string]*link{}}
	l.replan.Store(true)
	defer c.View.Watch(l.note)()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)

	var appending sync.Mutex
	// The term's context stands for the caller's, as an append that is given up may yet be stored.
	record := func(caller context.Context, decide func(*state.State) []state.Event) error {
		appending.Lock()
		defer appending.Unlock()
		var events []state.Event
		c.View.Read(func(s *state.State) { events = decide(s) })
		if err := cmp.Or(ctx.Err(), caller.Err()); err != nil {
			return err // a policy may have been cut short
		}
		if err := term.Append(ctx, events); err != nil {
			end(err)
			return err
		}
		l.tell(events)
		return nil
	}
	var loops sync.WaitGroup
	for _, loop := range append([]func(context.Context, Record) error{l.look, l.decide}, c.Also...) {
		loops.Go(func() {
			if err := loop(ctx, record); err != nil {
				end(err)
			}
		})
	}
	loops.Wait()
	return context.Cause(ctx)
}

func (l *leader) note(_ *state.State, applied []state.Applied) {
	for _, a := range applied {
		e := a.Event
		if e.Object != nil && slices.Contains(planned, e.Object.Key.Kind) || e.Type == schemas.EventPropagationChosen ||
			e.Type == schemas.EventPropagationRemoved || e.Type == schemas.EventClusterSwitched {
			l.replan.Store(true)
		}
		if e.Object != nil || e.Cluster != "" || e.Delivered != nil || e.Divided != nil || e.Fleet != nil || e.Policy != nil {
			l.work.Send()
		}
	}
}

// planned has the kinds that the bundles of Propagations and grants are made from.
var planned = []string{schemas.KindPropagation, schemas.KindCluster, schemas.KindClusterGrant, schemas.KindSecret}

func (l *leader) tell(events []state.Event) {
	for i := range events {
		switch e := &events[i]; e.Type {
		case schemas.EventClusterSilent, schemas.EventClusterLost, schemas.EventClusterAhead:
			l.Log.Warn(string(e.Type), "cluster", e.Cluster, "detail", e.Message)
		case schemas.EventPropagationFailed, schemas.EventGrantFailing:
			l.Log.Warn(string(e.Type), "name", e.Name, "cluster", e.Cluster, "detail", e.Message)
		case schemas.EventClusterReady:
			l.Log.Info(string(e.Type), "cluster", e.Cluster, "detail", e.Message)
		default:
		}
	}
}
