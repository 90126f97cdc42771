package backup

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/keyring"
)

// Source is a log, and what else goes into its backup.
type Source struct {
	Log   *eventlog.Log
	Fleet string
	Key   []byte
}

// Take writes a backup of all that the log has acknowledged. Without history, it begins at the latest snapshot.
func (s Source) Take(ctx context.Context, w io.Writer, history bool) error {
	extent, keys, err := s.extent(ctx)
	if err != nil {
		return err
	}
	return s.take(ctx, w, keys, extent.FirstSeq, extent.LastSeq, history)
}

// extent also returns every key that is in use at the log's end. They are read before that is
// found, as one may be erased soon after, and then on from there, as one may have just been stored.
func (s Source) extent(ctx context.Context) (extent jetstream.StreamState, keys map[string][]byte, err error) {
	keys = map[string][]byte{}
	var cursor keyring.Cursor
	readKeys := func() error {
		return cursor.Read(ctx, s.Log.Bus(), func(version string, wrapped []byte) { keys[version] = wrapped })
	}
	if err := readKeys(); err != nil {
		return extent, nil, err
	}
	if extent, err = s.Log.Extent(ctx); err != nil {
		return extent, nil, err
	}
	return extent, keys, readKeys()
}

// Salvage writes a backup of the latest sound snapshot and the records after it, up to the first that is missing
// or damaged. It has the records before the snapshot if all of those are sound.
func (s Source) Salvage(ctx context.Context, w io.Writer) (last uint64, err error) {
	start, err := s.Log.Start(ctx, math.MaxUint64)
	if err != nil {
		return 0, err
	}
	extent, keys, err := s.extent(ctx)
	if last = start.Seq; err != nil {
		return 0, err
	}
	err = s.copyRecords(ctx, start.Seq+1, extent.LastSeq, sink{record: func(seq uint64, _ state.Writer, _ []byte) error {
		last = seq
		return nil
	}})
	if err != nil && !errors.Is(err, eventlog.ErrDamaged) {
		return 0, err
	}
	history := s.copyRecords(ctx, extent.FirstSeq, start.Seq, sink{record: func(uint64, state.Writer, []byte) error { return nil }}) == nil
	return last, s.take(ctx, w, keys, extent.FirstSeq, last, history)
}

func (s Source) take(ctx context.Context, w io.Writer, keys map[string][]byte, first, last uint64, history bool) error {
	stored, err := s.Log.Snapshots(ctx, first)
	if err != nil {
		return err
	}
	type sound struct {
		eventlog.Stored
		data []byte
	}
	var snapshots []sound
	for _, one := range slices.Backward(stored) {
		// The latest saves time, and the earliest is where the history begins.
		if one.Seq > last || len(snapshots) > 0 && (!history || one.Seq+1 != first) {
			continue
		}
		data, _, err := s.Log.Fetch(ctx, one)
		if err != nil {
			return err
		}
		if data != nil {
			snapshots = append(snapshots, sound{one, data})
		}
	}
	if !history && len(snapshots) > 0 {
		first = snapshots[0].Seq + 1
	}
	return write(w, Header{Fleet: s.Fleet, Taken: time.Now().UTC(), First: first, Last: last}, func(to sink) error {
		err := to.key(s.Key)
		for version, wrapped := range keys {
			if err == nil {
				err = to.secret(version, wrapped)
			}
		}
		for i := 0; i < len(snapshots) && err == nil; i++ {
			err = to.snapshot(snapshots[i].Seq, snapshots[i].Record, snapshots[i].data)
		}
		if err != nil {
			return err
		}
		return s.copyRecords(ctx, first, last, to)
	})
}

// Archive writes some records alone.
func (s Source) Archive(ctx context.Context, w io.Writer, first, last uint64) error {
	return write(w, Header{Fleet: s.Fleet, Taken: time.Now().UTC(), First: first, Last: last, Archive: true}, func(to sink) error {
		return s.copyRecords(ctx, first, last, to)
	})
}

func (s Source) copyRecords(ctx context.Context, first, last uint64, to sink) error {
	if first > last {
		return nil
	}
	err := s.Log.FollowStored(ctx, first-1, func(writer state.Writer, m bus.Message) error {
		var err error
		if !json.Valid(m.Data) {
			return eventlog.CheckRecord(m.Seq, state.Record{}, errors.New("it is not JSON"))
		}
		if err = to.record(m.Seq, writer, m.Data); err == nil && m.Seq == last {
			return errEnough
		}
		return err
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}
