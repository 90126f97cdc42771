package process

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/contract"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func open(t *testing.T, dir string) *Runtime {
	t.Helper()
	r, err := New(dir)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func kill(t *testing.T, _ runtimes.Runtime, c runtimes.Container) {
	t.Helper()
	pid, _ := strconv.Atoi(c.ID)
	if pid <= 1 || syscall.Kill(pid, syscall.SIGKILL) != nil {
		t.Fatalf("cannot kill process %q", c.ID)
	}
}

func TestContract(t *testing.T) {
	dir := t.TempDir()
	contract.Run(t, contract.Machine{
		Image: "ignored",
		Open: func(t *testing.T, owner runtimes.Owner) runtimes.Runtime {
			return open(t, filepath.Join(dir, owner.Fleet, owner.Node.String()))
		},
		Kill: kill,
		Vanish: func(t *testing.T, r runtimes.Runtime, c runtimes.Container) {
			if err := os.RemoveAll(string(r.(*Runtime).folder(c.Task))); err != nil {
				t.Fatal(err)
			}
			kill(t, r, c)
		},
		HoldPort: func(t *testing.T, _ runtimes.Runtime) (int, func()) {
			listener, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			return listener.Addr().(*net.TCPAddr).Port, func() { _ = listener.Close() }
		},
	})
}

// start runs a task until the test ends.
func start(t *testing.T, task runtimes.Task) (*Runtime, string) {
	t.Helper()
	r := open(t, filepath.Join(t.TempDir(), "a folder's $name"))
	task.ID = "web"
	id, err := r.Start(t.Context(), task)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = r.Remove(context.Background(), id, 0) })
	return r, id
}

func shell(script string) runtimes.Task {
	return runtimes.Task{Template: schemas.Template{Command: []string{"sh", "-c", script}}}
}

func output(t *testing.T, r *Runtime, id string, tail int, follow bool) string {
	t.Helper()
	var out bytes.Buffer
	if err := r.Logs(t.Context(), id, tail, follow, &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestAnAppWithoutACommandIsRefusedWithTheReason(t *testing.T) {
	for want, command := range map[string][]string{"give the app a command": nil, "not found": {"no-such-program"}} {
		_, err := open(t, t.TempDir()).Start(t.Context(), runtimes.Task{ID: "web", Template: schemas.Template{Command: command}})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("command %q: got %v, want %q", command, err, want)
		}
	}
}

func TestWordsStayWords(t *testing.T) {
	r, id := start(t, runtimes.Task{
		Template: schemas.Template{Command: []string{"printf", "[%s]"}, Args: []string{"a b", "$HOME; `id` 'x\"", "", "*", "$(MODE)"}},
		Env:      []string{"MODE=edge"},
	})
	if got, want := output(t, r, id, -1, true), "[a b][$HOME; `id` 'x\"][][*][edge]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestATaskGetsItsVariablesAndNotTheAgentsToken(t *testing.T) {
	t.Setenv("SKERRY_JOIN", "secret")
	r, id := start(t, runtimes.Task{
		Template:  schemas.Template{Command: []string{"env"}, Ports: []schemas.Port{{Name: "rtp", ContainerPort: 80, Protocol: schemas.UDP}}},
		HostPorts: []int{19999}, Env: []string{"node.name=a b"},
	})
	got := output(t, r, id, -1, true)
	if !strings.Contains(got, "PORT_RTP=19999\n") || !strings.Contains(got, "node.name=a b\n") || strings.Contains(got, "secret") {
		t.Errorf("the variables are:\n%s", got)
	}
}

func TestATaskThatIgnoresTheSignalIsKilledWithItsChildren(t *testing.T) {
	r, id := start(t, shell(`trap '' TERM; sleep 600 & echo started; wait`))
	await.True(t, "it has started", func() (bool, string) { return output(t, r, id, -1, false) != "", "no output" })
	lock, err := os.Open(r.folder("web").path(lockFile))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = lock.Close() }()
	if code, err := r.Remove(t.Context(), id, 0); err != nil || *code != killedCode {
		t.Fatalf("Remove() = %v, %v", code, err)
	}
	await.NoError(t, "no process holds the lock", func() error { return syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) })
}

func TestAProcessIDFromBeforeARebootIsNotTrusted(t *testing.T) {
	r := open(t, t.TempDir())
	f := r.folder("web")
	lock, err := f.prepare()
	if err != nil {
		t.Fatal(err)
	}
	_ = lock.Close()
	if err := os.WriteFile(f.path(pidFile), fmt.Appendf(nil, "1 %d %d\n", os.Getpid(), max(syscall.Getpgrp(), 2)), 0o600); err != nil {
		t.Fatal(err)
	}
	if list, err := r.List(t.Context()); err != nil || len(list) != 1 || list[0].Phase != runtimes.Exited {
		t.Fatalf("List() = %+v, %v; want one that has exited", list, err)
	}
}

func TestOutputIsRotatedAndStillRead(t *testing.T) {
	r, id := start(t, shell("exec sleep 600"))
	f := r.folder("web")
	for round := range runtimes.LogFiles + 1 {
		text := fmt.Sprintf("%s\nround %d\n", strings.Repeat("x", runtimes.LogFileBytes), round)
		if err := os.WriteFile(f.path(outputFile), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		f.rotate()
	}
	if got := output(t, r, id, 1, false); got != "round 3\n" {
		t.Errorf("the last line is %.40q", got)
	}
	if got := output(t, r, id, -1, false); len(got) != 2*runtimes.LogFileBytes || !strings.Contains(got, "round 2\n") {
		t.Errorf("%d bytes are kept", len(got))
	}
}

func TestASecretIsNeverPutOnTheCommandLineForItsName(t *testing.T) {
	secret, task := schemas.SecretValue{Secret: "db", Key: "password"}, shell("true")
	task.ID, task.Template.Setup = "web", &schemas.Setup{SecretEnv: map[string]schemas.SecretValue{"db.password": secret}}
	task.Supply = func(context.Context) (runtimes.Supplies, error) {
		return runtimes.Supplies{Secrets: runtimes.Secrets{secret: []byte("hunter2")}}, nil
	}
	if _, err := open(t, t.TempDir()).Start(t.Context(), task); err == nil || !strings.Contains(err.Error(), `secret variable "db.password"`) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("Start() = %v", err)
	}
}
