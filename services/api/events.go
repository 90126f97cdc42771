package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// catchUpWait is how long a read waits for another service to catch up with the log.
	catchUpWait = 2 * time.Second
	catchUpPoll = 10 * time.Millisecond
	// clockSlack allows for NATS, by whose clock the feed is searched, being behind the writers.
	clockSlack = time.Minute
	sendBytes  = 32 << 10
)

var errPastUntil = errors.New("no later event is wanted")

type eventsInput struct {
	Tenant string    `query:"tenant"`
	App    string    `query:"app"`
	Site   string    `query:"site"`
	Node   string    `query:"node" doc:"A host name"`
	Type   string    `query:"type" doc:"A type such as task.placed, or a subject such as task"`
	Since  time.Time `query:"since"`
	Until  time.Time `query:"until"`
	After  string    `query:"after" doc:"Only events after the one with this ID"`
	Follow bool      `query:"follow" doc:"Go on with new events"`
}

func (in *eventsInput) wants(e *schemas.CloudEvent) bool {
	kind := strings.TrimPrefix(e.Type, schemas.CloudEventPrefix) + "."
	return matches(in.Tenant, e.Data.Tenant) && matches(in.App, e.Data.App) && matches(in.Site, e.Data.Site) && matches(in.Node, e.Data.Node) &&
		(in.Type == "" || strings.HasPrefix(kind, strings.TrimPrefix(in.Type, schemas.CloudEventPrefix)+".")) &&
		!e.Time.Before(in.Since) && (in.Until.IsZero() || !e.Time.After(in.Until))
}

func (s *Server) events(ctx context.Context, in *eventsInput) (sender, error) {
	var after schemas.Position
	if in.After != "" {
		var err error
		if after, err = schemas.ParsePosition(in.After); err != nil {
			return nil, intent.Refuse(intent.Invalid, "after: %v", err)
		}
	}
	if err := s.awaitFeed(ctx); err != nil {
		return nil, err
	}
	source := bus.Source{Stream: schemas.StreamFeed}
	if in.Tenant = within(ctx, in.Tenant); schemas.CheckName(in.Tenant) == nil {
		source.Filter = schemas.SubjectFeed + "." + in.Tenant + ".>"
	}
	if !in.Since.IsZero() {
		source.Since = in.Since.Add(-clockSlack)
	}
	return func(ctx context.Context, w *flushingWriter) error {
		var lines []byte
		send := func() (err error) {
			_, err = w.Write(lines)
			lines = lines[:0]
			return err
		}
		source.CaughtUp = func() error {
			if in.Follow && (in.Until.IsZero() || time.Now().Before(in.Until)) {
				return send()
			}
			return errPastUntil
		}
		err := s.config.Bus.Follow(ctx, source, func(m bus.Message) error {
			var event schemas.CloudEvent
			readable := json.Unmarshal(m.Data, &event) == nil
			// A feed that NATS lost is published again, so positions also keep an event from coming twice.
			if position, err := schemas.ParsePosition(event.ID); readable && err == nil && position.After(after) && in.wants(&event) {
				after, lines = position, append(append(lines, m.Data...), '\n')
			}
			if len(lines) >= sendBytes {
				return send()
			}
			return nil
		})
		if errors.Is(err, errPastUntil) {
			return send()
		}
		return err
	}, nil
}

// awaitFeed gives ingest a moment to publish what is in the log.
func (s *Server) awaitFeed(ctx context.Context) error {
	wanted := *s.latest.Load()
	for deadline := time.Now().Add(catchUpWait); ; {
		end, err := s.config.Bus.FeedEnd(ctx)
		switch {
		case err != nil:
			return fmt.Errorf("%w (running tasks are unaffected): %w", intent.ErrNoLog, err)
		case time.Now().After(deadline) && end.Seq == 0:
			return errors.New("the event feed is empty; check that the ingest service runs")
		case time.Now().After(deadline), !wanted.After(end.Position):
			return nil
		case !wake.Sleep(ctx, catchUpPoll):
			return ctx.Err()
		}
	}
}
