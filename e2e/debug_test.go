package e2e

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// counting prints its task's name and a number that goes on over restarts. It serves on its own loopback only.
func counting(version string) string {
	return `sidecars: [{name: helper, image: ` + testhost.Busybox + `, command: [sh, -c, "trap exit TERM; echo helping | tee /role; sleep 9999 & wait"]}],
  image: ` + testhost.Busybox + `, env: {VERSION: ` + version + `}, ports: [{name: http, containerPort: 80}], command: [sh, -c, "trap exit TERM;
  echo $VERSION >/tmp/index.html; httpd -p 127.0.0.1:80 -h /tmp;
  while :; do echo >>/tmp/count; echo $SKERRY_TASK $(wc -l </tmp/count); rm /tmp/crash 2>/dev/null && exit 1; sleep 0.05; done"]`
}

func awaitOutput(t *testing.T, output func() string, pattern string) []string {
	t.Helper()
	shown := await.True(t, "the output has "+pattern, func() (bool, string) {
		shown := output()
		return regexp.MustCompile(pattern).MatchString(shown), shown
	})
	return regexp.MustCompile(pattern).FindStringSubmatch(shown)
}

func TestATaskIsDebuggedOnANodeThatTakesNoConnections(t *testing.T) {
	f, host := startCentre(t, "--postgres", "off"), testhost.NewHost(t)
	for _, chain := range []string{"INPUT", "DOCKER-USER"} {
		testhost.Run(t, host.Command("iptables", "-I", chain, "-i", "eth0", "-p", "tcp", "--syn", "-j", "REJECT"))
	}
	f.join(host, "a", host.Socket)
	first := f.deploy("web", counting("one"))[0]
	logs, forward := testhost.Start(t, f.command("logs", "-f", "web", "-o", "json")), testhost.Start(t, f.command("port-forward", "web", "http"))
	address := awaitOutput(t, forward.Output, `Forwarding from (127.0.0.1:\d+) `)[1]

	t.Run("exec", func(t *testing.T) {
		cmd := f.command("exec", "-i", "web", "--", "sh", "-c", "wc -c; echo $VERSION; exit 3")
		cmd.Stdin = io.LimitReader(rand.Reader, 3_000_000)
		if output, _ := cmd.Output(); string(output) != "3000000\none\n" || cmd.ProcessState.ExitCode() != 3 {
			t.Errorf("it printed %q, and ended with %v", output, cmd.ProcessState)
		}
		abandonCommand(t, f, host, first)
		if role, output := f.skerry("exec", "-c", "helper", "web", "--", "cat", "/role"), f.skerry("logs", "-c", "helper", "web"); role != "helping" || output != role {
			t.Errorf("the sidecar has %q, and printed %q", role, output)
		}
	})
	t.Run("terminal", func(t *testing.T) { useTerminal(t, f.command("exec", "-it", "web", "--", "sh")) })
	t.Run("port-forward", func(t *testing.T) {
		stalled, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = stalled.Close() }()
		var getting sync.WaitGroup
		for range 8 {
			getting.Go(func() {
				if page, err := get("http://" + address); page != "one" {
					t.Errorf("the page is %q, %v", page, err)
				}
			})
		}
		getting.Wait()
		f.awaitEvent(schemas.EventTaskForwarded, func(e schemas.EventData) bool { return e.Task == first.ID })
	})
	t.Run("top", func(t *testing.T) {
		var tasks, nodes []schemas.Measured
		err := errors.Join(json.Unmarshal([]byte(f.skerry("top", "web", "-o", "json")), &tasks), json.Unmarshal([]byte(f.skerry("top", "nodes", "-o", "json")), &nodes))
		for _, rows := range [][]schemas.Measured{tasks, nodes} {
			if err != nil || len(rows) != 1 || rows[0].Usage == nil || rows[0].Usage.CPUMillis == 0 || rows[0].Usage.MemoryBytes == 0 {
				t.Errorf("the use is %+v, %v", rows, err)
			}
		}
	})

	t.Run("job", func(t *testing.T) {
		f.apply("once", "job: {}, image: "+testhost.Busybox+", command: [echo, done]")
		if followed, kept := f.skerry("logs", "-f", "once"), f.skerry("logs", "once"); followed != "done" || kept != "done" {
			t.Errorf("the job printed %q, and then had %q", followed, kept)
		}
	})

	host.Docker("exec", first.RuntimeID, "touch", "/tmp/crash")
	f.awaitTasks("web", 1, func(task schemas.Task) bool { return task.Restarts == 1 })
	afterRestart := host.Docker("logs", "--tail", "1", first.RuntimeID)
	second := f.deploy("web", counting("two"))[0]
	await.True(t, "the port leads to the new task", func() (bool, string) {
		page, err := get("http://" + address)
		return page == "two", fmt.Sprint(page, err)
	})
	awaitOutput(t, logs.Output, second.ID+` 3"`)
	f.skerry("delete", "app", "web")
	awaitOutput(t, forward.Output, "not found")
	logs.Stop()
	counts, lines := map[string]int{}, []string{}
	for text := range strings.Lines(logs.Output()) {
		var line struct{ Task, Line string }
		err := json.Unmarshal([]byte(text), &line)
		if counts[line.Task]++; err != nil || line.Line != fmt.Sprint(line.Task, " ", counts[line.Task]) {
			t.Fatalf("line %d of its task is %s", counts[line.Task], text)
		}
		lines = append(lines, line.Line)
	}
	if !slices.Contains(lines, afterRestart) {
		t.Errorf("the output lacks %q, from after the restart", afterRestart)
	}
}

func abandonCommand(t *testing.T, f *fleet, host *testhost.Host, task schemas.Task) {
	sleeper := testhost.Start(t, f.command("exec", task.ID, "--", "sh", "-c", "sleep 777 & echo asleep; wait"))
	awaitOutput(t, sleeper.Output, "asleep")
	sleeper.Kill()
	await.True(t, "the command has gone with its client", func() (bool, string) {
		processes := host.Docker("exec", task.RuntimeID, "ps")
		return !strings.Contains(processes, "sleep 777"), processes
	})
}

func TestAnAgentThatIsNotRootReachesPortsAndEndsCommands(t *testing.T) {
	f, host := startCentre(t, "--postgres", "off"), testhost.NewHost(t)
	home, as := unprivileged(t, host)
	testhost.Start(t, as("skerry-agent", "--join", f.skerry("token", "create", "--role", "node", "--site", "a"),
		"--host", "a", "--data-dir", home+"/data", "--runtime", "docker", "--network", "shared"))
	task := f.deploy("web", "image: "+testhost.Busybox+`, command: [sh, -c, "trap exit TERM; echo hello >/tmp/index.html; httpd -f -p 81 -h /tmp & wait"]`)[0]
	address := awaitOutput(t, testhost.Start(t, f.command("port-forward", "web", ":81")).Output, `Forwarding from (\S+)`)[1]
	if page, err := get("http://" + address); page != "hello" {
		t.Errorf("the page is %q, %v", page, err)
	}
	abandonCommand(t, f, host, task)
}

func useTerminal(t *testing.T, cmd *exec.Cmd) {
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 30, Cols: 100})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = terminal.Close() }()
	var screen testhost.Process
	go func() { _, _ = io.Copy(&screen, terminal) }()
	keys := func(text, pattern string) {
		t.Helper()
		_, _ = io.WriteString(terminal, text)
		awaitOutput(t, screen.Output, pattern)
	}
	keys("", `/ # `)
	keys("tty; while :; do stty size; sleep 0.1; done\r", `(?s)/dev/pts/\d.*30 100\r\n`)
	if err := pty.Setsize(terminal, &pty.Winsize{Rows: 41, Cols: 123}); err != nil {
		t.Fatal(err)
	}
	keys("", `41 123\r\n`)
	keys("\x03", `(?s)41 123.*/ # `)
	keys("exit 7\r", "exit 7")
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 7 {
		t.Errorf("it ended with %v after:\n%s", err, screen.Output())
	}
}
