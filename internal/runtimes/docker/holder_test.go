package docker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
)

func TestTheHoldersProgramSleepsOnEachArchitecture(t *testing.T) {
	for arch, run := range map[string][2]string{"amd64": {"qemu-x86_64", "pause("}, "arm64": {"qemu-aarch64", "ppoll("}, "arm": {"qemu-arm", "pause("}} {
		need.Programs(t, run[0])
		program := filepath.Join(t.TempDir(), arch)
		if err := os.WriteFile(program, sleeper(arch), 0o700); err != nil {
			t.Fatal(err)
		}
		p := testhost.Start(t, exec.Command(run[0], "-strace", program))
		await.True(t, "it sleeps on "+arch, func() (bool, string) {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.Cmd.Process.Pid))
			return strings.Count(p.Output(), run[1]) == 1 && strings.Contains(string(stat), ") S "), p.Output()
		})
	}
}

// loopNetwork gives a namespace its task's address on the loopback, which shows who is in which.
type loopNetwork struct {
	dir      string
	attached map[string]bool
	refusal  error
}

func (n *loopNetwork) Files(_ runtimes.Task, hostname string) (map[string]string, error) {
	path := filepath.Join(n.dir, "hosts")
	return map[string]string{"/etc/hosts": path}, os.WriteFile(path, []byte("hosts of "+hostname+"\n"), 0o644)
}

func (n *loopNetwork) Attach(ctx context.Context, task runtimes.Task, namespace string) error {
	if n.refusal != nil {
		return n.refusal
	}
	n.attached[task.ID] = true
	return exec.CommandContext(ctx, "nsenter", "--net="+namespace, "ip", "addr", "replace", task.Address.String(), "dev", "lo").Run()
}

func (n *loopNetwork) Detach(task string) error {
	delete(n.attached, task)
	return nil
}

func (n *loopNetwork) Traffic(task string) (in, out int64, ok bool) { return 3, 4, n.attached[task] }

func TestHolders(t *testing.T) {
	host := testhost.NewHost(t)
	r, network := open(t, host.Socket, owner), &loopNetwork{dir: t.TempDir(), attached: map[string]bool{}}
	r.UseNetwork(network)
	const show, linked = `echo $(hostname) $HOSTNAME $(cat /etc/hosts) $(ip -o addr | grep -o '10.88[0-9.]*')`, "named named hosts of named 10.88.0.1"
	task := scripted("exec httpd -f -p 80", schemas.Setup{})
	task.Address, task.Template.Hostname = netip.MustParseAddr("10.88.0.1"), "named"
	task.Template.Init = []schemas.TaskContainer{{Name: "first", Image: testhost.Busybox, Command: []string{"sh", "-c", show}}}
	task.Template.Sidecars = []schemas.TaskContainer{{Name: "side", Image: testhost.Busybox, Command: []string{"sleep", "600"}}}
	holder, main, side := holderName(task.ID), containerName(task.ID, ""), containerName(task.ID, "side")
	try := func(part string) (string, error) {
		task.Part = part
		return r.Start(t.Context(), task)
	}
	start := func(parts ...string) {
		t.Helper()
		for _, part := range parts {
			if _, err := try(part); err != nil {
				t.Fatal(err)
			}
			if part != "first" {
				if got := host.Docker("exec", containerName(task.ID, part), "sh", "-c", show); got != linked {
					t.Fatalf("the container %q sees %q", part, got)
				}
			}
		}
	}
	listed := func(what string, wanted func(runtimes.Container) bool) runtimes.Container {
		t.Helper()
		return await.True(t, what, func() (bool, []runtimes.Container) {
			list, _ := r.List(t.Context())
			return len(list) == 1 && wanted(list[0]), list
		})[0]
	}
	pidOf := func(name string) string { return host.Docker("inspect", "--format", "{{.State.Pid}}", name) }

	network.refusal = errors.New("no rules")
	if _, err := try("first"); !errors.Is(err, network.refusal) || len(host.Containers(LabelTask)) > 0 {
		t.Fatalf("without its link, Start() = %v, and these run: %q", err, host.Containers(LabelTask))
	}
	network.refusal = nil
	start("first")
	if _, got := host.Docker("wait", containerName(task.ID, "first")), host.Docker("logs", containerName(task.ID, "first")); got != linked {
		t.Errorf("the init container saw %q", got)
	}
	start("", "side")
	c := listed("it runs", func(c runtimes.Container) bool { return c.Phase == runtimes.Running && c.Held && !c.Unlinked })
	if images, err := r.Images(t.Context()); err != nil || len(images) != 1 || len(host.Containers(LabelNode)) != 2 || len(host.Containers(LabelFleet)) != 3 {
		t.Errorf("the holder shows among %+v or the node's containers; %v", images, err)
	}
	await.NoError(t, "its port is reached", func() error {
		conn, err := r.DialAddress(t.Context(), c.ID, 80)
		if err == nil {
			err = conn.Close()
		}
		return err
	})

	if usage, err := r.Usage(t.Context(), c.ID); err != nil || usage.CPU <= 0 || usage.MemoryBytes <= 0 || usage.InBytes != 3 || usage.Started.IsZero() {
		t.Errorf("Usage() = %+v, %v", usage, err)
	}

	before := pidOf(side)
	host.Docker("kill", main)
	listed("it has exited", func(c runtimes.Container) bool { return c.Phase == runtimes.Exited })
	if usage, err := r.Usage(t.Context(), c.ID); !errors.Is(err, runtimes.ErrNotRunning) || usage.OutBytes != 4 || usage.Link == "" {
		t.Errorf("Usage() = %+v, %v", usage, err)
	}
	if start("", "side"); pidOf(side) != before {
		t.Error("the sidecar restarted with the main container")
	}

	for _, loss := range [][]string{{"kill", holder}, {"restart", holder}, {"rm", "-f", holder}} {
		if host.Docker(loss...); loss[0] != "restart" {
			listed("its loss shows", func(c runtimes.Container) bool { return c.Unlinked })
		}
		if loss[0] == "rm" {
			host.Docker("rmi", holderImage)
		}
		if _, err := r.Stop(t.Context(), c.ID, 0); err != nil {
			t.Fatal(err)
		}
		start("", "side")
		listed("it is the same container", func(now runtimes.Container) bool { return now.ID == c.ID && !now.Unlinked })
	}

	host.Docker("rm", "-f", main, side, containerName(task.ID, "first"))
	left := listed("the holder is what is left", func(c runtimes.Container) bool { return c.Phase == runtimes.Removing && c.Task == task.ID })
	if _, err := r.Remove(t.Context(), left.ID, 0); err != nil || len(network.attached) > 0 || host.Docker("ps", "-aq") != "" {
		t.Fatalf("Remove() = %v, and left %v and\n%s", err, network.attached, host.Docker("ps", "-a"))
	}

	task.Template.Init, task.Template.Sidecars, task.Template.Job = nil, nil, true
	start("")
	c = listed("the job runs", func(c runtimes.Container) bool { return c.Held })
	_, err := r.Stop(t.Context(), c.ID, 0)
	if err := errors.Join(err, r.Release(t.Context(), task.ID), r.Logs(t.Context(), c.ID, -1, false, io.Discard)); err != nil || len(network.attached) > 0 {
		t.Errorf("releasing a job: %v; attached are %v", err, network.attached)
	}
	if id, err := try(""); id != c.ID || err != nil || !slices.Equal(strings.Fields(host.Docker("ps", "-aq", "--no-trunc")), []string{c.ID}) {
		t.Errorf("for a job that has ended, Start() = %q, %v, and there are\n%s", id, err, host.Docker("ps", "-a"))
	}

	if err := r.CheckHolders(t.Context(), t.TempDir()); !errors.Is(err, runtimes.ErrApart) || !strings.Contains(err.Error(), "another network namespace") {
		t.Errorf("from outside the engine's namespace, CheckHolders() = %v", err)
	}
	if err := r.CheckHolders(t.Context(), "/absent"); !errors.Is(err, runtimes.ErrApart) || !strings.Contains(err.Error(), "does not see the folder") {
		t.Errorf("with a folder that the engine lacks, CheckHolders() = %v", err)
	}
	if removed, err := r.RemoveHolderImage(t.Context()); !removed || err != nil || len(strings.Fields(host.Docker("images", "-aq"))) != 1 {
		t.Errorf("RemoveHolderImage() = %t, %v, and left\n%s", removed, err, host.Docker("images", "-a"))
	}
}
