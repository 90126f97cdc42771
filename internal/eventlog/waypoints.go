package eventlog

import (
	"bytes"
	"cmp"
	"slices"
	"sync"

	"github.com/skerry-edge/skerry/internal/core/state"
)

const (
	// A waypoint is due after waypointEvents, or after twice as many as the state has rows, so that making them costs less than folding.
	waypointEvents   = 10_000
	maxWaypointBytes = 64 << 20
)

// waypoints are snapshots in memory, which folds of the past leave behind them. The stream keeps only the latest two.
type waypoints struct {
	mu    sync.Mutex
	list  []waypoint
	bytes int
}

type waypoint struct {
	seq  uint64
	data []byte
}

func (w waypoint) state() (*state.State, error) {
	snapshot, err := Decompress(bytes.NewReader(w.data))
	if err != nil {
		return nil, err
	}
	return snapshot.State(), nil
}

func (w *waypoints) find(seq uint64) (int, bool) {
	return slices.BinarySearchFunc(w.list, seq, func(way waypoint, seq uint64) int { return cmp.Compare(way.seq, seq) })
}

// before returns the latest that is no later than a record.
func (w *waypoints) before(seq uint64) (waypoint, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if after, _ := w.find(seq + 1); after > 0 {
		return w.list[after-1], true
	}
	return waypoint{}, false
}

// offer makes one of a state if it is due so many events after the last, and reports whether there now is one.
func (w *waypoints) offer(s *state.State, events int) bool {
	if way, found := w.before(s.Seq); found && way.seq == s.Seq {
		return true
	}
	if events < max(waypointEvents, 2*(len(s.Tasks)+len(s.Nodes)+len(s.Objects))) || len(s.Unfinished()) > 0 {
		return false
	}
	if data, err := Compress(s.Snapshot()); err == nil { // without it, a later read only takes longer
		w.add(waypoint{s.Seq, bytes.Clone(data)}, maxWaypointBytes)
	}
	return true
}

// add keeps within a size by dropping those whose neighbours are closest.
func (w *waypoints) add(way waypoint, limit int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if at, known := w.find(way.seq); !known {
		w.list, w.bytes = slices.Insert(w.list, at, way), w.bytes+len(way.data)
	}
	gap := func(i int) uint64 {
		if i == 0 {
			return w.list[1].seq
		}
		return w.list[i+1].seq - w.list[i-1].seq
	}
	for w.bytes > limit {
		least := 0
		for i := 1; i < len(w.list)-1; i++ {
			if gap(i) < gap(least) {
				least = i
			}
		}
		w.bytes -= len(w.list[least].data)
		w.list = slices.Delete(w.list, least, least+1)
	}
}

func (w *waypoints) clear() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.list, w.bytes = nil, 0
}
