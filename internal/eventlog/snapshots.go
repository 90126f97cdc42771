package eventlog

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	chunkBytes = 512 << 10
	// shareFor is how long a snapshot that has been read is kept for the next fold.
	shareFor = 10 * time.Second
)

// Stored is a snapshot in its stream, as gzip in chunks. Its subject is
// SEQ.CHUNKS.RECORD.RANDOM, where RECORD is a hash that ties it to one log.
type Stored struct {
	Seq             uint64
	Record, subject string
	chunks          uint64
	whole           bool
}

// RecordHash is the Record of a snapshot whose last record is stored as data.
func RecordHash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

var errUnusable = errors.New("it cannot be used")

func (l *Log) list(ctx context.Context) ([]Stored, error) {
	stream, err := l.bus.Stream(ctx, bus.StreamSnapshots)
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(">"))
	if err != nil {
		return nil, err
	}
	var all []Stored
	for subject, count := range info.State.Subjects {
		s := Stored{subject: subject}
		_, _ = fmt.Sscan(strings.ReplaceAll(strings.TrimPrefix(subject, bus.SubjectSnapshot), ".", " "), &s.Seq, &s.chunks, &s.Record) // else it is not whole
		s.whole = count == s.chunks
		all = append(all, s)
	}
	slices.SortFunc(all, func(a, b Stored) int { return cmp.Or(cmp.Compare(a.Seq, b.Seq), cmp.Compare(a.subject, b.subject)) })
	return all, nil
}

// Snapshots lists those that a log which begins at first can go on from, oldest first.
func (l *Log) Snapshots(ctx context.Context, first uint64) ([]Stored, error) {
	all, err := l.list(ctx)
	return slices.DeleteFunc(all, func(s Stored) bool { return !s.whole || s.Seq+1 < first }), err
}

// StoreSnapshot stores what Compress made.
func (l *Log) StoreSnapshot(ctx context.Context, seq uint64, record string, data []byte) error {
	chunks := slices.Collect(slices.Chunk(data, chunkBytes))
	subject := fmt.Sprintf("%s.%d.%d.%s.%s", bus.SubjectSnapshot, seq, len(chunks), record, rand.Text()[:8])
	err := l.bus.Room(bus.RoomForConclusions + uint64(len(data)))
	for i := 0; i < len(chunks) && err == nil; i++ {
		_, err = l.bus.JS.Publish(ctx, subject, chunks[i])
	}
	if err != nil {
		return fmt.Errorf("store a snapshot: %w", err)
	}
	return nil
}

// Compress is a snapshot as it is stored.
func Compress(snapshot *state.Snapshot) ([]byte, error) {
	var data bytes.Buffer
	zip, _ := gzip.NewWriterLevel(&data, gzip.BestSpeed) // that is a level
	err := cmp.Or(snapshot.Write(zip), zip.Close())
	return data.Bytes(), err
}

// Decompress undoes Compress, and notices any damage.
func Decompress(r io.Reader) (*state.Snapshot, error) {
	zip, err := gzip.NewReader(r)
	if err != nil {
		return nil, err
	}
	return state.ReadSnapshot(zip)
}

// Fetch returns a snapshot of this log, as stored and decoded. If it is damaged, that is logged and both are nil.
func (l *Log) Fetch(ctx context.Context, s Stored) ([]byte, *state.Snapshot, error) {
	data, err := l.fetch(ctx, s)
	if err != nil && !errors.Is(err, errUnusable) {
		return nil, nil, err
	}
	var snapshot *state.Snapshot
	if err == nil {
		snapshot, err = Decompress(bytes.NewReader(data))
	}
	if err != nil {
		l.bus.Log.Warn("passing over a snapshot, and replaying more of the log", "record", s.Seq, "cause", err)
		return nil, nil, nil
	}
	return data, snapshot, nil
}

func (l *Log) fetch(ctx context.Context, s Stored) (data []byte, _ error) {
	events, err := l.bus.Stream(ctx, schemas.StreamEvents)
	if err != nil {
		return nil, err
	}
	if s.Seq >= events.CachedInfo().State.FirstSeq {
		last, err := events.GetMsg(ctx, s.Seq)
		if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && RecordHash(last.Data) != s.Record {
			return nil, fmt.Errorf("%w: the log does not have its last record", errUnusable)
		} else if err != nil {
			return nil, err
		}
	}
	stream, err := l.bus.Stream(ctx, bus.StreamSnapshots)
	for next, i := uint64(1), uint64(0); err == nil && i < s.chunks; i++ {
		var chunk *jetstream.RawStreamMsg
		if chunk, err = stream.GetMsg(ctx, next, jetstream.WithGetMsgSubject(s.subject)); err == nil {
			next, data = chunk.Sequence+1, append(data, chunk.Data...)
		}
	}
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		err = fmt.Errorf("%w: a part of it is missing", errUnusable)
	}
	return data, err
}

// Start returns a state from which the log can be followed: the latest that is
// no later than a record or, if the log no longer reaches back so far, the earliest.
func (l *Log) Start(ctx context.Context, atMost uint64) (*state.State, error) {
	for {
		start, err := l.start(ctx, atMost)
		if err == nil || errors.Is(err, ErrDamaged) {
			return start, err
		}
		if l.bus.Log.Debug("looking for a snapshot again", "error", err); !wake.Sleep(ctx, retryWait) {
			return nil, ctx.Err()
		}
	}
}

func (l *Log) start(ctx context.Context, atMost uint64) (*state.State, error) {
	extent, err := l.Extent(ctx)
	if err != nil {
		return nil, err
	}
	all, err := l.Snapshots(ctx, extent.FirstSeq)
	if err != nil {
		return nil, err
	}
	later := len(all)
	for later > 0 && all[later-1].Seq > atMost {
		later--
	}
	if slices.Reverse(all[:later]); extent.FirstSeq == 1 {
		all = all[:later]
	}
	for _, s := range all {
		if snapshot, err := l.shared(ctx, s); err != nil {
			return nil, err
		} else if snapshot != nil {
			return snapshot.State(), nil
		}
	}
	if extent.FirstSeq > 1 {
		return nil, fmt.Errorf("%w: it begins at record %d, and no sound snapshot stands for those before", ErrDamaged, extent.FirstSeq)
	}
	return state.New(), nil
}

func (l *Log) shared(ctx context.Context, s Stored) (_ *state.Snapshot, err error) {
	l.loading.Lock()
	defer l.loading.Unlock()
	if l.loaded == nil || l.loaded.Seq() != s.Seq {
		_, l.loaded, err = l.Fetch(ctx, s)
		time.AfterFunc(shareFor, func() {
			l.loading.Lock()
			defer l.loading.Unlock()
			l.loaded = nil
		})
	}
	return l.loaded, err
}
