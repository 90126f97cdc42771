package eventlog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/schemas"
)

// maxStamps bounds those that are remembered. Searches for nearby times read mostly the same records.
const maxStamps = 10_000

// stamp is what a record says of itself before its events.
type stamp struct {
	subject, id string
	time        time.Time
}

// Span is the log as it stood when it was asked for.
type Span struct {
	// First is 1 unless records have been archived.
	First, Last uint64

	past   *Past
	stream jetstream.Stream
}

// Span returns the records that the log holds.
func (p *Past) Span(ctx context.Context) (Span, error) {
	stream, err := p.log.bus.Stream(ctx, schemas.StreamEvents)
	if err != nil {
		return Span{}, err
	}
	extent := stream.CachedInfo().State
	return Span{First: max(extent.FirstSeq, 1), Last: extent.LastSeq, past: p, stream: stream}, nil
}

// Time is that of a record.
func (s Span) Time(ctx context.Context, seq uint64) (time.Time, error) {
	found, err := s.stamp(ctx, seq)
	return found.time, err
}

// At returns the record before the first that is later than a time. It is First-1 if that is the first of all.
//
// A record is dated before it is stored, so one writer's may come after another's that is later. But a writer
// dates a change only once its previous one is stored: all up to that previous one is then older than that date.
func (s Span) At(ctx context.Context, at time.Time) (uint64, error) {
	// Going bit by bit looks at the same records however the log grows.
	var found uint64
	for bit := bits.Len64(s.Last) - 1; bit >= 0; bit-- {
		seq := found | 1<<bit
		if seq > s.Last {
			continue
		}
		if seq >= s.First {
			if t, err := s.Time(ctx, seq); err != nil {
				return 0, err
			} else if t.After(at) {
				continue
			}
		}
		found = seq
	}
	next := map[string]string{}
	for seq := found; seq >= s.First; seq-- {
		record, err := s.stamp(ctx, seq)
		switch later, met := next[record.subject]; {
		case err != nil:
			return 0, err
		case record.time.After(at):
			found = seq - 1
		case met && later != record.id:
			return found, nil
		default:
			next[record.subject] = record.id
		}
	}
	return found, nil
}

func (s Span) fetch(ctx context.Context, seq uint64) (bus.Message, error) {
	stored, err := s.stream.GetMsg(ctx, seq)
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return bus.Message{}, s.past.log.missing(ctx, seq)
	} else if err != nil {
		return bus.Message{}, fmt.Errorf("read record %d of the log: %w", seq, err)
	}
	return bus.Message{Subject: stored.Subject, Data: stored.Data, Seq: seq, Time: stored.Time}, nil
}

func (s Span) stamp(ctx context.Context, seq uint64) (stamp, error) {
	p := s.past
	p.mu.Lock()
	found, known := p.stamps[seq]
	p.mu.Unlock()
	if known {
		return found, nil
	}
	stored, err := s.fetch(ctx, seq)
	if err != nil {
		return found, err
	}
	if found, err = readStamp(stored.Data); err != nil {
		return found, fmt.Errorf("%w: record %d: %w", ErrDamaged, seq, err)
	}
	// Only a writer whose clock is ahead dates a record later than NATS does.
	if found.subject = stored.Subject; found.time.After(stored.Time) {
		found.time = stored.Time.UTC()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.stamps) >= maxStamps {
		clear(p.stamps)
	}
	p.stamps[seq] = found
	return found, nil
}

// readStamp stops short of the events, which may be half a megabyte.
func readStamp(data []byte) (found stamp, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	_, err := decoder.Token()
	for err == nil && decoder.More() && (found.id == "" || found.time.IsZero()) {
		var key json.Token
		switch key, err = decoder.Token(); {
		case err != nil:
		case key == "id":
			err = decoder.Decode(&found.id)
		case key == "time":
			err = decoder.Decode(&found.time)
		default:
			err = decoder.Decode(new(json.RawMessage))
		}
	}
	return found, err
}
