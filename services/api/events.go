package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/feed"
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
	// lookEvery is how often a reader that hears of no event looks whether the log is still the same.
	lookEvery = 15 * time.Second

	mediaLines = "application/x-ndjson"
	afterNow   = "now"
)

type eventsInput struct {
	Tenant      string    `query:"tenant"`
	App         string    `query:"app"`
	Site        string    `query:"site"`
	Node        string    `query:"node" doc:"A host name"`
	Type        string    `query:"type" doc:"A type such as task.placed, or a subject such as task; several, with commas between"`
	Since       time.Time `query:"since"`
	Until       time.Time `query:"until"`
	After       string    `query:"after" doc:"Only events after the one with this ID, or ID@LOG; 0-0 for all that the log has had, or now for new ones"`
	Follow      bool      `query:"follow" doc:"Go on with new events, as server-sent events do unless this is false"`
	LastEventID string    `header:"Last-Event-ID" doc:"The id of the last server-sent event, which takes the place of after"`

	sse     bool
	types   []string
	headers func(name, value string)
}

// Resolve implements huma.Resolver.
func (in *eventsInput) Resolve(call huma.Context) []error {
	in.sse, in.headers = acceptsSSE(call.Header("Accept")), call.SetHeader
	in.Follow = in.Follow || in.sse && call.Query("follow") == ""
	for name := range strings.FieldsFuncSeq(in.Type, func(r rune) bool { return r == ',' || r == ' ' }) {
		in.types = append(in.types, strings.TrimSuffix(strings.TrimPrefix(name, schemas.CloudEventPrefix), ".*"))
	}
	return nil
}

func (in *eventsInput) wants(e *feed.Event) bool {
	return matches(in.App, e.App) && matches(in.Site, e.Site) && matches(in.Node, e.Node) && e.Type.Among(in.types) &&
		!e.Time.Before(in.Since) && (in.Until.IsZero() || !e.Time.After(in.Until))
}

// query takes fleet for the present one, and end for that of its feed.
func (in *eventsInput) query(ctx context.Context, fleet state.Fleet, end schemas.Position) (feed.Query, error) {
	query := feed.Query{Log: fleet.Log, Tenant: within(ctx, in.Tenant), Wants: in.wants, Follow: in.Follow}
	if !in.Since.IsZero() {
		query.Since = in.Since.Add(-clockSlack)
	}
	field, text := "after", in.After
	if in.LastEventID != "" {
		field, text = "Last-Event-ID", in.LastEventID
	}
	id, log, named := strings.Cut(text, "@")
	switch {
	case text == "", text == afterNow && end == schemas.Position{}:
		return query, nil
	case text == afterNow:
		query.After = &end
		return query, nil
	case text == "0":
		id = schemas.Position{}.String()
	case named:
		query.Log = log[strings.LastIndex(log, ":")+1:] // a whole source will do
	case in.LastEventID != "" && len(fleet.Former) > 0:
		query.Log = fleet.Former[0] // see eventStream.log
	}
	after, err := schemas.ParsePosition(id)
	if err != nil {
		return query, intent.Refuse(intent.Invalid, "%s: %v", field, err)
	}
	query.After = &after
	return query, nil
}

func (s *Server) events(ctx context.Context, in *eventsInput) (sender, error) {
	fleet, err := read(ctx, s, func(st *state.State) (state.Fleet, error) { return st.Fleet, nil })
	if err != nil {
		return nil, err
	}
	end, err := s.awaitFeed(ctx, fleet)
	if err != nil {
		return nil, err
	}
	query, err := in.query(ctx, fleet, end.Position)
	if err != nil {
		return nil, err
	}
	reader := s.config.Feed.Open(query)
	if err := reader.Check(ctx); err != nil {
		reader.Close()
		return nil, withRemedy(err)
	}
	in.headers("Cache-Control", "no-store")
	in.headers("X-Accel-Buffering", "no") // or nginx would hold events back
	if in.sse {
		in.headers("Content-Type", mediaSSE)
	}
	return func(ctx context.Context, w *flushingWriter) error {
		defer reader.Close()
		if !in.sse {
			return in.send(ctx, reader, func(page feed.Page) error { return writeEvents(w, page, appendLine) })
		}
		out := openEventStream(w, fleet, query.After)
		defer out.close()
		return out.end(in.send(ctx, reader, out.write))
	}, nil
}

func withRemedy(err error) error {
	if !errors.Is(err, feed.ErrGone) {
		return err
	}
	return fmt.Errorf("%w; ask without a position for the events that there are, or with after=now for new ones", err)
}

func (in *eventsInput) send(ctx context.Context, reader *feed.Reader, write func(feed.Page) error) error {
	for {
		over := !in.Follow || !in.Until.IsZero() && time.Now().After(in.Until)
		page, err := reader.Next(ctx)
		if err == nil {
			err = write(page)
		}
		if err != nil || page.Last && over {
			return err
		}
		wait := lookEvery
		if !in.Until.IsZero() {
			wait = min(wait, time.Until(in.Until)+catchUpPoll)
		}
		if page.Last && !reader.Wait(ctx, wait) {
			return ctx.Err()
		}
	}
}

func appendLine(text []byte, e *feed.Event) []byte { return append(append(text, e.JSON...), '\n') }

func writeEvents(w *flushingWriter, page feed.Page, format func([]byte, *feed.Event) []byte) error {
	var text []byte
	for i, event := range page.Events {
		if text = format(text, event); len(text) >= sendBytes || i == len(page.Events)-1 {
			if _, err := w.Write(text); err != nil {
				return err
			}
			text = text[:0]
		}
	}
	return nil
}

// awaitFeed gives ingest a moment to publish what is in the log.
func (s *Server) awaitFeed(ctx context.Context, fleet state.Fleet) (bus.FeedEnd, error) {
	wanted := *s.latest.Load()
	for deadline := time.Now().Add(catchUpWait); ; {
		end, err := s.config.Bus.FeedEnd(ctx)
		begun := end.Seq > 0 && cmp.Or(end.Source, fleet.Source()) == fleet.Source()
		switch {
		case err != nil:
			return end, unanswered(err)
		case time.Now().After(deadline) && !begun:
			return end, errors.New("the event feed is empty; check that the ingest service runs")
		case time.Now().After(deadline), begun && !wanted.After(end.Position):
			return end, nil
		case !wake.Sleep(ctx, catchUpPoll):
			return end, ctx.Err()
		}
	}
}
