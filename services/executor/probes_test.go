package executor_test

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/runtimes/choose"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/executor"
)

func put(t *testing.T, c *servertest.Centre, app, spec string) {
	t.Helper()
	if _, err := c.Apply(t.Context(), servertest.Manifests(t, app, spec)); err != nil {
		t.Fatal(err)
	}
}

func awaitStatus(t *testing.T, c *servertest.Centre, app string, state schemas.TaskState, message string) {
	t.Helper()
	await.True(t, fmt.Sprintf("%s is %s: %s", app, state, message), func() (bool, []schemas.Task) {
		tasks, _ := c.Tasks(t.Context(), client.TaskFilter{App: app, Ended: true})
		return slices.ContainsFunc(tasks, func(t schemas.Task) bool { return t.State == state && t.Message == message }), tasks
	})
}

func TestProcessesAreProbedStoppedGracefullyAndRunAsJobs(t *testing.T) {
	need.Programs(t, "busybox")
	c, dir := servertest.Start(t, servertest.Defaults(t)), t.TempDir()
	n := c.NewNode("a/1")
	n.Config.Runtime, n.Config.OpenRuntime = choose.Process, choose.Opener(choose.Process, n.Config.DataDir)
	t.Cleanup(func() { _, _ = executor.Reset(context.Background(), n.Config.DataDir, 0, choose.Opener) })
	n.Start(t)
	c.Put("{apiVersion: skerry/v1, kind: Secret, metadata: {name: key}, spec: {stringData: {KEY: sesame}}}")
	const probing = `ports: [{name: http, containerPort: 80}], readinessProbe: {httpGet: {port: 80, path: "/ready?deep=1"}, periodSeconds: 1, timeoutSeconds: 20, failureThreshold: 1}`
	put(t, c, "web", fmt.Sprintf(`workingDir: %q, envFrom: [{secretRef: {name: key}}], %s,
		command: [sh, -c, "trap 'echo signal >>life; exit' USR1; busybox httpd -f -p 127.0.0.1:$PORT_HTTP & wait"],
		lifecycle: {stopSignal: SIGUSR1, preStop: {exec: {command: [sh, -c, "echo $KEY >>life"]}}}`, dir, probing))
	// A process may listen on a port that it does not declare. This one answers only in TLS.
	secure := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if w.WriteHeader(http.StatusEarlyHints); r.Host != "web.example" {
			w.WriteHeader(http.StatusTeapot)
		}
	}))
	defer secure.Close()
	port := secure.Listener.Addr().(*net.TCPAddr).Port
	outside := fmt.Sprintf(`command: [sleep, "600"], readinessProbe: {timeoutSeconds: 20, httpGet: {scheme: HTTPS, port: %d`, port)
	put(t, c, "nameless", outside+"}}")
	c.Deploy("named", outside+", httpHeaders: [{name: Host, value: web.example}]}}")
	put(t, c, "slow", `command: [sleep, "600"], readinessProbe: {exec: {command: [sleep, "600"]}}`)
	put(t, c, "job", `job: {backoffLimit: 0}, command: [sh, -c, "exit $((SKERRY_REPLICA + 4))"]`)
	put(t, c, "paired", `command: ["true"], sidecars: [{name: side, image: x}]`)

	if err := os.WriteFile(filepath.Join(dir, "ready"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	await.True(t, "web is ready", func() (bool, schemas.App) {
		app, _ := c.App(t.Context(), schemas.DefaultTenant, "web")
		return app.Converged, app
	})
	if err := os.Remove(filepath.Join(dir, "ready")); err != nil {
		t.Fatal(err)
	}
	awaitStatus(t, c, "web", schemas.TaskRunning, "its readiness probe failed: GET /ready on port 80: status 404")
	awaitStatus(t, c, "nameless", schemas.TaskRunning, fmt.Sprintf("its readiness probe failed: GET / on port %d: status 418", port))
	awaitStatus(t, c, "slow", schemas.TaskRunning, "its readiness probe failed: no answer within 1s")
	awaitStatus(t, c, "job", schemas.TaskFailed, "exited with code 4")
	if app, err := c.App(t.Context(), schemas.DefaultTenant, "paired"); err != nil || !strings.Contains(strings.Join(app.Reasons, " "), "sidecars") {
		t.Errorf("an app with a sidecar is %+v, %v", app, err)
	}
	if _, err := c.Delete(t.Context(), "apps", schemas.DefaultTenant, "web"); err != nil {
		t.Fatal(err)
	}
	await.True(t, "the hook has come before the signal", func() (bool, string) {
		life, _ := os.ReadFile(filepath.Join(dir, "life"))
		return string(life) == "sesame\nsignal\n", string(life)
	})

	put(t, c, "keyed", `command: [sleep, "600"], envFrom: [{secretRef: {name: key}}]`)
	awaitStatus(t, c, "keyed", schemas.TaskRunning, "")
	n.Stop()
	if err := filepath.WalkDir(n.Config.DataDir, func(path string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(path); strings.Contains(string(data), "sesame") {
			t.Errorf("%s has the secret in the clear", path)
		}
		return err
	}); err != nil {
		t.Error(err)
	}
	secrets := func() []string {
		files, _ := filepath.Glob(filepath.Join(n.Config.DataDir, "secrets*"))
		return files
	}
	before := secrets()
	if _, err := executor.Reset(t.Context(), n.Config.DataDir, 0, choose.Opener); err != nil || len(before) == 0 || len(secrets()) > 0 {
		t.Errorf("of the files %q, a clean-up leaves %q: %v", before, secrets(), err)
	}
}

func TestASimulatedNodePassesItsProbesUnlessItHasFaults(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	n := c.Join("a/1")
	c.Deploy("web", `readinessProbe: {httpGet: {port: 80}, periodSeconds: 1, failureThreshold: 1}, initContainers: [{name: first, image: i}], sidecars: [{name: side, image: s}]`)
	n.Machine.SetFaults("x", sim.Faults{Readiness: true})
	awaitStatus(t, c, "web", schemas.TaskRunning, "its readiness probe failed: the simulation has it fail")
}
