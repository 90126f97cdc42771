package process

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/wake"
)

const followEvery = 100 * time.Millisecond

func (f folder) rotated(age int) string { return fmt.Sprintf("%s.%d", f.path(outputFile), age) }

// rotate copies the end of a full output file aside and empties it, since the
// task keeps it open. What the task writes in between is lost.
func (f folder) rotate() {
	info, err := os.Stat(f.path(outputFile))
	if err != nil || info.Size() < runtimes.LogFileBytes {
		return
	}
	output, err := os.OpenFile(f.path(outputFile), os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer func() { _ = output.Close() }()
	// A full disk is when emptying matters most, so no failure to keep a copy prevents it.
	for age := runtimes.LogFiles - 1; age > 1; age-- {
		_ = os.Rename(f.rotated(age-1), f.rotated(age))
	}
	if aside, err := os.Create(f.rotated(1)); err == nil {
		_, _ = io.Copy(aside, io.NewSectionReader(output, info.Size()-runtimes.LogFileBytes, runtimes.LogFileBytes))
		_ = aside.Close()
	}
	_ = output.Truncate(0)
}

// Logs implements runtimes.Runtime.
func (r *Runtime) Logs(ctx context.Context, id string, tail int, follow bool, w io.Writer) error {
	f, err := r.find(ctx, id)
	if f == "" && err == nil {
		err = runtimes.ErrNoContainer
	}
	if err == nil {
		err = f.copyOutput(ctx, id, tail, follow, w)
	}
	if err != nil {
		return fmt.Errorf("read the output of process %s: %w", id, err)
	}
	return nil
}

func (f folder) copyOutput(ctx context.Context, id string, tail int, follow bool, w io.Writer) error {
	var files []*os.File // newest first
	for age := range runtimes.LogFiles {
		path := f.path(outputFile)
		if age > 0 {
			path = f.rotated(age)
		}
		file, err := os.Open(path)
		if err != nil && age == 0 {
			return err
		}
		if err != nil {
			break
		}
		defer func() { _ = file.Close() }()
		files = append(files, file)
		if tail >= 0 {
			if tail, err = seekLines(file, tail); err != nil {
				return err
			}
			if tail == 0 {
				break
			}
		}
	}
	for i := len(files) - 1; i > 0; i-- {
		if _, err := io.Copy(w, files[i]); err != nil {
			return err
		}
	}
	for current := files[0]; ; {
		run, _ := f.read() // a task that is gone has ended
		if _, err := io.Copy(w, current); err != nil || !follow || run.ID != id || run.Phase != runtimes.Running {
			return err
		}
		if !wake.Sleep(ctx, followEvery) {
			return ctx.Err()
		}
		at, _ := current.Seek(0, io.SeekCurrent)
		if info, err := current.Stat(); err == nil && info.Size() < at {
			_, _ = current.Seek(0, io.SeekStart)
		}
	}
}

// seekLines moves to the start of a file's last n lines, and returns how many it is short of.
func seekLines(file *os.File, n int) (int, error) {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil || n == 0 || size == 0 {
		return n, err
	}
	block := make([]byte, 32<<10)
	// The last byte ends a line, whatever it is.
	for end := size - 1; end > 0; {
		start := max(0, end-int64(len(block)))
		read, _ := file.ReadAt(block[:end-start], start) // short only if the file was just rotated
		for i := bytes.LastIndexByte(block[:read], '\n'); i >= 0; i = bytes.LastIndexByte(block[:i], '\n') {
			if n--; n == 0 {
				_, err := file.Seek(start+int64(i)+1, io.SeekStart)
				return 0, err
			}
		}
		end = start
	}
	_, err = file.Seek(0, io.SeekStart)
	return n - 1, err
}
