// Package eventlog appends to the EVENTS stream, follows it, and elects the
// leaders of its writers.
//
// Each append states the last record of its writer's subject as the appender
// knew it, so a writer that has missed something cannot write.
package eventlog

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// maxRecordBytes bounds the events of one record, unless a single event is larger.
	maxRecordBytes = 512 << 10
	// maxEventBytes leaves room for the envelope in a NATS message of 1 MiB.
	maxEventBytes = 1000 << 10
	retryWait     = 100 * time.Millisecond
)

// ErrConflict says that another process appended as this writer first. Nothing of the append counts.
var ErrConflict = errors.New("another writer appended first")

// ErrTooLarge says that one event does not fit a record. Nothing was appended.
var ErrTooLarge = errors.New("an event is too large for the log")

// Log is the EVENTS stream.
type Log struct {
	bus *bus.Bus
}

// New returns the log on a bus.
func New(b *bus.Bus) *Log { return &Log{bus: b} }

// Append stores events, all or none, after the writer's record head. It keeps
// trying until it knows the outcome or ctx ends, and returns the committing record.
func (l *Log) Append(ctx context.Context, writer state.Writer, head uint64, events []state.Event) (uint64, error) {
	id := rand.Text()
	parts, err := encode(id, time.Now().UTC(), events)
	if err != nil {
		return 0, err
	}
	for _, part := range parts {
		if head, err = l.publish(ctx, bus.SubjectEvents+"."+string(writer), head, part); err != nil {
			return 0, err
		}
	}
	return head, nil
}

// encode splits events into records. Each event is marshalled once, to learn its size.
func encode(id string, now time.Time, events []state.Event) ([][]byte, error) {
	var parts [][]byte
	var body []byte
	flush := func(more bool) {
		envelope, _ := json.Marshal(state.Record{Version: state.RecordVersion, ID: id, Time: now, More: more})
		envelope = envelope[:len(envelope)-len("null}")] // Events is the last field
		parts = append(parts, fmt.Appendf(envelope, "[%s]}", body))
		body = body[:0]
	}
	for i := range events {
		encoded, err := json.Marshal(&events[i])
		if err != nil {
			return nil, fmt.Errorf("encode %s: %w", events[i].Type, err)
		}
		if len(encoded) > maxEventBytes {
			return nil, fmt.Errorf("%w: %s has %d bytes", ErrTooLarge, events[i].Type, len(encoded))
		}
		if len(body) > 0 && len(body)+len(encoded) > maxRecordBytes {
			flush(true)
		}
		if len(body) > 0 {
			body = append(body, ',')
		}
		body = append(body, encoded...)
	}
	flush(false)
	return parts, nil
}

func (l *Log) publish(ctx context.Context, subject string, head uint64, record []byte) (uint64, error) {
	for unsure := false; ; unsure = true {
		seq, err := l.try(ctx, subject, head, record, unsure)
		if err == nil || errors.Is(err, ErrConflict) {
			return seq, err
		}
		if !wake.Sleep(ctx, retryWait) {
			return 0, fmt.Errorf("append to the log: %w", errors.Join(err, ctx.Err()))
		}
	}
}

// try publishes once. After an attempt with no answer, a conflict may be with
// that very attempt, so it reads back what follows head.
func (l *Log) try(ctx context.Context, subject string, head uint64, record []byte, unsure bool) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, bus.AckTimeout)
	defer cancel()
	ack, err := l.bus.JS.Publish(ctx, subject, record, jetstream.WithExpectLastSequencePerSubject(head))
	switch {
	case err == nil:
		return ack.Sequence, nil
	case !bus.IsConflict(err):
		return 0, err
	case !unsure:
		return 0, ErrConflict
	}
	stream, err := l.bus.JS.Stream(ctx, schemas.StreamEvents)
	if err != nil {
		return 0, err
	}
	next, err := stream.GetMsg(ctx, head+1, jetstream.WithGetMsgSubject(subject))
	if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && string(next.Data) != string(record) {
		return 0, ErrConflict
	}
	if err != nil {
		return 0, err
	}
	return next.Sequence, nil
}

// End returns the log's last record.
func (l *Log) End(ctx context.Context) (uint64, error) {
	if !l.bus.Conn.IsConnected() {
		return 0, errors.New("find the end of the log: NATS is not connected")
	}
	ctx, cancel := context.WithTimeout(ctx, bus.AckTimeout)
	defer cancel()
	stream, err := l.bus.JS.Stream(ctx, schemas.StreamEvents)
	if err != nil {
		return 0, fmt.Errorf("find the end of the log: %w", err)
	}
	return stream.CachedInfo().State.LastSeq, nil
}

// Follow passes every record to handle, from the first on, until ctx ends or
// handle fails; behind is how many more are already stored. A record that is
// missing or cannot be read is an error: the log is never silently shortened.
func (l *Log) Follow(ctx context.Context, handle func(entry state.Entry, behind uint64) error) error {
	var last uint64
	return l.bus.Follow(ctx, bus.Source{Stream: schemas.StreamEvents}, func(m bus.Message) error {
		if m.Seq != last+1 {
			return fmt.Errorf("the log is damaged or was replaced: record %d follows record %d", m.Seq, last)
		}
		last = m.Seq
		entry := state.Entry{Seq: m.Seq, Writer: state.Writer(strings.TrimPrefix(m.Subject, bus.SubjectEvents+"."))}
		err := json.Unmarshal(m.Data, &entry.Record)
		if entry.Record.Version > state.RecordVersion {
			return fmt.Errorf("record %d of the log has format %d, and this program reads up to %d; run a newer skerry",
				m.Seq, entry.Record.Version, state.RecordVersion)
		}
		if err != nil {
			return fmt.Errorf("the log is damaged: record %d: %w", m.Seq, err)
		}
		return handle(entry, m.Pending)
	})
}
