package eventlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// A snapshot is due after leastEvents, or after half as many as there are tasks and nodes, if that is more.
	leastEvents = 20_000
	keepEvery   = 5 * time.Second
	// It waits for a look at which few events have come since the last, but no longer than longestBurst.
	calmEvents   = 1000
	longestBurst = 30 * time.Second
	// keptSnapshots are kept beside the one at which the log begins.
	keptSnapshots = 2
)

// KeepSnapshots takes one whenever it is due, until ctx ends.
func (v *View) KeepSnapshots(ctx context.Context) error {
	var taken, before int
	var dueAt time.Time
	for wake.Sleep(ctx, keepEvery) {
		var events, size int
		v.Read(func(s *state.State) { events, size = v.events, len(s.Tasks)+len(s.Nodes) })
		switch {
		case events-taken < max(leastEvents, size/2), v.log.bus.Room(bus.RoomForChanges) != nil:
			dueAt = time.Now()
		case events-before < calmEvents || time.Since(dueAt) > longestBurst:
			if _, err := v.Snapshot(ctx); err == nil {
				taken = events
			} else if ctx.Err() == nil {
				v.log.bus.Log.Warn("cannot take a snapshot; the next start will take longer", "error", err)
			}
			dueAt = time.Now()
		}
		before = events
	}
	return ctx.Err()
}

// Snapshot stores the view's state, drops the snapshots that are no longer needed, and returns its record.
func (v *View) Snapshot(ctx context.Context) (uint64, error) {
	snapshot, err := v.between(ctx)
	if err != nil {
		return 0, err
	}
	events, err := v.log.bus.Stream(ctx, schemas.StreamEvents)
	if err != nil {
		return 0, err
	}
	last, err := events.GetMsg(ctx, snapshot.Seq())
	if err != nil {
		return 0, err
	}
	data, err := Compress(snapshot)
	if err == nil {
		err = v.log.StoreSnapshot(ctx, snapshot.Seq(), RecordHash(last.Data), data)
	}
	if err != nil {
		return 0, err
	}
	return snapshot.Seq(), v.log.prune(ctx, snapshot.Seq(), events.CachedInfo().State.FirstSeq)
}

// between copies the state between two changes. One that stays unfinished was left by a writer that died.
func (v *View) between(ctx context.Context) (snapshot *state.Snapshot, err error) {
	for snapshot == nil && err == nil {
		var unfinished []state.Writer
		limited, cancel := context.WithTimeout(ctx, longestBurst)
		_ = v.Until(limited, func(s *state.State) bool {
			if unfinished = s.Unfinished(); len(unfinished) == 0 {
				snapshot = s.Snapshot()
			}
			return snapshot != nil
		})
		cancel()
		err = v.mark(ctx, unfinished)
	}
	return snapshot, err
}

func (v *View) appendEmpty(ctx context.Context, writer state.Writer) (uint64, error) {
	var head uint64
	v.Read(func(s *state.State) { head = s.Heads[writer] })
	return v.log.Append(ctx, writer, head, nil)
}

// mark appends an empty record for each of some writers.
func (v *View) mark(ctx context.Context, writers []state.Writer) error {
	for _, writer := range writers {
		if _, err := v.appendEmpty(ctx, writer); err != nil && !errors.Is(err, ErrConflict) {
			return err
		}
	}
	if len(writers) == 0 {
		return nil
	}
	return v.Sync(ctx)
}

func (l *Log) prune(ctx context.Context, latest, first uint64) error {
	all, err := l.list(ctx)
	if err != nil {
		return err
	}
	stream, err := l.bus.Stream(ctx, bus.StreamSnapshots)
	kept := 0
	for _, s := range slices.Backward(all) {
		switch {
		case err != nil, s.Seq > latest, s.whole && s.Seq+1 == first:
		case s.whole && s.Seq >= first && kept < keptSnapshots:
			kept++
		default:
			err = stream.Purge(ctx, jetstream.WithPurgeSubject(s.subject))
		}
	}
	return err
}

// Seal readies the log for all that it now holds to be archived, and returns the last such record. There is then
// a snapshot at that record and a later one, both read back, and every writer has a later record to append after.
func (v *View) Seal(ctx context.Context) (uint64, error) {
	if err := v.Sync(ctx); err != nil {
		return 0, err
	}
	through, err := v.Snapshot(ctx)
	if err != nil {
		return 0, err
	}
	var idle []state.Writer
	v.Read(func(s *state.State) {
		for writer, head := range s.Heads {
			if head <= through {
				idle = append(idle, writer)
			}
		}
	})
	if err := v.mark(ctx, idle); err != nil {
		return 0, err
	}
	if _, err := v.Snapshot(ctx); err != nil {
		return 0, err
	}
	all, err := v.log.Snapshots(ctx, through+1)
	if err != nil {
		return 0, err
	}
	for _, s := range all {
		if _, snapshot, err := v.log.Fetch(ctx, s); snapshot == nil {
			return 0, errors.Join(fmt.Errorf("the snapshot at record %d cannot be read back", s.Seq), err)
		}
	}
	if len(all) < keptSnapshots || all[0].Seq != through {
		return 0, errors.New("another server took a snapshot meanwhile; try again")
	}
	return through, nil
}
