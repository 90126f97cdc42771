package nodenet

import (
	"context"
	"fmt"
	"io"
	"net"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
)

// flood asks over and over, each time as a new connection, until stop, which returns how often.
func flood(t *testing.T, p probe) (stop func() int) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	var asked atomic.Int32
	running.Go(func() {
		for ; ctx.Err() == nil; asked.Add(1) {
			// No answer is sent twice, so one loss is seen.
			if got, err := p.from.ask("udp", p.to, patience); got != p.want {
				t.Errorf("question %d to %s: %q, %v", asked.Load(), p.to, got, err)
				return
			}
		}
	})
	t.Cleanup(running.Wait)
	return func() int {
		await.True(t, "the flood has begun", func() (bool, int32) { return asked.Load() > 100 || t.Failed(), asked.Load() })
		cancel()
		running.Wait()
		return int(asked.Load())
	}
}

func TestChangesAndRestartsLoseNothingAndLeakNothing(t *testing.T) {
	s := newSite(t)
	floods := []func() int{
		flood(t, reaches(s.red3, s.red1, 80)), flood(t, probe{s.outside, s.a.at(8080), s.red1.saw(80, s.outside.address)}),
		flood(t, probe{s.red2, s.outside.at(80), s.outside.saw(80, s.a.address)}),
	}
	held, forbidden := s.outside.connect("tcp", "", s.a.at(8080)), s.red1.listenUDP(":99")
	keepSending(t, s.blue1.connect("udp", "", s.red1.at(99)))
	for round := range 30 {
		plan := s.planA
		plan.Groups = []netpolicy.Group{tenant("10.88.0.1 10.88.0.3", fmt.Sprintf("%s 10.89.0.%d", red, round)), tenant(fmt.Sprintf("10.88.0.5 10.88.0.%d", 10+round), blue)}
		if round%3 == 0 {
			s.a.open()
		}
		s.a.enforce(plan)
		if err := s.a.attach(Task{Ports: publishing(8080, 8080, 80)}, s.red1); err != nil {
			t.Fatal(err)
		}
	}
	for _, stop := range floods {
		t.Log(stop(), "connections")
	}
	if _, err := exchange(held, patience); err != nil {
		t.Errorf("a connection from before: %v", err)
	}
	_, _ = s.red2.connect("udp", "", s.red1.at(99)).Write([]byte("?"))
	if from := receive(t, forbidden); from.Addr() != s.red2.address {
		t.Errorf("%s got through", from)
	}
}

var hashes = regexp.MustCompile(`_[0-9a-f]{24}`)

// rules is the table, but for the order and the names that a repair changes.
func (n *node) rules() string {
	lines := strings.Split(hashes.ReplaceAllString(n.sh("nft list table %s || true", n.table()), ""), "\n")
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func TestDamageIsRepaired(t *testing.T) {
	s := newSite(t)
	s.a.keep()
	intact := s.a.rules()
	for _, damage := range []string{
		"flush ruleset", "delete table T", "flush table T", "flush chain T forward", "insert rule T ingress ip saddr { 10.88.0.5, 10.88.1.5 } accept",
		"add table T { flags dormant; }", "add chain T forward { policy drop; }",
		"add chain T theirs { type filter hook forward priority -500; }; add rule T theirs drop",
		"flush chain T input; delete chain T input; add chain T input",
	} {
		s.a.sh("nft '%s'", strings.ReplaceAll(damage, "T", s.a.table()))
		await.True(t, "it is repaired after "+damage, func() (bool, string) { now := s.a.rules(); return now == intact, now })
		expect(t, reaches(s.red3, s.red1, 80), probe{s.outside, s.a.at(8080), s.red1.saw(80, s.outside.address)})
	}
	expect(t, dropped(s.blue1, s.red1.at(80)))

	set := regexp.MustCompile(`group_\w+`).FindString(s.a.sh("nft list table %s", s.a.table()))
	if said := s.a.sh("nft flush set %s %s 2>&1 || true", s.a.table(), set); !strings.Contains(said, "busy") {
		t.Errorf("emptying a set: %q", said)
	}

	// What nft prints, it can read again: some machines save and restore their rules at each boot.
	s.a.sh("nft list ruleset >%[1]s; nft flush ruleset; nft -c -f %[1]s", t.TempDir()+"/saved")
}

func TestWhatSlippedThroughDamageIsCutAndTheRestGoesOn(t *testing.T) {
	for _, restarted := range []bool{false, true} {
		t.Run(fmt.Sprint("restarted=", restarted), func(t *testing.T) {
			s := newSite(t)
			// Another table keeps connections tracked and translated, as Docker's does.
			s.a.sh("nft 'add table ip other; add chain ip other out { type nat hook postrouting priority 100; }; add rule ip other out oifname none masquerade'")
			lawful := []net.Conn{s.outside.connect("tcp", "", s.a.at(8080)), s.red2.connect("tcp", "", s.outside.at(80)), s.a.connect("tcp", "", "127.0.0.1:8080")}
			s.a.sh("nft delete table %s", s.a.table())
			intruder, camera := s.blue1.connect("tcp", "", s.red1.at(80)), s.outside.connect("udp", "", s.a.at(8080))
			if _, err := exchange(intruder, patience); err != nil {
				t.Fatal(err)
			}
			if answer, err := exchange(camera, patience); err == nil {
				t.Fatalf("an answer without rules: %s", answer)
			}
			if restarted {
				s.a.open()
				s.a.enforce(s.planA)
			} else {
				s.a.keep()
			}
			s.a.awaitTracked(false, intruder.LocalAddr().String())
			s.a.awaitTracked(false, camera.LocalAddr().String())
			if answer, err := exchange(intruder, silence); err == nil {
				t.Errorf("the intruder still hears %s", answer)
			}
			for _, conn := range append(lawful, camera) {
				if _, err := exchange(conn, patience); err != nil {
					t.Error(err)
				}
			}
		})
	}
}

func TestTheNextHolderOfAnAddressInheritsNoConnection(t *testing.T) {
	s := newSite(t)
	from := s.red3.at(5000)
	old := s.red3.connect("udp", from, s.red1.at(80))
	if _, err := exchange(old, patience); err != nil {
		t.Fatal(err)
	}
	s.b.detach(s.red3)
	s.planA.Tasks, s.planA.Groups[0] = addresses("10.88.0.1 10.88.0.3 10.88.0.5 10.88.1.5"), tenant("10.88.0.1 10.88.0.3", "10.88.0.1 10.88.0.3")
	s.a.enforce(s.planA)
	s.planB.Groups = []netpolicy.Group{tenant("10.88.1.1 10.88.1.5", blue)}
	s.b.enforce(s.planB)
	if answer, err := exchange(s.b.start("10.88.1.1", Task{}).connect("udp", from, s.red1.at(80)), silence); err == nil {
		t.Errorf("another tenant hears %s", answer)
	}
}

func TestNodesOfOneMachineKeepTheirsBesideDockerAndComeToRest(t *testing.T) {
	t.Parallel()
	machine, outside := newMachine(t), newMachine(t).serve(80)
	a, b := newNode(machine), newNode(machine)
	planA, planB := alone(tenant("10.88.0.1", red)), alone(tenant("10.88.1.1", red), tenant("10.88.1.5", blue))
	planA.Others, planB.Others = planB.Own, planA.Own
	a.enforce(planA)
	b.enforce(planB)
	red1, red2, blue1 := a.start("10.88.0.1", Task{Ports: publishing(8080, 8080, 80)}).serve(80), b.start("10.88.1.1", Task{}).serve(80), b.start("10.88.1.5", Task{}).serve(80)
	a.keep()
	b.keep()
	// Docker starts later than they, as after its own flush.
	machine.sh(`nft flush ruleset; iptables -N DOCKER-USER; iptables -A DOCKER-USER -j RETURN; iptables -A FORWARD -j DOCKER-USER; iptables -P FORWARD DROP
		echo 0 >/proc/sys/net/ipv4/ip_forward; ip route del 10.88.0.1; ip addr flush dev %[1]s; ip link set %[1]s down`, owner(b.config.Owner).link(red2.address))
	await.True(t, "all is restored", func() (bool, string) {
		now := machine.sh("iptables -S DOCKER-USER; ip route show proto %d; cat /proc/sys/net/ipv4/ip_forward", routeProtocol)
		return strings.Count(now, "ACCEPT") == 4 && strings.Count(now, "scope link") == 3 && strings.HasSuffix(now, "\n1"), now
	})
	generation := func() (g uint32) {
		watcher := newTable("")
		defer watcher.close()
		machine.must(func() (err error) { g, err = watcher.generation(); return err })
		return g
	}
	before := generation()
	expect(t, reaches(red1, red2, 80), reaches(red2, red1, 80), dropped(blue1, red1.at(80)), dropped(red1, blue1.at(80)),
		probe{blue1, machine.at(8080), red1.saw(80, blue1.address)}, probe{blue1, outside.at(80), outside.saw(80, machine.address)})
	if after := generation(); after != before {
		t.Errorf("nftables was changed %d more times", after-before)
	}
}

func TestNoTaskStartsWhileTheRulesCannotBeWritten(t *testing.T) {
	n := newLoneNode(t)
	// While this nft lives, the kernel lets no other program change a table of that name.
	cmd := exec.Command("nsenter", "--net="+n.path(), "nft", "-i")
	input, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	squatter := testhost.Start(t, cmd)
	_, _ = io.WriteString(input, fmt.Sprintf("delete table %s\nadd table %[1]s { flags owner; }\n", n.table()))
	await.True(t, "the table is another's", func() (bool, string) { return strings.Contains(n.rules(), "flags owner"), squatter.Output() })
	trouble, task := n.keep(), newPlace(t, "10.88.0.1")
	_ = await.True(t, "there is trouble", func() (bool, error) { return trouble() != nil, trouble() })
	if err := n.attach(Task{}, task); err == nil || strings.Contains(task.sh("ip -br link"), insideName) {
		t.Errorf("got %v, and %s", err, task.sh("ip -br link"))
	}
	if err := n.do(func() error { return n.network.Enforce(alone(tenant("10.88.0.7", three))) }); err == nil {
		t.Error("a plan was enforced")
	}
	squatter.Kill()
	await.NoError(t, "the trouble is over", trouble)
	n.start("10.88.0.7", Task{})
}
