package backup

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/keyring"
	"github.com/skerry-edge/skerry/schemas"
)

// Contents is a file that has been read through.
type Contents struct {
	Header
	Key []byte
	// secrets has the wrapped keys, by version.
	secrets map[string][]byte
	// State is the fold of a backup, and nil for an archive.
	State *state.State
}

// Verify reads a file through, and folds it if it is a backup.
func Verify(path string) (c Contents, err error) {
	hashes := map[uint64]string{}
	c.secrets = map[string][]byte{}
	err = read(path, sink{
		header: func(h Header) error {
			if c.Header = h; h.First == 1 && !h.Archive {
				c.State = state.New()
			}
			return nil
		},
		key: func(key []byte) error {
			c.Key = key
			return nil
		},
		secret: func(version string, wrapped []byte) error {
			c.secrets[version] = wrapped
			return nil
		},
		snapshot: func(seq uint64, record string, data []byte) error {
			hashes[seq] = record
			snapshot, err := eventlog.Decompress(bytes.NewReader(data))
			if err != nil {
				return fmt.Errorf("%s: its snapshot at record %d: %w", path, seq, err)
			}
			if seq+1 >= c.First && seq <= c.Last && (c.State == nil || c.State.Seq < seq) {
				c.State = snapshot.State()
			}
			return nil
		},
		record: func(seq uint64, writer state.Writer, data []byte) error {
			if hash, named := hashes[seq]; named && hash != eventlog.RecordHash(data) {
				return fmt.Errorf("record %d is not the one that the backup's snapshot follows; leave out any archive from a history that a restore has abandoned", seq)
			}
			if c.State == nil || seq <= c.State.Seq {
				return nil
			}
			entry := state.Entry{Seq: seq, Writer: writer}
			decoding := json.Unmarshal(data, &entry.Record)
			if err := eventlog.CheckRecord(seq, entry.Record, decoding); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
			c.State.Apply(entry)
			return nil
		},
	})
	if err == nil && !c.Archive && (c.State == nil || c.State.Fleet.ID == "" || c.Key == nil) {
		err = fmt.Errorf("%s lacks the centre's key, or the start of its log; use another backup", path)
	}
	return c, err
}

// Merge writes one backup with the history in some archives put back before it.
func Merge(w io.Writer, paths []string) error {
	type file struct {
		Header
		path string
	}
	var archives, backups []file
	for _, path := range paths {
		header, err := readHeader(path)
		if err != nil {
			return err
		}
		if header.Archive {
			archives = append(archives, file{header, path})
		} else {
			backups = append(backups, file{header, path})
		}
	}
	if len(backups) != 1 {
		return fmt.Errorf("%d of the files are backups; give one from skerry backup, and any archives that go before it", len(backups))
	}
	whole, files := backups[0].Header, backups
	slices.SortFunc(archives, func(a, b file) int { return cmp.Compare(b.Last, a.Last) })
	for _, archive := range archives {
		if archive.Fleet != whole.Fleet || archive.Last+1 < whole.First {
			return fmt.Errorf("%s is of another fleet, or the records from %d to %d are in none of the files; leave it out, or add their archive", archive.path, archive.Last+1, whole.First-1)
		}
		if archive.First < whole.First {
			archive.Last, whole.First = whole.First-1, archive.First
			files = append(files, archive)
		}
	}
	return write(w, whole, func(to sink) error {
		err := read(backups[0].path, sink{key: to.key, secret: to.secret, snapshot: to.snapshot})
		for _, f := range slices.Backward(files) {
			if err != nil {
				break
			}
			err = read(f.path, sink{record: func(seq uint64, writer state.Writer, data []byte) error {
				if seq > f.Last {
					return nil
				}
				return to.record(seq, writer, data)
			}})
		}
		return err
	})
}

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
