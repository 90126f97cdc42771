package api

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/replay"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// A replay stops after replayTimeout or maxDifferences, and says where to go on.
	replayTimeout  = 5 * time.Minute
	maxDifferences = 50_000
	// usageDelay is how long after its end a period may have been stored: a node sends it within a fifth of one.
	usageDelay = 2 * time.Minute
)

func (s *Server) replay(ctx context.Context, in *body[schemas.ReplayRequest]) (schemas.Replay, error) {
	other, err := policy.Compile(ctx, in.Body.Policy.Files)
	if err != nil {
		return schemas.Replay{}, intent.Refuse(intent.Invalid, "%v", err)
	}
	select {
	case s.past.replaying <- struct{}{}:
		defer func() { <-s.past.replaying }()
	case <-ctx.Done():
		return schemas.Replay{}, ctx.Err()
	}
	after, through, err := s.replayWindow(ctx, in.Body)
	if err != nil {
		return schemas.Replay{}, err
	}
	r := replay.New(replay.Config{Policy: other, After: after.Record, Tenant: in.Body.Tenant, App: in.Body.App, Usage: s.storedUsage})
	limited, cancel := context.WithTimeout(ctx, replayTimeout)
	defer cancel()
	reached := after
	err = s.past.Walk(limited, after.Record, through.Record, func(st *state.State, entry state.Entry) error {
		if len(r.Result.Differences) >= maxDifferences {
			return errFarEnough
		}
		err := r.Step(limited, st, entry)
		if err == nil && entry.Seq > after.Record {
			reached = schemas.Moment{Time: entry.Record.Time, Record: entry.Seq}
		}
		return err
	})
	r.Result.Since, r.Result.Until = after.Time, through.Time
	switch {
	case ctx.Err() != nil:
		return schemas.Replay{}, ctx.Err()
	case err == nil:
	case errors.Is(err, errFarEnough), limited.Err() != nil:
		r.Result.Until, r.Result.Next = reached.Time, schemas.Position{Record: reached.Record + 1}.String()
	case policy.Slow(err):
		return schemas.Replay{}, intent.Refuse(intent.Invalid, "a policy is too slow for the decisions after %s: %v; have its rules do less, or read less of each node",
			reached.Time.Format(time.RFC3339), err)
	default:
		return schemas.Replay{}, err
	}
	return r.Result, nil
}

// replayWindow returns the last record before those to replay, and the last of them.
func (s *Server) replayWindow(ctx context.Context, request schemas.ReplayRequest) (after, through schemas.Moment, err error) {
	span, err := s.span(ctx)
	if err != nil {
		return after, through, err
	}
	since := cmp.Or(request.Since, schemas.Position{Record: span.First}.String())
	if after, err = locate(ctx, span, "since", since); err != nil {
		return after, through, err
	}
	if through = (schemas.Moment{Time: time.Now().UTC(), Record: span.Last}); request.Until != "" {
		if through, err = locate(ctx, span, "until", request.Until); err != nil {
			return after, through, err
		}
		if request.Since != "" && cmp.Or(cmp.Compare(through.Record, after.Record), through.Time.Compare(after.Time)) < 0 {
			return after, through, intent.Refuse(intent.Invalid, "until, %s, is before since, %s; swap them", through.Time.Format(time.RFC3339), after.Time.Format(time.RFC3339))
		}
	}
	// What was decided at that very moment is replayed too.
	if _, notID := schemas.ParsePosition(since); notID == nil {
		after.Record--
	} else {
		after.Record, err = span.At(ctx, after.Time.Add(-time.Nanosecond))
	}
	return after, through, err
}

// storedUsage implements replay.Usage. It reads the stream, and so needs no Postgres.
func (s *Server) storedUsage(ctx context.Context, from, to time.Time, take func(schemas.NodeID, schemas.UsagePeriod)) error {
	var fleet string
	s.view.Read(func(st *state.State) { fleet = st.Fleet.ID })
	err := s.config.Bus.Read(ctx, bus.Source{Stream: schemas.StreamUsage, Since: from}, func(m bus.Message) error {
		if m.Time.After(to.Add(usageDelay)) {
			return errFarEnough
		}
		node, _, named := schemas.ParseSubject(m.Subject)
		if usage, err := report.DecodeUsage(m.Data, math.MaxInt); named && err == nil && usage.Fleet == fleet {
			for _, period := range usage.Periods {
				if _, end := period.Times(); !end.Before(from) && !end.After(to) {
					take(node, period)
				}
			}
		}
		return nil
	})
	if errors.Is(err, errFarEnough) {
		return nil
	}
	return err
}
