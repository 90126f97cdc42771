package eventlog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

// A standby asks the leader every askEvery, and takes over after missedAnswers.
const (
	askEvery      = time.Second
	missedAnswers = 3
)

// ErrDeposed says that a term is over.
var ErrDeposed = errors.New("a newer leader took over")

// Term is one process's time as the leader of a writer.
type Term struct {
	view   *View
	writer state.Writer
	// epoch is the record of its election.
	epoch, head uint64
	fence       fence
	// Stored is when the latest append was known to be on disk.
	Stored time.Time
}

// Append stores events and waits until the view has folded them. After an
// error the term is over.
func (t *Term) Append(ctx context.Context, events []state.Event) error {
	if len(events) == 0 {
		return nil
	}
	head, err := t.view.log.Append(ctx, t.writer, t.head, events)
	for errors.Is(err, ErrConflict) && t.onlyMarked(ctx) {
		head, err = t.view.log.Append(ctx, t.writer, t.head, events)
	}
	if err != nil {
		return err
	}
	t.head, t.Stored = head, time.Now()
	return t.view.Reach(ctx, head)
}

// onlyMarked moves the term's head on, if all that it has missed is marks.
func (t *Term) onlyMarked(ctx context.Context) (moved bool) {
	if t.epoch != 0 && t.view.Sync(ctx) == nil {
		t.view.Read(func(s *state.State) {
			if moved = s.Epochs[t.writer] == t.epoch && s.Heads[t.writer] != t.head; moved {
				t.head = s.Heads[t.writer]
			}
		})
	}
	return moved
}

// Lead runs lead whenever this process is the writer's leader, and stands by
// otherwise, until ctx ends. The view is at the end of the log when lead starts.
//
// Asking around only keeps a healthy leader from being disturbed. Safety rests
// on the log: taking over is an append, after which the old leader's fail.
func Lead(ctx context.Context, view *View, writer state.Writer, lead func(context.Context, *Term) error) error {
	b := view.log.bus
	subject := bus.SubjectLead + "." + string(writer)
	for {
		var vacated uint64
		awaitVacancy(ctx, b.Conn, subject, func() { view.Read(func(s *state.State) { vacated = s.Epochs[writer] }) })
		err := serveTerm(ctx, view, writer, vacated, subject, lead)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		b.Log.Info("standing by", "service", writer, "cause", err)
		wake.Sleep(ctx, askEvery)
	}
}

func awaitVacancy(ctx context.Context, conn *nats.Conn, subject string, beforeAsking func()) {
	for missed := 0; missed < missedAnswers && ctx.Err() == nil; {
		beforeAsking()
		round, cancel := context.WithTimeout(ctx, askEvery)
		_, err := conn.RequestWithContext(round, subject, nil)
		switch {
		case errors.Is(err, nats.ErrNoResponders):
			cancel()
			return
		case err != nil && conn.IsConnected():
			missed++
		default:
			missed = 0
		}
		<-round.Done()
		cancel()
	}
}

func serveTerm(ctx context.Context, view *View, writer state.Writer, vacated uint64, subject string, lead func(context.Context, *Term) error) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	answers, err := view.log.bus.Conn.Subscribe(subject, func(m *nats.Msg) { _ = m.Respond(nil) })
	if err != nil {
		return err
	}
	defer func() { _ = answers.Unsubscribe() }()

	for view.Sync(ctx) != nil {
		if !wake.Sleep(ctx, retryWait) {
			return ctx.Err()
		}
	}
	if err := view.Until(ctx, func(s *state.State) bool { return s.Fleet.ID != "" }); err != nil {
		return err
	}
	term := &Term{view: view, writer: writer, fence: fence{bus: view.log.bus, subject: bus.SubjectFence + "." + string(writer), holder: rand.Text()}}
	var latest uint64
	if view.Read(func(s *state.State) { term.head, latest = s.Heads[writer], s.Epochs[writer] }); vacated != 0 && latest != vacated {
		return ErrDeposed // another standby was first
	}
	if err := term.fence.seize(ctx); err != nil {
		return err
	}
	host, _ := os.Hostname()
	elected := state.Event{Type: schemas.EventLeaderElected, EventData: schemas.EventData{
		Actor: string(writer), Message: fmt.Sprintf("%s now runs on %s", writer, host),
	}}
	if err := term.Append(ctx, []state.Event{elected}); err != nil {
		return err
	}
	epoch := term.head
	term.epoch = epoch
	go func() {
		if view.Until(ctx, func(s *state.State) bool { return s.Epochs[writer] > epoch }) == nil {
			end(ErrDeposed)
		}
	}()
	err = lead(ctx, term)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
