package eventlog

import (
	"encoding/json"
	"hash/maphash"
	"math"
	"sync"

	"github.com/skerry-edge/skerry/internal/core/state"
)

// maxDecodedBytes bounds, by their encoded size, the records that wait for a follower that is behind.
const maxDecodedBytes = 16 << 20

// decoded lets the followers in one process share records, so that each is
// decoded at most once, and not at all in the process that appended it.
type decoded struct {
	seed maphash.Seed

	mu     sync.Mutex
	byHash map[uint64]*record
	// seen has the records that a follower has reached, and bytes their size.
	seen  []*record
	bytes int
	// positions has the last record of each follower.
	positions map[*uint64]struct{}
}

type record struct {
	state.Record
	err       error
	decoding  sync.Once
	hash, seq uint64
	bytes     int
}

func newDecoded() *decoded {
	return &decoded{seed: maphash.MakeSeed(), byHash: map[uint64]*record{}, positions: map[*uint64]struct{}{}}
}

// offer says what data will decode to. withdraw is for when it may never reach the log.
func (d *decoded) offer(data []byte, known state.Record) (withdraw func()) {
	r := &record{Record: known, hash: maphash.Bytes(d.seed, data)}
	r.decoding.Do(func() {})
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.positions) > 0 {
		d.byHash[r.hash] = r
	}
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.byHash, r.hash)
	}
}

// join adds a follower, which passes its position to take.
func (d *decoded) join(after uint64) (position *uint64, leave func()) {
	position = &after
	d.mu.Lock()
	defer d.mu.Unlock()
	d.positions[position] = struct{}{}
	return position, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.positions, position)
	}
}

func (d *decoded) take(position *uint64, seq uint64, data []byte) (state.Record, error) {
	r := d.find(position, seq, data)
	r.decoding.Do(func() { r.err = json.Unmarshal(data, &r.Record) })
	return r.Record, r.err
}

func (d *decoded) find(position *uint64, seq uint64, data []byte) *record {
	hash := maphash.Bytes(d.seed, data)
	d.mu.Lock()
	defer d.mu.Unlock()
	r := d.byHash[hash]
	if r == nil {
		r = &record{hash: hash}
	}
	*position = seq
	slowest := uint64(math.MaxUint64)
	for other := range d.positions {
		slowest = min(slowest, *other)
	}
	if r.seq == 0 && slowest < seq {
		r.seq, r.bytes = seq, len(data)
		d.byHash[hash], d.seen, d.bytes = r, append(d.seen, r), d.bytes+r.bytes
	} else if r.seq == 0 {
		delete(d.byHash, hash)
	}
	for len(d.seen) > 0 && (d.seen[0].seq <= slowest || d.bytes > maxDecodedBytes) {
		delete(d.byHash, d.seen[0].hash)
		d.bytes -= d.seen[0].bytes
		d.seen[0], d.seen = nil, d.seen[1:]
	}
	return r
}
