// Package need lets a test say what it requires of the machine. What is missing
// skips the test, unless the CI variable is set: there it fails, so that a green
// run means that everything ran.
package need

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// Programs ends the test unless all of the programs are on PATH.
func Programs(t testing.TB, programs ...string) {
	t.Helper()
	var missing []string
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, program)
		}
	}
	if len(missing) > 0 {
		Missing(t, strings.Join(missing, ", ")+" on PATH")
	}
}

// Root ends the test unless it runs as root.
func Root(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "root")
	}
}

// Missing ends the test for want of what, which completes "this test needs".
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("%s needs %s, and nothing is skipped while CI is set", t.Name(), what)
		return
	}
	t.Skipf("SKIPPED: %s needs %s", t.Name(), what)
}
