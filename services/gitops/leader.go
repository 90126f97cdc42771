package gitops

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// leader keeps a follower running for each source that is not suspended.
type leader struct {
	*Service
	centre Centre
	epoch  uint64
	turns  *turns
	// followers is by the source's ID, and belongs to lead's goroutine.
	followers map[string]*follower
	running   sync.WaitGroup

	// mu guards touched, which has the tenants whose objects have changed, and "" for
	// the fleet's, and declared, which has the sources that commits have applied.
	mu       sync.Mutex
	touched  map[string]bool
	declared map[state.ObjectKey]bool
	changed  wake.Signal
}

// waitingPolls bounds those that have arrived and that the leader has yet to look at.
const waitingPolls = 4096

func (s *Service) lead(ctx context.Context, centre Centre) error {
	l := &leader{Service: s, centre: centre, turns: newTurns(), followers: map[string]*follower{}, changed: wake.New()}
	l.touched, l.declared = map[string]bool{}, map[state.ObjectKey]bool{}
	s.View.Read(func(st *state.State) { l.epoch = st.Epochs[state.GitOps] })
	defer s.View.Watch(l.note)()
	polls := make(chan *nats.Msg, waitingPolls)
	subscription, err := s.Bus.Conn.ChanSubscribe(bus.SubjectGitPoll, polls)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		_ = subscription.Unsubscribe()
		cancel()
		l.running.Wait()
	}()
	for l.muster(ctx); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-l.changed:
			l.muster(ctx)
		case request := <-polls:
			l.pass(ctx, request)
		}
	}
}

func (l *leader) note(_ *state.State, applied []state.Applied) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range applied {
		if a.Event.Object != nil || a.Event.Policy != nil {
			l.touched[a.Event.Tenant] = true
			l.changed.Send()
		}
		if change := a.Event.Object; change != nil && change.Key.Kind == schemas.KindGitSource && a.Event.Commit != nil {
			l.declared[change.Key] = true
		}
	}
}

// muster replaces the follower of each source whose spec or Secret has changed, and has the others look for drift where there may be some.
func (l *leader) muster(ctx context.Context) {
	l.mu.Lock()
	touched, declared := l.touched, l.declared
	l.touched, l.declared = map[string]bool{}, map[state.ObjectKey]bool{}
	l.mu.Unlock()
	l.View.Read(func(st *state.State) {
		for id, f := range l.followers {
			switch source := st.Git.Sources[id]; {
			case source == nil || source.Generation != f.source.Generation, touched[source.Key.Tenant] && secretOf(st, source).Version != f.secret.Version:
				f.stop()
				delete(l.followers, id)
			case touched[source.Key.Tenant] || source.OfFleet() && len(touched) > 0:
				f.touched.Send()
			}
		}
		for id, source := range st.Git.Sources {
			if l.followers[id] == nil && !source.Spec.Suspend {
				l.followers[id] = l.start(ctx, source, secretOf(st, source), declared[source.Key])
			}
		}
	})
}

func (l *leader) start(ctx context.Context, source *state.Source, secret schemas.Sealed, declared bool) *follower {
	f := &follower{leader: l, source: source, secret: secret, touched: wake.New(), asked: wake.New()}
	ctx, f.stop = context.WithCancel(ctx)
	l.running.Go(func() {
		if declared {
			_ = l.turns.of(source.Key.Tenant).starts.Wait(ctx) // if ctx has ended, so does run
		}
		f.run(ctx)
	})
	return f
}

// pass gives a request to its follower.
func (l *leader) pass(ctx context.Context, request *nats.Msg) {
	var poll bus.GitPoll
	if json.Unmarshal(request.Data, &poll) != nil {
		return
	}
	// One that is only a hint can do without this, as a new follower polls anyway.
	var behind bool
	if poll.Whole {
		l.View.Read(func(st *state.State) { behind = st.Seq < poll.Seq })
		l.muster(ctx)
	}
	switch f := l.followers[poll.Source]; {
	case f != nil && !poll.Whole:
		f.asked.Send()
	case poll.Whole && (f == nil || behind || !f.await(request)):
		answer([]*nats.Msg{request}, "the source's leader is not ready for it")
	}
}

// answer takes "" for a sync whose outcome is in the log. Whoever hears nothing gives up in time.
func answer(requests []*nats.Msg, problem string) {
	for _, request := range requests {
		_ = request.Respond([]byte(problem))
	}
}
