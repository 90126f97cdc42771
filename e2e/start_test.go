package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
)

func TestDevSurvivesKill9WithItsTasksAndEveryAcknowledgedApply(t *testing.T) {
	t.Parallel()
	f := startProgram(t, "127.0.0.1", append([]string{"dev", "--runtime", "process", "--nodes", "2"}, brisk...)...)
	clean := sync.OnceFunc(func() {
		f.server.Stop()
		f.skerry("dev", "clean", "--data-dir", f.dir)
	})
	defer clean()
	before := f.deploy("hello", "image: unused, command: [hello], replicas: 2, ports: [{name: http}]")

	var acknowledged []string
	halfway, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		for i := 0; ; i++ {
			m := schemas.Manifest{APIVersion: schemas.APIVersion, Kind: schemas.KindApp, Spec: json.RawMessage(`{"image": "x", "replicas": 0}`)}
			m.Metadata.Name = fmt.Sprintf("app-%d", i)
			if _, err := f.api.Apply(t.Context(), []schemas.Manifest{m}); err != nil {
				return
			}
			if acknowledged = append(acknowledged, m.Metadata.Name); i == 50 {
				close(halfway)
			}
		}
	}()
	select {
	case <-halfway:
	case <-done:
		t.Fatal("an apply failed")
	}
	f.server.Kill()
	<-done
	awaitPages(t, before)

	f.start()
	for _, name := range acknowledged {
		if _, err := f.api.App(t.Context(), "default", name); err != nil {
			t.Error(err)
		}
	}
	if after := f.awaitTasks("hello", 2, nil); !sameSet(runtimeIDs(before), runtimeIDs(after)) {
		t.Errorf("the tasks were %+v, and are %+v", before, after)
	}
	// An adopted process is watched like any other.
	pid, _ := strconv.Atoi(before[0].RuntimeID)
	if pid <= 1 || syscall.Kill(pid, syscall.SIGKILL) != nil {
		t.Fatalf("cannot kill %+v", before[0])
	}
	after := f.awaitTasks("hello", 2, func(task schemas.Task) bool { return task.RuntimeID != before[0].RuntimeID })
	awaitPages(t, after)

	clean()
	if page, err := get("http://" + after[0].Endpoints["http"]); err == nil {
		t.Errorf("after dev clean a task answers %q", page)
	}
}

func runDemo(t *testing.T, cmd *exec.Cmd, wanted ...string) {
	t.Helper()
	temporary := t.TempDir()
	cmd.Dir, cmd.Env = root, append(cmd.Env, "TMPDIR="+temporary)
	output := testhost.Run(t, cmd)
	for _, text := range append(wanted, "Hello from site-2/node-4", "node.lost", "(node-lost)", "Removed ") {
		if !strings.Contains(output, text) {
			t.Errorf("%q is not in:\n%s", text, output)
		}
	}
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("it left %v behind", left)
	}
}

func TestTheDemoNeedsNoDocker(t *testing.T) {
	t.Parallel()
	cmd := exec.Command(filepath.Join(bin, "demo"))
	cmd.Env = append(os.Environ(), "DOCKER_HOST=unix://"+t.TempDir()+"/none")
	runDemo(t, cmd, "plain processes")
}

func TestTheDemoUsesDockerAndARegistry(t *testing.T) {
	t.Parallel()
	mirror := testhost.NewRegistry(t)
	host := testhost.NewHost(t, "--registry-mirror", "http://"+mirror)
	host.Publish(mirror+"/library/nginx:1.27-alpine", map[string][]byte{"index.html": []byte("a stand-in for nginx")}, `CMD ["httpd", "-f"]`)
	runDemo(t, host.Command(filepath.Join(bin, "demo")), "Docker containers", "History is in SQL", "a stand-in for nginx")
	if left := host.Docker("ps", "-aq"); left != "" {
		t.Errorf("it left the containers %s behind", left)
	}
}

func TestComposeBringsUpACentreThatDeploys(t *testing.T) {
	t.Parallel()
	host := testhost.NewHost(t)
	program := []string{"docker-compose"}
	if !hasProgram(program[0]) {
		if program = []string{"docker", "compose"}; host.Command("docker", "compose", "version").Run() != nil {
			need.Missing(t, "Docker Compose")
		}
	}
	compose := func(args ...string) *exec.Cmd {
		cmd := host.Command(program[0], slices.Concat(program[1:], []string{"-f", filepath.Join(root, "docker-compose.yml")}, args)...)
		cmd.Env = append(cmd.Env, "DOCKER_SOCKET="+strings.TrimPrefix(host.Socket, "unix://"))
		return cmd
	}
	importStandIns(t, host)
	testhost.Run(t, host.Command("make", "-C", root, "image"))
	// The manifest of skerry cluster add runs it so.
	agent, _ := host.Command("docker", "run", "--rm", "--user", "65532", "--read-only", "--cap-drop", "ALL", "skerry:local", "skerry", "cluster-agent").CombinedOutput()
	if !strings.Contains(string(agent), "--join is missing") {
		t.Errorf("the cluster's agent says %q", agent)
	}
	authorities := testhost.Run(t, host.Command("sh", "-c", `id=$(docker create skerry:local); docker cp "$id:/etc/ssl/certs/ca-certificates.crt" - | tar -xO`))
	if n := strings.Count(authorities, "BEGIN CERTIFICATE"); n < 50 {
		t.Errorf("the image has %d certificate authorities", n)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(testhost.Run(t, compose("logs", "--tail", "30")))
		}
	})
	testhost.Run(t, compose("up", "-d"))

	apply := compose("exec", "-T", "api", "skerry", "apply", "-f", "-", "--wait")
	apply.Stdin = strings.NewReader(manifest("web", "image: "+testhost.Busybox+", "+serving))
	testhost.Run(t, apply)
	endpoint := await.True(t, "SQL has the task", func() (bool, string) {
		output, _ := compose("exec", "-T", "api", "skerry", "sql", "SELECT endpoints->>'http' AS http FROM report.tasks WHERE ready").CombinedOutput()
		var rows []struct{ HTTP string }
		if json.Unmarshal(output, &rows) != nil || len(rows) != 1 {
			return false, string(output)
		}
		return true, rows[0].HTTP
	})
	if page := testhost.Run(t, host.Command("busybox", "wget", "-qO-", "http://"+endpoint)); page != "compose" {
		t.Errorf("the page is %q", page)
	}
	if logs := testhost.Run(t, compose("exec", "-T", "api", "skerry", "logs", "web")); logs != "serving" {
		t.Errorf("the logs are %q", logs)
	}
}
