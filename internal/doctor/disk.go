package doctor

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/shirou/gopsutil/v4/disk"

	"github.com/skerry-edge/skerry/internal/core/units"
)

const (
	// fullBelow is a little more than the room at which a centre refuses changes.
	fullBelow  = 32 << 20
	tightBelow = 1 << 30
)

// Disk checks the room for a folder, which need not exist yet.
func (e *Exam) Disk(dir string) {
	existing, _ := filepath.Abs(dir) // it fails only without a current folder, and then so does what follows
	for existing != filepath.Dir(existing) {
		if _, err := os.Stat(existing); err == nil {
			break
		}
		existing = filepath.Dir(existing)
	}
	switch usage, err := disk.Usage(existing); {
	case err != nil:
		e.Add(Skipped, "disk", fmt.Sprintf("cannot measure the disk of %s: %v", dir, err), "look with df")
	case usage.InodesTotal > 0 && usage.InodesFree == 0:
		e.Add(Fail, "disk", "the disk of "+dir+" has no inode left", "delete files there; df -i shows how many it has")
	default:
		e.room(dir, usage.Free)
	}
}

func (e *Exam) room(dir string, free uint64) {
	const remedy = "free some room there, or enlarge the disk"
	switch message := fmt.Sprintf("%sB free for %s", units.Bytes(int64(min(free, 1<<62))), dir); {
	case free < fullBelow:
		e.Add(Fail, "disk", "only "+message, remedy)
	case free < tightBelow:
		e.Add(Warn, "disk", "only "+message, remedy)
	default:
		e.Pass("disk", message)
	}
}
