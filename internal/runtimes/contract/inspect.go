package contract

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// Inspect is the suite for a runtime's Inspector. Unless m has Started, its tasks must really run, with busybox at hand.
// freePort gives a host port.
func Inspect(t *testing.T, m Machine, freePort func() int) {
	t.Helper()
	tests := map[string]func(*suite){
		"only the owner's running containers are reached": (*suite).reach,
		"output is followed over a restart, once":         (*suite).follow,
	}
	if m.Started == nil {
		tests["a command has the task's setting, three streams and a code"] = (*suite).exec
		tests["a terminal has a size, which can change"] = (*suite).terminal
		tests["a command ends with its context"] = (*suite).abort
		tests["a port is reached by the container's number"] = func(s *suite) { s.dial(freePort()) }
		tests["work shows in the usage"] = (*suite).usage
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			s := &suite{Machine: m, t: t, owner: runtimes.Owner{Fleet: rand.Text(), Node: schemas.NodeID{Site: "harbour", Host: "a"}}}
			s.runtime = s.open(s.owner)
			test(s)
		})
	}
}

func shell(script string) []string { return []string{"sh", "-c", script} }

func (s *suite) reach() {
	c := s.start(s.task())
	refused := func(r runtimes.Runtime, want error) {
		s.t.Helper()
		_, execErr := r.Exec(s.t.Context(), c.ID, runtimes.Exec{Command: []string{"true"}})
		_, dialErr := r.Dial(s.t.Context(), c.ID, 80)
		_, usageErr := r.Usage(s.t.Context(), c.ID)
		if !errors.Is(execErr, want) || !errors.Is(dialErr, want) || !errors.Is(usageErr, want) {
			s.t.Errorf("Exec, Dial and Usage gave %v, %v and %v; want %v", execErr, dialErr, usageErr, want)
		}
	}
	if code, err := s.runtime.Exec(s.t.Context(), c.ID, runtimes.Exec{Command: []string{"true"}}); code != 0 || err != nil {
		s.t.Errorf("Exec() = %d, %v", code, err)
	}
	if _, err := s.runtime.Exec(s.t.Context(), c.ID, runtimes.Exec{}); !errors.Is(err, runtimes.ErrNoCommand) {
		s.t.Errorf("Exec() of nothing = %v", err)
	}
	refused(s.open(runtimes.Owner{Fleet: s.owner.Fleet, Node: schemas.NodeID{Site: "hill", Host: "a"}}), runtimes.ErrNoContainer)
	s.comesToList(s.runtime, func() { s.Kill(s.t, s.runtime, c) }, runtimes.Container{ID: c.ID, Task: c.Task, Phase: runtimes.Exited, ExitCode: killedCode})
	refused(s.runtime, runtimes.ErrNotRunning)
	if err := s.runtime.RemoveImage(s.t.Context(), "local/absent:1"); err != nil {
		s.t.Errorf("RemoveImage() of an absent one = %v", err)
	}
}

func (s *suite) follow() {
	task := s.task()
	c := s.start(task)
	cursors := []runtimes.Cursor{{Tail: -1}, {Tail: 1}, {Tail: 0}}
	read := func(want ...string) {
		s.t.Helper()
		for i := range cursors {
			var got bytes.Buffer
			err := s.runtime.Follow(s.t.Context(), c.ID, &cursors[i], func(output []byte) error { _, err := got.Write(output); return err })
			if err != nil || got.String() != want[i] {
				s.t.Errorf("with tail %d, Follow() = %v, after %q; want %q", cursors[i].Tail, err, &got, want[i])
			}
		}
	}
	kill := func() {
		s.comesToList(s.runtime, func() { s.Kill(s.t, s.runtime, c) }, runtimes.Container{ID: c.ID, Task: c.Task, Phase: runtimes.Exited, ExitCode: killedCode})
	}
	kill()
	read(Output, "three\n", "")
	read("", "", "")
	c = s.start(task)
	await.True(s.t, "it has printed again", func() (bool, string) {
		output := s.output(c.ID, -1)
		return output == Output+Output, output
	})
	kill()
	read(Output, Output, Output)
}

func (s *suite) exec() {
	task := s.task()
	task.Env, task.Template.Args = []string{"GREETING=hé $HOME"}, []string{"echo here >mark; " + Script}
	c := s.start(task)
	var stdout, stderr bytes.Buffer
	input := strings.Repeat("\x00\xff\r\n", 100_000)
	code, err := s.runtime.Exec(s.t.Context(), c.ID, runtimes.Exec{
		Command: shell(`cat; cat mark; echo "$GREETING" >&2; exit 7`), Stdin: strings.NewReader(input), Stdout: &stdout, Stderr: &stderr,
	})
	if code != 7 || err != nil || stdout.String() != input+"here\n" || stderr.String() != "hé $HOME\n" {
		s.t.Errorf("Exec() = %d, %v, with %d bytes of output and the errors %q", code, err, stdout.Len(), &stderr)
	}
	if code, err := s.runtime.Exec(s.t.Context(), c.ID, runtimes.Exec{Command: shell("exit 3"), Stdin: strings.NewReader(input)}); code != 3 || err != nil {
		s.t.Errorf("Exec() with input left unread = %d, %v", code, err)
	}
	if code, err := s.runtime.Exec(s.t.Context(), c.ID, runtimes.Exec{Command: []string{"no-such-program"}}); code == 0 && err == nil {
		s.t.Error("a program that is not there succeeded")
	}
}

// begin runs a command, and returns a wait for text in its output, and one for its end.
func (s *suite) begin(ctx context.Context, id string, e runtimes.Exec) (shows func(text string) string, ends func() (int, error)) {
	output, w := io.Pipe()
	e.Stdout = w
	var code int
	var err error
	go func() {
		code, err = s.runtime.Exec(ctx, id, e)
		_ = w.Close()
	}()
	shows = func(text string) string {
		s.t.Helper()
		var seen bytes.Buffer
		for !strings.HasSuffix(seen.String(), text) {
			if _, readErr := io.CopyN(&seen, output, 1); readErr != nil {
				s.t.Fatalf("the command ended with %d, %v after %q; want %q", code, err, &seen, text)
			}
		}
		return seen.String()
	}
	return shows, func() (int, error) {
		_, _ = io.Copy(io.Discard, output)
		return code, err
	}
}

func (s *suite) terminal() {
	c := s.start(s.task())
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	keys, press := io.Pipe()
	defer func() { _ = press.Close() }()
	resizes := make(chan runtimes.TerminalSize)
	shows, ends := s.begin(ctx, c.ID, runtimes.Exec{
		Command: shell(`is() { until [ "$(stty size 2>&1)" = "$1" ]; do sleep 0.05; done; echo "$1" >&2; }
			is "24 91"; is "50 132"; trap 'exit 9' INT; echo "$TERM"; while :; do sleep 0.05; done`),
		Stdin: keys, TTY: true, Size: runtimes.TerminalSize{Columns: 91, Rows: 24}, Resizes: resizes,
	})
	shows("24 91\r\n")
	resizes <- runtimes.TerminalSize{Columns: 132, Rows: 50}
	shows("50 132\r\nxterm\r\n")
	_, _ = io.WriteString(press, "\x03")
	if code, err := ends(); code != 9 || err != nil {
		s.t.Errorf("after Ctrl-C, Exec() = %d, %v", code, err)
	}
}

func (s *suite) abort() {
	c := s.start(s.task())
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	shows, ends := s.begin(ctx, c.ID, runtimes.Exec{Command: shell(`sleep 600 & echo $!; wait`)})
	child := strings.TrimSpace(shows("\n"))
	cancel()
	if _, err := ends(); !errors.Is(err, context.Canceled) {
		s.t.Errorf("Exec() = %v", err)
	}
	_ = await.True(s.t, "the command's child has ended", func() (bool, error) {
		code, err := s.runtime.Exec(s.t.Context(), c.ID, runtimes.Exec{Command: shell("kill -0 " + child + " && ! grep -q zombie /proc/" + child + "/status")})
		return err == nil && code != 0, err
	})
}

func (s *suite) dial(hostPort int) {
	task := s.task()
	task.Template.Ports, task.HostPorts = []schemas.Port{{Name: "echo", ContainerPort: 7, Protocol: schemas.TCP}}, []int{hostPort}
	task.Template.Args = []string{"busybox nc -ll -p $PORT_ECHO -e wc -c & " + Script}
	c := s.start(task)
	await.True(s.t, "the answer comes after a half-close", func() (bool, string) {
		conn, err := s.runtime.Dial(s.t.Context(), c.ID, 7)
		if err != nil {
			return false, err.Error()
		}
		defer func() { _ = conn.Close() }()
		_, _ = io.WriteString(conn, "hello")
		_ = conn.(*net.TCPConn).CloseWrite()
		answer, _ := io.ReadAll(conn)
		return strings.TrimSpace(string(answer)) == "5", string(answer)
	})
	stranger, release := s.HoldPort(s.t, s.runtime)
	defer release()
	if _, err := s.runtime.Dial(s.t.Context(), c.ID, stranger); err == nil {
		s.t.Errorf("port %d of the node was reached", stranger)
	}
}

func (s *suite) usage() {
	task := s.task()
	task.Template.Args = []string{"while :; do :; done & " + Script}
	c := s.start(task)
	first, err := s.runtime.Usage(s.t.Context(), c.ID)
	if err != nil || first.MemoryBytes <= 0 || first.MemoryBytes > 100<<20 {
		s.t.Fatalf("Usage() = %+v, %v", first, err)
	}
	await.True(s.t, "it has used more CPU", func() (bool, runtimes.Usage) {
		next, _ := s.runtime.Usage(s.t.Context(), c.ID)
		return next.At.After(first.At) && next.CPU > first.CPU+20*time.Millisecond, next
	})
}
