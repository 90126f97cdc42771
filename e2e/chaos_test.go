package e2e

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

var (
	chaosRounds = flag.Int("chaos.rounds", 9, "how many faults to bring about; the first nine are one of each")
	chaosSeed   = flag.Uint64("chaos.seed", 1, "what chooses them")
)

// ledger applies one app after another, and remembers those that were acknowledged.
type ledger struct {
	mu    sync.Mutex
	acked []string
}

func (l *ledger) run(ctx context.Context, t *testing.T, api *client.Client) {
	ticks := time.NewTicker(50 * time.Millisecond)
	defer ticks.Stop()
	for i := 0; ctx.Err() == nil; i++ {
		<-ticks.C
		name := fmt.Sprint("entry-", i)
		manifests := servertest.Manifests(t, name, "replicas: 0")
		// More is asked for than there is room, so that a second placement of the same room would show.
		if i%20 == 0 {
			manifests = append(manifests, servertest.Manifests(t, "hungry", fmt.Sprintf(`replicas: %d, resources: {example.com/seat: 1}, command: [sleep, "9999"]`, 2+i/20%9))...)
		}
		if _, err := api.Apply(ctx, manifests); err == nil {
			l.mu.Lock()
			l.acked = append(l.acked, name)
			l.mu.Unlock()
		}
	}
}

func (l *ledger) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.acked)
}

const seatsPerNode = 2

func TestChaos(t *testing.T) {
	testhost.Need(t)
	database := startPostgres(t)
	f, servers := startThree(t, "--postgres", "postgres://skerry@"+database.Address+"/postgres", "--offer-every", "1s", "--silent-after", "8s", "--lost-after", "16s")
	var agents []*member
	token := f.skerry("token", "create", "--role", "node")
	for i := range 4 {
		name := fmt.Sprint("n", i)
		agents = append(agents, startMember(t, testhost.NewMachine(t), filepath.Join(bin, "skerry-agent"),
			"--join", token, "--site", name, "--host", name, "--data-dir", t.TempDir(), "--runtime", "process", "--resource", fmt.Sprint("example.com/seat=", seatsPerNode)))
		f.awaitNode(name, isReady)
	}
	// The hosts share their files, so a second copy finds the lock held.
	lock := filepath.Join(t.TempDir(), "lock")
	f.deploy("solo", fmt.Sprintf(`image: x, whenDisconnected: stop, terminationGracePeriodSeconds: 1, command: [sh, -c, "flock -n -E 99 $0 sleep 9999; [ $? = 99 ] && touch $0.twice", %s]`, lock))

	var book ledger
	var applying sync.WaitGroup
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	applying.Go(func() { book.run(ctx, t, f.api) })

	random, resumed := rand.New(rand.NewPCG(*chaosSeed, 0)), map[string][]time.Duration{}
	for round := range *chaosRounds {
		kind := round
		if round >= 9 {
			kind = random.IntN(9)
		}
		among, fault := [][]*member{servers, {database}, agents}[kind/3], []string{"kill", "pause", "cut"}[kind%3]
		at := random.IntN(len(among))
		what := fault + " of " + []string{"a server", "Postgres", "an agent"}[kind/3]
		t.Logf("round %d: %s, at %s", round+1, what, among[at].Address)

		began, before := time.Now(), book.count()
		heal := among[at].suffer(fault)
		resumed[what] = append(resumed[what], f.awaitPlacement(fmt.Sprint("probe-", round)).Sub(began))
		await.True(t, "applies go on", func() (bool, int) { return book.count() >= before+10, book.count() })
		if kind/3 == 2 && random.IntN(4) == 0 {
			f.awaitNode(fmt.Sprint("n", at), func(n schemas.Node) bool { return n.State != schemas.NodeReady })
		}
		heal()
		f.awaitWhole()
	}
	stop()
	applying.Wait()
	for _, what := range slices.Sorted(maps.Keys(resumed)) {
		times := resumed[what]
		slices.Sort(times)
		t.Logf("%s, %d times: a new app was placed after %.1f s, and at most %.1f s", what, len(times), times[len(times)/2].Seconds(), times[len(times)-1].Seconds())
	}

	for _, server := range servers {
		apps := await.True(t, "the server answers", func() (bool, []schemas.App) {
			apps, err := f.only(server).Apps(t.Context(), "")
			return err == nil, apps
		})
		held := map[string]bool{}
		for _, app := range apps {
			held[app.Name] = true
		}
		if lost := slices.DeleteFunc(slices.Clone(book.acked), func(name string) bool { return held[name] }); len(lost) > 0 {
			t.Errorf("%s has lost %v", server.Address, lost)
		}
		await.NoError(t, "Postgres has the server's apps", func() error { return sameAppsInSQL(t.Context(), f.only(server)) })
	}
	t.Logf("%d applies were acknowledged, and each server has them all", len(book.acked))
	f.deploy("hungry", `image: x, replicas: 8, resources: {example.com/seat: 1}, command: [sleep, "9999"]`)
	f.awaitTasks("solo", 1, nil)
	if _, err := os.Stat(lock + ".twice"); err == nil {
		t.Error("solo had two copies")
	}
	seats := map[string]int{}
	for event, err := range f.api.Events(t.Context(), client.EventFilter{App: "hungry", Type: "task"}) {
		if err != nil {
			t.Fatal(err)
		}
		if seats[event.Data.Node] += map[string]int{"skerry.task.placed": 1, "skerry.task.ended": -1}[event.Type]; seats[event.Data.Node] > seatsPerNode {
			t.Fatalf("%s was overcommitted at %s", event.Data.Node, event.ID)
		}
	}
}

// sameAppsInSQL reads both sides anew, as an apply that was given up may yet be stored.
func sameAppsInSQL(ctx context.Context, api *client.Client) error {
	apps, err := api.Apps(ctx, "")
	if err != nil {
		return err
	}
	rows, err := api.Query(ctx, "SELECT app FROM report.apps")
	if err != nil {
		return err
	}
	surplus := map[string]int{}
	for _, row := range rows.Rows {
		surplus[strings.Trim(string(row[0]), `"`)]++
	}
	for _, app := range apps {
		surplus[app.Name]--
	}
	if maps.DeleteFunc(surplus, func(_ string, n int) bool { return n == 0 }); len(surplus) > 0 {
		return fmt.Errorf("of %d apps, Postgres has so many rows more: %v", len(apps), surplus)
	}
	return nil
}

// awaitPlacement applies an app, and returns when it had been placed.
func (f *fleet) awaitPlacement(name string) time.Time {
	f.t.Helper()
	ctx := f.t.Context()
	await.NoError(f.t, "an apply is acknowledged", func() error {
		_, err := f.api.Apply(ctx, servertest.Manifests(f.t, name, `command: [sleep, "9999"]`))
		return err
	})
	await.True(f.t, "it is placed", func() (bool, string) {
		tasks, err := f.api.Tasks(ctx, client.TaskFilter{App: name})
		return len(tasks) > 0, fmt.Sprint(err)
	})
	placed := time.Now()
	_, _ = f.api.Delete(ctx, "apps", schemas.DefaultTenant, name) // one that stays does no harm
	return placed
}

func (f *fleet) awaitWhole() {
	f.t.Helper()
	await.True(f.t, "every server is up and every node ready", func() (bool, schemas.Status) {
		status, err := f.api.Status(f.t.Context())
		return err == nil && status.Log.Replicas == 3 && len(status.Servers) == 3 && status.Nodes[schemas.NodeSilent]+status.Nodes[schemas.NodeLost] == 0 &&
			!slices.ContainsFunc(status.Servers, func(s schemas.ServerStatus) bool { return !s.Up || s.CatchingUp }), status
	})
}

// member is a program on a machine of its own.
type member struct {
	*testhost.Host
	*testhost.Process
	t    testing.TB
	args []string
}

func startMember(t testing.TB, host *testhost.Host, args ...string) *member {
	m := &member{Host: host, t: t, args: args}
	m.start()
	return m
}

func (m *member) start() { m.Process = testhost.Start(m.t, m.Command(m.args[0], m.args[1:]...)) }

// suffer brings a fault about, and returns what ends it. An agent's tasks and watchdog do not share its fate.
func (m *member) suffer(fault string) (heal func()) {
	signal := m.Signal
	if strings.HasSuffix(m.args[0], "skerry-agent") {
		signal = func(s syscall.Signal) { _ = m.Cmd.Process.Signal(s) }
	}
	switch fault {
	case "kill":
		signal(syscall.SIGKILL)
		m.Kill()
		return m.start
	case "pause":
		signal(syscall.SIGSTOP)
		m.t.Cleanup(func() { signal(syscall.SIGCONT) })
		return func() { signal(syscall.SIGCONT) }
	}
	m.Cut()
	return m.Reconnect
}
