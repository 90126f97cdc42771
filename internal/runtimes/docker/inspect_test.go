package docker

import (
	"errors"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/contract"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func TestInspector(t *testing.T) {
	host := testhost.NewHost(t)
	contract.Inspect(t, contract.Machine{
		Image: testhost.Busybox,
		Open:  func(t *testing.T, owner runtimes.Owner) runtimes.Runtime { return open(t, host.Socket, owner) },
		Kill:  func(_ *testing.T, _ runtimes.Runtime, c runtimes.Container) { host.Docker("kill", c.ID) },
		HoldPort: func(t *testing.T, _ runtimes.Runtime) (int, func()) {
			stranger := testhost.Start(t, host.Command("busybox", "httpd", "-f", "-p", "21000"))
			await.NoError(t, "the stranger listens", func() error { return host.Command("busybox", "nc", "127.0.0.1", "21000").Run() })
			return 21000, stranger.Kill
		},
	}, func() int { return 22000 })

	r := open(t, host.Socket, owner)
	id, err := r.Start(t.Context(), runtimes.Task{ID: "web", Template: schemas.Template{
		Image: testhost.Busybox, Command: []string{"httpd", "-f", "-p", "127.0.0.1:81"},
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Run("the container's own loopback is reached", func(t *testing.T) {
		await.True(t, "it answers", func() (bool, string) {
			conn, err := r.Dial(t.Context(), id, 81)
			if err != nil {
				return false, err.Error()
			}
			defer func() { _ = conn.Close() }()
			_, _ = io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
			answer, _ := io.ReadAll(conn)
			return strings.HasPrefix(string(answer), "HTTP/1."), string(answer)
		})
	})
	t.Run("its address reaches only what listens there", func(t *testing.T) {
		if _, err := r.DialAddress(t.Context(), id, 81); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("DialAddress() = %v", err)
		}
		host.Docker("exec", id, "httpd", "-p", "82")
		conn, err := r.DialAddress(t.Context(), id, 82)
		if err != nil {
			t.Fatal(err)
		}
		_ = conn.Close()
	})
	t.Run("an image in use keeps all its names", func(t *testing.T) {
		host.Docker("tag", testhost.Busybox, "local/alias:1")
		host.Import("local/spare:1", map[string][]byte{"spare": nil})
		if err := r.RemoveImage(t.Context(), "local/alias:1"); !errors.Is(err, runtimes.ErrImageInUse) {
			t.Errorf("RemoveImage() = %v", err)
		}
		err := r.RemoveImage(t.Context(), "local/spare:1")
		if left := host.Docker("images"); err != nil || strings.Contains(left, "spare") || !strings.Contains(left, "alias") {
			t.Errorf("RemoveImage() = %v, and left\n%s", err, left)
		}
	})
}

// A removal that fails leaves the container as it otherwise is for a moment: listed, and refusing its output.
func TestAContainerThatIsBeingRemovedCountsAsGone(t *testing.T) {
	host := testhost.NewHost(t)
	r := open(t, host.Socket, owner)
	id, err := r.Start(t.Context(), runtimes.Task{ID: "web", Template: schemas.Template{Image: testhost.Busybox, Command: []string{"true"}}})
	if err != nil {
		t.Fatal(err)
	}
	host.Docker("wait", id)
	records := host.Docker("info", "--format", "{{.DockerRootDir}}/containers")
	testhost.Run(t, host.Command("mount", "--bind", "-o", "ro", records, records))
	if output, err := host.Command("docker", "rm", id).CombinedOutput(); err == nil || host.Docker("inspect", "--format", "{{.State.Dead}}", id) != "true" {
		t.Fatalf("the container is not half removed: %s", output)
	}
	for _, err := range []error{
		r.Follow(t.Context(), id, &runtimes.Cursor{Tail: -1}, func([]byte) error { return nil }),
		r.Logs(t.Context(), id, -1, false, io.Discard),
	} {
		if !errors.Is(err, runtimes.ErrNoContainer) {
			t.Errorf("reading it gives %v", err)
		}
	}
}
