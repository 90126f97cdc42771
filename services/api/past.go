package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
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
	// futureSlack allows for a caller's clock being ahead.
	futureSlack = 5 * time.Second
	// All tenants together get so many milliseconds of each second for the past, after a first burst.
	tenantsMillis      = 250
	tenantsBurstMillis = 20_000
)

// knowThePast are the operations that take the parameter at. Each answers through read, and adds nothing of the present.
var knowThePast = []string{
	"get-history", "list-apps", "get-app", "explain-app", "get-rollout", "list-revisions", "list-tasks", "get-task", "list-nodes", "list-sites",
	"list-routes", "get-route", "list-volumes", "list-tenants", "list-metriclabels", "get-policy", "list-policies",
	"list-configmaps", "get-configmap", "list-secrets", "get-secret", "list-services", "get-service", "list-networkpolicies", "get-networkpolicy",
	"list-addresspools", "list-trafficmaps", "list-dnszones", "list-certificateissuers",
	"list-clusters", "list-clustergrants", "list-propagations", "get-propagation", "list-gitsources", "get-gitsource",
}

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

// moment is a time or an event's record, as it was asked for. locate finds the other.
type moment struct {
	schemas.Moment
	byRecord, located bool
}

func parseMoment(name, text string) (*moment, error) {
	if position, err := schemas.ParsePosition(text); err == nil {
		return &moment{Moment: schemas.Moment{Record: position.Record}, byRecord: true}, nil
	}
	// A + that was not escaped arrives as a space.
	at, err := time.Parse(time.RFC3339, strings.ReplaceAll(strings.ToUpper(text), " ", "+"))
	if err != nil {
		return nil, intent.Refuse(intent.Invalid, "%s is %.60q; write a time such as 2030-01-31T14:00:00Z, or an event's ID such as 42-0", name, text)
	}
	return &moment{Moment: schemas.Moment{Time: at.UTC()}}, nil
}

type momentKey struct{}

// asOf is the moment that a request asks about, or nil for the present.
func asOf(ctx context.Context) *moment {
	at, _ := ctx.Value(momentKey{}).(*moment)
	return at
}

// present is a request's context without its moment.
func present(ctx context.Context) context.Context {
	return context.WithValue(ctx, momentKey{}, (*moment)(nil))
}

// now is the time of the state that read gives.
func now(ctx context.Context) time.Time {
	if at := asOf(ctx); at != nil {
		return at.Time
	}
	return time.Now()
}

// dated gives an operation the parameter at or has it refuse that, so that the present is never taken for the past.
func dated(op huma.Operation) huma.Operation {
	knows := slices.Contains(knowThePast, op.OperationID)
	if knows {
		op.Parameters = append(op.Parameters, &huma.Param{
			Name: "at", In: "query", Schema: &huma.Schema{Type: huma.TypeString},
			Description: "Answer as of a time in RFC 3339, or of the event with this ID, without what the log does not hold",
		})
	}
	op.Middlewares = append(op.Middlewares, func(call huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(call)
		text := r.URL.Query().Get("at")
		switch at, err := parseMoment("at", text); {
		case text == "":
			next(call)
		case !knows:
			writeProblem(w, http.StatusUnprocessableEntity, fmt.Sprintf("%s %s knows only the present, as it is not answered from the log alone; leave out --at, or see skerry events",
				op.Method, op.Path))
		case err != nil:
			writeProblem(w, http.StatusUnprocessableEntity, err.Error())
		default:
			next(huma.WithValue(call, momentKey{}, at))
		}
	})
	return op
}

func (s *Server) pastRoutes(viewer, operator section) {
	route(operator, "replay", "POST /replay", "Say which past decisions another policy would have made otherwise", s.replay)
	route(viewer, "get-history", "GET /history", "Say for what times the fleet can be shown", s.history)
}

func (s *Server) history(ctx context.Context, _ *struct{}) (history schemas.History, err error) {
	ctx, cancel := context.WithTimeout(ctx, pastTimeout)
	defer cancel()
	if at := asOf(ctx); at != nil {
		leave, err := s.arrive(ctx, at)
		if err != nil {
			return history, err
		}
		leave()
		history.At = &at.Moment
	}
	span, err := s.span(ctx)
	if err == nil {
		history.From, err = span.Time(ctx, span.First)
	}
	history.To = time.Now().UTC()
	return history, err
}

// span holds everything acknowledged so far.
func (s *Server) span(ctx context.Context) (eventlog.Span, error) {
	seq, err := read(present(ctx), s, func(st *state.State) (uint64, error) { return st.Seq, nil })
	if err != nil {
		return eventlog.Span{}, err
	}
	span, err := s.past.Span(ctx)
	if err != nil {
		return span, fmt.Errorf("%w (running tasks are unaffected): %w", intent.ErrNoLog, err)
	}
	span.Last = max(span.Last, seq)
	return span, nil
}

func (m *moment) locate(ctx context.Context, span eventlog.Span) (err error) {
	switch {
	case m.byRecord && (m.Record == 0 || m.Record > span.Last):
		return intent.Refuse(intent.Invalid, "no event has an ID in record %d, as the log runs from 1 to %d; see skerry events -o json", m.Record, span.Last)
	case m.byRecord && m.Record >= span.First:
		m.Time, err = span.Time(ctx, m.Record)
	case m.byRecord:
	case time.Until(m.Time) > futureSlack:
		return intent.Refuse(intent.Invalid, "%s is in the future, as the centre's clock says %s; give an earlier time, or none for the present",
			m.Time.Format(time.RFC3339), time.Now().UTC().Format(time.RFC3339))
	default:
		m.Record, err = span.At(ctx, m.Time)
	}
	if m.located = err == nil; !m.located || m.Record >= span.First || span.First == 1 {
		return err
	}
	from, err := span.Time(ctx, span.First)
	if err != nil {
		return err
	}
	return intent.Refuse(intent.Invalid, "the log has been archived, and now begins at %s, with record %d; ask for a later time, "+
		"or put the history back into another centre with skerry restore BACKUP ARCHIVE... --data-dir DIR", from.Format(time.RFC3339Nano), span.First)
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
func readPast[T any](ctx context.Context, s *Server, at *moment, answer func(*state.State) (T, error)) (result T, err error) {
	ctx, cancel := context.WithTimeout(ctx, pastTimeout)
	defer cancel()
	var answered error
	leave, err := s.arrive(ctx, at)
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

// arrive waits for the caller's turn, and locates a moment.
func (s *Server) arrive(ctx context.Context, at *moment) (leave func(), err error) {
	if leave, err = s.past.enter(ctx); err != nil || at.located {
		return leave, err
	}
	span, err := s.span(ctx)
	if err == nil {
		err = at.locate(ctx, span)
	}
	if err != nil {
		leave()
	}
	return leave, err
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
