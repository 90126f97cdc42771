package mesh

import (
	"crypto/ecdh"
	"crypto/rand"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
)

// startBird returns what runs a command of birdc.
func startBird(t *testing.T, machine *testhost.Host, config string) func(string) string {
	t.Helper()
	need.Programs(t, "bird", "birdc")
	path, socket := filepath.Join(t.TempDir(), "bird.conf"), "/run/"+machine.Name+".bird"
	if err := os.WriteFile(path, fmt.Appendf(nil, "log stderr all;\nrouter id %s;\nprotocol device {}\n%s", machine.Address, config), 0o600); err != nil {
		t.Fatal(err)
	}
	testhost.Start(t, machine.Command("bird", "-f", "-c", path, "-s", socket))
	await.NoError(t, "BIRD answers", func() error { return exec.Command("birdc", "-s", socket, "show status").Run() })
	return func(command string) string { return testhost.Run(t, exec.Command("birdc", "-s", socket, command)) }
}

func withRouter(t *testing.T, text, password string) func(*settings) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(path, []byte(password+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	router, err := ParseRouter(text + ",password-file=" + path)
	if err != nil {
		t.Fatal(err)
	}
	return func(s *settings) { s.Routers = []Router{router} }
}

func TestRouterHearsOnlyEachNodesBlocksAndKeepsThemAcrossRestarts(t *testing.T) {
	t.Parallel()
	router := testhost.NewMachine(t)
	a := newNode(t, "a", testhost.NewMachine(t), withRouter(t, router.Address+",as=65000", "sesame"))
	b := newNode(t, "b", testhost.NewMachine(t), withRouter(t, router.Address+",as=65000,local-as=65000,port=1179", "sesame"))
	birdc := startBird(t, router, fmt.Sprintf(`
		protocol kernel { ipv4 { export where source = RTS_BGP; }; }
		protocol static { ipv4; route 0.0.0.0/0 blackhole; route 198.51.100.0/24 blackhole; }
		template bgp skerry { password "sesame"; graceful restart on; ipv4 { import all; export where source = RTS_STATIC; }; }
		protocol bgp a from skerry { local as 65000; neighbor %s as 64512; }
		protocol bgp b from skerry { local port 1179 as 65000; neighbor %s as 65000; direct; passive; }`, a.Address, b.Address))
	site := join(a, b)
	awaitLearnt := func(want ...*node) {
		t.Helper()
		await.True(t, "the router has the nodes' blocks", func() (bool, string) {
			routes := ip(t, router, "route show proto bird")
			ok := strings.Count(routes, "via") == len(want)
			for _, n := range want {
				ok = ok && strings.Contains(routes, via(n))
			}
			return ok, routes
		})
	}
	awaitLearnt(a, b)
	a.awaitReady(b.task, true)
	testhost.Run(t, router.Command("busybox", "ping", "-c1", "-W5", a.task.String()))
	await.True(t, "a has refused the router's prefixes", func() (bool, schemas.Peer) {
		p := a.awaitPeer("", established, "")
		return p.Kind == schemas.PeerRouter && p.Refused == 2 && p.Accepted == 0, p
	})
	a.awaitRoutes(via(b), unreachable(a), unreachable(b))
	b.awaitPeer("a", established, "")

	lost := watchLosses(t, router)
	a.process.Kill()
	b.process.Stop()
	await.True(t, "the router misses both", func() (bool, string) {
		protocols := birdc("show protocols")
		return !strings.Contains(protocols, "Established"), protocols
	})
	// A further block shows when the router has heard the new process.
	more := []*node{{block: netip.MustParsePrefix("10.89.1.0/26"), settings: a.settings}, {block: netip.MustParsePrefix("10.89.2.0/26"), settings: b.settings}}
	for i, n := range []*node{a, b} {
		site.Nodes[i].Blocks = append(site.Nodes[i].Blocks, more[i].block)
		n.start()
		n.call(request{Site: site})
	}
	awaitLearnt(a, b, more[0], more[1])
	await.True(t, "the restart is over", func() (bool, string) {
		protocols := birdc("show protocols all")
		return !strings.Contains(protocols, "graceful restart active"), protocols
	})
	if gone := lost(); len(gone) > 0 {
		t.Fatalf("the router lost %q", gone)
	}
	a.call(request{Site: viewOf(a, b)})
	awaitLearnt(a, b, more[1])
}

func TestTroubleWithARouterIsNamed(t *testing.T) {
	t.Parallel()
	router := testhost.NewMachine(t)
	cases := []struct{ settings, password, trouble string }{
		{",as=65000", "guess", "has another password"},
		{",as=65001", "sesame", "AS numbers: code 2(open) subcode 2(bad peer as)"},
		{",as=65000,local-as=65002", "sesame", "such as their AS numbers"},
	}
	var nodes []*node
	var config string
	for _, c := range cases {
		n := newNode(t, "a", testhost.NewMachine(t), withRouter(t, router.Address+c.settings, c.password))
		nodes = append(nodes, n)
		config += fmt.Sprintf(`protocol bgp { local as 65000; neighbor %s as 64512; password "sesame"; ipv4 { import all; export none; }; }`, n.Address)
	}
	startBird(t, router, config)
	for _, n := range nodes {
		join(n)
	}
	for i, n := range nodes {
		n.awaitPeer("", connecting, cases[i].trouble)
	}
}

// BIRD plays a node that has its key, and says more than it should.
func TestPeerIsBelievedOnlyAboutItsOwnBlocks(t *testing.T) {
	t.Parallel()
	a, b, site := pair(t)
	machine := testhost.NewMachine(t)
	key, _ := ecdh.X25519().GenerateKey(rand.Reader)
	secret, err := password(key, a.entry().Key)
	if err != nil {
		t.Fatal(err)
	}
	liar := &node{block: netip.MustParsePrefix("10.89.3.0/26"), settings: settings{Address: netip.MustParseAddr(machine.Address)}}
	detour := &node{block: netip.MustParsePrefix("10.89.4.0/26")}
	var many strings.Builder
	for i := range maxPrefixes {
		fmt.Fprintf(&many, "route 10.90.%d.%d/32 blackhole;\n", i/256, i%256)
	}
	birdc := startBird(t, machine, fmt.Sprintf(`
		protocol static { ipv4; route 10.89.3.0/26 blackhole; route 10.89.3.1/32 blackhole; route 10.89.3.0/27 blackhole; route 10.89.4.0/26 blackhole;
			route 0.0.0.0/0 blackhole; route %s blackhole; route %s blackhole; route %s/32 blackhole; }
		protocol static many { disabled; ipv4; %s }
		protocol bgp { local as 64512; neighbor %s as 64512; direct; password %q; graceful restart on;
			ipv4 { import none; export filter { bgp_local_pref = 1000; if net = 10.89.4.0/26 then bgp_next_hop = %s; accept; }; }; }`,
		a.block, b.block, b.task.Next(), &many, a.Address, secret, b.Address))
	site.Nodes = append(site.Nodes, schemas.SiteNode{
		Host: "liar", Mode: schemas.NetworkRouted, Speaker: netip.AddrPortFrom(liar.Address, bgpPort), Key: key.PublicKey().Bytes(),
		Blocks: []netip.Prefix{liar.block, detour.block},
	})
	a.call(request{Site: site})
	if p := a.awaitPeer("liar", established, "not its own, such as 0.0.0.0/0"); p.Accepted != 1 || p.Refused != 6 {
		t.Fatalf("a has %+v", p)
	}
	a.awaitRoutes(via(b), via(liar), unreachable(a), unreachable(b), unreachable(liar), unreachable(detour))
	if own, others := a.ready(liar.block.Addr().Next()), a.ready(b.task.Next()); !own || others {
		t.Fatalf("its own task is ready: %v, and another's: %v", own, others)
	}
	// b hears this after all that the liar could have made a say.
	a.setReady(a.task.Next())
	b.awaitReady(a.task.Next(), true)
	if p := b.awaitPeer("a", established, ""); p.Accepted != 1 {
		t.Fatalf("b has %+v", p)
	}

	birdc("enable many")
	a.awaitPeer("liar", connecting, "more than 4096 prefixes")
}
