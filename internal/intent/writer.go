// Package intent checks what users ask for against the state, and appends it to the log.
package intent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	appendTimeout = 20 * time.Second
	// clusterTimeout lets a client move on from a server that has been cut off.
	clusterTimeout = 5 * time.Second
	maxBatch       = 1000
)

var urgent = []schemas.EventType{schemas.EventTokenRevoked, schemas.EventNodeRevoked, schemas.EventLogArchived, schemas.EventTaskDrained}

// ErrNoLog marks the error of a request that the log did not answer.
var ErrNoLog = errors.New("the log is out of reach")

// Fault is what kind of mistake a Refusal is.
type Fault int

// The faults.
const (
	Invalid Fault = iota
	NotFound
	Conflict
	Forbidden
	// Later is for what will be accepted when it is asked again, and Full for a disk that is.
	Later
	Full
)

// Refusal says why an intent was not accepted. Nothing of it was stored.
type Refusal struct {
	Fault   Fault
	Message string
}

func (r *Refusal) Error() string { return r.Message }

// Refuse returns a *Refusal.
func Refuse(fault Fault, format string, args ...any) error {
	return &Refusal{Fault: fault, Message: fmt.Sprintf(format, args...)}
}

// MayPass reports whether the same request could succeed later.
func MayPass(err error) bool {
	refusal, refused := errors.AsType[*Refusal](err)
	return !refused || refusal.Fault == Later || refusal.Fault == Full
}

// Writer appends intents. All that arrive during one append go into the next.
type Writer struct {
	view  *eventlog.View
	queue chan *request
	gate  gate
}

type request struct {
	// touches names what decide reads or changes. Two requests that share a name are not in one record.
	touches []string
	decide  func(*state.State) ([]state.Event, error)
	// decided is what decide last returned.
	decided   []state.Event
	abandoned <-chan struct{}
	done      chan error
}

// NewWriter returns a Writer that does nothing until Run.
func NewWriter(view *eventlog.View) *Writer { return &Writer{view: view, queue: make(chan *request)} }

// submit returns once decide's events are on disk and in the view. decide may run more than once.
func (w *Writer) submit(ctx context.Context, actor string, touches []string, decide func(*state.State) ([]state.Event, error)) error {
	r := &request{touches: touches, abandoned: ctx.Done(), done: make(chan error, 1)}
	r.decide = func(s *state.State) ([]state.Event, error) {
		events, err := decide(s)
		for i := range events {
			events[i].Actor = actor
		}
		return events, err
	}
	once, keyed := ctx.Value(answeredKey{}).(answered)
	if keyed {
		r.touches, r.decide = append(slices.Clip(touches), "receipt "+once.Receipt.ID), once.deciding(r.decide)
	}
	select {
	case w.queue <- r:
		err := <-r.done
		if keyed && err == nil {
			once.Stored = true
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Run serves until ctx ends.
func (w *Writer) Run(ctx context.Context) error {
	var waiting []*request
	for {
		if len(waiting) == 0 {
			select {
			case r := <-w.queue:
				waiting = append(waiting, r)
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		for more := true; more && len(waiting) < maxBatch; {
			select {
			case r := <-w.queue:
				waiting = append(waiting, r)
			default:
				more = false
			}
		}
		waiting = w.commit(ctx, waiting)
	}
}

// commit appends one record, and returns the requests that must wait for the next.
func (w *Writer) commit(ctx context.Context, requests []*request) (later []*request) {
	timeout := appendTimeout
	if w.view.Log().Bus().Clustered() {
		timeout = clusterTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := w.view.Sync(ctx); err != nil {
		answer(requests, unreachable(err))
		return nil
	}
	var batch []*request
	var events []state.Event
	var head uint64
	full := w.view.Log().Bus().Room(bus.RoomForChanges)
	w.view.Read(func(s *state.State) {
		head = s.Heads[state.Intents]
		touched := map[string]bool{}
		for _, r := range requests {
			// A new policy is the last change in its record, so that none after it was admitted by the old one.
			if touched[touchPolicy] || slices.ContainsFunc(r.touches, func(name string) bool { return touched[name] }) {
				later = append(later, r)
				continue
			}
			decided, err := r.decideUnlessAbandoned(s)
			// Shutting someone out, and making room, come before all else.
			if full != nil && err == nil && len(decided) > 0 && !slices.Contains(urgent, decided[0].Type) {
				err = Refuse(Full, "nothing was changed, as %v", full)
			}
			if err != nil || len(decided) == 0 {
				r.done <- err
				continue
			}
			batch, events, r.decided = append(batch, r), append(events, decided...), decided
			for _, name := range r.touches {
				touched[name] = true
			}
		}
	})
	if len(batch) == 0 {
		return later
	}
	seq, err := w.view.Log().Append(ctx, state.Intents, head, events)
	if errors.Is(err, eventlog.ErrConflict) {
		return append(batch, later...)
	}
	if errors.Is(err, eventlog.ErrTooLarge) {
		return append(slices.DeleteFunc(batch, (*request).refuseIfTooLarge), later...)
	}
	if err == nil {
		err = w.view.Reach(ctx, seq)
	}
	if err != nil {
		err = fmt.Errorf("the change may or may not have been stored, and is safe to repeat; %w: %w", ErrNoLog, err)
	}
	answer(batch, err)
	return later
}

func (r *request) decideUnlessAbandoned(s *state.State) ([]state.Event, error) {
	select {
	case <-r.abandoned:
		return nil, context.Canceled
	default:
		return r.decide(s)
	}
}

func (r *request) refuseIfTooLarge() bool {
	err := eventlog.Fit(r.decided)
	if err != nil {
		r.done <- Refuse(Invalid, "nothing was changed, as %v; make it smaller", err)
	}
	return err != nil
}

func answer(requests []*request, err error) {
	for _, r := range requests {
		r.done <- err
	}
}

func unreachable(err error) error {
	return fmt.Errorf("nothing was changed, as %w: %w", ErrNoLog, err)
}
