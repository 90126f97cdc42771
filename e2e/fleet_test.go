package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// brisk timings keep tests short, and leave a busy machine room.
var brisk = []string{"--offer-every", "300ms", "--silent-after", "4s", "--lost-after", "8s"}

// fleet is a centre, driven by the command line and watched through the API.
type fleet struct {
	t           testing.TB
	dir, listen string
	args, env   []string
	server      *testhost.Process
	api         *client.Client
}

// startCentre runs skerry server on the switch.
func startCentre(t testing.TB, flags ...string) *fleet {
	t.Helper()
	testhost.Need(t)
	return startProgram(t, testhost.Switch, append([]string{"server"}, flags...)...)
}

func startProgram(t testing.TB, ip string, args ...string) *fleet {
	t.Helper()
	f := &fleet{t: t, dir: t.TempDir(), listen: testhost.FreeAddress(t, ip)}
	f.args = slices.Concat(args, []string{"--data-dir", f.dir, "--listen", f.listen})
	f.start()
	return f
}

// start starts the centre, also after it was stopped.
func (f *fleet) start() {
	f.t.Helper()
	cmd := exec.Command(filepath.Join(bin, "skerry"), f.args...)
	cmd.Env = slices.Concat(os.Environ(), f.env, []string{"PATH=" + bin + ":" + os.Getenv("PATH")})
	f.server = testhost.Start(f.t, cmd)
	await.True(f.t, "the centre is ready", func() (bool, string) {
		output := f.server.Output()
		return strings.Contains(output, "msg=ready") || strings.Contains(output, "is ready at"), output
	})
	config, err := settings.Read(filepath.Join(f.dir, settings.FileName))
	if err == nil {
		f.api, err = client.New(config)
	}
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fleet) command(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(bin, "skerry"), args...)
	cmd.Env = append(os.Environ(), "SKERRY_CONFIG="+filepath.Join(f.dir, settings.FileName))
	return cmd
}

func (f *fleet) skerry(args ...string) string {
	f.t.Helper()
	return testhost.Run(f.t, f.command(args...))
}

func manifest(name, spec string) string {
	return fmt.Sprintf("apiVersion: skerry/v1\nkind: App\nmetadata: {name: %s}\nspec: {%s}\n", name, spec)
}

func (f *fleet) apply(name, spec string, flags ...string) {
	f.t.Helper()
	cmd := f.command(append([]string{"apply", "-f", "-"}, flags...)...)
	cmd.Stdin = strings.NewReader(manifest(name, spec))
	testhost.Run(f.t, cmd)
}

func (f *fleet) deploy(name, spec string) []schemas.Task {
	f.t.Helper()
	f.apply(name, spec, "--wait", "--timeout", "90s")
	return f.tasks(name)
}

// Specs for busybox. Both end at once when asked to.
const (
	idle    = `image: ` + testhost.Busybox + `, command: [sh, -c, "trap exit TERM; sleep 9999 & wait"]`
	serving = `command: [sh, -c, "trap exit TERM; echo $SKERRY_NODE >/tmp/index.html; echo serving; httpd -f -p 80 -h /tmp & wait"], ports: [{name: http, containerPort: 80}]`
)

func (f *fleet) tasks(app string) []schemas.Task {
	f.t.Helper()
	tasks, err := f.api.Tasks(f.t.Context(), client.TaskFilter{App: app})
	if err != nil {
		f.t.Fatal(err)
	}
	return tasks
}

// awaitTasks waits until an app has just n tasks, all ready and all as wanted.
func (f *fleet) awaitTasks(app string, n int, wanted func(schemas.Task) bool) []schemas.Task {
	f.t.Helper()
	return await.True(f.t, fmt.Sprintf("%s has its %d tasks", app, n), func() (bool, []schemas.Task) {
		tasks, _ := f.api.Tasks(f.t.Context(), client.TaskFilter{App: app})
		return len(tasks) == n && !slices.ContainsFunc(tasks, func(t schemas.Task) bool { return !t.Ready || wanted != nil && !wanted(t) }), tasks
	})
}

func (f *fleet) awaitNode(host string, wanted func(schemas.Node) bool) {
	f.t.Helper()
	await.True(f.t, "the node "+host+" is as wanted", func() (bool, []schemas.Node) {
		nodes, _ := f.api.Nodes(f.t.Context(), "")
		return slices.ContainsFunc(nodes, func(n schemas.Node) bool { return n.Name == host && wanted(n) }), nodes
	})
}

func isReady(n schemas.Node) bool { return n.State == schemas.NodeReady && n.Resource.Trouble == "" }

func (f *fleet) events(kind schemas.EventType) []schemas.EventData {
	f.t.Helper()
	var events []schemas.EventData
	for event, err := range f.api.Events(f.t.Context(), client.EventFilter{Type: string(kind)}) {
		if err != nil {
			f.t.Fatal(err)
		}
		events = append(events, event.Data)
	}
	return events
}

func (f *fleet) awaitEvent(kind schemas.EventType, wanted func(schemas.EventData) bool) {
	f.t.Helper()
	await.True(f.t, "there is an event "+string(kind), func() (bool, []schemas.EventData) {
		events := f.events(kind)
		return slices.ContainsFunc(events, wanted), events
	})
}

func (f *fleet) neverSaw(kinds ...schemas.EventType) {
	f.t.Helper()
	for _, kind := range kinds {
		if events := f.events(kind); len(events) > 0 {
			f.t.Errorf("there are events %s: %+v", kind, events)
		}
	}
}

// agent is a skerry-agent on a host.
type agent struct {
	*testhost.Process
	fleet  *fleet
	host   *testhost.Host
	name   string
	socket string
	args   []string
}

// join starts an agent whose site has its name too. socket may stand between it and the host's engine.
func (f *fleet) join(host *testhost.Host, name, socket string, flags ...string) *agent {
	f.t.Helper()
	token := f.skerry("token", "create", "--role", "node", "--site", name)
	a := &agent{fleet: f, host: host, name: name, socket: socket}
	a.args = append([]string{"--join", token, "--host", name, "--data-dir", f.t.TempDir(), "--runtime", "docker"}, flags...)
	a.start()
	f.awaitNode(name, isReady)
	return a
}

func (a *agent) start() {
	a.fleet.t.Helper()
	cmd := a.host.Command(filepath.Join(bin, "skerry-agent"), a.args...)
	cmd.Env = append(cmd.Env, "DOCKER_HOST="+a.socket)
	a.Process = testhost.Start(a.fleet.t, cmd)
}

func (a *agent) containers() []string { return a.host.Containers("skerry.node=" + a.name) }

func (a *agent) awaitLog(text string) {
	a.fleet.t.Helper()
	await.True(a.fleet.t, "the agent logs "+text, func() (bool, string) { return strings.Contains(a.Output(), text), a.Output() })
}

// plant starts a container that bears a node's labels, but is none of its tasks.
func plant(host *testhost.Host, sibling, node string) string {
	fleet := host.Docker("inspect", "--format", `{{index .Config.Labels "skerry.fleet"}}`, sibling)
	return host.Docker("run", "-d", "-l", "skerry.fleet="+fleet, "-l", "skerry.node="+node, "-l", "skerry.task=planted", testhost.Busybox, "sleep", "9999")
}

func get(url string) (string, error) {
	response, err := (&http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}).Get(url)
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return strings.TrimSpace(string(body)), err
}

// awaitPages waits until every task answers with its node's name.
func awaitPages(t testing.TB, tasks []schemas.Task) {
	t.Helper()
	for _, task := range tasks {
		await.True(t, task.ID+" answers", func() (bool, string) {
			page, err := get("http://" + task.Endpoints["http"])
			return strings.HasSuffix(page, task.Node), fmt.Sprint(page, err)
		})
	}
}

func runtimeIDs(tasks []schemas.Task) []string {
	var ids []string
	for _, task := range tasks {
		ids = append(ids, task.RuntimeID)
	}
	return ids
}

// withHolders adds those of tasks on a host to their own containers. Each must have just one.
func withHolders(t testing.TB, host *testhost.Host, tasks []schemas.Task) []string {
	t.Helper()
	ids := runtimeIDs(tasks)
	for _, task := range tasks {
		holders := host.Containers("skerry.holder=" + task.ID)
		if ids = append(ids, holders...); len(holders) != 1 {
			t.Errorf("the task %s has the holders %q", task.ID, holders)
		}
	}
	return ids
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
