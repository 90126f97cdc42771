package e2e

import (
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	startRounds = 15
	capWarmUp   = time.Second
	capWindow   = 5 * time.Second
)

// BenchmarkNetwork is described in docs/benchmarks.md.
func BenchmarkNetwork(t *testing.B) {
	b := &bench{B: t, starts: make(chan time.Time, 10*replicas), table: tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)}
	defer func() {
		fmt.Println()
		_ = b.table.Flush()
	}()
	b.row("", "median (least to most)", "compared", "target")
	b.throughput()

	b.fleet = startCentre(t)
	token := b.fleet.skerry("token", "create", "--role", "node", "--site", "harbour", "--uses", "2")
	for _, name := range []string{"a", "b"} {
		host := testhost.NewHost(t)
		a := &agent{fleet: b.fleet, host: host, name: name, socket: host.Socket, args: []string{"--join", token, "--host", name, "--data-dir", t.TempDir()}}
		a.start()
		b.fleet.awaitNode(name, func(n schemas.Node) bool { return isReady(n) && n.Resource.Network.Mode == schemas.NetworkRouted })
		b.hosts, b.agents = append(b.hosts, host), append(b.agents, a)
		b.watch(host)
	}
	b.portBlocks()
	b.caps(10)
	b.caps(200)
	b.resident()
}

func (b *bench) portBlocks() {
	apps := []contender{b.skerry(on("a") + ", ports: [{name: rtp, protocol: UDP}]"), b.skerry(on("a") + ", ports: [{name: rtp, protocol: UDP, count: 3000}]")}
	times := make([][]time.Duration, len(apps))
	for round := range startRounds + 1 {
		for turn := range apps {
			i := (round + turn) % len(apps)
			took := b.timeStarts(1, func() { apps[i].up(1) })
			b.fleet.awaitTasks("bench", 1, nil)
			if b.clear(apps[i]); round > 0 {
				times[i] = append(times[i], took)
			}
		}
	}
	b.row("a task started, with one port", spread(times[0]), "", "")
	b.row("  with 3,000", spread(times[1]), fmt.Sprintf("%+d ms", (median(times[1])-median(times[0])).Milliseconds()), "within 100 ms")
}

// caps measures what TCP carries between a task and the outside, where it is received.
func (b *bench) caps(megabits int) {
	app := b.skerry(fmt.Sprintf("%s, resources: {bandwidth: %dM}, ports: [{name: data, containerPort: %s}]", on("a"), megabits, sinkPort))
	app.up(1)
	task := b.fleet.awaitTasks("bench", 1, nil)[0]
	listener, err := testhost.Within(taskPlace(b.hosts[0], task).path, func() (net.Listener, error) { return net.Listen("tcp4", ":"+sinkPort) })
	b.must(err)
	for _, way := range []string{"into", "out of"} {
		sender, err := net.Dial("tcp4", task.Endpoints["data"])
		b.must(err)
		receiver, err := listener.Accept()
		b.must(err)
		if way != "into" {
			sender, receiver = receiver, sender
		}
		var received atomic.Int64
		go func() {
			for data, err := make([]byte, 64<<10), error(nil); err == nil; {
				_, err = sender.Write(data)
			}
		}()
		go func() {
			for data := make([]byte, 4<<10); ; received.Add(int64(len(data))) {
				if _, err := io.ReadFull(receiver, data); err != nil {
					return
				}
			}
		}()
		time.Sleep(capWarmUp)
		began, before := time.Now(), received.Load()
		time.Sleep(capWindow)
		rate := 8 * float64(received.Load()-before) / time.Since(began).Seconds() / 1e6
		_, _ = receiver.Close(), sender.Close()
		b.row(fmt.Sprintf("%s a task capped at %d Mbit/s", way, megabits), fmt.Sprintf("%.1f Mbit/s", rate), fmt.Sprintf("%+.1f%%", 100*rate/float64(megabits)-100), "within 10%")
	}
	b.must(listener.Close())
	b.clear(app)
}

// resident is the most that either agent holds while tasks start on both nodes, and for a while after.
func (b *bench) resident() {
	var agents []*process.Process
	for _, a := range b.agents {
		running, err := process.NewProcess(int32(a.Cmd.Process.Pid))
		b.must(err)
		agents = append(agents, running)
	}
	began := time.Now()
	for len(b.starts) > 0 {
		<-b.starts
	}
	b.skerry(", ports: [{name: http, containerPort: 80}]").up(2 * replicas)
	most := uint64(0)
	for since := time.Now(); time.Since(since) < idleWindow/2; time.Sleep(200 * time.Millisecond) {
		if time.Since(began) > 5*time.Minute {
			b.Fatal("the tasks did not start")
		}
		if len(b.starts) < 2*replicas {
			since = time.Now()
		}
		for _, running := range agents {
			memory, err := running.MemoryInfo()
			b.must(err)
			most = max(most, memory.RSS)
		}
	}
	b.fleet.awaitTasks("bench", 2*replicas, nil)
	b.row("an agent with 20 tasks: most resident", fmt.Sprintf("%.1f MB", float64(most)/1e6), "", "under 50 MB")
}
