package nodenet

import (
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

const three = "10.88.0.1 10.88.0.3 10.88.0.5"

// newLoneNode has rules for three tasks of one tenant.
func newLoneNode(t *testing.T) *node {
	t.Parallel()
	n := newNode(newMachine(t))
	n.enforce(alone(tenant(three, three)))
	return n
}

func TestABlockOfPortsIsOneRuleAndKeepsTheClient(t *testing.T) {
	n, client := newLoneNode(t), newMachine(t)
	n.sh("ip addr add 192.0.2.1/32 dev lo")
	client.sh("ip route add 192.0.2.1 via %s", n.address)
	n.serve(23000)
	block := n.start("10.88.0.1", Task{Ports: publishing(20000, 22999, 20000)}).serve(20000, 21234, 22999, 23000)
	if rules := n.sh("nft list chain %s published", n.table()); strings.Count(rules, "dnat") != len(protocols) {
		t.Errorf("not one rule for each protocol:\n%s", rules)
	}
	shifted := n.start("10.88.0.3", Task{Ports: publishing(24000, 26999, 5000)}).serve(5000, 7999)
	narrow := append(publishing(80, 80, 80), publishing(81, 81, 80)...)
	narrow[0].IP, narrow[1].IP, narrow[2].IP, narrow[3].IP = "192.0.2.1", "192.0.2.1", "127.0.0.1", "127.0.0.1"
	n.serveAt(n.at(80), 80)
	narrowed := n.start("10.88.0.5", Task{Ports: narrow}).serve(80)
	client.sh("ip addr flush dev lo; echo 1 >/proc/sys/net/ipv4/conf/eth0/route_localnet; ip route add 127.0.0.1 via %s", n.address)
	expect(t,
		probe{client, n.at(20000), block.saw(20000, client.address)}, probe{client, "192.0.2.1:21234", block.saw(21234, client.address)},
		probe{client, n.at(22999), block.saw(22999, client.address)}, reaches(client, n.place, 23000),
		probe{client, n.at(24000), shifted.saw(5000, client.address)}, probe{client, n.at(26999), shifted.saw(7999, client.address)},
		probe{client, "192.0.2.1:80", narrowed.saw(80, client.address)}, reaches(client, n.place, 80),
		probe{n.place, "127.0.0.1:81", narrowed.saw(80, netpolicy.Gateway)}, dropped(client, "127.0.0.1:81"),
	)
}

func TestPortsThatOthersHoldAreRefused(t *testing.T) {
	n := newLoneNode(t)
	neighbour := newNode(n.place)
	neighbour.enforce(alone(tenant("10.88.1.1", "10.88.1.1")))
	theirs := neighbour.start("10.88.1.1", Task{Ports: publishing(4100, 4199, 4100)})
	n.listenTCP(":1022") // of both families
	n.listenTCP("127.0.0.1:2022")
	n.listenUDP(n.at(3053))
	n.start("10.88.0.3", Task{Ports: publishing(6000, 6000, 80)})
	task := newPlace(t, "10.88.0.1")
	for first, want := range map[int]schemas.TakenPort{
		1000: {Port: 1022, Protocol: schemas.TCP}, 2000: {Port: 2022, Protocol: schemas.TCP},
		3000: {Port: 3053, Protocol: schemas.UDP}, 4000: {Port: 4100, Count: 100, Protocol: schemas.TCP},
	} {
		err := n.attach(Task{Ports: publishing(first, first+999, first)}, task)
		if taken, ok := errors.AsType[*PortTakenError](err); !ok || taken.Port != want {
			t.Errorf("from %d: %v, want %v taken", first, err, want)
		}
	}
	// Its predecessor's ports are worth waiting for.
	err := n.attach(Task{Ports: publishing(6000, 6000, 80)}, task)
	if _, taken := errors.AsType[*PortTakenError](err); err == nil || taken {
		t.Errorf("the ports of another task of the node: %v", err)
	}
	if links := task.sh("ip -br link"); strings.Contains(links, insideName) || len(n.network.Attached()) != 1 {
		t.Errorf("refusals left %v and\n%s", n.network.Attached(), links)
	}
	neighbour.detach(theirs)
	if err := n.attach(Task{Ports: publishing(4000, 4999, 4000)}, task); err != nil {
		t.Error(err)
	}
}

func TestOfTwoNodesThatRaceForAPortOneGetsIt(t *testing.T) {
	t.Parallel()
	machine := newMachine(t)
	nodes, tasks := []*node{newNode(machine), newNode(machine)}, []place{newPlace(t, "10.88.0.1"), newPlace(t, "10.88.1.1")}
	for i, n := range nodes {
		n.enforce(alone(tenant(tasks[i].address.String(), three)))
	}
	for port := 1000; port < 1005; port++ {
		results := make(chan error)
		for i, n := range nodes {
			go func() { results <- n.attach(Task{Ports: publishing(port, port, 80)}, tasks[i]) }()
		}
		if one, other := <-results, <-results; (one == nil) == (other == nil) {
			t.Fatalf("port %d: %v and %v", port, one, other)
		}
	}
}

// keepSending sends from one socket for the rest of the test.
func keepSending(t *testing.T, conn net.Conn) {
	go func() {
		for tick := time.Tick(time.Millisecond); t.Context().Err() == nil; <-tick {
			_, _ = conn.Write([]byte("?"))
		}
	}()
}

func receive(t *testing.T, socket net.PacketConn) netip.AddrPort {
	t.Helper()
	_ = socket.SetReadDeadline(time.Now().Add(patience))
	_, from, err := socket.ReadFrom(make([]byte, 16))
	if err != nil {
		t.Fatal(err)
	}
	return netip.MustParseAddrPort(from.String())
}

// awaitTracked waits until the machine tracks a connection that has all the words, or until it no longer does.
func (p place) awaitTracked(tracked bool, words ...string) {
	p.t.Helper()
	await.True(p.t, "the connection is as it should be", func() (bool, []flow) {
		var found []flow
		p.must(func() error {
			return forget(func(f flow) bool {
				text := " " + f.asked.from.String() + " " + f.asked.to.String()
				matches := true
				for _, word := range words {
					matches = matches && strings.Contains(text, " "+word)
				}
				if matches {
					found = append(found, f)
				}
				return false
			})
		})
		return len(found) > 0 == tracked, found
	})
}

func TestASenderThatNeverPausesReachesTheNewTask(t *testing.T) {
	n, camera := newLoneNode(t), newMachine(t).serve(20500)
	bystander := n.start("10.88.0.5", Task{}).connect("tcp", "", camera.at(20500))
	keepSending(t, camera.connect("udp", "", n.at(20500)))
	for _, address := range []string{"10.88.0.1", "10.88.0.3"} {
		n.awaitTracked(true, n.at(20500))
		task := n.start(address, Task{Ports: publishing(20000, 22999, 20000)})
		if from := receive(t, task.listenUDP(":20500")); from.Addr() != camera.address {
			t.Errorf("it came from %s", from)
		}
		n.awaitTracked(true, "10.88.0.5:", camera.at(20500))
		n.detach(task)
	}
	if _, err := exchange(bystander, patience); err != nil {
		t.Errorf("a connection to the same port elsewhere: %v", err)
	}
}

func TestOnlyItsOwnerSendsFromAPublishedPort(t *testing.T) {
	n, camera := newLoneNode(t), newMachine(t)
	holder, other, socket := n.start("10.88.0.1", Task{Ports: publishing(20000, 22999, 20000)}), n.start("10.88.0.3", Task{}), camera.listenUDP(":554")
	for _, task := range []place{other, holder} {
		_, _ = task.connect("udp", task.at(20500), camera.at(554)).Write([]byte("?"))
		if from := receive(t, socket); (from.String() == n.at(20500)) != (task == holder) {
			t.Errorf("what %s sent came from %s", task.address, from)
		}
	}
}

// twoLines gives a machine two ISPs, each a router that drops what does not come from its own addresses, with a client beyond both.
func twoLines(machine place) (client place, lines []Line) {
	client = newPlace(machine.t, "203.0.113.9")
	client.sh("ip link set lo up; ip addr add 203.0.113.9/32 dev lo")
	for i, isp := range []string{"telecom", "unicom"} {
		router := newPlace(machine.t, "0.0.0.0")
		router.sh(`ip link add edge type veth peer name %[2]s netns %[3]s; ip link add core type veth peer name %[2]s netns %[4]s
			ip addr add 198.51.%[1]d.1/24 dev edge; ip addr add 192.0.%[1]d.1/24 dev core; ip link set edge up; ip link set core up
			ip route add 203.0.113.9 via 192.0.%[1]d.2; cd /proc/sys/net/ipv4; echo 1 >ip_forward; echo 1 >conf/all/rp_filter`, i, isp, machine.name, client.name)
		client.sh("ip addr add 192.0.%[1]d.2/24 dev %[2]s; ip link set %[2]s up; ip route add 198.51.%[1]d.0/24 via 192.0.%[1]d.1 src 203.0.113.9", i, isp)
		machine.sh("ip addr add 198.51.%[1]d.2/24 dev %[2]s; ip link set %[2]s up; ip route add default via 198.51.%[1]d.1 metric %[1]d", i, isp)
		local := netip.AddrFrom4([4]byte{198, 51, byte(i), 2})
		lines = append(lines, Line{ISP: isp, Device: isp, Local: local, Public: netip.AddrFrom4([4]byte{100, 64, byte(i), 2})})
	}
	machine.sh("echo 1 >/proc/sys/net/ipv4/conf/all/rp_filter")
	return client.serve(80), lines
}

func TestTrafficKeepsToItsLine(t *testing.T) {
	t.Parallel()
	machine, lan := newMachine(t), newMachine(t).serve(80)
	client, lines := twoLines(machine)
	// Another node has the same lines the other way round.
	neighbour := newNode(machine, lines[1], lines[0])
	neighbour.enforce(alone(tenant("10.88.1.1", "10.88.1.1")))
	n := newNode(machine, lines...)
	n.enforce(alone(tenant(three, three)))
	onAny := n.start("10.88.0.1", Task{Ports: publishing(8080, 8080, 80)}).serve(80)
	onSecond := n.start("10.88.0.3", Task{Ports: publishing(20000, 22999, 20000), ISPs: []string{"unicom"}}).serve(80, 21000)
	theirs := neighbour.start("10.88.1.1", Task{Ports: publishing(8081, 8081, 80), ISPs: []string{"unicom", "telecom"}}).serve(80)
	probes := []probe{
		{client, "198.51.0.2:8080", onAny.saw(80, client.address)}, {client, "198.51.1.2:8080", onAny.saw(80, client.address)},
		{client, "198.51.0.2:8081", theirs.saw(80, client.address)}, {client, "198.51.1.2:8081", theirs.saw(80, client.address)},
		{client, "198.51.1.2:21000", onSecond.saw(21000, client.address)}, {onAny, "100.64.1.2:21000", onSecond.saw(21000, onAny.address)},
		{onAny, client.at(80), client.saw(80, lines[0].Local)}, {onSecond, client.at(80), client.saw(80, lines[1].Local)},
		{theirs, client.at(80), client.saw(80, lines[1].Local)}, {onSecond, lan.at(80), lan.saw(80, machine.address)},
		{onSecond, "100.64.1.2:21000", onSecond.saw(21000, netpolicy.Self)}, reaches(onSecond, onAny, 80), reaches(onAny, onSecond, 80),
	}
	expect(t, probes...)
	for _, elsewhere := range []probe{{from: client, to: "198.51.0.2:21000"}, {from: lan, to: machine.at(21000)}} {
		if answer, err := elsewhere.from.ask("tcp", elsewhere.to, patience); err == nil {
			t.Errorf("the block is at %s too: %s", elsewhere.to, answer)
		}
	}

	// It keeps a published port as its source only on the line where that is its own.
	for there, keeps := range map[place]bool{client: true, lan: false} {
		socket := there.listenUDP(":554")
		conn := onSecond.connect("udp", onSecond.at(20500), there.at(554))
		_, _ = conn.Write([]byte("?"))
		if from := receive(t, socket); (from.Port() == 20500) != keeps {
			t.Errorf("to %s it sent from %s", there.address, from)
		}
		_ = conn.Close()
	}

	// Answers keep to their line though the machine has a route of its own to the client.
	machine.sh("ip route add 203.0.113.0/24 via 198.51.0.1")
	expect(t, probes[:5]...)
	machine.sh("ip route del 203.0.113.0/24")

	const routing = "ip rule | sort; ip -4 route show table all | sort; cat /proc/sys/net/ipv4/conf/unicom/rp_filter"
	before := machine.sh(routing)
	n.keep()
	neighbour.keep()
	machine.sh(`ip link set unicom down; ip link set unicom up; ip route add default via 198.51.1.1 metric 1
		ip rule del priority 9400; ip rule del priority 9401; echo 0 >/proc/sys/net/ipv4/conf/unicom/rp_filter`)
	await.True(t, "the routing is as it was", func() (bool, string) { now := machine.sh(routing); return now == before, now })
	expect(t, probes...)
}
