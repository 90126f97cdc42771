package mesh

import (
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	established = schemas.PeerEstablished
	connecting  = schemas.PeerConnecting
)

func pair(t *testing.T) (a, b *node, site *schemas.SiteNetwork) {
	t.Helper()
	a, b = newNode(t, "a", testhost.NewMachine(t)), newNode(t, "b", testhost.NewMachine(t))
	site = join(a, b)
	a.awaitRoutes(via(b), unreachable(a), unreachable(b))
	b.awaitRoutes(via(a), unreachable(a), unreachable(b))
	a.awaitReady(b.task, true)
	b.awaitReady(a.task, true)
	return a, b, site
}

func TestNodesRouteToEachOtherAndFollowTheView(t *testing.T) {
	t.Parallel()
	a, b, site := pair(t)
	if p := a.awaitPeer("b", established, ""); p.Accepted != 1 || p.Refused != 0 || p.Address != b.machine.Address+":179" || !a.reaches(b) || !a.ready(a.task) {
		t.Fatalf("a has %+v, reaches b: %v, and has its own task ready: %v", p, a.reaches(b), a.ready(a.task))
	}
	second := b.task.Next()
	b.setReady(second)
	a.awaitReady(second, true)
	a.awaitReady(b.task, false)

	t.Log("b announces a block before a's view has it")
	more := &node{block: netip.MustParsePrefix("10.89.0.0/26"), settings: b.settings}
	site.Nodes[1].Blocks = append(site.Nodes[1].Blocks, more.block)
	b.call(request{Site: site})
	a.awaitPeer("b", established, "not its own, such as 10.89.0.0/26")
	a.awaitRoutes(via(b), unreachable(a), unreachable(b))
	a.call(request{Site: site})
	all := []string{via(b), via(more), unreachable(a), unreachable(b), unreachable(more)}
	a.awaitRoutes(all...)

	t.Log("routes come back")
	ip(t, a.machine, "route flush proto 93")
	a.awaitRoutes(all...)
	ip(t, a.machine, "link set eth0 down")
	ip(t, a.machine, "link set eth0 up")
	a.awaitRoutes(all...)

	t.Log("b leaves")
	a.call(request{Site: viewOf(a)})
	a.awaitRoutes(unreachable(a))
	a.awaitReady(second, false)
}

func TestRestartsLoseNoPacketAndNoReadiness(t *testing.T) {
	t.Parallel()
	a, b, site := pair(t)
	lostOnA, lostOnB := watchLosses(t, a.machine), watchLosses(t, b.machine)
	flood := testhost.Start(t, a.machine.Command("busybox", "ping", "-q", "-i", "0.002", "-I", a.task.String(), b.task.String()))
	await.True(t, "b has stored who is ready", func() (bool, string) {
		stored, _ := os.ReadFile(filepath.Join(b.DataDir, memoryFile))
		return strings.Contains(string(stored), a.task.String()), string(stored)
	})
	for _, end := range []func(*testhost.Process){(*testhost.Process).Kill, (*testhost.Process).Stop} {
		end(b.process)
		a.awaitPeer("b", connecting, "its agent is not running")
		b.start()
		if !a.ready(b.task) || !b.ready(a.task) {
			t.Fatalf("before the session is back, a has b's task ready: %v, and b has a's: %v", a.ready(b.task), b.ready(a.task))
		}
		began := time.Now()
		b.call(request{Site: site})
		a.awaitPeer("b", established, "")
		b.awaitPeer("a", established, "")
		t.Log("the session was back after", time.Since(began))
		if !a.ready(b.task) {
			t.Fatal("b withdrew its task before it was told which are ready")
		}
	}

	t.Log("a has nothing but the kernel's routes to go by")
	b.process.Kill()
	a.process.Kill()
	if err := os.WriteFile(filepath.Join(a.DataDir, memoryFile), []byte("{"), 0o600); err != nil {
		t.Fatal(err)
	}
	a.start()
	a.call(request{Site: site})
	a.awaitPeer("b", connecting, "its agent is not running")

	flood.Signal(syscall.SIGINT)
	counts := await.True(t, "ping ends", func() (bool, []string) {
		counts := regexp.MustCompile(`(\d+) packets transmitted, (\d+) packets received`).FindStringSubmatch(flood.Output())
		return counts != nil, counts
	})
	sent, _ := strconv.Atoi(counts[1])
	received, _ := strconv.Atoi(counts[2])
	if lost := append(lostOnA(), lostOnB()...); sent < 100 || received < sent-1 || len(lost) > 0 { // one may be on its way
		t.Fatalf("%d of %d pings were answered, and these routes went: %q", received, sent, lost)
	}
}

func TestFrozenAgentKeepsItsRoutesAndCutMachineLosesThem(t *testing.T) {
	t.Parallel()
	a, b, _ := pair(t)
	c := newNode(t, "c", testhost.NewMachine(t))
	join(a, b, c)
	all := []string{via(b), via(c), unreachable(a), unreachable(b), unreachable(c)}
	a.awaitRoutes(all...)
	a.awaitReady(c.task, true)
	testhost.Run(t, b.machine.Command("sh", "-c", "echo 1 >/proc/sys/net/ipv4/icmp_echo_ignore_all"))
	lost := watchLosses(t, a.machine)

	// c is cut only once b's session has ended, so b has had longer to be taken for gone.
	b.process.Signal(syscall.SIGSTOP)
	defer b.process.Signal(syscall.SIGCONT)
	await.True(t, "the session with b ends", func() (bool, []schemas.Peer) {
		peers := a.call(request{}).Peers
		return peers[0].State == connecting, peers
	})
	c.machine.Cut()
	began := time.Now()
	a.awaitReady(c.task, false)
	t.Log("the cut machine's task ceased to be ready after", time.Since(began))
	a.awaitPeer("c", schemas.PeerUnreachable, "does not answer")
	if gone := lost(); len(gone) != 1 || !strings.Contains(gone[0], via(c)) || !a.ready(b.task) {
		t.Fatalf("these routes went: %q; the frozen agent's task is ready: %v", gone, a.ready(b.task))
	}

	t.Log("c's machine comes back without its agent")
	c.process.Kill()
	c.machine.Reconnect()
	b.process.Signal(syscall.SIGCONT)
	a.awaitReady(c.task, true)
	a.awaitRoutes(all...)
	a.awaitPeer("b", established, "")
}

func TestWrongKeyGetsNoSession(t *testing.T) {
	t.Parallel()
	a, b, c := newNode(t, "a", testhost.NewMachine(t)), newNode(t, "b", testhost.NewMachine(t)), newNode(t, "c", testhost.NewMachine(t))
	site := viewOf(a, b, c)
	// b is made anew, with a key that the view lacks. It starts first, so c shows that it has had time enough.
	b.process.Stop()
	b.DataDir = t.TempDir()
	b.start()
	for _, n := range []*node{b, a} {
		n.call(request{Site: site, SetReady: &[]netip.Addr{n.task}})
	}
	a.awaitPeer("b", connecting, "differ on their keys")
	c.call(request{Site: site})
	a.awaitRoutes(via(c), unreachable(a), unreachable(b), unreachable(c))
	if a.awaitPeer("b", connecting, "differ on their keys"); a.ready(b.task) {
		t.Fatal("b's task is ready")
	}
	join(a, b, c)
	a.awaitReady(b.task, true)
}

func TestAgentsShareAMachine(t *testing.T) {
	t.Parallel()
	shared := testhost.NewMachine(t)
	a, b, far := newNode(t, "a", shared), newNode(t, "b", shared), newNode(t, "far", testhost.NewMachine(t))
	everyone := []*node{a, b, far}
	join(everyone...)
	for _, n := range everyone {
		for _, other := range everyone {
			n.awaitReady(other.task, true)
		}
	}
	own := []string{via(far), unreachable(a), unreachable(b), unreachable(far)}
	a.awaitRoutes(slices.Concat(own, own)...)
	far.awaitRoutes(via(a), via(b), unreachable(a), unreachable(b), unreachable(far))

	before := b.entry()
	a.process.Stop()
	b.process.Stop()
	if b.start(); b.entry().Speaker != before.Speaker || before.Speaker.Port() == bgpPort {
		t.Fatalf("b was at %s, and is at %s", before.Speaker, b.entry().Speaker)
	}

	a.Reset = true
	for range 2 {
		testhost.Run(t, a.command(a.settings))
	}
	a.awaitRoutes(own...)
	if files, _ := os.ReadDir(a.DataDir); len(files) > 0 || !b.reaches(far) {
		t.Fatalf("after a's reset its folder has %v, and b reaches far: %v", files, b.reaches(far))
	}
}

func TestAgentsOnLoopback(t *testing.T) {
	t.Parallel()
	machine, loopback := testhost.NewMachine(t), func(s *settings) { s.Address = netip.MustParseAddr("127.0.0.1") }
	a, b := newNode(t, "a", machine, loopback), newNode(t, "b", machine, loopback)
	join(a, b)
	a.awaitReady(b.task, true)
	b.awaitReady(a.task, true)
	a.awaitRoutes(unreachable(a), unreachable(a), unreachable(b), unreachable(b))
}

func TestSecondAgentsOfTwoMachinesAreRoutedWithoutASession(t *testing.T) {
	t.Parallel()
	here, there := testhost.NewMachine(t), testhost.NewMachine(t)
	a, b, c, d := newNode(t, "a", here), newNode(t, "b", here), newNode(t, "c", there), newNode(t, "d", there)
	join(a, b, c, d)
	a.awaitReady(d.task, true)
	b.awaitReady(c.task, true)
	if p := b.awaitPeer("d", connecting, "too many agents share"); p.Accepted != 1 || b.ready(d.task) {
		t.Fatalf("b has %+v, and d's task ready: %v", p, b.ready(d.task))
	}
}

func TestPeerBeyondTheLANIsRoutedOnlyWithARouter(t *testing.T) {
	t.Parallel()
	gateway, here, there := testhost.NewMachine(t), testhost.NewMachine(t), testhost.NewMachine(t)
	testhost.Run(t, gateway.Command("sh", "-c", "cd /proc/sys/net/ipv4; echo 1 >ip_forward; echo 0 | tee conf/*/send_redirects"))
	ip(t, here, "route add "+there.Address+" via "+gateway.Address)
	ip(t, there, "route add "+here.Address+" via "+gateway.Address)
	a := newNode(t, "a", here)
	b := newNode(t, "b", there, func(s *settings) {
		s.Routers = []Router{{Address: netip.MustParseAddrPort(gateway.Address + ":179"), AS: 65000, LocalAS: meshAS}}
	})
	join(a, b)
	a.awaitPeer("b", established, "not on this node's LAN, so its tasks are out of reach")
	a.awaitRoutes(unreachable(a), unreachable(b))
	b.awaitRoutes(a.block.String()+" via "+gateway.Address, unreachable(a), unreachable(b))
	b.awaitPeer("", connecting, "connection refused")
}

func TestSessionComesUpThoughOnlyTheWaitingEndCanDial(t *testing.T) {
	t.Parallel()
	a, b := newNode(t, "a", testhost.NewMachine(t)), newNode(t, "b", testhost.NewMachine(t))
	if b.Address.Less(a.Address) {
		a, b = b, a
	}
	site := viewOf(a, b)
	site.Nodes[1].Speaker = netip.AddrPortFrom(b.Address, firstSparePort) // as when b has had to change its port while the centre is away
	a.call(request{Site: site})
	b.call(request{Site: site, SetReady: &[]netip.Addr{b.task}})
	a.awaitReady(b.task, true)
}
