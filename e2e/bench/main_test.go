package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	if os.Getenv(nodesVariable)+os.Getenv(agentsVariable) != "" {
		main()
		return
	}
	m.Run()
}

// It checks that every task of a small fleet is placed, commanded and reported, and asserts no time.
func TestTheBenchmarksRun(t *testing.T) {
	skerry := filepath.Join(t.TempDir(), "skerry")
	if output, err := exec.Command("go", "build", "-o", skerry, "github.com/skerry-edge/skerry/cmd/skerry").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	var table strings.Builder
	args := []string{"placement", "-skerry", skerry, "-peer=false", "-postgres=off", "-nodes=150", "-share=0.02", "-rounds=1", "-samples=3", "-rows=apps|apart|latency"}
	if err := run(t.Context(), args, &table); err != nil {
		t.Fatal(err)
	}
	if figures := regexp.MustCompile(`\| [1-9][0-9.]* (a second|ms) \|`).FindAllString(table.String(), -1); len(figures) < 3 {
		t.Errorf("the table is\n%s", &table)
	}
	table.Reset()
	if err := run(t.Context(), []string{"fleet", "-skerry", skerry, "-postgres=off", "-agents=20", "-idle=1s"}, &table); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(table.String(), "| Tasks moved by that restart | 0 |") {
		t.Errorf("the table is\n%s", &table)
	}
}
