package e2e

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// The stand-in for the outside has both. It is the hosts' default route, and has none itself.
const (
	outsideAddress   = "198.51.100.1"
	linkLocalAddress = "169.254.77.7"
)

// place is a network namespace, from which the test sends real packets.
type place struct {
	// name is as skerry network check takes it.
	name, address, path string
	task                schemas.Task
}

func placeOf(host *testhost.Host) place {
	return place{name: host.Address, address: host.Address, path: "/run/netns/" + host.Name}
}

func taskPlace(host *testhost.Host, task schemas.Task) place {
	pid := host.Docker("inspect", "--format", "{{.State.Pid}}", task.RuntimeID)
	return place{name: task.Tenant + "/" + task.App, address: task.Address, path: "/proc/" + pid + "/ns/net", task: task}
}

func (p place) dial(network, from, to string) (net.Conn, error) {
	// The kernel answers, and not a program that a busy machine might keep waiting.
	dialer := net.Dialer{Timeout: 700 * time.Millisecond}
	switch ip := net.ParseIP(from); network {
	case "tcp":
		dialer.LocalAddr = &net.TCPAddr{IP: ip}
	case "udp":
		dialer.LocalAddr = &net.UDPAddr{IP: ip}
	}
	return testhost.Within(p.path, func() (net.Conn, error) { return dialer.Dial(network, to) })
}

func (p place) reaches(to string) bool {
	conn, err := p.dial("tcp", p.address, to)
	return err == nil && conn.Close() == nil
}

// listen takes connections, and passes on who made the last.
func (p place) listen(t *testing.T, address string) (last func() string) {
	t.Helper()
	listener, err := testhost.Within(p.path, func() (net.Listener, error) { return net.Listen("tcp4", address) })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	var mu sync.Mutex
	var caller string
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			mu.Lock()
			caller, _, _ = net.SplitHostPort(conn.RemoteAddr().String())
			mu.Unlock()
			_ = conn.Close()
		}
	}()
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return caller
	}
}

// receive collects datagrams, as lines of their text and sender.
func (p place) receive(t *testing.T, port int) (lines func() string) {
	t.Helper()
	socket, err := testhost.Within(p.path, func() (*net.UDPConn, error) { return net.ListenUDP("udp4", &net.UDPAddr{Port: port}) })
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = socket.Close() })
	var heard testhost.Process
	go func() {
		for buffer := make([]byte, 100); ; {
			n, from, err := socket.ReadFromUDP(buffer)
			if err != nil {
				return
			}
			_, _ = fmt.Fprintf(&heard, "%s from %s\n", buffer[:n], from.IP)
		}
	}()
	return heard.Output
}

// awaitName waits until a task's resolver gives just some addresses.
func (p place) awaitName(t *testing.T, name string, want ...string) {
	t.Helper()
	resolver := net.Resolver{PreferGo: true, Dial: func(_ context.Context, network, _ string) (net.Conn, error) {
		return p.dial(network, p.address, "169.254.1.1:53")
	}}
	await.True(t, fmt.Sprintf("%s is %v to %s", name, want, p.name), func() (bool, string) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		found, err := resolver.LookupNetIP(ctx, "ip4", name+".")
		var got []string
		for _, address := range found {
			got = append(got, address.Unmap().String())
		}
		return sameSet(got, want), fmt.Sprint(got, err)
	})
}

// flood pings until end is called, which says how many were answered before the first that was not.
// Each has a new ID, so each is a new connection to the firewall.
func (p place) flood(t *testing.T, to string) (end func() (answered int, lost error)) {
	t.Helper()
	conn, err := testhost.Within(p.path, func() (*net.IPConn, error) { return net.DialIP("ip4:icmp", nil, &net.IPAddr{IP: net.ParseIP(to)}) })
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var pinging sync.WaitGroup
	var answered int
	pinging.Go(func() {
		pace := time.NewTicker(2 * time.Millisecond)
		defer pace.Stop()
		for reply := make([]byte, 100); ctx.Err() == nil; <-pace.C {
			const echo, ids = 8 << 8, 50_000
			id, request := uint16(answered%ids), make([]byte, 8)
			binary.BigEndian.PutUint16(request, echo)
			binary.BigEndian.PutUint16(request[2:], ^(echo + id))
			binary.BigEndian.PutUint16(request[4:], id)
			_, err = conn.Write(request)
			for n := 0; err == nil && (n < len(request) || reply[0] != 0 || binary.BigEndian.Uint16(reply[4:]) != id); {
				_ = conn.SetReadDeadline(time.Now().Add(5 * time.Second))
				n, _, err = conn.ReadFrom(reply)
			}
			if err != nil {
				return
			}
			answered++
		}
	})
	return func() (int, error) {
		cancel()
		pinging.Wait()
		return answered, errors.Join(err, conn.Close())
	}
}

// site is three routed nodes, n1 to n3, each on a Docker host of its own.
type site struct {
	*fleet
	agents  map[string]*agent
	outside *testhost.Host
	// pristine is each node's footprint before its agent started.
	pristine map[string]string
}

func shell(t testing.TB, host *testhost.Host, script string) string {
	t.Helper()
	return testhost.Run(t, host.Command("sh", "-ec", script))
}

// footprint is all that an agent might leave on a host.
func footprint(t testing.TB, host *testhost.Host) string {
	t.Helper()
	return shell(t, host, `ip -o link | cut -d: -f2; ip -4 -o addr | cut -d' ' -f2-7; ip -4 route show table all | sed "s, linkdown,,"; ip rule
		docker ps -aq; docker images -aq; docker volume ls -q; echo firewall; nft --stateless list ruleset`)
}

func startSite(t *testing.T) *site {
	t.Helper()
	s := &site{fleet: startCentre(t, "--postgres", "off", "--offer-every", "1s", "--lost-after", "5m"), outside: testhost.NewMachine(t), agents: map[string]*agent{}, pristine: map[string]string{}}
	shell(t, s.outside, "ip addr add "+outsideAddress+" dev lo; ip addr add "+linkLocalAddress+"/32 dev eth0; echo 0 >/proc/sys/net/ipv4/ip_forward")
	token := s.skerry("token", "create", "--role", "node", "--site", "harbour", "--uses", "3")
	for _, name := range []string{"n1", "n2", "n3"} {
		host := testhost.NewHost(t)
		shell(t, host, "ip route add default via "+s.outside.Address)
		s.pristine[name] = footprint(t, host)
		s.agents[name] = &agent{fleet: s.fleet, host: host, name: name, socket: host.Socket, args: []string{"--join", token, "--host", name, "--data-dir", t.TempDir()}}
		s.agents[name].start()
	}
	for name := range s.agents {
		s.awaitNode(name, func(n schemas.Node) bool { return isReady(n) && n.Resource.Network.Mode == schemas.NetworkRouted })
	}
	return s
}

// applyIn waits until the apps are ready.
func (f *fleet) applyIn(tenant string, manifests ...string) {
	f.t.Helper()
	cmd := f.command("apply", "-n", tenant, "-f", "-", "--wait", "--timeout", "90s")
	cmd.Stdin = strings.NewReader(strings.Join(manifests, "\n---\n"))
	testhost.Run(f.t, cmd)
}

func on(node string) string { return ", nodeSelector: {kubernetes.io/hostname: " + node + "}" }

// places has those of an app's tasks, by the order of their nodes.
func (s *site) places(tenant, app string) (places []place) {
	s.t.Helper()
	tasks, err := s.api.Tasks(s.t.Context(), client.TaskFilter{Tenant: tenant, App: app})
	if err != nil {
		s.t.Fatal(err)
	}
	slices.SortFunc(tasks, func(a, b schemas.Task) int { return strings.Compare(a.Node, b.Node) })
	for _, task := range tasks {
		places = append(places, taskPlace(s.agents[task.Node].host, task))
	}
	return places
}

func (s *site) exec(p place, script string) string {
	s.t.Helper()
	return s.agents[p.task.Node].host.Docker("exec", p.task.RuntimeID, "sh", "-ec", script)
}

func (p place) run(t testing.TB, args ...string) {
	t.Helper()
	testhost.Run(t, exec.Command("nsenter", append([]string{"--net=" + p.path}, args...)...))
}

func portOf(endpoint string) int { return int(netip.MustParseAddrPort(endpoint).Port()) }
