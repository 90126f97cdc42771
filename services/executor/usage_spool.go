package executor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/core/report"
)

const (
	spoolDir     = "usage"
	spoolVersion = 1
	// spoolPeriods is a week of the default length.
	spoolPeriods = 7 * 24 * 12
	// batchBytes is about what one report holds, so that a slow link has time for it.
	batchBytes = 32 << 10
)

// spool keeps the periods that the centre has yet to get, each in a file that is named for its ID.
type spool struct {
	dir string
	log *slog.Logger
	// files is in the order of IDs, and bytes is the sum of their sizes.
	files []spooled
	bytes int64
	// warned is when the log last said that it is full.
	warned time.Time
}

type spooled struct{ id, bytes int64 }

func openSpool(dataDir string, log *slog.Logger) (*spool, error) {
	s := &spool{dir: filepath.Join(dataDir, spoolDir), log: log}
	entries, err := os.ReadDir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	}
	for _, entry := range entries {
		id, badName := strconv.ParseInt(strings.TrimSuffix(entry.Name(), ".json"), 10, 64)
		if info, gone := entry.Info(); badName == nil && gone == nil {
			s.note(id, info.Size())
		}
	}
	return s, err
}

func (s *spool) path(id int64) string { return filepath.Join(s.dir, fmt.Sprintf("%d.json", id)) }

func (s *spool) find(id int64) (int, bool) {
	return slices.BinarySearchFunc(s.files, id, func(f spooled, id int64) int { return cmp.Compare(f.id, id) })
}

func (s *spool) note(id, bytes int64) {
	if i, known := s.find(id); !known {
		s.files, s.bytes = slices.Insert(s.files, i, spooled{id, bytes}), s.bytes+bytes
	}
}

// add may be repeated. It makes room by dropping the oldest.
func (s *spool) add(period closed) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	if err := atomicfile.Save(s.path(period.ID), spoolVersion, period); err != nil {
		return err
	}
	info, err := os.Stat(s.path(period.ID))
	if err != nil {
		return err
	}
	for s.note(period.ID, info.Size()); len(s.files) > spoolPeriods || s.bytes > report.MaxSpoolBytes; s.remove(s.files[0].id) {
		if time.Since(s.warned) > time.Hour {
			s.log.Warn("the centre has been out of reach for so long that the oldest usage is being dropped", "periods", len(s.files), "bytes", s.bytes)
			s.warned = time.Now()
		}
	}
	return nil
}

func (s *spool) remove(id int64) {
	if i, known := s.find(id); known {
		_ = os.Remove(s.path(id)) // one that stays is sent again, and counts once
		s.bytes -= s.files[i].bytes
		s.files = slices.Delete(s.files, i, i+1)
	}
}

// oldest returns as many periods as go into a report, but no more than most.
func (s *spool) oldest(most int) (periods []closed) {
	var bytes int64
	for len(periods) < min(most, len(s.files)) {
		file := s.files[len(periods)]
		if bytes += file.bytes; bytes > batchBytes && len(periods) > 0 {
			break
		}
		period, _, err := atomicfile.Load[closed](s.path(file.id), spoolVersion)
		if err != nil || period.ID != file.id {
			s.log.Warn("dropping a period of usage that cannot be read", "file", s.path(file.id), "error", err)
			s.remove(file.id)
			continue
		}
		periods = append(periods, period)
	}
	return periods
}
