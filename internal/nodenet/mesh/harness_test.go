package mesh

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"os/exec"
	osignal "os/signal"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// With settingsVariable the test binary is a node, as a mesh dials from its process's network namespace.
const settingsVariable = "SKERRY_TEST_MESH"

func TestMain(m *testing.M) {
	if text := os.Getenv(settingsVariable); text != "" {
		if err := beNode(text); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		return
	}
	testhost.Isolate()
	_ = flag.Set("test.parallel", "16") // the tests mostly wait for BGP's timers
	os.Exit(m.Run())
}

type settings struct {
	Owner, DataDir, Host string
	Address              netip.Addr
	Routers              []Router
	Reset                bool
}

type request struct {
	Site     *schemas.SiteNetwork
	SetReady *[]netip.Addr
	Ask      netip.Addr
}

type status struct {
	Port  int
	Key   []byte
	Ready bool
	// Peers is as of the last call of Changed.
	Peers []schemas.Peer
}

func beNode(text string) error {
	var s settings
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return err
	}
	if s.Reset {
		return Reset(s.Owner, s.DataDir)
	}
	var m *Mesh
	var peers atomic.Pointer[[]schemas.Peer]
	peers.Store(new([]schemas.Peer))
	m, err := Open(Config{
		Owner: s.Owner, DataDir: s.DataDir, Node: schemas.NodeID{Site: "harbour", Host: s.Host}, Address: s.Address, Routers: s.Routers,
		Log: slog.Default(), Changed: func() { peers.Store(new(m.Peers())) },
	})
	if err != nil {
		return err
	}
	go func() {
		for requests, answers := json.NewDecoder(os.Stdin), json.NewEncoder(os.NewFile(3, "answers")); ; {
			var r request
			if requests.Decode(&r) != nil {
				return
			}
			if m.SetSite(r.Site); r.SetReady != nil {
				m.SetReady(*r.SetReady)
			}
			port, key := m.Identity()
			_ = answers.Encode(status{port, key, m.Ready(r.Ask), *peers.Load()})
		}
	}()
	ctx, stop := osignal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	m.Run(ctx)
	return nil
}

// node has one block, and in it a task, which is an address on its machine.
type node struct {
	settings
	t        *testing.T
	machine  *testhost.Host
	block    netip.Prefix
	task     netip.Addr
	process  *testhost.Process
	requests *json.Encoder
	answers  *json.Decoder
}

var nodes atomic.Int32

func newNode(t *testing.T, name string, machine *testhost.Host, changes ...func(*settings)) *node {
	t.Helper()
	number := nodes.Add(1)
	n := &node{t: t, machine: machine, block: netip.MustParsePrefix(fmt.Sprintf("10.88.%d.0/26", number))}
	n.settings = settings{Owner: fmt.Sprintf("%08x", 0xf0000000+uint32(number)), DataDir: t.TempDir(), Host: name, Address: netip.MustParseAddr(machine.Address)}
	for _, change := range changes {
		change(&n.settings)
	}
	n.task = n.block.Addr().Next()
	ip(t, machine, "addr add "+n.task.String()+"/32 dev lo")
	n.start()
	return n
}

func (n *node) command(s settings) *exec.Cmd {
	text, _ := json.Marshal(s)
	cmd := n.machine.Command(os.Args[0])
	cmd.Env = append(cmd.Env, settingsVariable+"="+string(text))
	return cmd
}

func (n *node) start() {
	n.t.Helper()
	cmd := n.command(n.settings)
	requests, _ := cmd.StdinPipe()
	answers, far, err := os.Pipe()
	if err != nil {
		n.t.Fatal(err)
	}
	cmd.ExtraFiles = []*os.File{far}
	n.process, n.requests, n.answers = testhost.Start(n.t, cmd), json.NewEncoder(requests), json.NewDecoder(answers)
	_ = far.Close()
	n.call(request{})
}

func (n *node) call(r request) (s status) {
	n.t.Helper()
	err := n.requests.Encode(r)
	if err == nil {
		err = n.answers.Decode(&s)
	}
	if err != nil {
		n.t.Fatalf("node %s: %v", n.Host, err)
	}
	return s
}

func (n *node) setReady(addresses ...netip.Addr) {
	n.call(request{SetReady: new(append([]netip.Addr{}, addresses...))})
}

func (n *node) ready(address netip.Addr) bool { return n.call(request{Ask: address}).Ready }

func (n *node) awaitReady(address netip.Addr, want bool) {
	n.t.Helper()
	await.True(n.t, fmt.Sprintf("%s has %s as ready=%v", n.Host, address, want), func() (bool, []schemas.Peer) {
		s := n.call(request{Ask: address})
		return s.Ready == want, s.Peers
	})
}

// awaitPeer waits for the session with a host, or with "" a router, to have a state and a trouble that holds some text, or none.
func (n *node) awaitPeer(host string, state schemas.PeerState, trouble string) schemas.Peer {
	n.t.Helper()
	return await.True(n.t, fmt.Sprintf("%s has %q as %s, with the trouble %q", n.Host, host, state, trouble), func() (bool, schemas.Peer) {
		for _, p := range n.call(request{}).Peers {
			if p.Host == host {
				return p.State == state && strings.Contains(p.Trouble, trouble) && (trouble != "" || p.Trouble == ""), p
			}
		}
		return false, schemas.Peer{}
	})
}

func (n *node) entry() schemas.SiteNode {
	s := n.call(request{})
	return schemas.SiteNode{Host: n.Host, Mode: schemas.NetworkRouted, Speaker: netip.AddrPortFrom(n.Address, uint16(s.Port)), Key: s.Key, Blocks: []netip.Prefix{n.block}}
}

func viewOf(nodes ...*node) *schemas.SiteNetwork {
	site := &schemas.SiteNetwork{Site: "harbour"}
	for _, n := range nodes {
		site.Nodes = append(site.Nodes, n.entry())
	}
	return site
}

// join makes a site of some nodes, each with its task ready.
func join(nodes ...*node) *schemas.SiteNetwork {
	site := viewOf(nodes...)
	for _, n := range nodes {
		n.call(request{Site: site, SetReady: &[]netip.Addr{n.task}})
	}
	return site
}

func ip(t *testing.T, machine *testhost.Host, arguments string) string {
	t.Helper()
	return testhost.Run(t, machine.Command("ip", strings.Fields(arguments)...))
}

func via(to *node) string { return fmt.Sprintf("%s via %s", to.block, to.Address) }

func unreachable(to *node) string { return "unreachable " + to.block.String() }

// routesOn lists the mesh's routes, in order and without their links and metrics.
func routesOn(t *testing.T, machine *testhost.Host) (routes []string) {
	t.Helper()
	for line := range strings.Lines(ip(t, machine, "route show proto 93")) {
		line, _, _ = strings.Cut(line, " metric")
		line, _, _ = strings.Cut(line, " dev")
		routes = append(routes, line)
	}
	slices.Sort(routes)
	return routes
}

func (n *node) awaitRoutes(want ...string) {
	n.t.Helper()
	slices.Sort(want)
	await.True(n.t, fmt.Sprintf("%s has the routes %q", n.Host, want), func() (bool, []string) {
		got := routesOn(n.t, n.machine)
		return slices.Equal(got, want), got
	})
}

func (n *node) reaches(to *node) bool {
	return n.machine.Command("busybox", "ping", "-c1", "-W5", "-I", n.task.String(), to.task.String()).Run() == nil
}

// watchLosses records the mesh's routes as they are removed from a machine. The result ends that, and returns them.
func watchLosses(t *testing.T, machine *testhost.Host) func() []string {
	t.Helper()
	monitor := testhost.Start(t, machine.Command("ip", "monitor", "route"))
	mark := func(prefix string) {
		await.True(t, "ip monitor has caught up", func() (bool, string) {
			ip(t, machine, "route add blackhole "+prefix)
			ip(t, machine, "route del blackhole "+prefix)
			return strings.Contains(monitor.Output(), "Deleted blackhole "+prefix), monitor.Output()
		})
	}
	mark("192.0.2.0/25")
	return func() (lost []string) {
		mark("192.0.2.128/25")
		for line := range strings.Lines(monitor.Output()) {
			if strings.HasPrefix(line, "Deleted") && strings.Contains(line, "10.88.") {
				lost = append(lost, line)
			}
		}
		return lost
	}
}
