package e2e

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/internal/nodenet"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	pathRounds = 31
	pathWindow = 300 * time.Millisecond
	manyPeers  = 10000
	sinkPort   = "5001"
)

// taskPath leads from a task's namespace on one machine to that of a task on another.
type taskPath struct{ from, to place }

// newPath links both ends as an agent does, with that many more addresses in their rules. Without rules it makes the same links and routes by hand.
func (b *bench) newPath(rules bool, more int) taskPath {
	machines := []*testhost.Host{testhost.NewMachine(b), testhost.NewMachine(b)}
	blocks := []netip.Prefix{netip.MustParsePrefix("10.88.0.0/26"), netip.MustParsePrefix("10.88.0.64/26")}
	var allow netpolicy.Allow
	for _, block := range blocks {
		allow.Peers = append(allow.Peers, netpolicy.Range{First: block.Addr().Next(), Last: block.Addr().Next()})
	}
	// No two are neighbours, so none merge.
	for i := range more {
		address := netip.AddrFrom4([4]byte{10, 89, byte(i >> 7), byte(i << 1)})
		allow.Peers = append(allow.Peers, netpolicy.Range{First: address, Last: address})
	}
	var ends []place
	for i, machine := range machines {
		name, address := machine.Name+"-task", blocks[i].Addr().Next()
		end := place{address: address.String(), path: "/run/netns/" + name}
		testhost.Run(b, exec.Command("ip", "netns", "add", name))
		b.Cleanup(func() { _ = exec.Command("ip", "netns", "del", name).Run() })
		shell(b, machine, fmt.Sprintf("ip route add %s via %s", blocks[1-i], machines[1-i].Address))
		if ends = append(ends, end); !rules {
			shell(b, machine, fmt.Sprintf(`echo 1 >/proc/sys/net/ipv4/ip_forward; ip link add task type veth peer name eth0 netns %[1]s
				ip addr add %[3]s/32 dev task; ip link set task up; ip route add %[2]s dev task
				ip -n %[1]s addr add %[2]s/32 dev eth0; ip -n %[1]s link set eth0 up; ip -n %[1]s route add default via %[3]s dev eth0 onlink`, name, address, netpolicy.Gateway))
			continue
		}
		_, err := testhost.Within(placeOf(machine).path, func() (nodenet.Network, error) {
			network, err := nodenet.Open(nodenet.Config{Owner: "00000001", DataDir: b.TempDir(), ResolverPort: 5353})
			if err == nil {
				err = network.Enforce(netpolicy.Plan{
					Own: blocks[i : i+1], Others: blocks[1-i : 2-i],
					Groups: []netpolicy.Group{{Addresses: []netip.Addr{address}, Ingress: []netpolicy.Allow{allow}, Egress: []netpolicy.Allow{allow}}},
				})
			}
			if err == nil {
				port := nodenet.Port{PortSpan: schemas.Port{Protocol: schemas.TCP}.Span(8080), Inside: 80}
				err = network.Attach(nodenet.Task{ID: name, Address: address, Ports: []nodenet.Port{port}}, end.path)
			}
			return network, err
		})
		b.must(err)
	}
	sink, err := testhost.Within(ends[1].path, func() (net.Listener, error) { return net.Listen("tcp4", ":"+sinkPort) })
	b.must(err)
	b.Cleanup(func() { _ = sink.Close() })
	go func() {
		for conn, err := sink.Accept(); err == nil; conn, err = sink.Accept() {
			go func() {
				// Wrapped, or the copy would use a small buffer of its own.
				_, _ = io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{conn}, make([]byte, 256<<10))
				_ = conn.Close()
			}()
		}
	}()
	return taskPath{ends[0], ends[1]}
}

// stream is the gigabits a second of one TCP connection, until the receiver has read all.
func (b *bench) stream(p taskPath) float64 {
	conn, err := testhost.Within(p.from.path, func() (net.Conn, error) { return net.Dial("tcp4", p.to.address+":"+sinkPort) })
	b.must(err)
	defer func() { _ = conn.Close() }()
	began, sent := time.Now(), 0
	for data := make([]byte, 256<<10); time.Since(began) < pathWindow; sent += len(data) {
		_, err := conn.Write(data)
		b.must(err)
	}
	b.must(conn.(*net.TCPConn).CloseWrite())
	_, err = io.Copy(io.Discard, conn)
	b.must(err)
	return 8 * float64(sent) / time.Since(began).Seconds() / 1e9
}

// connect is the thousands of connections a second that one client makes to a closed port. Each is new to both firewalls.
func (b *bench) connect(p taskPath) float64 {
	rate, err := testhost.Within(p.from.path, func() (float64, error) {
		began, made := time.Now(), 0
		for ; time.Since(began) < pathWindow; made++ {
			if _, err := net.DialTimeout("tcp4", fmt.Sprintf("%s:%d", p.to.address, 6000+made%1000), 5*time.Second); !errors.Is(err, syscall.ECONNREFUSED) {
				return 0, fmt.Errorf("a connection was not refused: %w", err)
			}
		}
		return float64(made) / time.Since(began).Seconds() / 1e3, nil
	})
	b.must(err)
	return rate
}

func middle(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func (b *bench) throughput() {
	paths := []taskPath{b.newPath(false, 0), b.newPath(true, 0), b.newPath(true, manyPeers)}
	compare := func(title, unit, target string, measure func(taskPath) float64) {
		rates := make([][]float64, len(paths))
		// The first round only warms up, and each begins with another path.
		for round := range pathRounds + 1 {
			for turn := range paths {
				i := (round + turn) % len(paths)
				if rate := measure(paths[i]); round > 0 {
					rates[i] = append(rates[i], rate)
				}
			}
		}
		for i, name := range []string{title + ", plain routes", "  with rules", "  with 10,000 addresses in them"} {
			shares := make([]float64, pathRounds)
			for round, rate := range rates[i] {
				shares[round] = rate / rates[0][round]
			}
			cells := []string{name, fmt.Sprintf("%.2f %s (%.2f to %.2f)", middle(rates[i]), unit, slices.Min(rates[i]), slices.Max(rates[i])), "", ""}
			if i > 0 {
				cells[2], cells[3] = fmt.Sprintf("%.0f%%", 100*middle(shares)), target
			}
			b.row(cells...)
		}
	}
	compare("one TCP stream", "Gbit/s", "at least 90%", b.stream)
	for _, p := range paths {
		p.from.run(b, "ip", "link", "set", "eth0", "gso_max_segs", "1")
	}
	compare("the same without offload", "Gbit/s", "", b.stream)
	compare("new connections", "thousand/s", "", b.connect)
}
