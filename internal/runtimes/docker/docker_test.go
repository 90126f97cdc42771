package docker

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/contract"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func TestMain(m *testing.M) {
	testhost.Isolate()
	m.Run()
}

var owner = runtimes.Owner{Fleet: "f", Node: schemas.NodeID{Site: "harbour", Host: "a"}}

func open(t *testing.T, socket string, owner runtimes.Owner) *Runtime {
	t.Helper()
	r, err := New(socket, owner)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestContract(t *testing.T) {
	host := testhost.NewHost(t)
	contract.Run(t, contract.Machine{
		Image:  testhost.Busybox,
		Open:   func(t *testing.T, owner runtimes.Owner) runtimes.Runtime { return open(t, host.Socket, owner) },
		Kill:   func(_ *testing.T, _ runtimes.Runtime, c runtimes.Container) { host.Docker("kill", c.ID) },
		Vanish: func(_ *testing.T, _ runtimes.Runtime, c runtimes.Container) { host.Docker("rm", "-f", c.ID) },
		HoldPort: func(t *testing.T, _ runtimes.Runtime) (int, func()) {
			stranger := testhost.Start(t, host.Command("busybox", "httpd", "-f", "-p", "21000"))
			await.NoError(t, "the stranger listens", func() error { return host.Command("busybox", "nc", "127.0.0.1", "21000").Run() })
			return 21000, stranger.Kill
		},
	})
}

func TestATaskGetsItsLimitsPortsAndRotation(t *testing.T) {
	host := testhost.NewHost(t)
	r := open(t, host.Socket, owner)
	id, err := r.Start(t.Context(), runtimes.Task{ID: "web", HostPorts: []int{21000, 22000, 23000}, Template: schemas.Template{
		Image: testhost.Busybox, Command: []string{"sh", "-c", "echo $PORT_HTTP $(PORT_RTP); exec tail /dev/zero"},
		Resources: schemas.Resources{CPUMillis: 500, MemoryBytes: 16 << 20},
		Ports:     []schemas.Port{{Name: "http", ContainerPort: 80, Protocol: schemas.TCP}, {Name: "rtp", Count: 2, Protocol: schemas.UDP}, {Name: "sql", ContainerPort: 90, Protocol: schemas.TCP, Private: true}},
	}})
	if err != nil {
		t.Fatal(err)
	}
	got := host.Docker("inspect", "--format", "{{with .HostConfig}}{{.NanoCPUs}} {{.Memory}} {{.LogConfig.Config}} {{.PortBindings}}{{end}}", id)
	if want := "500000000 16777216 map[max-file:3 max-size:10485760] map[22000/udp:[{ 22000}] 22001/udp:[{ 22001}] 80/tcp:[{ 21000}] 90/tcp:[{127.0.0.1 23000}]]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	await.True(t, "it is killed at its memory limit", func() (bool, []runtimes.Container) {
		list, _ := r.List(t.Context())
		return len(list) == 1 && list[0].Phase == runtimes.Exited && list[0].ExitCode == 137, list
	})
	var output bytes.Buffer
	if err := r.Logs(t.Context(), id, -1, false, &output); err != nil || output.String() != "80 22000\n" {
		t.Errorf("the output is %q, %v", &output, err)
	}
}

func TestAnImageIsPulledOnlyWhenAsked(t *testing.T) {
	host, registry := testhost.NewHost(t), testhost.NewRegistry(t)
	host.Publish(registry+"/web:latest", map[string][]byte{"new": []byte("layer")})
	host.Publish(registry+"/web:other", nil)
	r := open(t, host.Socket, owner)
	task := runtimes.Task{ID: "web", Template: schemas.Template{Image: registry + "/web", Command: []string{"true"}}}
	if _, err := r.Start(t.Context(), task); !errors.Is(err, runtimes.ErrNoImage) {
		t.Fatalf("Start() = %v", err)
	}
	if err := r.Pull(t.Context(), registry+"/web:absent", nil, func(int64, int64) {}); err == nil || !strings.Contains(err.Error(), "not found") {
		t.Errorf("pulling an absent tag: %v", err)
	}
	var done, total int64
	if err := r.Pull(t.Context(), registry+"/web", nil, func(d, all int64) { done, total = d, all }); err != nil || done == 0 || done != total {
		t.Fatalf("Pull() = %v, after %d of %d bytes", err, done, total)
	}
	images, err := r.Images(t.Context())
	holds := func(tag string) bool {
		return slices.ContainsFunc(images, func(i runtimes.Image) bool { return i.Name == registry+"/web:"+tag })
	}
	if err != nil || !holds("latest") || holds("other") {
		t.Errorf("Images() = %+v, %v", images, err)
	}
	if _, err := r.Start(t.Context(), task); err != nil {
		t.Error(err)
	}

	if _, err := r.Resolve(t.Context(), registry+"/web:absent", nil); !errors.Is(err, runtimes.ErrRefused) {
		t.Errorf("resolving an absent tag: %v", err)
	}
	if _, err := r.Resolve(t.Context(), testhost.FreeAddress(t, testhost.Switch)+"/web", nil); err == nil || errors.Is(err, runtimes.ErrRefused) {
		t.Errorf("resolving at a registry that is down: %v", err)
	}
	host.Docker("manifest", "create", "--insecure", registry+"/web:all", registry+"/web:other")
	index := host.Docker("manifest", "push", "--insecure", registry+"/web:all")
	digest, err := r.Resolve(t.Context(), registry+"/web:all", nil)
	if err != nil || !strings.HasSuffix(index, digest) {
		t.Fatalf("Resolve() = %q, %v; want that of the index, %s", digest, err, index)
	}
	task.ID, task.Template.Image = "pinned", registry+"/web@"+digest
	if err := r.Pull(t.Context(), registry+"/web:all@"+digest, nil, func(int64, int64) {}); err != nil {
		t.Fatal(err)
	}
	if _, err := r.Start(t.Context(), task); err != nil {
		t.Error(err)
	}
}

func TestAnErrorInsideAPullsStreamFailsIt(t *testing.T) {
	err := followPull(strings.NewReader(`{"status":"Downloading","id":"a"}`+"\n"+`{"error":"no space left on device"}`), func(int64, int64) {})
	if err == nil || err.Error() != "no space left on device" {
		t.Errorf("got %v", err)
	}
}

func TestTheUsersContextIsFollowed(t *testing.T) {
	dir := t.TempDir()
	write := func(path, text string) {
		path = filepath.Join(dir, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	write("config.json", `{"currentContext": "desktop"}`)
	for _, name := range []string{"desktop", "colima"} {
		write(fmt.Sprintf("contexts/meta/%x/meta.json", sha256.Sum256([]byte(name))), `{"Endpoints": {"docker": {"Host": "unix:///`+name+`.sock"}}}`)
	}
	t.Setenv("DOCKER_CONFIG", dir)
	for _, c := range []struct{ host, context, want string }{
		{"", "", "unix:///desktop.sock"}, {"", "colima", "unix:///colima.sock"}, {"unix:///own.sock", "colima", "unix:///own.sock"},
	} {
		t.Setenv("DOCKER_HOST", c.host)
		t.Setenv("DOCKER_CONTEXT", c.context)
		if got := open(t, "", owner).engine.DaemonHost(); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
	t.Setenv("DOCKER_HOST", "")
	t.Setenv("DOCKER_CONTEXT", "absent")
	if _, err := New("", owner); err == nil || !strings.Contains(err.Error(), `context "absent"`) {
		t.Errorf("got %v", err)
	}
}
