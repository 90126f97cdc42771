package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	docker "github.com/docker/docker/client"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	replicas   = 20
	rounds     = 7
	lostRounds = 3
	idleWindow = time.Minute
	// stable is how long Docker and Skerry want a container to have run before they restart it without back-off.
	stable     = 11 * time.Second
	idleScript = "trap exit TERM; sleep 9999 & wait"
)

// contender runs containers on the two hosts, without ports.
type contender struct {
	name string
	up   func(n int)
	down func()
}

type bench struct {
	*testing.B
	fleet   *fleet
	agents  []*agent
	hosts   []*testhost.Host
	engines []*docker.Client
	// starts has the time of each container's start, as its engine tells it.
	starts chan time.Time
	table  *tabwriter.Writer
}

// BenchmarkLifecycle is described in docs/benchmarks.md.
func BenchmarkLifecycle(t *testing.B) {
	b := &bench{B: t, fleet: startCentre(t), starts: make(chan time.Time, 10*replicas), table: tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)}
	for _, name := range []string{"a", "b"} {
		host := testhost.NewHost(t)
		b.hosts, b.agents = append(b.hosts, host), append(b.agents, b.fleet.join(host, name, host.Socket, "--listen", ":7401"))
		b.watch(host)
	}
	b.hosts[0].Docker("swarm", "init", "--advertise-addr", b.hosts[0].Address)
	b.hosts[1].Docker("swarm", "join", "--token", b.hosts[0].Docker("swarm", "join-token", "-q", "worker"), b.hosts[0].Address+":2377")
	bare, swarm, skerry := b.bare(), b.swarm(), b.skerry("")

	b.row("median (least to most)", "bare Docker", "Swarm", "Skerry", "target")
	b.starting(bare, swarm, skerry)
	b.restarting(bare, swarm, skerry)
	b.losing(swarm, skerry)
	b.idling(b.skerry(", nodeSelector: {skerry/site: a}"))
	fmt.Println()
	_ = b.table.Flush()
}

func (b *bench) row(cells ...string) { _, _ = fmt.Fprintln(b.table, strings.Join(cells, "\t")) }

func (b *bench) watch(host *testhost.Host) {
	engine, err := docker.NewClientWithOpts(docker.WithHost(host.Socket), docker.WithAPIVersionNegotiation())
	b.must(err)
	b.engines = append(b.engines, engine)
	messages, errs := engine.Events(b.Context(), events.ListOptions{Filters: filters.NewArgs(filters.Arg("type", "container"), filters.Arg("event", "start"))})
	go func() {
		for {
			select {
			case m := <-messages:
				if m.Actor.Attributes["skerry.holder"] == "" {
					b.starts <- time.Unix(0, m.TimeNano)
				}
			case <-errs:
				return
			}
		}
	}()
}

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// bare creates and starts all containers at once through the API, the fastest way there is.
func (b *bench) bare() contender {
	return contender{name: "bare Docker", up: func(n int) {
		var starting sync.WaitGroup
		for i := range n {
			starting.Go(func() {
				engine := b.engines[i%2]
				created, err := engine.ContainerCreate(context.Background(), &container.Config{Image: testhost.Busybox, Cmd: []string{"sh", "-c", idleScript}},
					&container.HostConfig{RestartPolicy: container.RestartPolicy{Name: container.RestartPolicyAlways}}, nil, nil, "")
				if err == nil {
					err = engine.ContainerStart(context.Background(), created.ID, container.StartOptions{})
				}
				if err != nil {
					b.Error(err)
				}
			})
		}
		starting.Wait()
	}, down: func() {
		for _, host := range b.hosts {
			host.Docker(append([]string{"rm", "-f"}, host.Containers()...)...)
		}
	}}
}

func (b *bench) swarm() contender {
	manager := b.hosts[0]
	image := manager.Docker("image", "inspect", "--format", "{{.Id}}", testhost.Busybox)
	// An image's ID spares Swarm a pull, and must be the same on both hosts.
	testhost.Run(b, manager.Command("sh", "-c", `docker save "$0" | docker -H "$1" load`, image, b.hosts[1].Socket))
	return contender{name: "Swarm", up: func(n int) {
		manager.Docker("service", "create", "-d", "--name", "bench", "--no-resolve-image", "--replicas", strconv.Itoa(n), "--restart-delay", "0s", image, "sh", "-c", idleScript)
	}, down: func() { manager.Docker("service", "rm", "bench") }}
}

func (b *bench) skerry(more string) contender {
	return contender{
		name: "Skerry",
		up:   func(n int) { b.fleet.apply("bench", fmt.Sprintf("%s, replicas: %d%s", idle, n, more)) },
		down: func() { b.fleet.skerry("delete", "app", "bench", "--wait") },
	}
}

// replicasOn leaves out holders.
func replicasOn(host *testhost.Host) []string {
	holders := host.Containers("skerry.holder")
	return slices.DeleteFunc(host.Containers(), func(id string) bool { return slices.Contains(holders, id) })
}

// timeStarts is the time from just before act until the nth container after it has started.
func (b *bench) timeStarts(n int, act func()) time.Duration {
	for len(b.starts) > 0 {
		<-b.starts
	}
	began, last := time.Now(), time.Time{}
	act()
	for range n {
		select {
		case at := <-b.starts:
			if at.After(last) {
				last = at
			}
		case <-time.After(3 * time.Minute):
			b.Fatal("a container did not start")
		}
	}
	return last.Sub(began)
}

func (b *bench) clear(c contender) {
	c.down()
	await.True(b, "the hosts are empty", func() (bool, string) {
		left := b.hosts[0].Docker("ps", "-aq") + b.hosts[1].Docker("ps", "-aq")
		return left == "", left
	})
	time.Sleep(2 * time.Second) // the kernel tears networks down in the background
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func spread(times []time.Duration) string {
	return fmt.Sprintf("%.2f s (%.2f to %.2f)", median(times).Seconds(), slices.Min(times).Seconds(), slices.Max(times).Seconds())
}

func (b *bench) starting(contenders ...contender) {
	times := make([][]time.Duration, len(contenders))
	// The first round only warms up, and each begins with another contender.
	for round := range rounds + 1 {
		for turn := range contenders {
			i := (round + turn) % len(contenders)
			took := b.timeStarts(replicas, func() { contenders[i].up(replicas) })
			if b.clear(contenders[i]); round > 0 {
				times[i] = append(times[i], took)
			}
		}
	}
	ratio := func(i int) string { return fmt.Sprintf("%.2f", median(times[i]).Seconds()/median(times[0]).Seconds()) }
	b.row("20 replicas running", spread(times[0]), spread(times[1]), spread(times[2]), "")
	b.row("  as a multiple of bare Docker", ratio(0), ratio(1), ratio(2), "1.2")
}

func (b *bench) restarting(contenders ...contender) {
	cells := []string{"a killed container back"}
	for _, c := range contenders {
		b.timeStarts(replicas, func() { c.up(replicas) })
		time.Sleep(stable)
		var times []time.Duration
		for _, id := range replicasOn(b.hosts[1])[:rounds] {
			pid, err := strconv.Atoi(b.hosts[1].Docker("inspect", "--format", "{{.State.Pid}}", id))
			if err != nil || pid <= 1 {
				b.Fatalf("container %s has no process", id)
			}
			times = append(times, b.timeStarts(1, func() { b.must(syscall.Kill(pid, syscall.SIGKILL)) }))
			time.Sleep(time.Second)
		}
		cells = append(cells, spread(times))
		b.clear(c)
	}
	b.row(append(cells, "1 s")...)
}

func (b *bench) losing(swarm, skerry contender) {
	lostAfter := schemas.DefaultTimings().LostAfter()
	var ofSwarm, ofSkerry, commanded []time.Duration
	for round := range lostRounds {
		b.timeStarts(replicas, func() { swarm.up(replicas) })
		ofSwarm = append(ofSwarm, b.timeStarts(len(replicasOn(b.hosts[1])), b.hosts[1].Cut))
		b.rejoin(b.agents[1], swarm)

		// The hosts take turns, as a node that has been lost twice is waited for longer.
		lost, other := b.agents[1-round%2], b.agents[round%2]
		b.timeStarts(replicas, func() { skerry.up(replicas) })
		b.fleet.awaitTasks("bench", replicas, nil)
		ofSkerry = append(ofSkerry, b.timeStarts(len(replicasOn(lost.host)), func() {
			held := b.commandRevision(other)
			lost.host.Cut()
			b.fleet.awaitNode(lost.name, func(n schemas.Node) bool { return n.State == schemas.NodeSilent })
			due := b.lastOffer(lost).Add(lostAfter)
			time.Sleep(time.Until(due) - time.Second)
			await.True(b, other.name+" has a new command", func() (bool, string) { return b.commandRevision(other) != held, held })
			commanded = append(commanded, time.Since(due))
		}))
		b.rejoin(lost, skerry)
	}
	b.row("a host cut off: replacements running", "", spread(ofSwarm), spread(ofSkerry), "")
	b.row("  commanded, after --lost-after ("+lostAfter.String()+")", "", "", spread(commanded), "1 s")
}

func (b *bench) rejoin(lost *agent, c contender) {
	lost.host.Reconnect()
	b.fleet.awaitNode(lost.name, isReady)
	await.True(b, "Swarm has both hosts", func() (bool, string) {
		states := b.hosts[0].Docker("node", "ls", "--format", "{{.Status}}")
		return states == "Ready\nReady", states
	})
	b.clear(c)
}

// commandRevision is that of the command in force on a node, from its agent's metrics.
func (b *bench) commandRevision(node *agent) string {
	metrics, err := get("http://" + node.host.Address + ":7401/metrics")
	b.must(err)
	_, rest, _ := strings.Cut(metrics, "\nskerry_agent_command_revision ")
	revision, _, _ := strings.Cut(rest, "\n")
	return revision
}

func (b *bench) lastOffer(node *agent) (at time.Time) {
	rows, err := b.fleet.api.Query(b.Context(), "SELECT received_at FROM report.offers WHERE node = '"+node.name+"'")
	b.must(err)
	b.must(at.UnmarshalJSON(rows.Rows[0][0]))
	return at
}

func (b *bench) idling(skerry contender) {
	b.timeStarts(replicas, func() { skerry.up(replicas) })
	b.fleet.awaitTasks("bench", replicas, nil)
	running, err := process.NewProcess(int32(b.agents[0].Cmd.Process.Pid))
	b.must(err)
	busy := func() float64 {
		times, err := running.Times()
		b.must(err)
		return times.User + times.System
	}
	before, resident := busy(), uint64(0)
	for range idleWindow / time.Second {
		time.Sleep(time.Second)
		memory, err := running.MemoryInfo()
		b.must(err)
		resident = max(resident, memory.RSS)
	}
	b.row("an agent with 20 tasks: most resident", "", "", fmt.Sprintf("%.1f MB", float64(resident)/1e6), "50 MB")
	b.row("  share of a core", "", "", fmt.Sprintf("%.2f%%", 100*(busy()-before)/idleWindow.Seconds()), "1%")
}
