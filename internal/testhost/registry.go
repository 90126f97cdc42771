package testhost

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
)

// FreeAddress returns an address on ip that nothing listens on.
func FreeAddress(t testing.TB, ip string) string {
	t.Helper()
	listener, err := net.Listen("tcp", net.JoinHostPort(ip, "0"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}

// NewRegistry starts an empty image registry on the switch, and returns its address.
func NewRegistry(t testing.TB) string {
	t.Helper()
	Need(t)
	need.Programs(t, "docker-registry")
	dir, address := t.TempDir(), FreeAddress(t, Switch)
	config := fmt.Sprintf("version: 0.1\nlog: {level: error, accesslog: {disabled: true}}\nstorage: {filesystem: {rootdirectory: %q}}\nhttp: {addr: %q}\n", dir, address)
	if err := os.WriteFile(filepath.Join(dir, "config.yml"), []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	Start(t, exec.Command("docker-registry", "serve", filepath.Join(dir, "config.yml")))
	await.NoError(t, "the registry listens", func() error {
		conn, err := net.Dial("tcp", address)
		if err == nil {
			_ = conn.Close()
		}
		return err
	})
	return address
}

// Publish pushes an image as Import makes it, and leaves no copy on the host.
func (h *Host) Publish(name string, files map[string][]byte, changes ...string) {
	h.t.Helper()
	h.Import(name, files, changes...)
	h.Docker("push", name)
	h.Docker("rmi", name)
}
