package e2e

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
)

// The page is the index only by the config file, and is written by the other service, through the volume.
func TestAComposeFileAndItsKubernetesEquivalentBothRun(t *testing.T) {
	t.Parallel()
	f := startCentre(t, brisk...)
	host := testhost.NewHost(t)
	f.join(host, "a", host.Socket)
	examples := t.TempDir()
	if err := os.CopyFS(examples, os.DirFS(filepath.Join(root, "examples", "logbook"))); err != nil {
		t.Fatal(err)
	}
	err := filepath.WalkDir(examples, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return os.WriteFile(name, bytes.ReplaceAll(read(t, name), []byte("busybox:1.37"), []byte(testhost.Busybox)), 0o644)
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, form := range []string{"compose", "kubernetes"} {
		files := filepath.Join(examples, form)
		f.skerry("apply", "-n", form, "-f", files, "--wait", "--timeout", "90s")
		if page, err := get("http://" + host.Address + ":8080/"); !strings.HasSuffix(page, " all is well") || strings.Contains(page, "date") {
			t.Errorf("%s serves %q, %v", form, page, err)
		}
		f.skerry("diff", "-n", form, "-f", files)
		f.skerry("delete", "-n", form, "-f", files, "--wait")
		if volumes := f.skerry("get", "volumes", "-n", form); !strings.Contains(volumes, "logbook-pages") {
			t.Errorf("after %s was deleted, its volumes are:\n%s", form, volumes)
		}
	}
}
