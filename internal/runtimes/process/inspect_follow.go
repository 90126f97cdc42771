package process

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"strconv"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/wake"
)

// Follow implements runtimes.Inspector. A mark is an offset in the newest file of output, and older files are not read.
func (r *Runtime) Follow(ctx context.Context, id string, cursor *runtimes.Cursor, emit func([]byte) error) error {
	f, err := r.find(ctx, id)
	if f == "" {
		return cmp.Or(err, runtimes.ErrNoContainer)
	}
	file, err := os.Open(f.path(outputFile))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	at, _ := strconv.ParseInt(cursor.Mark, 10, 64) // no mark is the start
	if cursor.Mark == "" && cursor.Tail >= 0 {
		if _, err := seekLines(file, cursor.Tail); err != nil {
			return err
		}
		at, _ = file.Seek(0, io.SeekCurrent)
	}
	for block := make([]byte, 16<<10); ; {
		run, _ := f.read() // a task that is gone has ended
		if info, err := file.Stat(); err == nil && info.Size() < at {
			at = 0 // it was rotated
		}
		n, err := file.ReadAt(block, at)
		at += int64(n)
		switch cursor.Mark = strconv.FormatInt(at, 10); {
		case n > 0:
			if err := emit(block[:n]); err != nil {
				return err
			}
		case !errors.Is(err, io.EOF):
			return err
		case run.ID != id || run.Phase != runtimes.Running:
			return nil
		case !wake.Sleep(ctx, followEvery):
			return ctx.Err()
		}
	}
}
