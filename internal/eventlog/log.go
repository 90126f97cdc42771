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
	"sync"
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

// ErrDamaged says that the log lacks a record, or holds one that cannot be read.
var ErrDamaged = errors.New("the log is damaged")

// ErrArchived says that a reader has come too late for its next record.
var ErrArchived = errors.New("the records that come next have been archived")

// Log is the EVENTS stream. Those who share one share the events that it passes on.
type Log struct {
	bus     *bus.Bus
	decoded *decoded

	// loading guards loaded, which lets the folds that start together read one snapshot once.
	loading sync.Mutex
	loaded  *state.Snapshot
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

// Fit returns ErrTooLarge if Append would.
func Fit(events []state.Event) error {
	for len(events) > 0 {
		next := encode(state.Record{}, events)
		if next.err != nil {
			return next.err
		}
		events = events[len(next.Events):]
	}
	return nil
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
			return part{err: fmt.Errorf("%w: %s has %d bytes, and the limit is %d", ErrTooLarge, events[count].Type, size, maxEventBytes)}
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
	if err := l.bus.Room(bus.RoomForConclusions); err != nil {
		return 0, err
	}
	ctx, cancel := l.bus.Attempt(ctx)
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

// Bus is the one that the log is on.
func (l *Log) Bus() *bus.Bus { return l.bus }

// Extent returns how the stream stands.
func (l *Log) Extent(ctx context.Context) (jetstream.StreamState, error) {
	if !l.bus.Conn.IsConnected() {
		return jetstream.StreamState{}, errors.New("find the end of the log: NATS is not connected")
	}
	stream, err := l.bus.Stream(ctx, schemas.StreamEvents)
	if err != nil {
		return jetstream.StreamState{}, err
	}
	extent := stream.CachedInfo().State
	extent.FirstSeq = max(extent.FirstSeq, 1)
	return extent, nil
}

// End returns the log's last record.
func (l *Log) End(ctx context.Context) (uint64, error) {
	extent, err := l.Extent(ctx)
	return extent.LastSeq, err
}

// FollowStored passes on the records after one as they are stored, until ctx ends or handle fails.
// One that is missing is an error: the log is never silently shortened.
func (l *Log) FollowStored(ctx context.Context, after uint64, handle func(state.Writer, bus.Message) error) error {
	source := bus.Source{Stream: schemas.StreamEvents, After: after, Only: true}
	err := l.bus.Follow(ctx, source, func(m bus.Message) error {
		if m.Seq != after+1 {
			return bus.ErrGap
		}
		after++
		return handle(writerOf(m), m)
	})
	if !errors.Is(err, bus.ErrGap) {
		return err
	}
	return l.missing(ctx, after+1)
}

func writerOf(m bus.Message) state.Writer {
	return state.Writer(strings.TrimPrefix(m.Subject, bus.SubjectEvents+"."))
}

// missing says why the log lacks a record.
func (l *Log) missing(ctx context.Context, seq uint64) error {
	if extent, err := l.Extent(ctx); err == nil && extent.FirstSeq > seq {
		return ErrArchived
	}
	return fmt.Errorf("%w: record %d is missing", ErrDamaged, seq)
}

// Follow is FollowStored with the records decoded; behind is how many more are already stored.
func (l *Log) Follow(ctx context.Context, after uint64, handle func(entry state.Entry, behind uint64) error) error {
	position, leave := l.decoded.join(after)
	defer leave()
	return l.FollowStored(ctx, after, func(writer state.Writer, m bus.Message) error {
		record, err := l.decoded.take(position, m.Seq, m.Data)
		if err := CheckRecord(m.Seq, record, err); err != nil {
			return err
		}
		return handle(state.Entry{Seq: m.Seq, Writer: writer, Record: record}, m.Pending)
	})
}

// DecodeEntry makes one that no other follower shares.
func DecodeEntry(writer state.Writer, m bus.Message) (state.Entry, error) {
	entry := state.Entry{Seq: m.Seq, Writer: writer}
	decoding := json.Unmarshal(m.Data, &entry.Record)
	return entry, CheckRecord(m.Seq, entry.Record, decoding)
}

// CheckRecord words the outcome of decoding one.
func CheckRecord(seq uint64, record state.Record, decoding error) error {
	if record.Version > state.RecordVersion {
		return fmt.Errorf("record %d of the log has format %d, and this program reads up to %d; run a newer skerry", seq, record.Version, state.RecordVersion)
	}
	if decoding != nil {
		return fmt.Errorf("%w: record %d: %w", ErrDamaged, seq, decoding)
	}
	return nil
}
