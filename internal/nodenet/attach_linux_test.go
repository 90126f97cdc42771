package nodenet

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func TestAttachRefusesWhatItCannotIsolate(t *testing.T) {
	t.Parallel()
	n, task := newNode(newMachine(t)), newPlace(t, "10.88.0.1")
	refused := func(want string, task Task, in place) {
		t.Helper()
		before := n.sh("ip -br link; nft list ruleset")
		if err := n.attach(task, in); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		if after := n.sh("ip -br link; nft list ruleset"); after != before {
			t.Errorf("%s: it left\n%s", want, after)
		}
	}
	refused("no rules for 10.88.0.1", Task{}, task)
	n.enforce(alone(tenant(three, three)))
	refused("no rules for 10.88.0.2", Task{}, newPlace(t, "10.88.0.2"))
	refused("machine's own", Task{}, place{t, n.name, task.address})
	refused("open the network namespace", Task{}, place{t, "nowhere", task.address})
	refused("already has an eth0", Task{}, place{t, newMachine(t).name, task.address})
	refused(`no line to the ISP "nobody"`, Task{ISPs: []string{"nobody"}}, task)
	refused("cannot lead host port", Task{Ports: publishing(1000, 2000, 65000)}, task)
	refused("not an IPv4 address", Task{Ports: []Port{{PortSpan: schemas.Port{Protocol: schemas.TCP, HostIP: "::1"}.Span(80), Inside: 80}}}, task)
	holder := n.start("10.88.0.1", Task{})
	refused("task "+holder.name+" still has the address", Task{}, task)
	if err := n.network.Enforce(netpolicy.Plan{Own: blocks("fd00::/64")}); err == nil {
		t.Error("a plan for IPv6 was taken")
	}
	n.detach(holder)
	n.detach(holder)
	if err := n.attach(Task{}, task); err != nil || !slices.Equal(n.network.Attached(), []string{task.name}) {
		t.Errorf("%v, with %v attached", err, n.network.Attached())
	}
}

func TestAttachLinksAgainOnlyIfTheNamespaceIsAnother(t *testing.T) {
	t.Parallel()
	n := newNode(newMachine(t))
	n.sh("ip link set eth0 mtu 1400")
	n.enforce(alone(tenant(three, three)))
	peer, spec := n.start("10.88.0.3", Task{}), Task{ID: "web", Address: netip.MustParseAddr("10.88.0.1"), Ports: publishing(8080, 8080, 80), BandwidthBits: 1e9}
	attach := func(in place) { n.must(func() error { return n.network.Attach(spec, in.path()) }) }
	hasLink := func() (has bool) {
		n.must(func() error { _, has = n.network.Traffic("web"); return nil })
		return has
	}
	first := newPlace(t, "10.88.0.1")
	attach(first)
	before := first.sh("ip -o link show eth0 | sed 's/state [A-Z]*//'")
	if attach(first); first.sh("ip -o link show eth0 | sed 's/state [A-Z]*//'") != before || !strings.Contains(before, "mtu 1400") {
		t.Errorf("the link was %s", before)
	}
	second := newPlace(t, "10.88.0.1")
	attach(second)
	expect(t, probe{peer, n.at(8080), second.serve(80).saw(80, peer.address)})

	// After a reboot the record is there, and the link is not. Meanwhile its port is the machine's.
	second.sh("ip link del eth0")
	if hasLink() {
		t.Error("it has traffic without a link")
	}
	n.open()
	n.enforce(alone(tenant(three, three)))
	if rules := n.sh("nft list chain %s published", n.table()); strings.Contains(rules, "8080") || !slices.Contains(n.network.Attached(), "web") {
		t.Errorf("attached are %v, with\n%s", n.network.Attached(), rules)
	}
	attach(second)
	expect(t, probe{peer, n.at(8080), second.saw(80, peer.address)})
}

func TestManyTasksComeAndGoAtOnce(t *testing.T) {
	t.Parallel()
	n, client := newNode(newMachine(t)), newMachine(t)
	group, tasks := netpolicy.Group{Public: true}, make([]place, 20)
	for i := range tasks {
		tasks[i] = newPlace(t, fmt.Sprintf("10.88.0.%d", i+1))
		group.Addresses = append(group.Addresses, tasks[i].address)
	}
	n.enforce(alone(group))
	before := n.sh("ip -br link; nft list ruleset")
	twiceEach := func(do func(i int) error) {
		var all sync.WaitGroup
		for i := range 2 * len(tasks) {
			all.Go(func() {
				if err := do(i / 2); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
	}
	twiceEach(func(i int) error { return n.attach(Task{Ports: publishing(8000+i, 8000+i, 80)}, tasks[i]) })
	var probes []probe
	for i, task := range tasks {
		probes = append(probes, probe{client, n.at(8000 + i), task.serve(80).saw(80, client.address)})
	}
	expect(t, probes...)
	twiceEach(func(i int) error { return n.do(func() error { return n.network.Detach(tasks[i].name) }) })
	if n.open(); n.sh("ip -br link; nft list ruleset") != before || len(n.network.Attached()) > 0 {
		t.Errorf("they left %v and\n%s", n.network.Attached(), n.sh("ip -br link; nft list ruleset"))
	}
}

func TestBandwidthIsCappedBothWaysAndCounted(t *testing.T) {
	const bits, payload = 16_000_000, 1 << 20
	n, outside := newLoneNode(t), newMachine(t)
	task := n.start("10.88.0.1", Task{BandwidthBits: bits, Ports: publishing(8080, 8080, 80)})
	if queues := task.sh("tc qdisc show"); strings.Contains(queues, "tbf") {
		t.Errorf("the cap is within the task's reach: %s", queues)
	}
	listener, near := task.listenTCP(":80"), outside.connect("tcp", "", n.at(8080))
	far, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = far.Close() }()
	for i, way := range [][2]io.ReadWriter{{near, far}, {far, near}} {
		began := time.Now()
		go func() { _, _ = way[0].Write(make([]byte, payload)) }()
		if _, err := io.CopyN(io.Discard, way[1], payload); err != nil {
			t.Fatal(err)
		}
		// A busy machine can only be slower. The benchmark shows how close it comes.
		if rate := 8 * payload / time.Since(began).Seconds(); rate > 1.1*bits || rate < bits/5 {
			t.Errorf("way %d: %.0f bits a second", i, rate)
		}
		n.must(func() error {
			traffic, _ := n.network.Traffic(task.name)
			if traffic.In/payload != 1 || traffic.Out/payload != int64(i) {
				return fmt.Errorf("way %d: counted %+v", i, traffic)
			}
			return nil
		})
	}
}

func TestResetLeavesNothingAndSparesOtherNodes(t *testing.T) {
	t.Parallel()
	machine := newMachine(t)
	client, lines := twoLines(machine)
	machine.sh("echo 0 >/proc/sys/net/ipv4/ip_forward; iptables -N DOCKER-USER; iptables -A FORWARD -j DOCKER-USER; iptables -P FORWARD DROP")
	before := machine.sh(everything)
	var nodes []*node
	var task place
	for i := range 2 {
		n, address := newNode(machine, lines...), fmt.Sprintf("10.88.%d.1", i)
		n.enforce(alone(tenant(address, address)))
		nodes, task = append(nodes, n), n.start(address, Task{Ports: publishing(80+i, 80+i, 80), ISPs: []string{"unicom"}, BandwidthBits: 1e9}).serve(80)
	}
	for _, n := range nodes {
		expect(t, probe{client, "198.51.1.2:81", task.saw(80, client.address)})
		n.must(func() error {
			was := Present(n.config.Owner)
			err := errors.Join(Reset(n.config.Owner, n.config.DataDir), Reset(n.config.Owner, n.config.DataDir))
			if left, _ := os.ReadDir(n.config.DataDir); !was || Present(n.config.Owner) || len(left) > 0 {
				t.Errorf("present before: %v, and after: %v, with %v", was, Present(n.config.Owner), left)
			}
			return err
		})
	}
	await.True(t, "all is as before", func() (bool, string) { after := machine.sh(everything); return after == before, after })
}

func TestOpenRefusesABadOwnerAndALaterRecord(t *testing.T) {
	dir := t.TempDir()
	if _, err := Open(Config{Owner: "0123456+", DataDir: dir}); err == nil {
		t.Error("an owner with a wildcard was taken")
	}
	if err := atomicfile.Save(filepath.Join(dir, recordFile), recordVersion+1, record{}); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(Config{Owner: "01234567", DataDir: dir}); !errors.Is(err, atomicfile.ErrNewer) {
		t.Errorf("got %v", err)
	}
}

func TestPrivateAddressesHaveLinksOfTheirOwn(t *testing.T) {
	const names = 62 * 62 * 62 * 62 * 62
	var runs []run
	for _, block := range blocks("10.0.0.0/8 100.64.0.0/10 172.16.0.0/12 192.168.0.0/16 198.18.0.0/15") {
		r := blockRuns([]netip.Prefix{block})[0]
		runs = append(runs, run{r.low % names, r.high % names})
		if name := owner("01234567").link(block.Addr()); len(name) != 15 || !containersLink.MatchString(name) || r.high%names < r.low%names {
			t.Errorf("%s has the link %q", block, name)
		}
	}
	if want := len(runs); len(merged(runs)) != want {
		t.Errorf("some share names: %v", runs)
	}
}
