package server

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
)

func TestCleaningADevLeavesOnlyWhatIsNotItsOwn(t *testing.T) {
	for entry, mode := range map[string]fs.FileMode{gitDir: fs.ModeDir, gitDir + "/theirs": 0} {
		dir := filepath.Join(t.TempDir(), "dev")
		if err := os.CopyFS(dir, fstest.MapFS{"join-token": {}, entry: {Mode: mode}}); err != nil {
			t.Fatal(err)
		}
		if _, err := CleanDev(t.Context(), dir); err != nil {
			t.Fatal(err)
		}
		if _, err := os.Stat(filepath.Join(dir, entry)); errors.Is(err, fs.ErrNotExist) != mode.IsDir() {
			t.Errorf("%s: %v", entry, err)
		}
	}
}
