package testhost

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost/await"
)

// Busybox is an image that every host has: a shell and its usual commands.
const Busybox = "local/busybox:1"

var hosts atomic.Int32

// Host is a machine on the LAN with a Docker engine, and no route beyond.
type Host struct {
	// Name is also that of its namespace, and of its port on the switch.
	Name, Address string
	// Socket is the engine's, as DOCKER_HOST takes it.
	Socket     string
	t          testing.TB
	config     string
	engine     *Process
	engineArgs []string
}

// NewMachine is a host without Docker.
func NewMachine(t testing.TB) *Host {
	t.Helper()
	Need(t)
	n := hosts.Add(1)
	h := &Host{t: t, Name: fmt.Sprintf("host-%d", n), Address: fmt.Sprintf("10.77.0.%d", n)}
	t.Cleanup(func() { _ = exec.Command("sh", "-c", `ip link del "$0"; ip netns del "$0"`, h.Name).Run() })
	Run(t, exec.Command("sh", "-ec", `ip netns add "$0"
		ip link add "$0" type veth peer name eth0 netns "$0"; ip link set "$0" master lan up
		ip -n "$0" addr add "$1/24" dev eth0; ip -n "$0" link set eth0 up; ip -n "$0" link set lo up`, h.Name, h.Address))
	return h
}

// NewHost starts a host that lasts as long as the test. flags are further ones for its engine.
func NewHost(t testing.TB, flags ...string) *Host {
	t.Helper()
	h := NewMachine(t)
	dir, err := os.MkdirTemp("", "host") // a socket's path must be short
	if err != nil {
		t.Fatal(err)
	}
	h.Socket, h.config = "unix://"+dir+"/d.sock", dir
	cgroup := "skerry-test-" + rand.Text()
	t.Cleanup(func() {
		_ = exec.Command("sh", "-c", `findmnt -rno TARGET | grep "^$0/" | sort -r | xargs -r umount; rm -rf "$0"
			find /sys/fs/cgroup -depth -type d -name "$1" -exec rmdir {} +`, dir, cgroup).Run()
	})

	// The data is on a shared mount, as under systemd. On any other, each engine makes one, and so hides for good
	// what the engine before it mounted while it was shutting down. Such a container could never be removed.
	Run(t, exec.Command("sh", "-ec", `mkdir "$0"; mount --bind --make-shared "$0" "$0"`, dir+"/data"))

	// Docker 20.10 takes its identity from a file in /etc unless told otherwise. Later ones refuse the setting.
	settings := "{}"
	if strings.Contains(Run(t, exec.Command("dockerd", "--version")), "version 20.") {
		settings = fmt.Sprintf(`{"deprecated-key-path": %q}`, filepath.Join(dir, "key.json"))
	}
	if err := os.WriteFile(filepath.Join(dir, "daemon.json"), []byte(settings), 0o600); err != nil {
		t.Fatal(err)
	}
	h.engineArgs = append([]string{
		"--config-file", dir + "/daemon.json", "--data-root", dir + "/data", "--exec-root", dir + "/x", "--pidfile", dir + "/pid",
		"--host", h.Socket, "--cgroup-parent", cgroup, "--dns", Switch, "--insecure-registry", "10.77.0.0/24", "--log-level", "error",
	}, flags...)
	h.StartEngine()
	h.Import(Busybox, nil)
	return h
}

// StartEngine undoes StopEngine.
func (h *Host) StartEngine() {
	h.t.Helper()
	h.engine = Start(h.t, h.Command("dockerd", h.engineArgs...))
	await.NoError(h.t, "Docker answers", func() error { return h.Command("docker", "version").Run() })
	h.t.Cleanup(func() { _ = h.Command("sh", "-c", "docker ps -aq | xargs -r docker rm -f").Run() })
}

// StopEngine stops it, and with it the containers.
func (h *Host) StopEngine() { h.engine.Stop() }

// Command runs on the host, and uses its engine.
func (h *Host) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command("nsenter", append([]string{"--net=/run/netns/" + h.Name, program}, args...)...)
	cmd.Env = append(os.Environ(), "DOCKER_HOST="+h.Socket, "DOCKER_CONFIG="+h.config, "DOCKER_BUILDKIT=0")
	return cmd
}

// Docker runs a docker command, which must succeed, and returns its output.
func (h *Host) Docker(args ...string) string {
	h.t.Helper()
	return Run(h.t, h.Command("docker", args...))
}

// Containers lists the full IDs of the running containers that have all the labels.
func (h *Host) Containers(labels ...string) []string {
	h.t.Helper()
	args := []string{"ps", "--quiet", "--no-trunc"}
	for _, label := range labels {
		args = append(args, "--filter", "label="+label)
	}
	return strings.Fields(h.Docker(args...))
}

// Cut takes the host's link down, so that packets vanish and no connection is closed.
func (h *Host) Cut() { Run(h.t, exec.Command("ip", "link", "set", h.Name, "down")) }

// Reconnect undoes Cut.
func (h *Host) Reconnect() { Run(h.t, exec.Command("ip", "link", "set", h.Name, "up")) }

// Import makes an image of busybox and some more files, which may all be run. changes are Dockerfile instructions.
func (h *Host) Import(name string, files map[string][]byte, changes ...string) {
	h.t.Helper()
	path, _ := exec.LookPath("busybox")
	busybox, err := os.ReadFile(path)
	if err != nil {
		h.t.Fatal(err)
	}
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	add := func(header tar.Header, content []byte) {
		header.Mode, header.Size = max(header.Mode, 0o755), int64(len(content))
		_ = archive.WriteHeader(&header) // writing to memory fails only on a bad header, and then so does the import
		_, _ = archive.Write(content)
	}
	add(tar.Header{Name: "tmp/", Typeflag: tar.TypeDir, Mode: 0o1777}, nil)
	add(tar.Header{Name: "bin/busybox"}, busybox)
	for _, applet := range strings.Fields(Run(h.t, exec.Command("busybox", "--list"))) {
		if applet != "busybox" {
			add(tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"}, nil)
		}
	}
	for file, content := range files {
		add(tar.Header{Name: file}, content)
	}
	_ = archive.Close()
	args := []string{"import"}
	for _, change := range changes {
		args = append(args, "--change", change)
	}
	cmd := h.Command("docker", append(args, "-", name)...)
	cmd.Stdin = &layer
	Run(h.t, cmd)
}
