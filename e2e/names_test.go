package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
)

// The board is ready only once it has fetched its page by the gauge's name.
func TestTheTidesExamplesFindTheirPartsByName(t *testing.T) {
	t.Parallel()
	f := startCentre(t, brisk...)
	host := testhost.NewHost(t)
	f.join(host, "a", host.Socket)
	for form, c := range map[string]struct{ file, gauge string }{"compose": {"compose.yaml", "tide_gauge:8000"}, "kubernetes": {"tides.yaml", "tide:80"}} {
		file := filepath.Join(t.TempDir(), c.file)
		text := bytes.ReplaceAll(read(t, filepath.Join(root, "examples", "tides", form, c.file)), []byte("busybox:1.37"), []byte(testhost.Busybox))
		if err := os.WriteFile(file, text, 0o644); err != nil {
			t.Fatal(err)
		}
		f.skerry("apply", "-n", form, "-f", file, "--wait", "--timeout", "45s")
		if page, err := get("http://" + host.Address + ":8081/"); page != "high water" {
			t.Errorf("%s serves %q, %v", form, page, err)
		}
		answer := f.skerry("network", "check", "-n", form, "board", c.gauge)
		if !strings.HasPrefix(answer, "allowed") || !strings.Contains(answer, "by ingress[0] of the policy") || strings.Contains(answer, "not enforced") {
			t.Errorf("the check of %s says:\n%s", form, answer)
		}
		f.skerry("delete", "-n", form, "-f", file, "--wait")
	}
}
