package nodenet

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	red  = "10.88.0.1 10.88.0.3 10.88.1.1"
	blue = "10.88.0.5 10.88.1.5"
)

// site is two nodes with two tenants, and a stand-in for the outside that has no route to any task.
type site struct {
	a, b                                    *node
	outside, red1, red2, red3, blue1, blue2 place
	planA, planB                            netpolicy.Plan
}

func newSite(t *testing.T) *site {
	t.Parallel()
	s := &site{a: newNode(newMachine(t)), b: newNode(newMachine(t)), outside: newMachine(t).serve(80)}
	s.a.sh("ip route add 10.88.1.0/26 via %s", s.b.address)
	s.b.sh("ip route add 10.88.0.0/26 via %s", s.a.address)
	hosts := []netpolicy.Host{{Address: s.a.address, Published: both(8080, 8080), Routed: true}, {Address: s.b.address, Published: both(8081, 8081), Routed: true}}
	s.planA = netpolicy.Plan{Own: blocks("10.88.0.0/26"), Others: blocks("10.88.1.0/26"), Hosts: hosts,
		Groups: []netpolicy.Group{tenant("10.88.0.1 10.88.0.3", red), tenant("10.88.0.5", blue)}}
	s.planB = netpolicy.Plan{Own: s.planA.Others, Others: s.planA.Own, Hosts: hosts,
		Groups: []netpolicy.Group{tenant("10.88.1.1", red), tenant("10.88.1.5", blue)}}
	s.planA.Tasks, s.planB.Tasks = addresses(red+" "+blue), addresses(red+" "+blue)
	s.a.enforce(s.planA)
	s.b.enforce(s.planB)
	s.red1 = s.a.start("10.88.0.1", Task{Ports: publishing(8080, 8080, 80)}).serve(80, 81)
	s.red2 = s.a.start("10.88.0.3", Task{}).serve(80, 81)
	s.blue1 = s.a.start("10.88.0.5", Task{}).serve(80)
	s.red3 = s.b.start("10.88.1.1", Task{Ports: publishing(8081, 8081, 80)}).serve(80, 81)
	s.blue2 = s.b.start("10.88.1.5", Task{}).serve(80)
	return s
}

func TestWhoReachesWhom(t *testing.T) {
	s := newSite(t)
	s.a.serve(22)
	s.b.serve(22)
	s.outside.sh("ip addr add 169.254.7.7/32 dev eth0")
	s.a.sh("ip route add 169.254.7.7 via %s", s.outside.address)
	s.outside.serveAt("169.254.7.7:81", 81)
	s.a.serveAt(fmt.Sprintf("%s:%d", netpolicy.Gateway, resolverPort), resolverPort)
	resolver := fmt.Sprintf("%s:%d", netpolicy.Gateway, resolverPort)
	expect(t,
		reaches(s.red1, s.red2, 80), reaches(s.red1, s.red3, 80), reaches(s.red3, s.red2, 81), reaches(s.blue1, s.blue2, 80), reaches(s.blue2, s.blue1, 80),
		dropped(s.blue1, s.red1.at(80)), dropped(s.blue1, s.red3.at(80)), dropped(s.red1, s.blue1.at(80)), dropped(s.red3, s.blue1.at(80)),
		// The outside, and published ports.
		probe{s.red2, s.outside.at(80), s.outside.saw(80, s.a.address)},
		probe{s.outside, s.a.at(8080), s.red1.saw(80, s.outside.address)},
		probe{s.blue1, s.a.at(8080), s.red1.saw(80, s.blue1.address)},
		probe{s.blue1, s.b.at(8081), s.red3.saw(80, s.blue1.address)},
		probe{s.red1, s.a.at(8080), s.red1.saw(80, netpolicy.Self)},
		// The nodes.
		probe{s.a.place, s.red2.at(80), s.red2.saw(80, netpolicy.Gateway)},
		probe{s.a.place, "127.0.0.1:8080", s.red1.saw(80, netpolicy.Gateway)},
		probe{s.a.place, s.a.at(8080), s.red1.saw(80, s.a.address)},
		reaches(s.outside, s.a.place, 22), reaches(s.a.place, s.b.place, 22),
		dropped(s.red1, s.a.at(22)), dropped(s.red1, s.b.at(22)), dropped(s.red1, "169.254.1.1:22"), dropped(s.red2, "169.254.1.1:8080"),
		dropped(s.b.place, s.red2.at(80)),
		probe{s.a.place, "169.254.7.7:81", s.outside.saw(81, s.a.address)}, dropped(s.red1, "169.254.7.7:81"),
		probe{s.red1, "169.254.1.1:53", s.a.saw(resolverPort, s.red1.address)}, dropped(s.red1, resolver),
	)
	s.outside.sh("ip route add 10.88.0.0/26 via %[1]s; ip route add 169.254.1.1 via %[1]s", s.a.address)
	expect(t, dropped(s.outside, s.red1.at(80)), dropped(s.outside, resolver))

	// One port for one peer, and nothing out but to one port.
	held := s.red3.connect("tcp", "", s.red1.at(81))
	s.planA.Groups = []netpolicy.Group{
		{Addresses: addresses("10.88.0.1"), Ingress: slices.Concat(only("10.88.0.5 10.88.1.5", both(81, 81)...), only(s.outside.address.String(), both(81, 90)...))},
		{Addresses: addresses("10.88.0.3"), Ingress: anyone, Egress: only("10.88.1.1", slices.Concat(both(1, 2), both(81, 81), both(65535, 65535))...)},
		tenant("10.88.0.5", blue),
	}
	s.a.enforce(s.planA)
	expect(t,
		reaches(s.blue1, s.red1, 81), reaches(s.blue2, s.red1, 81), reaches(s.outside, s.red1, 81), reaches(s.red2, s.red3, 81), reaches(s.blue2, s.red2, 80),
		dropped(s.blue1, s.red1.at(80)), dropped(s.red3, s.red1.at(81)), dropped(s.outside, s.a.at(8080)),
		dropped(s.red2, s.red3.at(80)), dropped(s.red2, s.outside.at(80)), dropped(s.red2, s.b.at(8081)), dropped(s.red1, s.red2.at(80)),
		probe{s.red1, "169.254.1.1:53", s.a.saw(resolverPort, s.red1.address)},
		probe{s.red1, s.a.at(8080), s.red1.saw(80, netpolicy.Self)},
	)
	if _, err := exchange(held, patience); err != nil {
		t.Errorf("a connection from before the change: %v", err)
	}
}

func TestAliasesLeadToTheirTargetsAndOpenNothing(t *testing.T) {
	s := newSite(t)
	for _, address := range addresses(red) {
		for _, protocol := range protocols {
			s.planA.Aliases = append(s.planA.Aliases, netpolicy.Alias{Address: address, Protocol: protocol, Port: 443, Target: 81})
		}
	}
	s.a.enforce(s.planA)
	expect(t,
		probe{s.red2, s.red1.at(443), s.red1.saw(81, s.red2.address)}, probe{s.red2, s.red3.at(443), s.red3.saw(81, s.red2.address)},
		probe{s.red2, "169.254.1.2:443", s.red2.saw(81, netpolicy.Self)}, probe{s.red1, "169.254.1.2:443", s.red1.saw(81, netpolicy.Self)},
		probe{s.red2, "169.254.1.2:80", s.red2.saw(80, netpolicy.Self)},
		dropped(s.blue1, s.red1.at(443)), dropped(s.blue1, s.red3.at(443)),
	)
}

func TestOnlyPublishedPortsOfTheMachineAndOfDockersBridgesAreOpen(t *testing.T) {
	t.Parallel()
	n := newNode(newMachine(t))
	n.serve(22)
	n.serveAt(n.at(9000), 9000)
	containers := map[string]place{}
	for i, bridge := range []string{"docker0", "br-0123456789ab", "br-ex"} {
		c := newPlace(t, fmt.Sprintf("172.17.%d.2", i))
		n.sh("ip link add %[1]s type veth peer name eth0 netns %[2]s; ip addr add 172.17.%[3]d.1/24 dev %[1]s; ip link set %[1]s up", bridge, c.name, i)
		c.sh("ip addr add %s/24 dev eth0; ip link set eth0 up; ip route add default via 172.17.%d.1", c.address, i)
		containers[bridge] = c.serve(80)
	}
	n.sh(`nft 'add table ip docker; add chain ip docker in { type nat hook prerouting priority dstnat; }
		add rule ip docker in meta l4proto { tcp, udp } th dport { 9001, 9002 } dnat to 172.17.0.2:80'`)
	plan := alone(tenant("10.88.0.1", "10.88.0.1"))
	plan.Published = both(9000, 9001)
	n.enforce(plan)
	task, docker0, other, outside := n.start("10.88.0.1", Task{}), containers["docker0"], containers["br-0123456789ab"], newMachine(t)
	expect(t,
		reaches(task, n.place, 9000), dropped(task, n.at(22)),
		probe{task, n.at(9001), docker0.saw(80, task.address)}, probe{outside, n.at(9002), docker0.saw(80, outside.address)}, dropped(task, n.at(9002)),
		reaches(other, docker0, 80), reaches(docker0, other, 80), dropped(task, docker0.at(80)), dropped(task, other.at(80)),
		probe{task, "172.17.2.2:80", containers["br-ex"].saw(80, netip.MustParseAddr("172.17.2.1"))},
	)
}

// arrives reports whether a datagram with that source reaches the socket. One from a true source, sent after it, ends the wait.
func arrives(t *testing.T, from place, source, to string, socket net.PacketConn, honest place, honestTo string) bool {
	t.Helper()
	_, _ = from.connect("udp", source+":0", to).Write([]byte("forged"))
	_, _ = honest.connect("udp", "", honestTo).Write([]byte("honest"))
	forged := false
	for buffer, wait := make([]byte, 16), patience; ; {
		_ = socket.SetReadDeadline(time.Now().Add(wait))
		n, _, err := socket.ReadFrom(buffer)
		switch {
		case err != nil && wait == patience:
			t.Fatal(err)
		case err != nil:
			return forged
		case string(buffer[:n]) == "honest":
			wait = silence / 10
		default:
			forged = true
		}
	}
}

func TestForgedSourcesAreDropped(t *testing.T) {
	s := newSite(t)
	// The outside is also on a second link of node a.
	s.a.sh("ip link add wan type veth peer name wan netns %s; ip addr add 192.0.2.1/24 dev wan; ip link set wan up", s.outside.name)
	s.outside.sh("ip addr add 192.0.2.2/24 dev wan; ip link set wan up; ip route add 10.88.0.0/26 via 192.0.2.1; ip neigh add 192.0.2.1 dev wan lladdr %s",
		strings.Fields(s.a.sh("ip -br link show wan"))[2])
	s.outside.sh("ip addr add 10.88.0.1/32 dev lo; ip addr add 10.88.1.1/32 dev lo")
	s.blue1.sh("ip addr add 10.88.0.1/32 dev lo; ip addr add 10.88.1.1/32 dev lo")
	// Without the kernel's own check, the firewall's is all there is.
	s.a.sh("for f in /proc/sys/net/ipv4/conf/*/rp_filter; do echo 0 >$f; done")
	socket, target := s.red2.listenUDP(":99"), s.red2.at(99)
	try := func(want bool) {
		t.Helper()
		for _, from := range []place{s.blue1, s.outside} {
			for _, source := range []string{"10.88.0.1", "10.88.1.1"} {
				if got := arrives(t, from, source, target, socket, s.red1, target); got != want {
					t.Errorf("from %s as %s: arrived is %v", from.address, source, got)
				}
			}
		}
	}
	try(false)
	// Many blocks are looked up in a set.
	s.planA.Own, s.planA.Others = blocks("10.88.0.0/26 10.88.2.0/26 10.88.3.0/26 10.88.4.0/26"), blocks("10.88.1.0/26")
	s.a.enforce(s.planA)
	try(false)
	s.a.sh("nft flush ruleset")
	try(true)
}

func TestATaskReachesNeitherLoopbackNorIPv6(t *testing.T) {
	t.Parallel()
	n := newNode(newMachine(t))
	plan := alone(tenant("10.88.0.1", "10.88.0.1"))
	plan.Published = both(99, 99)
	n.enforce(plan)
	task, link := n.start("10.88.0.1", Task{}), owner(n.config.Owner).link(netip.MustParseAddr("10.88.0.1"))
	if found := task.sh("ip -6 addr show dev eth0") + n.sh("ip -6 addr show dev %s", link); found != "" {
		t.Errorf("the link has IPv6:\n%s", found)
	}
	const six = "echo 0 >/proc/sys/net/ipv6/conf/%[1]s/disable_ipv6; ip addr add fd00::%[2]d/64 dev %[1]s nodad"
	n.sh(six, link, 1)
	task.sh(six+"; ip neigh add fd00::1 dev eth0 lladdr %[3]s", "eth0", 2, hardwareAddress(task.address))
	task.sh("ip addr flush dev lo; echo 1 >/proc/sys/net/ipv4/conf/eth0/route_localnet")
	var socket net.PacketConn
	n.must(func() (err error) { socket, err = net.ListenPacket("udp", ":99"); return err })
	defer func() { _ = socket.Close() }()
	for _, want := range []bool{false, true} {
		for source, to := range map[string]string{"10.88.0.1": "127.0.0.1:99", "[fd00::2]": "[fd00::1]:99"} {
			if got := arrives(t, task, source, to, socket, task, n.at(99)); got != want {
				t.Errorf("to %s: arrived is %v", to, got)
			}
		}
		n.sh("nft flush ruleset")
	}
}

func TestTheResolverIsSilentWhileTheAgentIsAway(t *testing.T) {
	t.Parallel()
	n := newNode(newMachine(t))
	n.enforce(alone(tenant("10.88.0.1", "10.88.0.1")))
	task := n.start("10.88.0.1", Task{})
	expect(t, dropped(task, "169.254.1.1:53"))
	n.serve(resolverPort)
	expect(t, probe{task, "169.254.1.1:53", n.saw(resolverPort, task.address)})
}

func TestTensOfThousandsOfPeers(t *testing.T) {
	t.Parallel()
	n := newNode(newMachine(t))
	group := tenant("10.88.0.1 10.88.0.3", "10.88.0.1")
	for i := range 30000 {
		address := netip.AddrFrom4([4]byte{10, 89, byte(i >> 7), byte(i << 1)})
		group.Ingress[0].Peers = append(group.Ingress[0].Peers, netpolicy.Range{First: address, Last: address})
	}
	n.enforce(alone(group))
	one, other, outside := n.start("10.88.0.1", Task{}).serve(80), n.start("10.88.0.3", Task{}).serve(80), newMachine(t)
	last := group.Ingress[0].Peers[30000].Last
	outside.sh("ip addr add %s/32 dev lo; ip route add 10.88.0.0/26 via %s src %[1]s", last, n.address)
	n.sh("ip route add %s via %s", last, outside.address)
	expect(t, reaches(one, other, 80), dropped(other, one.at(80)), probe{outside, one.at(80), one.saw(80, last)})
}

func TestCheckAndSurveyChangeNothing(t *testing.T) {
	t.Parallel()
	machine := newMachine(t)
	before := machine.sh(everything)
	machine.must(Check)
	if after := machine.sh(everything); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
	machine.sh("ip link add docker0 type bridge; ip addr add 172.17.0.1/16 dev docker0; echo 40000 50000 >/proc/sys/net/ipv4/ip_local_port_range")
	machine.must(func() error {
		found, ephemeral := Survey()
		if !slices.Equal(found, []netip.Prefix{netip.PrefixFrom(machine.address, 24)}) || ephemeral != (schemas.PortRange{First: 40000, Last: 50000}) {
			return fmt.Errorf("Survey() = %v, %v", found, ephemeral)
		}
		return nil
	})
}

// everything prints what a node may change.
const everything = `nft list tables | grep -v 'ip filter' || true; iptables -S; ip -br link | cut -d@ -f1; ip rule; ip -4 route show table all
	cd /proc/sys/net/ipv4; grep . ip_forward conf/*/rp_filter conf/*/route_localnet`
