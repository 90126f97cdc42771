// Package webhooks posts events to the endpoints of Webhooks. It runs beside each API; one leads, and the others stand by.
//
// The leader has a courier for each Webhook, which shares nothing with the others but the feed. How far each has
// come is kept in a stream of its own. A delivery thus adds nothing to the log, and so gives rise to no further one.
package webhooks

import (
	"context"
	"log/slog"
	"slices"
	"sync"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/feed"
	"github.com/skerry-edge/skerry/internal/keyring"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// Config is what the service needs.
type Config struct {
	Bus *bus.Bus
	// View is kept running by the caller.
	View *eventlog.View
	Feed *feed.Feed
	Keys *keyring.Ring
	Log  *slog.Logger
}

// Run serves until ctx ends.
func Run(ctx context.Context, config Config) error {
	// A fleet that has no Webhook is spared an election at each start.
	if err := config.View.Until(ctx, func(s *state.State) bool { return len(s.Webhooks) > 0 }); err != nil {
		return ctx.Err()
	}
	return eventlog.Lead(ctx, config.View, state.Webhooks, func(ctx context.Context, _ *eventlog.Term) error {
		l := &leader{Config: config, shifts: map[string]*shift{}}
		return l.lead(ctx)
	})
}

// errand is all that a courier depends on. When any of it changes, another takes over.
type errand struct {
	hook *state.Webhook
	// secret has no Version if the Secret does not exist.
	secret schemas.Sealed
	log    string
}

// shift is the time of one courier.
type shift struct {
	errand
	stop  context.CancelFunc
	ended chan struct{}
}

type leader struct {
	Config
	// shifts is by the Webhook's ID.
	shifts  map[string]*shift
	running sync.WaitGroup
}

func (l *leader) lead(ctx context.Context) error {
	changed := wake.New()
	defer l.View.Watch(func(_ *state.State, applied []state.Applied) {
		if slices.ContainsFunc(applied, concerns) {
			changed.Send()
		}
	})()
	defer l.running.Wait()
	for l.muster(ctx); ; l.muster(ctx) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
		}
	}
}

func concerns(a state.Applied) bool {
	change := a.Event.Object
	return a.Event.Fleet != nil || change != nil && (change.Key.Kind == schemas.KindWebhook || change.Key.Kind == schemas.KindSecret)
}

func (l *leader) muster(ctx context.Context) {
	errands := map[string]errand{}
	l.View.Read(func(s *state.State) {
		for id, hook := range s.Webhooks {
			e := errand{hook: hook, log: s.Fleet.Log}
			if secret := s.Objects[hook.Secret()]; secret != nil {
				e.secret = state.SealedIn(secret.Manifest)
			}
			errands[id] = e
		}
	})
	for id, old := range l.shifts {
		if errands[id].hook == nil {
			old.stop()
			<-old.ended
			delete(l.shifts, id)
			_ = l.Bus.Purge(ctx, bus.StreamWebhooks, bus.ProgressSubject(old.hook.Key.Tenant, old.hook.Key.Name), everything) // what is left fits no later Webhook
		}
	}
	for id, e := range errands {
		if old := l.shifts[id]; old == nil || old.hook != e.hook || old.secret.Version != e.secret.Version || old.log != e.log {
			l.shifts[id] = l.relieve(ctx, old, e)
		}
	}
}

// everything is past every sequence.
const everything = 1 << 62

// relieve starts a courier once the one before, if any, has stored how far it came.
func (l *leader) relieve(ctx context.Context, old *shift, e errand) *shift {
	next := &shift{errand: e, ended: make(chan struct{})}
	ctx, next.stop = context.WithCancel(ctx)
	l.running.Go(func() {
		defer close(next.ended)
		if old != nil {
			old.stop()
			<-old.ended
		}
		(&courier{Config: l.Config, errand: e}).run(ctx)
	})
	return next
}
