package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
)

func example(name string) string { return filepath.Join(root, "examples", "traffic", name) }

// hello ends at once when it is told to, whatever requests it has.
func TestNoRequestFailsOverARolloutADrainAKillAndACut(t *testing.T) {
	t.Parallel()
	f, centre := startGatewayCentre(t)
	program, err := os.ReadFile(filepath.Join(bin, "hello"))
	if err != nil {
		t.Fatal(err)
	}
	hosts := map[string]*testhost.Host{"a": testhost.NewHost(t), "b": testhost.NewHost(t)}
	for name, host := range hosts {
		host.Import("hello:1", map[string][]byte{"bin/hello": program})
		f.join(host, name, host.Socket)
	}
	deploy := func(greeting string, replicas int, more string) []schemas.Task {
		return f.deploy("web", fmt.Sprintf(`image: "hello:1", command: [hello], env: {GREETING: %s}, replicas: %d, ports: [{name: http, containerPort: 8080%s}],
			topologySpreadConstraints: [{maxSkew: 1, topologyKey: skerry/site, whenUnsatisfiable: ScheduleAnyway, labelSelector: {}}]`, greeting, replicas, more))
	}
	deploy("one", 3, "")
	f.put(routeTo("web", "backends: [{app: web, port: http}]"))
	awaitServed(t, centre, "web.test", "one")

	all := startLoad(t, centre, "web.test", http.MethodGet, http.MethodPost)
	deploy("two", 3, ", private: true")
	all.await(1, "two")
	all.check("a rollout to tasks that only the relay reaches")
	f.skerry("scale", "web", "--replicas", "2", "--wait")
	all.checkOnly("a scale-down", "two")
	deploy("three", 2, "")
	all.await(1, "three")
	all.check("a rollout back")
	f.skerry("node", "drain", "a/a", "--timeout", "90s")
	all.checkOnly("a drain", "three")
	all.end()

	f.skerry("node", "uncordon", "a/a")
	f.skerry("rebalance")
	tasks := await.True(t, "each site has a task", func() (bool, []schemas.Task) {
		tasks := f.awaitTasks("web", 2, nil)
		return tasks[0].Site != tasks[1].Site, tasks
	})
	idempotent := startLoad(t, centre, "web.test", http.MethodGet)
	idempotent.await(20, "b/b")
	hosts[tasks[0].Site].Docker("kill", tasks[0].RuntimeID)
	f.awaitTasks("web", 2, func(task schemas.Task) bool { return task.ID != tasks[0].ID || task.Restarts == 1 })
	idempotent.await(20, tasks[0].Site+"/"+tasks[0].Node)
	idempotent.check("a kill")
	hosts["b"].Cut()
	idempotent.await(500, "a/a")
	f.awaitNode("b", func(n schemas.Node) bool { return n.State != schemas.NodeReady })
	idempotent.check("a cut")
}

func TestAllSitesServeNearestFirstAndOneThatLosesTheCentreKeepsItsTraffic(t *testing.T) {
	t.Parallel()
	need.Programs(t, "dig", "nft")
	f, centre := startGatewayCentre(t)
	one, two := f.joinEdge("site-1"), f.joinEdge("site-2")
	f.skerry("apply", "-f", example("active-active.yaml"), "-f", example("canary.yaml"), "--wait")
	one.startGateway()
	two.startGateway()
	const host, nearOne, nearTwo = "everywhere.localhost", "198.51.100.7/32", "203.0.113.0/24"
	one.awaitAnswer(host, nearOne, one)
	one.awaitAnswer(host, nearTwo, two)
	explained := f.skerry("route", "explain", "http://"+host+"/", "--from", "203.0.113.9")
	if !strings.Contains(explained, "203.0.113.0/24") || !strings.Contains(explained, "gateway site-2/g") || strings.Count(explained, "* everywhere-") != 1 {
		t.Errorf("it should lead to site-2's gateway, and its one task:\n%s", explained)
	}

	const requests = 2000
	web, canaries := newWeb(), 0
	for range requests {
		if strings.HasPrefix(ask(web, http.MethodGet, centre, "canary.localhost"), "Tweet") {
			canaries++
		}
	}
	// Six standard deviations, should the choice be by chance.
	if t.Logf("the canary had %d of %d", canaries, requests); canaries < 120 || canaries > 280 {
		t.Error("that is not a tenth")
	}

	local, central := startLoad(t, two.Address, host, http.MethodGet, http.MethodPost), startLoad(t, centre, host, http.MethodGet)
	local.checkOnly("the start", "site-2")
	two.loseCentre()
	f.awaitNode("site-2", isLost)
	local.checkOnly("the loss of its link to the centre", "site-2")
	central.await(100, "site-2")
	central.check("that, from the centre")
	if answer := one.dig(host, nearTwo); answer != two.Address {
		t.Errorf("DNS should still give site-2, and gave %q", answer)
	}
	local.end()
	two.gateway.Kill()
	one.awaitAnswer(host, nearTwo, one)
	two.startGateway()
	awaitServed(t, two.Address, host, "site-2")
	one.awaitAnswer(host, nearTwo, two)
	two.awaitAnswer(host, nearOne, one)

	two.Cut()
	one.awaitAnswer(host, nearTwo, one)
	central.await(300, "site-1")
	central.check("a cut")
}

func TestAStandbyTakesTheTrafficAndGivesItBackWithoutFlapping(t *testing.T) {
	t.Parallel()
	need.Programs(t, "dig")
	f, _ := startGatewayCentre(t)
	primary, standby := f.joinEdge("site-1"), f.joinEdge("site-2")
	f.skerry("apply", "-f", example("failover.yaml"), "--wait")
	primary.startGateway()
	standby.startGateway()
	const host, client, failbackAfter = "standby.localhost", "192.0.2.0/24", 10 * time.Second
	awaitServed(t, standby.Address, host, "site-1")
	standby.awaitAnswer(host, client, primary)
	l := startLoad(t, standby.Address, host, http.MethodGet)
	l.checkOnly("the start", "site-1")

	primary.Cut()
	l.await(100, "site-2")
	standby.awaitAnswer(host, client, standby)
	l.check("the loss of the primary")

	primary.Reconnect()
	back := time.Now()
	awaitServed(t, primary.Address, host, "from")
	l.await(1, "site-1")
	if took := time.Since(back); took < failbackAfter {
		t.Errorf("the traffic went back after only %s", took)
	}
	standby.awaitAnswer(host, client, primary)
	l.check("its return")
	l.checkOnly("the time after", "site-1")
}

func TestTasksBehindNATAreReachedThroughTheirNodesOwnConnection(t *testing.T) {
	t.Parallel()
	need.Programs(t, "nft")
	f, centre := startGatewayCentre(t)
	// The nodes' address is one that means another machine to the centre, and nothing gets in to them.
	decoy := testhost.NewMachine(t)
	dialled := placeOf(decoy).listen(t, ":8080")
	hidden := []*edge{f.joinEdge("hidden-1", "--isp", "home,public="+decoy.Address), f.joinEdge("hidden-2", "--isp", "home,public="+decoy.Address)}
	for _, e := range hidden {
		e.filter("iifname eth0 ct state new drop", "")
	}
	port, _ := strconv.Atoi(strings.Split(testhost.FreeAddress(t, testhost.Switch), ":")[1])
	f.put(manifest("web", "image: x, command: [hello], perSite: 1, ports: [{name: http, hostPort: 8080}, {name: echo, hostPort: 7007, protocol: UDP}]")+
		routeTo("web", "backends: [{app: web, port: http}]")+
		routeTo("raw", fmt.Sprintf("protocol: TCP, port: %d, backends: [{app: web}]", port))+
		routeTo("echo", fmt.Sprintf("protocol: UDP, port: %d, backends: [{app: web}]", port)), "--wait")
	awaitServed(t, centre, "web.test", "hidden-1")
	awaitServed(t, fmt.Sprint(testhost.Switch, ":", port), "any", "hidden-2")

	for _, e := range hidden {
		socket, err := testhost.Within(placeOf(e.Host).path, func() (net.PacketConn, error) { return net.ListenPacket("udp4", ":7007") })
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = socket.Close() })
		go func() {
			for data := make([]byte, 2000); ; {
				n, from, err := socket.ReadFrom(data)
				if err != nil {
					return
				}
				_, _ = socket.WriteTo(fmt.Appendf(nil, "%s %s", data[:n], e.site), from)
			}
		}()
	}
	flow, err := net.Dial("udp", fmt.Sprint(testhost.Switch, ":", port))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = flow.Close() }()
	var answers []string
	await.True(t, "a flow has had ten answers", func() (bool, []string) {
		data := make([]byte, 2000)
		_, _ = flow.Write([]byte("ping"))
		_ = flow.SetReadDeadline(time.Now().Add(time.Second))
		if n, err := flow.Read(data); err == nil {
			answers = append(answers, string(data[:n]))
		}
		return len(answers) == 10, answers
	})
	if answers = slices.Compact(answers); len(answers) != 1 || !strings.HasPrefix(answers[0], "ping hidden-") {
		t.Errorf("a flow should keep to one task: %q", answers)
	}

	l := startLoad(t, centre, "web.test", http.MethodGet)
	l.await(20, "hidden-2")
	hidden[1].Cut()
	l.await(500, "hidden-1")
	f.awaitNode("hidden-2", func(n schemas.Node) bool { return n.State != schemas.NodeReady })
	l.check("a cut")
	if explained := f.skerry("route", "explain", "web.test"); !strings.Contains(explained, "relay") || dialled() != "" {
		t.Errorf("the other machine was dialled by %q, and it says:\n%s", dialled(), explained)
	}
}

func TestASharedAddressLeadsToASiteOnlyWhileItsGatewayIsThere(t *testing.T) {
	t.Parallel()
	need.Programs(t, "bird")
	f, _ := startGatewayCentre(t)
	const shared = "192.0.2.80"
	router, sites := testhost.NewMachine(t), []*edge{f.joinEdge("site-1"), f.joinEdge("site-2")}
	f.skerry("apply", "-f", example("active-active.yaml"), "--wait")
	config := filepath.Join(t.TempDir(), "bird.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, `router id %s; protocol device {} protocol kernel { ipv4 { export all; }; }
		template bgp site { local as 65000; passive; ipv4 { import all; export none; }; }
		protocol bgp near from site { neighbor %s as 64512; default bgp_local_pref 200; }
		protocol bgp far from site { neighbor %s as 64512; }`, router.Address, sites[0].Address, sites[1].Address), 0o600); err != nil {
		t.Fatal(err)
	}
	testhost.Start(t, router.Command("bird", "-f", "-c", config, "-s", "/run/"+router.Name+".ctl"))
	web := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(_ context.Context, _, to string) (net.Conn, error) {
		return placeOf(router).dial("tcp", router.Address, to)
	}}}
	for _, e := range sites {
		e.startGateway("--anycast", shared, "--router", router.Address+",as=65000")
	}
	for _, e := range sites {
		await.True(t, "the address leads to "+e.site, func() (bool, string) {
			page := ask(web, http.MethodGet, shared+":80", "everywhere.localhost")
			return strings.HasSuffix(page, e.site), page
		})
		e.gateway.Kill()
	}
}
