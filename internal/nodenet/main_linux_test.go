package nodenet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vishvananda/netns"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	resolverPort = 5353
	// A packet that is let through takes microseconds. patience is for a busy machine, and silence shows a drop.
	patience = 20 * time.Second
	silence  = 250 * time.Millisecond
)

func TestMain(m *testing.M) {
	testhost.Isolate()
	os.Exit(m.Run())
}

// place is a network namespace: a machine's, or a task's.
type place struct {
	t       testing.TB
	name    string
	address netip.Addr
}

var serial atomic.Int32

func newPlace(t testing.TB, address string) place {
	t.Helper()
	testhost.Need(t)
	p := place{t, fmt.Sprintf("place-%d", serial.Add(1)), netip.MustParseAddr(address)}
	testhost.Run(t, exec.Command("ip", "netns", "add", p.name))
	t.Cleanup(func() { _ = exec.Command("ip", "netns", "del", p.name).Run() })
	return p
}

// newMachine is on the tests' LAN, from which no route leads out.
func newMachine(t testing.TB) place {
	t.Helper()
	need.Programs(t, "nft")
	host := testhost.NewMachine(t)
	return place{t, host.Name, netip.MustParseAddr(host.Address)}
}

func (p place) path() string       { return "/run/netns/" + p.name }
func (p place) at(port int) string { return netip.AddrPortFrom(p.address, uint16(port)).String() }

func (p place) do(f func() error) error {
	namespace, err := netns.GetFromPath(p.path())
	if err != nil {
		return err
	}
	defer func() { _ = namespace.Close() }()
	return within(func() error { return netns.Set(namespace) }, f)
}

func (p place) must(f func() error) {
	p.t.Helper()
	if err := p.do(f); err != nil {
		p.t.Fatal(err)
	}
}

func (p place) sh(format string, args ...any) string {
	p.t.Helper()
	return testhost.Run(p.t, exec.Command("nsenter", "--net="+p.path(), "sh", "-ec", fmt.Sprintf(format, args...)))
}

func (p place) listenUDP(address string) (socket net.PacketConn) {
	p.t.Helper()
	p.must(func() (err error) { socket, err = net.ListenPacket("udp4", address); return err })
	p.t.Cleanup(func() { _ = socket.Close() })
	return socket
}

func (p place) listenTCP(address string) (listener net.Listener) {
	p.t.Helper()
	p.must(func() (err error) { listener, err = net.Listen("tcp", address); return err })
	p.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// serve answers whatever comes to the ports, by TCP or UDP, with "NAME:PORT CLIENT".
func (p place) serve(ports ...int) place {
	p.t.Helper()
	for _, port := range ports {
		p.serveAt(fmt.Sprintf(":%d", port), port)
	}
	return p
}

func (p place) serveAt(address string, port int) {
	p.t.Helper()
	answer := func(client net.Addr) []byte {
		return fmt.Appendf(nil, "%s:%d %s", p.name, port, netip.MustParseAddrPort(client.String()).Addr())
	}
	socket, listener := p.listenUDP(address), p.listenTCP(address)
	go func() {
		for buffer := make([]byte, 64); ; {
			_, client, err := socket.ReadFrom(buffer)
			if err != nil {
				return
			}
			_, _ = socket.WriteTo(answer(client), client)
		}
	}()
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer func() { _ = conn.Close() }()
				for buffer := make([]byte, 1); ; _, _ = conn.Write(answer(conn.RemoteAddr())) {
					if _, err := io.ReadFull(conn, buffer); err != nil {
						return
					}
				}
			}()
		}
	}()
}

func (p place) dial(network, from, to string, wait time.Duration) (conn net.Conn, err error) {
	dialer := net.Dialer{Timeout: wait}
	if from != "" && network == "tcp" {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.MustParseAddrPort(from))
	} else if from != "" {
		dialer.LocalAddr = net.UDPAddrFromAddrPort(netip.MustParseAddrPort(from))
	}
	err = p.do(func() (err error) { conn, err = dialer.Dial(network, to); return err })
	return conn, err
}

func (p place) connect(network, from, to string) net.Conn {
	p.t.Helper()
	conn, err := p.dial(network, from, to, patience)
	if err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func exchange(conn net.Conn, wait time.Duration) (string, error) {
	_ = conn.SetDeadline(time.Now().Add(wait))
	if _, err := conn.Write([]byte("?")); err != nil {
		return "", err
	}
	buffer := make([]byte, 64)
	n, err := conn.Read(buffer)
	return string(buffer[:n]), err
}

func (p place) ask(network, to string, wait time.Duration) (string, error) {
	conn, err := p.dial(network, "", to, wait)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	return exchange(conn, wait)
}

// probe is a question and the answer that it should get, which is empty if it should be dropped.
type probe struct {
	from     place
	to, want string
}

// saw is the answer of p's port to a client.
func (p place) saw(port int, client netip.Addr) string {
	return fmt.Sprintf("%s:%d %s", p.name, port, client)
}

func reaches(from, to place, port int) probe {
	return probe{from, to.at(port), to.saw(port, from.address)}
}
func dropped(from place, to string) probe { return probe{from, to, ""} }

// expect tries all probes at once, by TCP and UDP. A refusal is not a drop: it shows that the packet arrived.
func expect(t *testing.T, probes ...probe) {
	t.Helper()
	var all sync.WaitGroup
	failures := make([]error, 2*len(probes))
	for i, p := range probes {
		for j, network := range []string{"tcp", "udp"} {
			all.Go(func() {
				wait := patience
				if p.want == "" {
					wait = silence
				}
				got, err := p.from.ask(network, p.to, wait)
				if timeout, ok := errors.AsType[net.Error](err); got != p.want || err != nil && (!ok || !timeout.Timeout()) {
					failures[2*i+j] = fmt.Errorf("%s from %s to %s: got %q, %w; want %q", network, p.from.address, p.to, got, err, p.want)
				}
			})
		}
	}
	all.Wait()
	if err := errors.Join(failures...); err != nil {
		t.Fatal(err)
	}
}

// node is a Network on a machine.
type node struct {
	place
	config  Config
	network Network
}

func newNode(machine place, lines ...Line) *node {
	machine.t.Helper()
	n := &node{place: machine, config: Config{
		Owner: fmt.Sprintf("%08x", 0xabc00000+uint32(serial.Add(1))), DataDir: machine.t.TempDir(), Lines: lines, ResolverPort: resolverPort,
	}}
	n.open()
	return n
}

func (n *node) open() {
	n.t.Helper()
	n.must(func() (err error) { n.network, err = Open(n.config); return err })
}

func (n *node) enforce(plan netpolicy.Plan) {
	n.t.Helper()
	n.must(func() error { return n.network.Enforce(plan) })
}

func (n *node) attach(task Task, in place) error {
	task.ID, task.Address = in.name, in.address
	return n.do(func() error { return n.network.Attach(task, in.path()) })
}

func (n *node) start(address string, task Task) place {
	n.t.Helper()
	in := newPlace(n.t, address)
	if err := n.attach(task, in); err != nil {
		n.t.Fatal(err)
	}
	return in
}

func (n *node) detach(task place) {
	n.t.Helper()
	n.must(func() error { return n.network.Detach(task.name) })
}

func (n *node) table() string { return "inet " + tablePrefix + n.config.Owner }

// keep runs Keep for the rest of the test, and returns what it last told of.
func (n *node) keep() (trouble func() error) {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	var last atomic.Pointer[error]
	last.Store(new(error))
	network := n.network
	running.Go(func() {
		_ = n.do(func() error { network.Keep(ctx, func(err error) { last.Store(&err) }); return nil })
	})
	n.t.Cleanup(func() { stop(); running.Wait() })
	return func() error { return *last.Load() }
}

func addresses(list string) (parsed []netip.Addr) {
	for _, address := range strings.Fields(list) {
		parsed = append(parsed, netip.MustParseAddr(address))
	}
	return parsed
}

func blocks(list string) (parsed []netip.Prefix) {
	for _, block := range strings.Fields(list) {
		parsed = append(parsed, netip.MustParsePrefix(block))
	}
	return parsed
}

var anyone = []netpolicy.Allow{{Peers: []netpolicy.Range{netpolicy.Anyone}}}

func only(list string, ports ...schemas.PortSpan) []netpolicy.Allow {
	allow := netpolicy.Allow{Ports: ports}
	for _, address := range addresses(list) {
		allow.Peers = append(allow.Peers, netpolicy.Range{First: address, Last: address})
	}
	return []netpolicy.Allow{allow}
}

// tenant is the group that a tenant without policies has: those of its tasks that are here take calls from all of them.
func tenant(here, all string) netpolicy.Group {
	return netpolicy.Group{Addresses: addresses(here), Ingress: only(all), Egress: anyone, Public: true}
}

// alone is the plan of a node that is its whole site.
func alone(groups ...netpolicy.Group) netpolicy.Plan {
	return netpolicy.Plan{Own: []netip.Prefix{netip.PrefixFrom(groups[0].Addresses[0], schemas.BlockBits).Masked()}, Groups: groups}
}

// both is a run of ports, by TCP and by UDP.
func both(low, high int) (spans []schemas.PortSpan) {
	for _, protocol := range protocols {
		spans = append(spans, schemas.PortSpan{PortRange: schemas.PortRange{First: low, Last: high}, Protocol: protocol})
	}
	return spans
}

func publishing(low, high, inside int) (ports []Port) {
	for _, span := range both(low, high) {
		ports = append(ports, Port{PortSpan: span, Inside: inside})
	}
	return ports
}
