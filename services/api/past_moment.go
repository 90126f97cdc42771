package api

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

// futureSlack allows for a caller's clock being ahead.
const futureSlack = 5 * time.Second

// knowThePast are the operations that take the parameter at. Each answers through read, and adds nothing of the present.
var knowThePast = []string{
	"get-history", "list-apps", "get-app", "explain-app", "get-rollout", "list-revisions", "list-tasks", "get-task", "list-nodes", "list-sites",
	"list-routes", "get-route", "list-volumes", "list-tenants", "list-metriclabels", "get-policy", "list-policies",
	"list-configmaps", "get-configmap", "list-secrets", "get-secret", "list-services", "get-service", "list-networkpolicies", "get-networkpolicy",
	"list-addresspools", "list-trafficmaps", "list-dnszones", "list-certificateissuers",
	"list-clusters", "list-clustergrants", "list-propagations", "get-propagation", "list-gitsources", "get-gitsource",
	"overview-fleet", "overview-nodes", "overview-apps", "overview-tasks", "overview-events",
}

type momentKey struct{}

// asOf is the moment that a request asks about, or nil for the present.
func asOf(ctx context.Context) *schemas.Moment {
	at, _ := ctx.Value(momentKey{}).(*schemas.Moment)
	return at
}

// present is a request's context without its moment.
func present(ctx context.Context) context.Context {
	return context.WithValue(ctx, momentKey{}, (*schemas.Moment)(nil))
}

// now is the time of the state that read gives.
func now(ctx context.Context) time.Time {
	if at := asOf(ctx); at != nil {
		return at.Time
	}
	return time.Now()
}

// dated gives an operation the parameter at or has it refuse that, so that the present is never taken for the past.
func (s *Server) dated(op huma.Operation) huma.Operation {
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
		if text == "" {
			next(call)
		} else if !knows {
			s.writeError(w, intent.Refuse(intent.Invalid, "%s %s knows only the present, as it is not answered from the log alone; leave out --at, or see skerry events", op.Method, op.Path))
		} else if at, err := s.findMoment(call.Context(), text); err != nil {
			s.writeError(w, err)
		} else {
			next(huma.WithValue(call, momentKey{}, &at))
		}
	})
	return op
}

func (s *Server) findMoment(ctx context.Context, text string) (schemas.Moment, error) {
	ctx, cancel := context.WithTimeout(ctx, pastTimeout)
	defer cancel()
	leave, err := s.past.enter(ctx)
	if err != nil {
		return schemas.Moment{}, err
	}
	defer leave()
	span, err := s.span(ctx)
	if err != nil {
		return schemas.Moment{}, err
	}
	return locate(ctx, span, "at", text)
}

// span holds everything acknowledged so far.
func (s *Server) span(ctx context.Context) (eventlog.Span, error) {
	seq, err := read(present(ctx), s, func(st *state.State) (uint64, error) { return st.Seq, nil })
	if err != nil {
		return eventlog.Span{}, err
	}
	span, err := s.past.Span(ctx)
	if err != nil {
		return span, unanswered(err)
	}
	span.Last = max(span.Last, seq)
	return span, nil
}

// locate finds in the log the time or the event that a parameter names.
func locate(ctx context.Context, span eventlog.Span, name, text string) (at schemas.Moment, err error) {
	if position, notID := schemas.ParsePosition(text); notID == nil {
		if at.Record = position.Record; at.Record == 0 || at.Record > span.Last {
			return at, intent.Refuse(intent.Invalid, "no event has the ID %s, as the log ends with record %d; see skerry events -o json", text, span.Last)
		}
		if at.Record >= span.First {
			at.Time, err = span.Time(ctx, at.Record)
		}
	} else {
		// A + that was not escaped arrives as a space.
		if at.Time, err = time.Parse(time.RFC3339, strings.ReplaceAll(strings.ToUpper(text), " ", "+")); err != nil {
			return at, intent.Refuse(intent.Invalid, "%s is %.60q; write a time such as 2030-01-31T14:00:00Z, or an event's ID such as 42-0", name, text)
		}
		if at.Time = at.Time.UTC(); time.Until(at.Time) > futureSlack {
			return at, intent.Refuse(intent.Invalid, "%s is in the future, as the centre's clock says %s; give an earlier time, or none for the present",
				at.Time.Format(time.RFC3339), time.Now().UTC().Format(time.RFC3339))
		}
		at.Record, err = span.At(ctx, at.Time)
	}
	if err != nil || at.Record >= span.First || span.First == 1 {
		return at, err
	}
	from, err := span.Time(ctx, span.First)
	if err != nil {
		return at, err
	}
	return at, intent.Refuse(intent.Invalid, "the log has been archived, and now begins at %s; ask for a later time, "+
		"or put the history back into another centre with skerry restore BACKUP ARCHIVE... --data-dir DIR", from.Format(time.RFC3339Nano))
}
