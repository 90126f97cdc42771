package server

import (
	"context"
	"fmt"
	"math"
	"os"
	"syscall"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/schemas"
)

// free is the room on the data folder's disk.
func (l *life) free() uint64 {
	var disk syscall.Statfs_t
	if syscall.Statfs(l.DataDir, &disk) != nil {
		return math.MaxUint64
	}
	return disk.Bavail * uint64(disk.Bsize)
}

// markFile has the last record that this server has seen, and the load that its log came of.
const (
	markFile    = "log.mark"
	markVersion = 1
)

// guardEnd refuses a log that has lost its end, which NATS would cut off without a word, and goes on noting where that is.
// The mark is never ahead of what was acknowledged, so it need not be synced.
func (l *life) guardEnd(ctx context.Context) error {
	log, err := l.bus.Stream(ctx, schemas.StreamEvents)
	if err != nil {
		return err
	}
	var version int
	var seen uint64
	var marked string
	text, _ := os.ReadFile(l.path(markFile)) // without one, nothing is known
	_, _ = fmt.Sscan(string(text), &version, &seen, &marked)
	end, load := log.CachedInfo().State.LastSeq, bus.LoadOf(log)
	if version == markVersion && end < seen && (load == "" || load == marked) {
		return fmt.Errorf("%w, or is an older copy: it ends at record %d, and this server has seen record %d", eventlog.ErrDamaged, end, seen)
	}
	file, err := os.OpenFile(l.path(markFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	l.closers = append(l.closers, func() { _ = file.Close() })
	l.view.Watch(func(s *state.State, _ []state.Applied) {
		if s.Seq >= end {
			_, _ = file.WriteAt(fmt.Appendf(nil, "%d %20d %-12s\n", markVersion, s.Seq, load), 0) // the next record tries again
		}
	})
	return nil
}
