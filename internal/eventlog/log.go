// Package eventlog appends to the EVENTS stream, follows it, and elects the
// leaders of its writers.
//
// Each append states the last record of its writer's subject as the appender
// knew it, so a writer that has missed something cannot write.
package eventlog

import (
	"bytes"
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
	maxEventBytes   = 1000 << 10
	usualEventBytes = 512
	retryWait       = 100 * time.Millisecond
)

// ErrConflict says that another process appended as this writer first. Nothing of the append counts.
var ErrConflict = errors.New("another writer appended first")

// ErrTooLarge says that one event does not fit a record. Nothing of the append counts.
var ErrTooLarge = errors.New("an event is too large for the log")

// Log is the EVENTS stream. Those who share one share the events that it passes on.
type Log struct {
	bus     *bus.Bus
	decoded *decoded
}

// New returns the log on a bus.
func New(b *bus.Bus) *Log { return &Log{bus: b, decoded: newDecoded()} }

// Append stores events, all or none, after the writer's record head. It keeps
// trying until it knows the outcome or ctx ends, and returns the committing record.
// Nothing in the events may change afterwards.
func (l *Log) Append(ctx context.Context, writer state.Writer, head uint64, events []state.Event) (uint64, error) {
	// The next part is encoded while one goes to disk.
	parts, abandoned := make(chan part), make(chan struct{})
	defer close(abandoned)
	go func() {
		defer close(parts)
		record := state.Record{Version: state.RecordVersion, ID: rand.Text(), Time: time.Now().UTC()}
		for more := true; more; {
			next := encode(record, events)
			events, more = events[len(next.Events):], next.More
			select {
			case parts <- next:
			case <-abandoned:
				return
			}
		}
	}()
	for next := range parts {
		if next.err != nil {
			return 0, next.err
		}
		var err error
		withdraw := l.decoded.offer(next.data, next.Record)
		if head, err = l.publish(ctx, bus.SubjectEvents+"."+string(writer), head, next.data); err != nil {
			withdraw()
			return 0, err
		}
	}
	return head, nil
}

// part is a record with its encoding.
type part struct {
	state.Record
	data []byte
	err  error
}

// encode makes a record of as many events as fit. Each is marshalled by itself, to learn its size.
func encode(record state.Record, events []state.Event) part {
	// JSON does not mind the order of fields, and whether there is more is known last.
	var data bytes.Buffer
	data.Grow(min(maxRecordBytes+maxRecordBytes/64, (1+len(events))*usualEventBytes))
	fmt.Fprintf(&data, `{"v":%d,"id":%q,"time":%q,"events":[`, record.Version, record.ID, record.Time.Format(time.RFC3339Nano))
	count := 0
	for encoder := json.NewEncoder(&data); count < len(events); count++ {
		before := data.Len()
		if err := encoder.Encode(&events[count]); err != nil {
			return part{err: fmt.Errorf("encode %s: %w", events[count].Type, err)}
		}
		if size := data.Len() - before; size > maxEventBytes {
			return part{err: fmt.Errorf("%w: %s has %d bytes", ErrTooLarge, events[count].Type, size)}
		}
		if count > 0 && data.Len() > maxRecordBytes {
			data.Truncate(before)
			break
		}
		data.Bytes()[data.Len()-1] = ',' // in place of the encoder's line end
	}
	record.Events, record.More = events[:count], count < len(events)
	end := "]}"
	if record.More {
		end = `],"more":true}`
	}
	return part{Record: record, data: append(bytes.TrimSuffix(data.Bytes(), []byte(",")), end...)}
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
	position, leave := l.decoded.join()
	defer leave()
	return l.bus.Follow(ctx, bus.Source{Stream: schemas.StreamEvents}, func(m bus.Message) error {
		if m.Seq != last+1 {
			return fmt.Errorf("the log is damaged or was replaced: record %d follows record %d", m.Seq, last)
		}
		last = m.Seq
		entry := state.Entry{Seq: m.Seq, Writer: state.Writer(strings.TrimPrefix(m.Subject, bus.SubjectEvents+"."))}
		var err error
		entry.Record, err = l.decoded.take(position, m.Seq, m.Data)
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
