package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
)

func TestDevAppliesAFolderWheneverItIsSavedAndKeepsTheLastGoodPolicy(t *testing.T) {
	folder := t.TempDir()
	save := func(name, text string) {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	save("p.rego", "package skerry.placement")
	dev := testhost.Start(t, exec.Command("skerry", "dev", "--runtime=sim", "--nodes=0", "--postgres=off", "--listen=127.0.0.1:0", "--data-dir", t.TempDir(), "--policy", folder))
	says := func(text string) {
		await.True(t, "dev says "+text, func() (bool, string) { return strings.Contains(dev.Output(), text), dev.Output() })
	}
	says("is in force: the built-in rules and 1 file")
	save("q.rego", "package skerry.placement\ndeny contains 1 if input.node.sight")
	says("q.rego:2: undefined ref: input.node.sight")
	says("the last good one stays in force")
	save("q.rego", "package skerry.placement\ndeny contains 1 if input.node.site")
	says("is in force: the built-in rules and 2 files")
}
