package docker

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/skerry-edge/skerry/internal/runtimes"
)

// mark is a place in the output, in nanoseconds of the engine's clock.
type mark struct {
	// last is the time of the latest message read, and drained the end of the last run that was read whole.
	last, drained int64
}

func (m mark) String() string { return fmt.Sprint(m.last, m.drained) }

// Follow implements runtimes.Inspector.
func (r *Runtime) Follow(ctx context.Context, id string, cursor *runtimes.Cursor, emit func([]byte) error) error {
	details, err := r.inspect(ctx, id)
	if details == nil {
		return cmp.Or(err, runtimes.ErrNoContainer)
	}
	var at mark
	_, _ = fmt.Sscan(cursor.Mark, &at.last, &at.drained) // no mark is the start
	finished, _ := time.Parse(time.RFC3339Nano, details.State.FinishedAt)
	// The engine would read its files through to find that there is nothing new.
	if details.State.Status == container.StateCreated || !details.State.Running && at.drained == finished.UnixNano() {
		return nil
	}
	read := func(options container.LogsOptions, emit func([]byte) error) error {
		options.ShowStdout, options.ShowStderr, options.Timestamps = true, true, true
		return r.copyOutput(ctx, details.ID, options, messages(func(when time.Time, text []byte) error {
			at.last = max(at.last, when.UnixNano())
			cursor.Mark = at.String()
			return emit(text)
		}))
	}
	options := container.LogsOptions{Follow: true}
	switch {
	case cursor.Mark == "" && cursor.Tail == 0:
		err = read(container.LogsOptions{Tail: "1"}, func([]byte) error { return nil })
		cursor.Mark = at.String()
	case cursor.Mark == "" && cursor.Tail > 0:
		options.Tail = strconv.Itoa(cursor.Tail)
	}
	if at.last > 0 {
		options.Since = time.Unix(0, at.last+1).UTC().Format(time.RFC3339Nano)
	}
	if err == nil {
		err = read(options, emit)
	}
	if err != nil {
		return fmt.Errorf("read the output of container %s: %w", id, plain(err))
	}
	if !details.State.Running {
		at.drained = finished.UnixNano()
	}
	cursor.Mark = at.String()
	return nil
}

// messages takes one of the engine's at each write, with its time in front.
type messages func(when time.Time, text []byte) error

func (each messages) Write(message []byte) (int, error) {
	stamp, text, _ := bytes.Cut(message, []byte(" "))
	when, err := time.Parse(time.RFC3339Nano, string(stamp))
	if err != nil {
		return 0, err
	}
	return len(message), each(when, text)
}
