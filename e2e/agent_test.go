package e2e

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func startSmallFleet(t *testing.T) (*fleet, *testhost.Host) {
	t.Helper()
	t.Parallel()
	return startCentre(t, append([]string{"--postgres", "off"}, brisk...)...), testhost.NewHost(t)
}

// meddle puts a handler between an agent and a host's engine, and returns its socket.
func meddle(t *testing.T, host *testhost.Host, handle func(w http.ResponseWriter, r *http.Request, engine http.Handler)) string {
	t.Helper()
	engine := &httputil.ReverseProxy{
		Rewrite:       func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "docker" },
		FlushInterval: -1, ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("unix", strings.TrimPrefix(host.Socket, "unix://"))
		}},
	}
	socket := host.Socket + "2"
	listener, err := net.Listen("unix", strings.TrimPrefix(socket, "unix://"))
	if err != nil {
		t.Fatal(err)
	}
	serve(t, listener, func(w http.ResponseWriter, r *http.Request) { handle(w, r, engine) })
	return socket
}

func serve(t *testing.T, listener net.Listener, handle http.HandlerFunc) {
	t.Helper()
	server := &http.Server{Handler: handle}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
}

func TestAgentsThatShareDockerRemoveOnlyTheirOwn(t *testing.T) {
	f, host := startSmallFleet(t)
	a, b := f.join(host, "a", host.Socket), f.join(host, "b", host.Socket)
	handMade := host.Docker("run", "-d", testhost.Busybox, "sleep", "9999")
	otherFleets := host.Docker("run", "-d", "-l", "skerry.fleet=other", "-l", "skerry.node=a", "-l", "skerry.task=x", testhost.Busybox, "sleep", "9999")
	tasks := f.deploy("web", idle+", everyNode: true")

	// While b's agent is away, a removes its own zombie and leaves b's.
	b.Stop()
	ofB, ofA := plant(host, tasks[0].RuntimeID, "b"), plant(host, tasks[0].RuntimeID, "a")
	f.awaitEvent(schemas.EventZombieRemoved, func(e schemas.EventData) bool { return e.RuntimeID == ofA })
	if got, want := host.Containers(), append(withHolders(t, host, tasks), handMade, otherFleets, ofB); !sameSet(got, want) {
		t.Fatalf("the containers are %v, want %v", got, want)
	}
	b.start()
	f.awaitEvent(schemas.EventZombieRemoved, func(e schemas.EventData) bool { return e.RuntimeID == ofB })
	f.awaitNode("b", isReady)
	f.skerry("delete", "app", "web", "--wait")
	if got := host.Containers(); !sameSet(got, []string{handMade, otherFleets}) {
		t.Errorf("the containers are %v\n%s", got, a.Output())
	}
}

func TestWhileDockerDoesNotAnswerTheListIsUnknownNotEmpty(t *testing.T) {
	f, host := startSmallFleet(t)
	var hanging atomic.Bool
	var abandoned atomic.Int32
	f.join(host, "a", meddle(t, host, func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if !hanging.Load() {
			engine.ServeHTTP(w, r)
			return
		}
		if <-r.Context().Done(); strings.HasSuffix(r.URL.Path, "/containers/json") {
			abandoned.Add(1)
		}
	}))
	before := f.deploy("web", idle+", replicas: 2")

	hanging.Store(true)
	// The agent gives each listing ten seconds.
	await.True(t, "Docker has not answered for 30 s", func() (bool, int32) { return abandoned.Load() >= 3, abandoned.Load() })
	f.awaitNode("a", func(n schemas.Node) bool { return n.State == schemas.NodeReady && n.Resource.Trouble != "" })
	f.apply("later", idle)
	if explanation := f.skerry("explain", "later"); !strings.Contains(explanation, "docker runtime does not answer") {
		t.Errorf("explain says:\n%s", explanation)
	}
	hanging.Store(false)

	later := f.awaitTasks("later", 1, nil)
	if got := host.Containers(); !sameSet(got, withHolders(t, host, append(before, later...))) || !sameSet(runtimeIDs(f.tasks("web")), runtimeIDs(before)) {
		t.Errorf("the containers are %v, and the tasks were %+v", got, before)
	}
	f.neverSaw(schemas.EventTaskMissing, schemas.EventTaskExited, schemas.EventZombieFound, schemas.EventNodeSilent)
}

func TestACallThatFailsAfterTakingEffectLeavesOneContainer(t *testing.T) {
	f, host := startSmallFleet(t)
	var creates, starts atomic.Int32
	var joined atomic.Bool
	f.join(host, "a", meddle(t, host, func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		// One of each is for the holder.
		if joined.Load() && (strings.HasSuffix(r.URL.Path, "/create") && creates.Add(1) <= 2 || strings.HasSuffix(r.URL.Path, "/start") && starts.Add(1) <= 2) {
			engine.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		engine.ServeHTTP(w, r)
	}))
	joined.Store(true)
	tasks := f.deploy("web", idle)
	if all := strings.Fields(host.Docker("ps", "-aq", "--no-trunc")); !sameSet(all, withHolders(t, host, tasks)) || starts.Load() != 2 || creates.Load() != 2 {
		t.Errorf("after %d creates and %d starts the containers are %v, for %+v", creates.Load(), starts.Load(), all, tasks)
	}
	f.neverSaw(schemas.EventZombieFound, schemas.EventTaskEnded)
}

func TestAPortStaysReservedWhileItsTaskTakesTwentySecondsToStop(t *testing.T) {
	f, host := startSmallFleet(t)
	f.join(host, "a", host.Socket)
	const port = ", ports: [{name: http, containerPort: 80, hostPort: 8080}]"
	slow := f.deploy("slow", "image: "+testhost.Busybox+`, terminationGracePeriodSeconds: 60,
		command: [sh, -c, "trap 'sleep 20; exit 7' TERM; sleep 9999 & wait"]`+port)
	f.skerry("delete", "app", "slow")
	f.apply("next", idle+port)
	if explanation := f.skerry("explain", "next"); !strings.Contains(explanation, "host port 8080/TCP is in use") {
		t.Errorf("explain says:\n%s", explanation)
	}

	next := f.awaitTasks("next", 1, nil)
	ended, err := f.api.Task(t.Context(), slow[0].ID)
	if err != nil || ended.ExitCode == nil || *ended.ExitCode != 7 || next[0].Created.Before(ended.Ended) {
		t.Errorf("the slow task ended as %+v (%v), and the next is %+v", ended, err, next[0])
	}
	if placed := f.events(schemas.EventTaskPlaced); len(placed) != 2 {
		t.Errorf("%d tasks were placed", len(placed))
	}
}

func TestAPortThatAStrangerHoldsIsPickedAgain(t *testing.T) {
	f, host := startSmallFleet(t)
	// Of so few ports, the highest free one is always picked.
	f.join(host, "a", host.Socket, "--isp", "lan,ports=21000-21002")
	stranger := host.Docker("run", "-d", "-p", "21002:80", testhost.Busybox, "sleep", "9999")
	testhost.Start(t, host.Command("busybox", "httpd", "-f", "-p", "21001", "-h", t.TempDir()))
	await.NoError(t, "the stranger listens", func() error { _, err := get("http://" + host.Address + ":21001"); return err })

	tasks := f.deploy("web", "image: "+testhost.Busybox+", "+serving)
	awaitPages(t, tasks)
	failed := slices.DeleteFunc(f.events(schemas.EventTaskEnded), func(e schemas.EventData) bool { return e.Reason != schemas.ReasonPortTaken })
	if !strings.HasSuffix(tasks[0].Endpoints["http"], ":21000") || len(failed) != 2 {
		t.Errorf("the task is %+v, after %+v", tasks[0], failed)
	}
	await.True(t, "the failed containers are gone", func() (bool, string) {
		all := host.Docker("ps", "-aq", "--no-trunc")
		return sameSet(strings.Fields(all), append(withHolders(t, host, tasks), stranger)), all
	})
}

func TestAPullThatHangsHoldsUpNothingElse(t *testing.T) {
	f, host := startSmallFleet(t)
	registry := testhost.NewRegistry(t)
	host.Publish(registry+"/ahead:1", map[string][]byte{"ahead": nil})
	host.Publish(registry+"/other:1", map[string][]byte{"other": nil})
	listener, err := net.Listen("tcp", testhost.Switch+":0")
	if err != nil {
		t.Fatal(err)
	}
	var hung atomic.Int32
	serve(t, listener, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/v2/" {
			hung.Add(1)
			<-r.Context().Done()
		}
	})
	f.join(host, "a", host.Socket)
	f.deploy("old", idle)

	f.apply("stuck", "image: "+listener.Addr().String()+"/stuck:1")
	// The first request to hang is the lookup of the tag, which times out.
	f.awaitTask("stuck", "is pulling", func(t schemas.Task) bool { return t.State == schemas.TaskPulling })
	await.True(t, "the pull hangs", func() (bool, int32) { return hung.Load() > 1, hung.Load() })
	f.skerry("image", "pull", registry+"/ahead:1")
	f.skerry("delete", "app", "old", "--wait")
	for _, name := range []string{"other", "ahead"} {
		f.deploy(name, strings.Replace(idle, testhost.Busybox, registry+"/"+name+":1", 1))
	}
	if stuck := f.tasks("stuck"); len(stuck) != 1 || stuck[0].State != schemas.TaskPulling {
		t.Errorf("the stuck task is %+v", stuck)
	}
	f.neverSaw(schemas.EventNodeSilent)

	f.skerry("delete", "app", "stuck", "other", "ahead", "--wait")
	host.Docker("image", "inspect", registry+"/ahead:1")
	if tasks, err := f.api.Tasks(t.Context(), client.TaskFilter{}); err != nil || len(tasks) > 0 {
		t.Errorf("tasks are left: %+v, %v", tasks, err)
	}
}

func TestAnAgentDialsThroughAProxy(t *testing.T) {
	t.Parallel()
	// Only the proxy knows this name.
	const name = "centre.invalid:443"
	f, host := startCentre(t, "--postgres", "off", "--advertise", "https://"+name), testhost.NewHost(t)
	listener, err := net.Listen("tcp", testhost.Switch+":0")
	if err != nil {
		t.Fatal(err)
	}
	serve(t, listener, func(w http.ResponseWriter, r *http.Request) {
		far, err := net.Dial("tcp", f.listen)
		if err != nil || r.Method != http.MethodConnect || r.Host != name {
			panic(http.ErrAbortHandler)
		}
		near, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
		_, _ = io.Copy(near, far)
		_ = near.Close()
	})
	cmd := host.Command(filepath.Join(bin, "skerry-agent"))
	cmd.Env = append(cmd.Env, "NO_PROXY=", "no_proxy=", "HTTPS_PROXY=http://"+listener.Addr().String(), "SKERRY_HOST=a", "SKERRY_DATA_DIR="+t.TempDir(),
		"SKERRY_JOIN="+f.skerry("token", "create", "--role", "node", "--site", "a"))
	testhost.Start(t, cmd)
	awaitPages(t, f.deploy("web", "image: "+testhost.Busybox+", "+serving))
	if logs := f.skerry("logs", "web"); logs != "serving" {
		t.Errorf("the logs are %q", logs)
	}
}
