package api

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/skerry-edge/skerry/internal/core/plan"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// pastTimeout bounds one read of the past, with its wait for a turn.
	pastTimeout = 50 * time.Second
	// All tenants together get so many milliseconds of each second for the past, after a first burst.
	tenantsMillis      = 250
	tenantsBurstMillis = 20_000
)

// past is the log's earlier states, and what rations them.
type past struct {
	*eventlog.Past
	// A tenant waits for its own turn, then for the one lane of all tenants, and then for their budget.
	turns  turns
	lane   chan struct{}
	budget *rate.Limiter
	// replaying has a token while a replay runs.
	replaying chan struct{}
}

func newPast(log *eventlog.Log) *past {
	return &past{Past: eventlog.NewPast(log), lane: make(chan struct{}, 1), budget: rate.NewLimiter(tenantsMillis, tenantsBurstMillis), replaying: make(chan struct{}, 1)}
}

func (s *Server) pastRoutes(viewer, operator section) {
	route(operator, "replay", "POST /replay", "Say which past decisions another policy would have made otherwise", s.replay)
	route(viewer, "get-history", "GET /history", "Say for what times the fleet can be shown", s.history)
}

func (s *Server) history(ctx context.Context, _ *struct{}) (history schemas.History, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	history.At = asOf(ctx)
	span, err := s.span(ctx)
	if err == nil {
		history.From, err = span.Time(ctx, span.First)
	}
	history.To = time.Now().UTC()
	return history, err
}

// enter waits for a tenant's share. Others have the second fold to themselves.
func (p *past) enter(ctx context.Context) (leave func(), err error) {
	if by(ctx).Tenant == "" {
		return func() {}, nil
	}
	done, err := p.turns.take(ctx)
	if err != nil {
		return nil, err
	}
	select {
	case p.lane <- struct{}{}:
	case <-ctx.Done():
		done()
		return nil, ctx.Err()
	}
	if p.budget.Wait(ctx) != nil {
		<-p.lane
		done()
		return nil, intent.Refuse(intent.Later, "tenants have used up their share of the centre's time for reading the past; try again in a minute")
	}
	began := time.Now()
	return func() {
		for owed := int(time.Since(began).Milliseconds()); owed > 0; owed -= tenantsBurstMillis {
			p.budget.ReserveN(time.Now(), min(owed, tenantsBurstMillis))
		}
		<-p.lane
		done()
	}, nil
}

// readPast is read for a request that names a moment.
func readPast[T any](ctx context.Context, s *Server, at *schemas.Moment, answer func(*state.State) (T, error)) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, pastTimeout)
	defer cancel()
	var answered error
	leave, err := s.past.enter(ctx)
	if err == nil {
		defer leave()
		err = s.past.Read(ctx, at.Record, func(st *state.State) { result, answered = answer(st) })
	}
	switch refusal, refused := errors.AsType[*intent.Refusal](answered); {
	case errors.Is(err, context.DeadlineExceeded):
		return result, fmt.Errorf("the log could not be read up to that time within %s; ask again, and it goes on from where it has come to", pastTimeout)
	case err != nil:
		return result, err
	case refused && refusal.Fault == intent.NotFound:
		return result, intent.Refuse(intent.NotFound, "as of %s, %v", at.Time.Format(time.RFC3339), refusal)
	}
	return result, answered
}

// onFleet is onCopy for an answer that changes nothing, and so may be of the past. No node's load is known then.
func onFleet[T any](ctx context.Context, s *Server, answer func(context.Context, plan.Fleet, *policy.Policy) (T, error)) (T, error) {
	if asOf(ctx) == nil {
		return onCopy(ctx, s, answer)
	}
	return read(ctx, s, func(st *state.State) (T, error) {
		ctx, cancel := context.WithTimeout(ctx, planTimeout)
		defer cancel()
		return answer(ctx, plan.Fleet{State: st, Now: now(ctx), Discreet: by(ctx).Tenant != ""}, policy.Stored(ctx, st.Policy))
	})
}
