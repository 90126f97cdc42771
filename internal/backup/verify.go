package backup

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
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
