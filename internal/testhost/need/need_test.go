package need_test

import (
	"fmt"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost/need"
)

// verdict records how a test would have ended.
type verdict struct {
	testing.TB
	text string
}

func (v *verdict) Name() string { return "TestIt" }

func (v *verdict) Fatalf(format string, args ...any) {
	v.text = "fail: " + fmt.Sprintf(format, args...)
}

func (v *verdict) Skipf(format string, args ...any) { v.text = "skip: " + fmt.Sprintf(format, args...) }

func TestMissingProgramSkipsOnALaptopAndFailsInCI(t *testing.T) {
	for _, c := range []struct{ ci, program, want string }{
		{"", "sh", ""},
		{"true", "sh", ""},
		{"", "no-such-tool", "skip: SKIPPED: TestIt needs no-such-tool on PATH"},
		{"true", "no-such-tool", "fail: TestIt needs no-such-tool on PATH, and nothing is skipped while CI is set"},
	} {
		t.Setenv("CI", c.ci)
		got := &verdict{TB: t}
		need.Programs(got, "sh", c.program)
		if got.text != c.want {
			t.Errorf("CI=%q, %s: got %q, want %q", c.ci, c.program, got.text, c.want)
		}
	}
}
