package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/keyring"
	"github.com/skerry-edge/skerry/schemas"
)

// inFlight records are stored at once.
const inFlight = 64

// Load puts a verified backup in place of a bus's streams, under a name, with some intents after it.
func Load(ctx context.Context, b *bus.Bus, path, name string, c Contents, intents []state.Event) error {
	var acks []jetstream.PubAckFuture
	next := c.First
	await := func(leave int) error {
		for ; len(acks) > leave; acks = acks[1:] {
			if _, err := bus.Await(ctx, acks[0]); err != nil {
				return fmt.Errorf("store a record: %w", err)
			}
		}
		return nil
	}
	store := func(_ uint64, writer state.Writer, data []byte) error {
		var options []jetstream.PublishOpt
		if next > c.First {
			options = append(options, jetstream.WithExpectLastSequence(next-1))
		}
		ack, err := b.JS.PublishAsync(bus.SubjectLoad+"."+string(writer), data, options...)
		if next++; err != nil {
			return err
		}
		acks = append(acks, ack)
		return await(inFlight)
	}
	if c.First > 1 {
		intents = append(intents, state.Event{Type: schemas.EventLogArchived, Through: c.First - 1, EventData: schemas.EventData{
			Actor: "server", Message: fmt.Sprintf("the records before %d were not in what was loaded", c.First),
		}})
	}
	keys, used := maps.Clone(c.secrets), c.State.SecretVersions()
	maps.DeleteFunc(keys, func(version string, _ []byte) bool { return !used[version] })
	return b.Load(ctx, name, c.First, func() error {
		if err := keyring.Store(ctx, b, keys); err != nil {
			return err
		}
		err := read(path, sink{record: store, snapshot: func(seq uint64, record string, data []byte) error {
			return eventlog.New(b).StoreSnapshot(ctx, seq, record, data)
		}})
		// A writer appends after its last record, which may be one that the file does not have.
		for writer := range c.State.Heads {
			record := state.Record{Version: state.RecordVersion, ID: name, Time: time.Now().UTC()}
			if writer == state.Intents {
				record.Events = intents
			}
			if data, _ := json.Marshal(record); err == nil { // it is all strings and numbers
				err = store(0, writer, data)
			}
		}
		return errors.Join(err, await(0))
	})
}
