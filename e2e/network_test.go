package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
)

// listening serves its task's ID on the ports 80 and 81, and stays down once it has been marked dead.
const listening = busyboxImage + `, command: [sh, -c, "test ! -e /tmp/dead || exit 1; trap exit TERM; echo $SKERRY_TASK >/tmp/index.html; httpd -p 80 -h /tmp; httpd -p 81 -h /tmp; sleep 9999 & wait"]`

const published = `, ports: [{name: http, containerPort: 80}]`

func labelled(name, spec string) string {
	return strings.Replace(manifest(name, spec), "{name: "+name+"}", "{name: "+name+", labels: {app: "+name+"}}", 1)
}

// Only blue/a may reach red/c, on port 80. blue/c may reach the outside alone, as no policy opens the rest.
const policies = `
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: guard, namespace: red}
spec:
  podSelector: {matchLabels: {app: c}}
  ingress:
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: blue}}, podSelector: {matchLabels: {app: a}}}]
      ports: [{port: 80}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: confine, namespace: blue}
spec:
  podSelector: {matchLabels: {app: c}}
  policyTypes: [Egress]
  egress:
    - to: [{ipBlock: {cidr: 0.0.0.0/0, except: [10.88.0.0/13]}}]
      ports: [{port: 9100}]
`

// cell is one connection of the matrix, with whether it is allowed by default and under those policies.
type cell struct {
	from          place
	to, what      string
	before, after bool
}

type matrix []cell

func (s *site) matrix(t *testing.T, outside place, tasks []place) (cells matrix) {
	outside.listen(t, linkLocalAddress+":9100")
	for _, a := range s.agents {
		placeOf(a.host).listen(t, ":9100")
		// What no task may reach is there to be reached.
		if !placeOf(a.host).reaches(linkLocalAddress + ":9100") {
			t.Fatalf("%s does not reach the link-local service", a.name)
		}
	}
	for _, to := range tasks {
		node := s.agents[to.task.Node].host
		shell(t, s.outside, "ip route add "+to.address+" via "+node.Address)
		for _, port := range []string{":80", ":81"} {
			await.True(t, "a node reaches its own task", func() (bool, string) { return placeOf(node).reaches(to.address + port), to.name + port })
		}
	}
	for _, from := range append(slices.Clone(tasks), outside) {
		isTask, confined := from.task.ID != "", from.name == "blue/c"
		for _, to := range tasks {
			if to.name == from.name {
				continue
			}
			add := func(target, what string, before, port80 bool) {
				after := before && !confined
				if to.name == "red/c" {
					after = from.name == "blue/a" && port80
				}
				cells = append(cells, cell{from, target, to.name + what, before, after})
			}
			add(to.address+":80", ":80", from.task.Tenant == to.task.Tenant, true)
			add(to.address+":81", ":81", from.task.Tenant == to.task.Tenant, false)
			if endpoint := to.task.Endpoints["http"]; endpoint != "" {
				add(endpoint, "'s published port", true, true)
			}
		}
		for _, a := range s.agents {
			cells = append(cells, cell{from, a.host.Address + ":9100", "a service of " + a.name, !isTask, !isTask})
		}
		if isTask {
			cells = append(cells, cell{from, linkLocalAddress + ":9100", "a link-local service", false, false}, cell{from, outsideAddress + ":9100", "the outside", true, true})
		}
	}
	return cells
}

// wrong names the cells of which a judge does not say what is wanted.
func (m matrix) wrong(after bool, atOnce int, allows func(cell) bool) (wrong []string) {
	var mu sync.Mutex
	var judging errgroup.Group
	judging.SetLimit(atOnce)
	for _, c := range m {
		judging.Go(func() error {
			if got := allows(c); after && got != c.after || !after && got != c.before {
				mu.Lock()
				defer mu.Unlock()
				wrong = append(wrong, fmt.Sprintf("\n%s to %s (%s): %t", c.from.name, c.what, c.to, got))
			}
			return nil
		})
	}
	_ = judging.Wait()
	slices.Sort(wrong)
	return wrong
}

func (m matrix) holds(t *testing.T, when string, after bool) {
	t.Helper()
	await.True(t, "the matrix holds "+when, func() (bool, []string) {
		wrong := m.wrong(after, len(m), func(c cell) bool { return c.from.reaches(c.to) })
		return len(wrong) == 0, wrong
	})
}

func (m matrix) agrees(t *testing.T, f *fleet, after bool) {
	t.Helper()
	wrong := m.wrong(after, 4, func(c cell) bool {
		output, _ := f.command("network", "check", c.from.name, c.to, "-o", "json").Output()
		var verdict struct{ Allowed *bool }
		if err := json.Unmarshal(output, &verdict); err != nil || verdict.Allowed == nil {
			t.Errorf("skerry network check %s %s prints %q: %v", c.from.name, c.to, output, err)
			return false
		}
		return *verdict.Allowed
	})
	if len(wrong) > 0 {
		t.Errorf("skerry network check disagrees with the packets: %s", wrong)
	}
}

func TestTwoTenantsShareASiteOfThreeHosts(t *testing.T) {
	t.Parallel()
	need.Programs(t, "nft", "tcpdump")
	s := startSite(t)
	began := time.Now()
	step := func(what string) { t.Logf("%5.1f s: %s", time.Since(began).Seconds(), what) }
	s.applyIn("red", labelled("a", listening+published+on("n1")), labelled("b", listening+on("n1")), labelled("c", listening+published+on("n2")),
		labelled("web", listening+", everyNode: true"))
	s.applyIn("blue", labelled("a", listening+published+on("n1")), labelled("c", listening+on("n3")))
	redA, redB, redC, blueA := s.places("red", "a")[0], s.places("red", "b")[0], s.places("red", "c")[0], s.places("blue", "a")[0]
	web, outside := s.places("red", "web"), place{name: outsideAddress, address: outsideAddress, path: placeOf(s.outside).path}
	caller := outside.listen(t, outsideAddress+":9100")
	cells := s.matrix(t, outside, []place{redA, redB, redC, blueA, s.places("blue", "c")[0]})

	step("the default")
	cells.holds(t, "by default", false)
	cells.agrees(t, s.fleet, false)
	await.True(t, "the outside sees the node's address", func() (bool, string) {
		return redC.reaches(outsideAddress+":9100") && caller() == s.agents["n2"].host.Address, caller()
	})
	s.forge(t, blueA, redB, redA, redC, outside)
	s.capture(t, redA, redC)

	step("apps that find one another")
	s.firstInstruction(t, redA, redC)
	s.compose(t)
	s.service(t)
	step("a block of ports")
	s.block(t, outside)

	step("policies")
	s.applyText(policies)
	cells.holds(t, "under the policies", true)
	cells.agrees(t, s.fleet, true)

	step("agents that are killed")
	end := redA.flood(t, web[1].address)
	for _, name := range []string{"n1", "n2"} {
		s.agents[name].Kill()
	}
	cells.holds(t, "without two agents", true)
	for _, name := range []string{"n1", "n2"} {
		s.agents[name].start()
	}
	// Both have then enforced a new view, and heard from each other.
	s.applyIn("red", manifest("later", listening+", everyNode: true"))
	later := s.places("red", "later")
	for _, asker := range []place{redA, redC} {
		asker.awaitName(t, "later", later[0].address, later[1].address, later[2].address)
	}
	cells.holds(t, "once they are back", true)
	if answered, lost := end(); lost != nil || answered < 100 {
		t.Errorf("after %d pings: %v", answered, lost)
	}

	step("a flush")
	for _, name := range []string{"n1", "n2"} {
		shell(t, s.agents[name].host, "nft flush ruleset")
	}
	cells.holds(t, "after a flush", true)

	step("without the centre")
	s.server.Stop()
	s.agents["n1"].Kill()
	s.agents["n1"].start()
	redA.awaitName(t, "web", web[0].address, web[1].address, web[2].address)
	cells.holds(t, "without the centre", true)
	s.exec(web[1], "touch /tmp/dead")
	s.agents["n2"].host.Docker("kill", web[1].task.RuntimeID)
	redA.awaitName(t, "web.red", web[0].address, web[2].address)
	s.agents["n3"].host.Cut()
	redA.awaitName(t, "web", web[0].address)
	s.agents["n3"].host.Reconnect()
	redA.awaitName(t, "web", web[0].address, web[2].address)

	s.agents["n3"].host.StopEngine()
	redA.awaitName(t, "web", web[0].address)
	s.agents["n3"].host.StartEngine()
	redA.awaitName(t, "web", web[0].address, web[2].address)

	step("holders that go")
	s.loseHolders(t, redA, redB, later[0])
	step("reset")
	s.reset(t)
	step("done")
}

// forge has a task send as another, to that one's own tenant and to the outside.
func (s *site) forge(t *testing.T, forger, victim place, receivers ...place) {
	forger.run(t, "ip", "addr", "add", victim.address, "dev", "lo")
	defer forger.run(t, "ip", "addr", "del", victim.address, "dev", "lo")
	for _, receiver := range receivers {
		heard := receiver.receive(t, 9200)
		await.True(t, receiver.name+" hears the true owner of the address", func() (bool, string) {
			for i, sender := range []place{forger, victim} {
				conn, err := sender.dial("udp", victim.address, receiver.address+":9200")
				if err != nil {
					t.Fatal(err)
				}
				_, _ = conn.Write([]byte([]string{"forged", "true"}[i]))
				_ = conn.Close()
			}
			return strings.Count(heard(), "true") >= 3, heard()
		})
		if strings.Contains(heard(), "forged") {
			t.Errorf("%s heard:\n%s", receiver.name, heard())
		}
	}
}

// capture looks at the switch for a plain TCP packet whose outermost addresses are the tasks' own.
func (s *site) capture(t *testing.T, from, to place) {
	dump := testhost.Start(t, exec.Command("tcpdump", "-i", s.agents[to.task.Node].host.Name, "-nlev", "--immediate-mode", "-c", "1",
		"ip src "+from.address+" and ip dst "+to.address+" and tcp dst port 80"))
	await.True(t, "the packet is seen on the LAN", func() (bool, string) {
		return from.reaches(to.address+":80") && strings.Contains(dump.Output(), "> "+to.address+".80: Flags"), dump.Output()
	})
	if seen := dump.Output(); !strings.Contains(seen, "ethertype IPv4") || strings.Count(seen, "proto ") != 1 || !strings.Contains(seen, "proto TCP") {
		t.Errorf("the packet is:\n%s", seen)
	}
}

// firstInstruction has an init container fetch, once, from peers on its own host and on another.
func (s *site) firstInstruction(t *testing.T, near, far place) {
	s.applyIn("red", manifest("eager", idle+on(near.task.Node)+`, initContainers: [{name: first, `+busyboxImage+`,
		command: [timeout, "10", wget, -qO-, "http://`+near.address+`", "http://c"]}]`))
	task := s.places("red", "eager")[0].task
	if got := s.skerry("logs", "-n", "red", task.ID, "-c", "first"); got != near.task.ID+"\n"+far.task.ID || task.Restarts > 0 {
		t.Errorf("after %d restarts the init container has fetched %q", task.Restarts, got)
	}
	if got := s.exec(place{task: task}, "hostname; cat /etc/hostname; hostname -i; echo $SKERRY_ADDRESS"); got != strings.Join([]string{task.ID, task.ID, task.Address, task.Address}, "\n") {
		t.Errorf("the task %s knows itself as %q", task.ID, got)
	}
}

const composed = `
services:
  db:
    image: ` + testhost.Busybox + `
    command: [sh, -c, "trap exit TERM; echo rows >/tmp/index.html; httpd -p 5432 -h /tmp; sleep 9999 & wait"]
  front:
    image: ` + testhost.Busybox + `
    command: [sh, -c, "trap exit TERM; until wget -qO /tmp/index.html http://db:5432; do sleep 0.2; done; httpd -p 80 -h /tmp; sleep 9999 & wait"]
    ports: ["8080:80"]
`

func (s *site) compose(t *testing.T) {
	file := filepath.Join(t.TempDir(), "compose.yaml")
	if err := os.WriteFile(file, []byte("name: shop"+composed), 0o600); err != nil {
		t.Fatal(err)
	}
	s.skerry("apply", "-n", "compose", "-f", file, "--wait", "--timeout", "90s")
	await.True(t, "the front shows what the database has", func() (bool, []string) {
		var pages []string
		for _, a := range s.agents {
			page, _ := get("http://" + a.host.Address + ":8080")
			pages = append(pages, page)
		}
		return slices.Contains(pages, "rows"), pages
	})
}

const kubernetesAPI = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: backend}
spec:
  selector: {matchLabels: {tier: api}}
  template:
    metadata: {labels: {tier: api}}
    spec:
      nodeSelector: {kubernetes.io/hostname: n3}
      containers:
        - name: api
          image: ` + testhost.Busybox + `
          command: [sh, -c, "trap exit TERM; echo api >/tmp/index.html; httpd -p 8080 -h /tmp; sleep 9999 & wait"]
          ports: [{containerPort: 8080}]
---
apiVersion: v1
kind: Service
metadata: {name: api}
spec: {selector: {tier: api}, ports: [{port: 80, targetPort: 8080}]}
`

func (s *site) service(t *testing.T) {
	s.applyIn("red", kubernetesAPI)
	for _, asker := range []place{s.places("red", "a")[0], s.places("red", "web")[2], s.places("red", "backend")[0]} {
		await.True(t, asker.name+" reaches the Service on its port", func() (bool, string) {
			got := s.exec(asker, "timeout 5 wget -qO- http://api http://api.red.svc.cluster.local 2>&1 || true")
			return got == "api\napi", got
		})
	}
}

// block updates an app while one flow to the last of its ports never pauses.
func (s *site) block(t *testing.T, outside place) {
	const camera = idle + `, ports: [{name: rtp, count: 3000, protocol: UDP}], env: {VERSION: "%d"}`
	s.applyIn("red", manifest("camera", fmt.Sprintf(camera, 1)))
	old := s.places("red", "camera")[0]
	address, last := s.agents[old.task.Node].host.Address, portOf(old.task.Endpoints["rtp"])+2999
	sender, err := testhost.Within(outside.path, func() (*net.UDPConn, error) {
		return net.ListenUDP("udp4", &net.UDPAddr{IP: net.ParseIP(outsideAddress)})
	})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		defer func() { _ = sender.Close() }()
		for pace := time.Tick(2 * time.Millisecond); ctx.Err() == nil; <-pace {
			_, _ = sender.WriteToUDP([]byte("frame"), &net.UDPAddr{IP: net.ParseIP(address), Port: last})
		}
	}()
	hears := func(p place) {
		heard := p.receive(t, last)
		await.True(t, p.task.ID+" hears the sender, by its own address", func() (bool, string) {
			lines := heard()
			return strings.Contains(lines, "frame from "+outsideAddress), lines[:min(len(lines), 100)]
		})
	}
	hears(old)
	s.applyIn("red", manifest("camera", fmt.Sprintf(camera, 2)))
	next := s.places("red", "camera")[0]
	if next.task.ID == old.task.ID || next.task.Endpoints["rtp"] != old.task.Endpoints["rtp"] {
		t.Fatalf("the task was %+v, and is %+v", old.task, next.task)
	}
	hears(next)
}

// loseHolders kills one, removes another, and has a third go with its container, as in a reboot.
func (s *site) loseHolders(t *testing.T, killed, removed, rebooted place) {
	host := s.agents["n1"].host
	holder := func(p place) string { return host.Containers("skerry.holder=" + p.task.ID)[0] }
	host.Docker("kill", holder(killed), holder(rebooted), rebooted.task.RuntimeID)
	host.Docker("rm", "-f", holder(removed))
	for _, p := range []place{killed, removed, rebooted} {
		await.True(t, p.name+" is back with its network", func() (bool, string) {
			if len(host.Containers("skerry.holder="+p.task.ID)) != 1 {
				return false, "it has no holder"
			}
			output, _ := host.Command("docker", "exec", p.task.RuntimeID, "timeout", "5", "wget", "-qO-", "http://backend:8080").CombinedOutput()
			return string(output) == "api\n" && placeOf(host).reaches(p.address+":80"), string(output)
		})
	}
	if page, err := get("http://" + killed.task.Endpoints["http"]); page != killed.task.ID {
		t.Errorf("its published port gives %q, %v", page, err)
	}
}

func (s *site) reset(t *testing.T) {
	var resetting sync.WaitGroup
	for name, a := range s.agents {
		dir := a.args[slices.Index(a.args, "--data-dir")+1]
		reset := func(want string, fails bool) {
			output, err := a.host.Command(filepath.Join(bin, "skerry-agent"), "reset", "--data-dir", dir).CombinedOutput()
			if !strings.Contains(string(output), want) || (err != nil) != fails {
				t.Errorf("reset on %s says %q, %v; want %q", name, output, err, want)
			}
		}
		resetting.Go(func() {
			reset("stop it first", true)
			a.Stop()
			reset("Removed the firewall table", false)
			reset("nothing to remove", false)
			if left, _ := os.ReadDir(dir); len(left) > 0 {
				t.Errorf("%s still has the files %v", name, left)
			}
		})
	}
	resetting.Wait()
	for name, a := range s.agents {
		got, want := footprint(t, a.host), s.pristine[name]
		if name != "n3" {
			// The flush took Docker's rules too.
			want = strings.SplitAfter(want, "firewall")[0]
		}
		// Docker's restart has put its chains in another order.
		if !sameSet(strings.Split(got, "\n"), strings.Split(want, "\n")) {
			t.Errorf("%s has:\n%s\nand had:\n%s", name, got, want)
		}
	}
}
