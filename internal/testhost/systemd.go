package testhost

import (
	"crypto/rand"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
)

//go:embed boot.sh
var bootScript string

// System is a machine that systemd has booted. Its root is a copy of this one's, on which nothing that it writes lasts.
// Its units are only those that it installs, a journal, and a docker.service that it has to start.
type System struct {
	*Host
	// Root is where the test sees its files.
	Root string
	pid  string
}

// Boot starts one that lasts as long as the test. It does not see the folder hidden.
func Boot(t testing.TB, hidden string) *System {
	t.Helper()
	s := &System{Host: NewMachine(t)}
	need.Programs(t, "systemctl", "pivot_root")
	cgroup := "skerry-test-" + rand.Text()
	t.Cleanup(func() {
		await.NoError(t, "its cgroups are gone", func() error {
			return exec.Command("find", "/sys/fs/cgroup", "-depth", "-type", "d", "-path", "*/"+cgroup+"*", "-exec", "rmdir", "{}", "+").Run()
		})
	})
	boot := Start(t, s.Command("unshare", "--mount", "--uts", "--ipc", "--pid", "--fork", "--kill-child", "sh", "-c", bootScript, "boot", t.TempDir(), s.Name, cgroup, hidden))
	t.Cleanup(func() {
		if t.Failed() {
			journal, _ := s.Shell("journalctl --no-pager -o cat -n 60").CombinedOutput()
			t.Logf("the journal of %s:\n%s", s.Name, journal)
		}
		boot.Kill()
	})
	await.True(t, "systemd has booted", func() (bool, string) {
		child, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", boot.Cmd.Process.Pid)) // it is not there at first
		s.pid = strings.TrimSpace(string(child))
		// Until then, its root may still be this machine's.
		if name, _ := os.ReadFile("/proc/" + s.pid + "/comm"); string(name) != "systemd\n" {
			return false, boot.Output()
		}
		return s.Shell("systemctl is-active multi-user.target").Run() == nil, boot.Output()
	})
	s.Root = "/proc/" + s.pid + "/root"
	return s
}

// Shell is a script to run in root's home there, which stops at the first command that fails.
func (s *System) Shell(script string) *exec.Cmd {
	cmd := exec.Command("nsenter", "--target", s.pid, "--mount", "--uts", "--ipc", "--net", "--pid", "bash", "-ec", "cd\n"+script)
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "HOME=/root", "DEBIAN_FRONTEND=noninteractive"}
	return cmd
}
