package feed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/schemas"
)

// past lets the log be read as events from any record. Only a fold can tell which took effect,
// so the first reader to need it folds the whole log once, and leaves an outline for all.
type past struct {
	log     *eventlog.Log
	turn    chan struct{}
	outline atomic.Pointer[outline]
}

// outline is of the records from first to last.
type outline struct {
	first, last uint64
	void        map[schemas.Position]bool
	// begun has the first record of each change in several parts, by its last.
	begun map[uint64]uint64
}

// index returns once the outline reaches a record.
func (p *past) index(ctx context.Context, through uint64) error {
	reaches := func() bool { o := p.outline.Load(); return o != nil && o.last >= through }
	if reaches() {
		return nil
	}
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if reaches() {
		return nil
	}
	o, err := p.fold(ctx, through)
	if errors.Is(err, eventlog.ErrDamaged) {
		return fmt.Errorf("%w: they have left the feed, and %w", ErrGone, err)
	} else if err == nil {
		p.outline.Store(o)
	}
	return err
}

func (p *past) fold(ctx context.Context, through uint64) (*outline, error) {
	end, err := p.log.End(ctx)
	if err != nil {
		return nil, err
	}
	s, err := p.log.Start(ctx, 0)
	if err != nil {
		return nil, err
	}
	o := &outline{first: s.Seq + 1, last: max(end, through), void: map[schemas.Position]bool{}, begun: map[uint64]uint64{}}
	parts, begun := state.Parts{}, map[string]uint64{}
	return o, p.read(ctx, s.Seq, o.last, func(entry state.Entry) bool {
		s.Apply(entry)
		for _, a := range parts.Commit(entry) {
			if s.Void(a.Position) {
				o.void[a.Position] = true
			}
		}
		if first, known := begun[entry.Record.ID]; !known && entry.Record.More {
			begun[entry.Record.ID] = entry.Seq
		} else if known && !entry.Record.More {
			o.begun[entry.Seq] = first
		}
		return true
	})
}

// read passes on the records after one and through another, for as long as more says so.
func (p *past) read(ctx context.Context, after, through uint64, more func(state.Entry) bool) error {
	if after >= through {
		return nil
	}
	err := p.log.FollowStored(ctx, after, func(writer state.Writer, m bus.Message) error {
		entry, err := eventlog.DecodeEntry(writer, m)
		if err != nil {
			return err
		}
		if !more(entry) || m.Seq >= through {
			return errEnough
		}
		return ctx.Err()
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func (r *Reader) fillFromLog(ctx context.Context, page *Page, at place) error {
	o, after := r.feed.past.outline.Load(), page.Through
	first := max(after.Record, 1)
	for last, begun := range o.begun {
		if last >= after.Record {
			first = min(first, begun)
		}
	}
	if first < o.first {
		return archived(after)
	}
	var fleet state.Fleet
	r.feed.view.Read(func(s *state.State) { fleet = s.Fleet })
	parts, full := state.Parts{}, false
	err := r.feed.past.read(ctx, first-1, at.logThrough.Record, func(entry state.Entry) bool {
		for _, a := range parts.Commit(entry) {
			if o.void[a.Position] || !a.Position.After(after) || a.Position.After(at.logThrough) {
				continue
			}
			e := a.Event
			event := &Event{Position: a.Position, Type: e.Type, Time: a.Time, Tenant: e.Tenant, App: e.App, Site: e.Site, Node: e.Node}
			if r.query.wants(event) {
				event.JSON, _ = json.Marshal(a.CloudEvent(fleet)) // it was decoded from JSON
			}
			if full = page.add(&r.query, event); full {
				return false
			}
		}
		return true
	})
	if errors.Is(err, eventlog.ErrArchived) {
		return archived(after)
	}
	// The stream has dropped all, so no later page begins in it.
	page.Last = !full && at.end == schemas.Position{}
	if !full && !page.Last {
		page.Through = at.logThrough
	}
	return err
}
