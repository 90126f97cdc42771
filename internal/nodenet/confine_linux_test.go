package nodenet

import (
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/icmp"
	xipv4 "golang.org/x/net/ipv4"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/internal/testhost/await"
)

func TestAHostIPCapturesNoAddressButTheMachines(t *testing.T) {
	s := newSite(t)
	s.planA.Groups[1] = tenant("10.88.0.5 10.88.0.7", blue)
	s.a.enforce(s.planA)
	task := newPlace(t, "10.88.0.7")
	at := func(ip string) Task {
		ports := publishing(80, 80, 80)
		ports[0].IP, ports[1].IP = ip, ip
		return Task{Ports: ports}
	}
	for _, ip := range []string{s.red2.address.String(), s.outside.address.String(), netpolicy.Gateway.String()} {
		if err := s.a.attach(at(ip), task); err == nil || !strings.Contains(err.Error(), "not an address of this node") {
			t.Errorf("hostIP %s: %v", ip, err)
		}
	}
	// An address that moves to another machine is no longer captured.
	s.a.sh("ip addr add 192.0.2.1/32 dev lo")
	if err := s.a.attach(at("192.0.2.1"), task); err != nil {
		t.Fatal(err)
	}
	expect(t, probe{s.red1, "192.0.2.1:80", task.serve(80).saw(80, s.red1.address)})
	s.a.sh("ip addr del 192.0.2.1/32 dev lo; ip route add 192.0.2.1 via %s", s.outside.address)
	s.outside.sh("ip addr add 192.0.2.1/32 dev lo")
	if answer, err := s.red1.ask("tcp", "192.0.2.1:80", patience); answer != s.outside.saw(80, s.a.address) {
		t.Errorf("got %q, %v", answer, err)
	}
}

func TestAPortThatIsSaidToBePublishedOpensNoServiceOfANode(t *testing.T) {
	s := newSite(t)
	neighbour := newNode(s.a.place)
	for _, n := range []*node{s.a, s.b} {
		n.serve(22).serveAt(n.at(9000), 9000)
	}
	// Both nodes are said to publish 22, and nothing translates it. 9000 is that of tasks with hostNetwork, on a of another node.
	for i := range s.planA.Hosts {
		s.planA.Hosts[i].Published = slices.Concat(both(22, 22), both(9000, 9000))
	}
	s.planB.Published = both(9000, 9000)
	s.a.enforce(s.planA)
	s.b.enforce(s.planB)
	neighbour.enforce(netpolicy.Plan{Own: blocks("10.88.2.0/26"), Others: blocks("10.88.0.0/23"), Published: both(9000, 9000)})
	s.a.serveAt("169.254.1.1:5353", resolverPort)
	expect(t,
		reaches(s.red1, s.a.place, 9000), reaches(s.red1, s.b.place, 9000), reaches(s.red3, s.a.place, 9000), reaches(s.outside, s.b.place, 22),
		dropped(s.red1, s.a.at(22)), dropped(s.red1, s.b.at(22)), probe{s.red1, "169.254.1.1:53", s.a.saw(resolverPort, s.red1.address)},
	)
}

func TestTasksWorkBehindAHostFirewall(t *testing.T) {
	t.Parallel()
	machine, outside := newMachine(t), newMachine(t).serve(80)
	machine.sh("iptables -P INPUT DROP; iptables -P FORWARD DROP")
	before, n := machine.sh(everything), newNode(machine)
	n.enforce(alone(tenant(three, three)))
	task := n.start("10.88.0.1", Task{Ports: publishing(8080, 8080, 80)}).serve(80)
	n.serve(resolverPort, 22)
	expect(t,
		probe{task, "169.254.1.1:53", n.saw(resolverPort, task.address)}, probe{task, outside.at(80), outside.saw(80, n.address)},
		probe{outside, n.at(8080), task.saw(80, outside.address)}, probe{n.place, task.at(80), task.saw(80, netpolicy.Gateway)}, dropped(task, n.at(22)),
	)
	n.must(func() error { return Reset(n.config.Owner, n.config.DataDir) })
	if after := machine.sh(everything); after != before {
		t.Errorf("a reset left\n%s", after)
	}
}

func TestATaskAddsNoNeighbours(t *testing.T) {
	n := newLoneNode(t)
	task := n.start("10.88.0.1", Task{})
	link := owner(n.config.Owner).link(task.address)
	n.sh("for f in /proc/sys/net/ipv4/conf/*/rp_filter; do echo 0 >$f; done")
	task.sh("ip link set eth0 arp on; ip addr add 10.88.0.9/32 dev eth0")
	for _, want := range []bool{false, true} {
		task.sh("ip neigh flush dev eth0")
		_, _ = task.connect("udp", "10.88.0.9:0", "169.254.1.1:9").Write([]byte("?"))
		if neighbours := n.sh("ip neigh show dev %s", link); strings.Contains(neighbours, "10.88.0.9") != want {
			t.Errorf("with ARP %v the node knows %q", want, neighbours)
		}
		n.sh("ip link set %s arp on", link)
	}
}

func TestABridgeOfContainersIsClosedWhateverItsName(t *testing.T) {
	n := newLoneNode(t)
	task, container := n.start("10.88.0.1", Task{}), newPlace(t, "172.30.0.2")
	n.sh(`ip link add custom type bridge; ip addr add 172.30.0.1/24 dev custom; ip link set custom up
		ip link add port type veth peer name eth0 netns %s; ip link set port master custom up`, container.name)
	container.sh("ip addr add 172.30.0.2/24 dev eth0; ip link set eth0 up")
	open := probe{task, container.at(80), container.serve(80).saw(80, netip.MustParseAddr("172.30.0.1"))}
	closed := func(want bool) {
		await.True(t, "the bridge has been seen", func() (bool, string) { now := n.rules(); return strings.Contains(now, "custom") == want, now })
	}
	expect(t, open)
	n.keep()
	closed(true)
	expect(t, dropped(task, open.to))
	// With a router on it, it is a LAN.
	n.sh("ip route add 192.0.2.0/24 via 172.30.0.2")
	closed(false)
	expect(t, open)
}

func TestATaskTellsOfErrorsOnlyInItsOwnConnections(t *testing.T) {
	s := newSite(t)
	socket, conn := s.red2.listenUDP(":99"), s.red1.connect("udp", s.red1.at(5000), s.red2.at(99))
	_, _ = conn.Write([]byte("?"))
	receive(t, socket)
	quoted, _ := (&xipv4.Header{Version: 4, Len: 20, TotalLen: 29, TTL: 9, Protocol: syscall.IPPROTO_UDP, Src: s.red1.address.AsSlice(), Dst: s.red2.address.AsSlice()}).Marshal()
	quoted = binary.BigEndian.AppendUint32(slices.Concat(quoted, portBytes(5000), portBytes(99)), 9<<16)
	refusal, _ := (&icmp.Message{Type: xipv4.ICMPTypeDestinationUnreachable, Code: 3, Body: &icmp.DstUnreach{Data: quoted}}).Marshal(nil)
	for _, from := range []place{s.blue1, s.red2} {
		from.must(func() error {
			raw, err := net.Dial("ip4:icmp", s.red1.address.String())
			if err == nil {
				_, err = raw.Write(refusal)
				_ = raw.Close()
			}
			return err
		})
		_ = conn.SetReadDeadline(time.Now().Add(map[place]time.Duration{s.blue1: silence, s.red2: patience}[from]))
		if _, err := conn.Read(make([]byte, 1)); errors.Is(err, syscall.ECONNREFUSED) != (from == s.red2) {
			t.Errorf("after an error from %s: %v", from.address, err)
		}
	}
}
