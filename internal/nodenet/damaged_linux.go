package nodenet

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/skerry-edge/skerry/internal/atomicfile"
)

// loadSoundRecord sets aside one that is damaged. Its tasks then count as having no link, until they are attached again.
func loadSoundRecord(config Config) (record, error) {
	saved, _, err := loadRecord(config.DataDir)
	for _, task := range saved.Tasks {
		err = cmp.Or(err, task.check())
	}
	if _, unread := errors.AsType[*fs.PathError](err); err == nil || unread || errors.Is(err, atomicfile.ErrNewer) {
		return saved, err
	}
	config.Log.Warn("the record of tasks' links is damaged, so they start again; it is kept as "+DamagedFile, "error", err)
	return record{}, os.Rename(filepath.Join(config.DataDir, recordFile), filepath.Join(config.DataDir, DamagedFile))
}
