package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/schemas"
)

// searchedEvents bounds how far back one request looks, so that a rare filter costs no more than a common one.
const searchedEvents = 50_000

type timelineInput struct {
	Tenant string `query:"tenant"`
	App    string `query:"app"`
	Site   string `query:"site"`
	Node   string `query:"node" doc:"A host name"`
	Type   string `query:"type" doc:"A type such as task.placed, or a subject such as task"`
	Text   string `query:"q" maxLength:"200" doc:"Only those with this in their type, names or message"`
	Limit  int    `query:"limit" minimum:"1" maximum:"500" default:"50"`
	After  uint64 `query:"after" doc:"The newest of an earlier answer"`
	Before uint64 `query:"before" doc:"The older of an earlier answer"`
}

// wants looks for the names before it decodes an event, which most then need not be.
func (in *timelineInput) wants(data []byte) (event schemas.CloudEvent, wanted bool) {
	for _, name := range []string{in.App, in.Site, in.Node, in.Type} {
		if !bytes.Contains(data, []byte(name)) {
			return event, false
		}
	}
	if json.Unmarshal(data, &event) != nil {
		return event, false
	}
	d, kind := event.Data, strings.TrimPrefix(event.Type, schemas.CloudEventPrefix)
	text := strings.Join([]string{kind, d.Tenant + "/" + d.App, d.Site + "/" + d.Node, d.Task, d.Cluster, d.Name, d.Reason, d.Message, d.Actor}, " ")
	return event, matches(in.Tenant, d.Tenant) && matches(in.App, d.App) && matches(in.Site, d.Site) && matches(in.Node, d.Node) &&
		(in.Type == "" || strings.HasPrefix(kind+".", in.Type+".")) && strings.Contains(strings.ToLower(text), strings.ToLower(strings.TrimSpace(in.Text)))
}

// timeline reads the feed from its end, in stretches that grow, as a stream can only be read forwards.
func (o *overview) timeline(ctx context.Context, in *timelineInput) (schemas.Timeline, error) {
	done, err := o.searching.take(ctx)
	if err != nil {
		return schemas.Timeline{}, err
	}
	defer done()
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	source := bus.Source{Stream: schemas.StreamFeed}
	if in.Tenant = within(ctx, in.Tenant); schemas.CheckName(in.Tenant) == nil {
		source.Filter = schemas.SubjectFeed + "." + in.Tenant + ".>"
	}
	oldest, end, err := o.feedSpan(ctx)
	line := schemas.Timeline{Events: []schemas.CloudEvent{}, Newest: end}
	if in.Before > 0 {
		end = min(end, in.Before-1)
	}
	// What is left to read is after floor, and up to end.
	floor := max(in.After, max(oldest, 1)-1)
	for stretch, budget := uint64(in.Limit), uint64(searchedEvents); err == nil && end > floor && budget > 0 && len(line.Events) < in.Limit; stretch *= 8 {
		source.After = end - min(stretch, budget, end-floor)
		var found []storedEvent
		found, err = o.lastWanted(ctx, source, end, in.Limit-len(line.Events), in)
		budget, end = budget-(end-source.After), source.After
		for _, event := range slices.Backward(found) {
			if line.Events = append(line.Events, event.CloudEvent); len(line.Events) == in.Limit {
				end = event.seq - 1
			}
		}
	}
	if err != nil {
		return line, unanswered(err)
	}
	if end > floor {
		line.Older = end + 1
	}
	return line, nil
}

// feedSpan is the sequences of the feed's first message, and of the last that may be of the request's time.
func (s *Server) feedSpan(ctx context.Context) (first, last uint64, err error) {
	stream, err := s.config.Bus.Stream(ctx, schemas.StreamFeed)
	if err != nil {
		return 0, 0, err
	}
	first, last = stream.CachedInfo().State.FirstSeq, stream.CachedInfo().State.LastSeq
	if asOf(ctx) == nil {
		return first, last, nil
	}
	// An event is stored a little after its own time.
	err = s.config.Bus.Read(ctx, bus.Source{Stream: schemas.StreamFeed, Since: now(ctx).Add(catchUpWait)}, func(m bus.Message) error {
		last = m.Seq - 1
		return errFarEnough
	})
	if errors.Is(err, errFarEnough) {
		err = nil
	}
	return first, last, err
}

type storedEvent struct {
	schemas.CloudEvent
	seq uint64
}

// lastWanted reads up to a sequence, and holds no more events than it returns, however long the stretch is.
func (s *Server) lastWanted(ctx context.Context, source bus.Source, last uint64, most int, in *timelineInput) (found []storedEvent, err error) {
	err = s.config.Bus.Read(ctx, source, func(m bus.Message) error {
		if m.Seq > last {
			return errFarEnough
		}
		if event, wanted := in.wants(m.Data); wanted && (asOf(ctx) == nil || !event.Time.After(now(ctx))) {
			found = append(found[max(0, len(found)+1-most):], storedEvent{event, m.Seq})
		}
		return nil
	})
	if errors.Is(err, errFarEnough) {
		err = nil
	}
	return found, err
}
