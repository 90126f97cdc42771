// Package feed reads the public events from any position, with no gap and no repeat.
//
// A reader holds a position and one page. The latest events come from a tail that all the readers of a process share,
// earlier ones from the stream FEED, and those that it has dropped from the log. Nothing is kept or queued for
// a reader, so one that stalls costs its page and holds up no other.
package feed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// A page ends at pageBytes of wanted events, or once pageEvents have been looked at.
	pageBytes  = 512 << 10
	pageEvents = 20_000
	// maxPaging bounds the pages that are being fetched, as each takes a consumer of NATS.
	maxPaging   = 16
	pageTimeout = 30 * time.Second
	retryWait   = 250 * time.Millisecond
)

// ErrGone marks the error of a position from which the centre cannot go on without a gap.
var ErrGone = errors.New("the events that follow are gone")

// Event is a CloudEvent, with those of its fields by which it is chosen.
type Event struct {
	Position                schemas.Position
	Type                    schemas.EventType
	Time                    time.Time
	Tenant, App, Site, Node string
	// JSON is one line, and is shared.
	JSON []byte

	source string
}

// parse reports whether data is an event. Anything else that was published on the feed's subjects is passed over.
func parse(data []byte) (*Event, bool) {
	var event struct {
		ID, Source, Type string
		Time             time.Time
		Data             struct{ Tenant, App, Site, Node string }
	}
	unreadable := json.Unmarshal(data, &event)
	position, err := schemas.ParsePosition(event.ID)
	if unreadable != nil || err != nil || len(event.Type) < len(schemas.CloudEventPrefix) {
		return nil, false
	}
	d := event.Data
	return &Event{
		Position: position, Type: schemas.EventType(event.Type[len(schemas.CloudEventPrefix):]), Time: event.Time,
		Tenant: d.Tenant, App: d.App, Site: d.Site, Node: d.Node, JSON: data, source: event.Source,
	}, true
}

// Feed is what the readers of one process share.
type Feed struct {
	bus    *bus.Bus
	view   *eventlog.View
	paging chan struct{}
	tail   tail
	past   past
}

// New returns one that does nothing while it has no reader. The view is kept running by the caller.
func New(view *eventlog.View) *Feed {
	b := view.Log().Bus()
	return &Feed{bus: b, view: view, paging: make(chan struct{}, maxPaging), tail: tail{bus: b}, past: past{log: view.Log(), turn: make(chan struct{}, 1)}}
}

// Query says what to read.
type Query struct {
	// Log names the one that After is a position in.
	Log string
	// Reading starts after After or, if that is nil, at the oldest event of the stream that was stored at Since or later.
	After *schemas.Position
	Since time.Time
	// Tenant is empty for all events. Wants chooses among them, and is quick.
	Tenant string
	Wants  func(*Event) bool
	// Follow is set if the reader will Wait.
	Follow bool
}

func (q *Query) wants(e *Event) bool { return (q.Tenant == "" || q.Tenant == e.Tenant) && q.Wants(e) }

// Reader is for one goroutine.
type Reader struct {
	feed    *Feed
	query   Query
	source  string
	changed <-chan struct{}
	// Close must be called once.
	Close func()
}

// Page is some events, oldest first.
type Page struct {
	Events []*Event
	// Through is the position up to which no other is wanted, unless it is zero. Last is set if there is no more at present.
	Through schemas.Position
	Last    bool

	bytes, seen int
}

// add takes the next event, and reports whether the page is full.
func (p *Page) add(q *Query, e *Event) (full bool) {
	if e.Position.After(p.Through) {
		if p.Through, p.seen = e.Position, p.seen+1; q.wants(e) {
			p.Events, p.bytes = append(p.Events, e), p.bytes+len(e.JSON)
		}
	}
	return p.bytes >= pageBytes || p.seen >= pageEvents
}

// Open returns a reader that has read nothing. The view must hold all that the query's position can refer to.
func (f *Feed) Open(query Query) *Reader {
	r := &Reader{feed: f, query: query, Close: func() {}}
	f.view.Read(func(s *state.State) { r.source = s.Fleet.Source() })
	if query.Follow {
		r.Close = f.tail.join()
	}
	return r
}

// Seek has the next page begin after a position or, with nil, as if the query had named none.
func (r *Reader) Seek(after *schemas.Position) { r.query.After = after }

// Check returns the error that the next page would give, as far as can be told without reading it.
func (r *Reader) Check(ctx context.Context) error {
	if err := r.sameLog(); err != nil || r.query.After == nil {
		return err
	}
	at, err := r.locate(ctx)
	if err != nil || !at.inLog {
		return err
	}
	extent, err := r.feed.view.Log().Extent(ctx)
	if err == nil && extent.FirstSeq > max(r.query.After.Record, 1) {
		return archived(*r.query.After)
	}
	return err
}

func archived(after schemas.Position) error {
	return fmt.Errorf("%w: those after %s have left the feed, and their part of the log has been archived", ErrGone, schemas.Position{Record: after.Record, Index: max(after.Index, 0)})
}

func (r *Reader) sameLog() (err error) {
	r.feed.view.Read(func(s *state.State) {
		switch after := r.query.After; {
		case s.Fleet.Log != r.query.Log:
			err = fmt.Errorf("%w: the position is not of the present log, %s, as happens after a restore", ErrGone, s.Fleet.Log)
		case after != nil && after.Record > s.Seq:
			err = fmt.Errorf("%w: %s is past the end of the log, so it is a position in another", ErrGone, after)
		}
	})
	return err
}

// Next returns the next page, which may be empty. It outlasts outages of NATS, but waits for no new event.
func (r *Reader) Next(ctx context.Context) (Page, error) {
	for {
		if err := r.sameLog(); err != nil {
			return Page{}, err
		}
		page, err := r.try(ctx)
		switch {
		case err == nil && page.Through != schemas.Position{}:
			r.query.After = new(page.Through)
			return page, nil
		case err == nil, errors.Is(err, ErrGone):
			return page, err
		}
		if r.feed.bus.Log.Debug("reading the feed again", "error", err); !wake.Sleep(ctx, retryWait) {
			return Page{}, ctx.Err()
		}
	}
}

func (r *Reader) try(ctx context.Context) (page Page, err error) {
	if r.query.After != nil {
		page.Through = *r.query.After
	}
	if r.query.Follow {
		var held bool
		if r.changed, held = r.feed.tail.fill(&page, &r.query, r.source); held {
			return page, nil
		}
	}
	at, err := r.locate(ctx)
	if err == nil && at.inLog {
		err = r.feed.past.index(ctx, at.logThrough.Record)
	}
	if err != nil {
		return page, err
	}
	select {
	case r.feed.paging <- struct{}{}:
		defer func() { <-r.feed.paging }()
	case <-ctx.Done():
		return page, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	if at.inLog {
		err = r.fillFromLog(ctx, &page, at)
	} else {
		err = r.fillFromStream(ctx, &page, at)
	}
	return page, err
}

// Wait follows a page that is the Last. It returns once there may be more, or after a time, and reports whether ctx goes on.
func (r *Reader) Wait(ctx context.Context, timeout time.Duration) bool {
	select {
	case <-r.changed:
	case <-time.After(timeout):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
