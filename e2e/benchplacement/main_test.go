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
	if os.Getenv(nodesVariable) != "" {
		main()
		return
	}
	m.Run()
}

// It checks that every task of a small fleet is placed, commanded and reported, and asserts no time.
func TestTheBenchmarkRuns(t *testing.T) {
	skerry := filepath.Join(t.TempDir(), "skerry")
	if output, err := exec.Command("go", "build", "-o", skerry, "github.com/skerry-edge/skerry/cmd/skerry").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	var table strings.Builder
	args := []string{"-skerry", skerry, "-peer=false", "-postgres=off", "-nodes=150", "-share=0.02", "-rounds=1", "-samples=3", "-rows=apps|apart|latency"}
	if err := run(t.Context(), args, &table); err != nil {
		t.Fatal(err)
	}
	if figures := regexp.MustCompile(`\| [1-9][0-9.]* (a second|ms) \|`).FindAllString(table.String(), -1); len(figures) < 3 {
		t.Errorf("the table is\n%s", &table)
	}
}
