package feed

import (
	"context"
	"errors"
	"math"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

var errEnough = errors.New("the page is complete")

// place is where a reader's next events are.
type place struct {
	stream jetstream.Stream
	// end is the stream's last event, or zero if it has none of the reader's log that is new to the reader.
	end schemas.Position
	// next is the sequence from which the stream has them, or 0 for its beginning.
	next uint64
	// inLog is set if the stream may have dropped some. It has all after logThrough.
	inLog      bool
	logThrough schemas.Position
}

// locate relies on the stream having its events in order, and no hole between them.
func (r *Reader) locate(ctx context.Context) (at place, err error) {
	if at.stream, err = r.feed.bus.Stream(ctx, schemas.StreamFeed); err != nil {
		return at, err
	}
	end, err := r.feed.bus.FeedEnd(ctx)
	if err != nil {
		return at, err
	}
	after, held := r.query.After, at.stream.CachedInfo().State
	switch {
	case after != nil && end.Seq > 0 && end.Source == "": // all have expired
		r.feed.view.Read(func(s *state.State) { at.logThrough = schemas.Position{Record: s.Seq, Index: math.MaxInt32} })
		at.inLog = at.logThrough.After(*after)
		return at, nil
	case end.Source != r.source, after != nil && !end.Position.After(*after):
		return at, nil
	case after == nil:
		at.end = end.Position
		return at, nil
	}
	// before and next end up as the events on either side of the position.
	var before, next *Event
	for low, high := max(held.FirstSeq, 1), end.Seq; low <= high; {
		middle := low + (high-low)/2
		event, seq, err := r.eventFrom(ctx, at.stream, middle)
		switch {
		case err != nil:
			return at, err
		case event == nil:
			high = middle - 1
		case event.source == r.source && event.Position.After(*after):
			next, at.next, high = event, seq, middle-1
		default:
			before, low = event, seq+1
		}
	}
	if next == nil {
		return at, errors.New("the feed changed while it was searched")
	}
	at.end, at.logThrough = end.Position, next.Position
	at.inLog = (before == nil || before.source != r.source) && next.Type != schemas.EventFleetCreated
	return at, nil
}

// eventFrom returns the first at or after a sequence, or nil.
func (r *Reader) eventFrom(ctx context.Context, stream jetstream.Stream, seq uint64) (*Event, uint64, error) {
	for {
		limited, cancel := r.feed.bus.Attempt(ctx)
		m, err := stream.GetMsg(limited, seq, jetstream.WithGetMsgSubject(">"))
		if cancel(); errors.Is(err, jetstream.ErrMsgNotFound) {
			return nil, 0, nil
		} else if err != nil {
			return nil, 0, err
		}
		if event, ok := parse(m.Data); ok {
			return event, m.Sequence, nil
		}
		seq = m.Sequence + 1
	}
}

func (r *Reader) fillFromStream(ctx context.Context, page *Page, at place) error {
	if at.end == (schemas.Position{}) {
		page.Last = true
		return nil
	}
	source := bus.Source{Stream: schemas.StreamFeed, Filter: schemas.SubjectFeed + ".>", After: max(at.next, 1) - 1}
	if schemas.CheckName(r.query.Tenant) == nil {
		source.Filter = schemas.SubjectFeed + "." + r.query.Tenant + ".>"
	}
	if r.query.After == nil {
		source.Since = r.query.Since
	}
	// The leader says where to stop, as a consumer may be on a replica that is behind.
	limited, cancel := r.feed.bus.Attempt(ctx)
	last, err := at.stream.GetLastMsgForSubject(limited, source.Filter)
	cancel()
	full := false
	if err == nil && last.Sequence > source.After && !last.Time.Before(source.Since) {
		err = r.feed.bus.Follow(ctx, source, func(m bus.Message) error {
			if event, ok := parse(m.Data); ok && event.source == r.source {
				full = page.add(&r.query, event)
			}
			if full || m.Seq >= last.Sequence {
				return errEnough
			}
			return nil
		})
	}
	if err != nil && !errors.Is(err, errEnough) && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return err
	}
	if page.Last = !full; page.Last && at.end.After(page.Through) {
		page.Through = at.end
	}
	return r.stillHeld(ctx, at)
}

// stillHeld fails if the stream could have dropped an event between the search and the read.
func (r *Reader) stillHeld(ctx context.Context, at place) error {
	now, err := r.feed.bus.Stream(ctx, schemas.StreamFeed)
	if err != nil {
		return err
	}
	if info := now.CachedInfo(); !info.Created.Equal(at.stream.CachedInfo().Created) || at.next > 0 && info.State.FirstSeq > at.next {
		return errors.New("the feed dropped events while they were read")
	}
	return nil
}
