// Package testhost gives tests separate Docker hosts on one machine, with no image registry in reach.
//
// The test binary moves into namespaces of its own, where it is the switch of a
// LAN. Each host is a further network namespace with its own engine. Nothing of
// the machine's network changes, and all that a test started ends with it.
package testhost

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost/need"
)

// Switch is the address at which hosts reach the test and what it runs.
const Switch = "10.77.0.254"

const isolatedVariable = "SKERRY_TEST_ISOLATED"

var programs = []string{"unshare", "nsenter", "ip", "iptables", "dockerd", "docker", "busybox"}

// The shell stays as process 1, to reap orphans. The bridge's address is fixed, or it would change as hosts come and go.
// A private /run keeps the engines and namespaces from the machine's own.
const setUp = `set -e
mount -t tmpfs tmpfs /run
ip link set lo up
ip link add lan address 02:00:00:00:00:01 type bridge
ip addr add ` + Switch + `/24 dev lan
ip link set lan up
"$@"
exit`

// Isolate starts the program again inside its namespaces, and exits with its
// code. It returns in there, and where that cannot be done; Need tells which.
func Isolate() {
	if os.Getenv(isolatedVariable) != "" || runtime.GOOS != "linux" || os.Geteuid() != 0 {
		return
	}
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			return
		}
	}
	namespaces := []string{"--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"}
	if exec.Command("unshare", append(namespaces, "true")...).Run() != nil {
		return
	}
	cmd := exec.Command("unshare", append(append(namespaces, "sh", "-c", setUp, "sh"), os.Args...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), isolatedVariable+"=1", "NO_PROXY=*", "no_proxy=*")
	tether(cmd)
	runtime.LockOSThread()
	if err := cmd.Run(); err != nil {
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			fmt.Fprintln(os.Stderr, err)
		}
		os.Exit(1)
	}
	os.Exit(0)
}

// Need ends the test unless Isolate has worked.
func Need(t testing.TB) {
	t.Helper()
	need.Root(t)
	need.Programs(t, programs...)
	if os.Getenv(isolatedVariable) == "" {
		need.Missing(t, "Linux, and the right to make namespaces")
	}
}

// Run runs a command, which must succeed, and returns its trimmed output.
func Run(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	var messages bytes.Buffer
	cmd.Stderr = &messages
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", strings.Join(cmd.Args, " "), err, out, &messages)
	}
	return strings.TrimSpace(string(out))
}
