package gitops

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// leastInterval and leastRest bound how often a source that no admin vouches for has the centre call a server.
	leastInterval = 10 * time.Second
	leastRest     = time.Second
	// rest follows every pass, so that a burst of changes or webhooks comes to one more.
	rest       = 100 * time.Millisecond
	firstRetry = 2 * time.Second
	// A server that fails in ever new words gets one event for each failureEvery, after the first few.
	failureEvery = 30 * time.Second
	failureBurst = 10
	maxWaiting   = 256
)

// follower keeps one generation of a source, with one version of its Secret, in step with Git.
type follower struct {
	leader *leader
	// source is as it was at the start.
	source *state.Source
	secret schemas.Sealed
	stop   context.CancelFunc
	// touched says that objects may have drifted, and asked that the repository may have a new commit.
	touched, asked wake.Signal

	// mu guards waiting, which has the requests for a whole sync, and ended.
	mu      sync.Mutex
	waiting []*nats.Msg
	ended   bool

	// latest is the last commit that was read, and applied the one that is in force, if it has been read.
	latest, applied *content
	// failure is that of the last poll.
	failure  failure
	failures *rate.Limiter
}

// failure is why a source is not at its ref's commit. The zero value is none.
type failure struct {
	err    error
	commit *schemas.Commit
}

// await reports whether the request will be answered.
func (f *follower) await(request *nats.Msg) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ended || len(f.waiting) >= maxWaiting {
		return false
	}
	f.waiting = append(f.waiting, request)
	f.asked.Send()
	return true
}

func (f *follower) takeWaiting(last bool) (waiting []*nats.Msg) {
	f.mu.Lock()
	defer f.mu.Unlock()
	waiting, f.waiting, f.ended = f.waiting, nil, last
	return waiting
}

func (f *follower) run(ctx context.Context) {
	defer func() { answer(f.takeWaiting(true), "the source or its leader has changed") }()
	f.failures = rate.NewLimiter(rate.Every(failureEvery), failureBurst)
	interval, _ := time.ParseDuration(f.source.Spec.Interval) // it was admitted
	pause := min(rest, interval)
	if !f.source.ByAdmin {
		interval, pause = max(interval, leastInterval), leastRest
	}
	due, retry := time.NewTimer(interval), firstRetry
	defer due.Stop()
	for polling := true; ; {
		var waiting []*nats.Msg
		if polling {
			waiting = f.takeWaiting(false)
		}
		err := f.pass(ctx, polling, len(waiting) > 0)
		if err == nil {
			answer(waiting, "")
		} else if answer(waiting, err.Error()); ctx.Err() == nil && !errors.Is(err, intent.ErrOvertaken) {
			f.leader.Log.Warn("a GitSource's outcome could not be stored", "source", f.source.ID(), "error", err)
		}
		switch {
		case errors.Is(err, intent.ErrOvertaken):
			due.Reset(0)
		case err != nil, polling && f.failure.err != nil:
			due.Reset(min(retry, interval))
			retry = min(2*retry, max(interval, firstRetry))
		case polling:
			due.Reset(interval)
			retry = firstRetry
		}
		if !wake.Sleep(ctx, pause) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-due.C:
			polling = true
		case <-f.asked:
			polling = true
		case <-f.touched:
			polling = false
		}
	}
}

// pass returns an error only if its outcome is not in the log.
func (f *follower) pass(ctx context.Context, polling, whole bool) error {
	if polling {
		outcome := f.follow(ctx, whole)
		if unsettled(ctx, outcome.err) {
			return errors.Join(outcome.err, ctx.Err())
		}
		f.failure = outcome
	}
	outcome := f.failure
	if err := f.mindDrift(ctx); unsettled(ctx, err) {
		return errors.Join(err, ctx.Err())
	} else if outcome.err == nil {
		outcome.err = err
	}
	return f.report(ctx, outcome, whole)
}

// unsettled reports whether an error is the centre's own, and says nothing of the source.
func unsettled(ctx context.Context, err error) bool {
	refusal, refused := errors.AsType[*intent.Refusal](err)
	return ctx.Err() != nil || errors.Is(err, intent.ErrOvertaken) || errors.Is(err, intent.ErrNoLog) || refused && refusal.Fault == intent.Full
}

// begin returns a sync that would leave the source as it now stands.
func (f *follower) begin() (sync state.Sync, err error) {
	f.leader.View.Read(func(st *state.State) { sync.Source = st.Git.Sources[f.source.ID()] })
	if sync.Source == nil || sync.Source.Generation != f.source.Generation {
		return sync, intent.ErrOvertaken
	}
	sync.Epoch, sync.Status = f.leader.epoch, sync.Source.Status
	return sync, nil
}
