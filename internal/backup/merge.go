package backup

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
)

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
