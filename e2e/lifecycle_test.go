package e2e

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/modules/postgres"
	"github.com/testcontainers/testcontainers-go/wait"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// stores are NATS and Postgres, in containers on a host of their own.
type stores struct {
	host           *testhost.Host
	nats, postgres string
	flags          []string
}

func startStores(t *testing.T) stores {
	t.Helper()
	host := testhost.NewHost(t)
	importStandIns(t, host)
	t.Setenv("DOCKER_HOST", host.Socket)
	t.Setenv("TESTCONTAINERS_HOST_OVERRIDE", host.Address)
	t.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true")

	nats, err := testcontainers.Run(t.Context(), natsImage,
		testcontainers.WithFiles(testcontainers.ContainerFile{HostFilePath: filepath.Join(root, "examples", "nats.conf"), ContainerFilePath: "/nats.conf", FileMode: 0o644}),
		testcontainers.WithCmd("--config", "/nats.conf"), testcontainers.WithWaitStrategy(wait.ForLog("Server is ready")), fixedPort("4222"))
	testcontainers.CleanupContainer(t, nats)
	if err != nil {
		t.Fatal(err)
	}
	database, err := postgres.Run(t.Context(), postgresImage, postgres.WithUsername("skerry"), postgres.WithDatabase("skerry"), postgres.WithPassword("secret"),
		testcontainers.WithWaitStrategy(wait.ForLog("ready to accept connections")), fixedPort("5432"))
	testcontainers.CleanupContainer(t, database)
	if err != nil {
		t.Fatal(err)
	}
	return stores{host: host, nats: nats.GetContainerID(), postgres: database.GetContainerID(), flags: []string{
		"--nats", "nats://" + host.Address + ":4222", "--postgres", "postgres://skerry:secret@" + host.Address + "/skerry?sslmode=disable",
	}}
}

// fixedPort publishes a port under its own number, which a restart of the container keeps.
func fixedPort(port string) testcontainers.ContainerCustomizer {
	return testcontainers.WithHostConfigModifier(func(config *container.HostConfig) {
		config.PortBindings = network.PortMap{network.MustParsePort(port + "/tcp"): {{HostPort: port}}}
	})
}

// lifecycle is one story, of an app on two hosts. Each chapter leaves it with four ready tasks.
type lifecycle struct {
	*fleet
	stores
	a, b  *agent
	image string
}

func TestAnAppsLifeOnTwoHosts(t *testing.T) {
	l := &lifecycle{stores: startStores(t)}
	l.fleet = startCentre(t, slices.Concat(brisk, l.flags)...)
	hostA, hostB := testhost.NewHost(t), testhost.NewHost(t)
	l.a, l.b = l.join(hostA, "a", hostA.Socket), l.join(hostB, "b", hostB.Socket)
	l.image = testhost.NewRegistry(t) + "/web:1"
	l.host.Publish(l.image, map[string][]byte{"version": []byte("1")})

	for _, chapter := range []struct {
		name string
		run  func()
	}{
		{"pull ahead in one site", l.pullAhead},
		{"deploy and fetch a page", l.deployAndFetch},
		{"a killed container restarts", l.kill},
		{"a removed container comes back", l.remove},
		{"a zombie is removed", l.zombie},
		{"a restarted agent adopts its containers", l.restartAgent},
		{"a host is cut off, and returns", l.cutOff},
		{"an update goes one task at a time", l.update},
		{"Postgres is down", l.postgresDown},
		{"NATS is down", l.natsDown},
		{"the centre is killed", l.centreKilled},
		{"a rebuild gives the same rows", l.rebuild},
		{"delete", l.delete},
	} {
		t.Log(chapter.name)
		if chapter.run(); t.Failed() {
			return
		}
	}
}

func (l *lifecycle) spec() string {
	return "image: " + l.image + ", replicas: 4, resources: {cpu: 100m, memory: 32Mi}, " + serving
}

func (l *lifecycle) containers() []string { return slices.Concat(l.a.containers(), l.b.containers()) }

// settled waits until the hosts run just the tasks that the centre lists, and those answer.
func (l *lifecycle) settled() []schemas.Task {
	l.t.Helper()
	tasks := await.True(l.t, "the hosts run just the listed tasks", func() (bool, []schemas.Task) {
		tasks := l.awaitTasks("web", 4, nil)
		return sameSet(runtimeIDs(tasks), l.containers()), tasks
	})
	awaitPages(l.t, tasks)
	return tasks
}

func (l *lifecycle) pullAhead() {
	l.skerry("image", "pull", l.image, "--site", "a")
	l.skerry("image", "pull", l.image+"-absent")
	await.True(l.t, "image ls shows the image on a, and the error on both", func() (bool, string) {
		listing := l.skerry("image", "ls")
		var images []schemas.NodeImage
		_ = json.Unmarshal([]byte(l.skerry("image", "ls", "-o", "json")), &images)
		images = slices.DeleteFunc(images, func(i schemas.NodeImage) bool { return i.Image != l.image })
		return len(images) == 1 && images[0].Node == "a" && images[0].State == schemas.ImagePresent && strings.Count(listing, "not found") == 2, listing
	})
	l.a.host.Docker("image", "inspect", l.image)
	l.skerry("image", "release", l.image+"-absent")
}

func (l *lifecycle) deployAndFetch() {
	l.deploy("web", l.spec())
	tasks := l.settled()
	if a, b := l.a.containers(), l.b.containers(); len(a) != 2 || len(b) != 2 {
		l.t.Errorf("the hosts have %d and %d tasks", len(a), len(b))
	}
	if pulls := l.events(schemas.EventTaskPulling); len(pulls) != 2 || pulls[0].Node != "b" || pulls[1].Node != "b" {
		l.t.Errorf("only the tasks on b should have waited for a pull: %+v", pulls)
	}
	if one, all := l.skerry("logs", tasks[0].ID), l.skerry("logs", "web"); one != "serving" || strings.Count(all, " | serving") != 4 {
		l.t.Errorf("the logs are %q and %q", one, all)
	}
}

func (l *lifecycle) kill() {
	victim := l.a.containers()[0]
	l.a.host.Docker("kill", victim)
	l.awaitEvent(schemas.EventTaskExited, func(e schemas.EventData) bool { return e.Status.RuntimeID == victim && *e.Status.ExitCode == 137 })
	l.settled()
}

func (l *lifecycle) remove() {
	victim := l.b.containers()[0]
	l.b.host.Docker("rm", "-f", victim)
	l.awaitEvent(schemas.EventTaskMissing, func(e schemas.EventData) bool { return e.Node == "b" })
	l.settled()
}

func (l *lifecycle) zombie() {
	before := l.containers()
	zombie := plant(l.a.host, before[0], "a")
	for _, kind := range []schemas.EventType{schemas.EventZombieFound, schemas.EventZombieRemoved} {
		l.awaitEvent(kind, func(e schemas.EventData) bool { return e.RuntimeID == zombie })
	}
	l.unchangedFrom(before)
}

func (l *lifecycle) unchangedFrom(before []string) {
	l.t.Helper()
	if after := runtimeIDs(l.settled()); !sameSet(before, after) {
		l.t.Errorf("the containers were %v, and are %v", before, after)
	}
}

func (l *lifecycle) restartAgent() {
	before := l.containers()
	l.a.Kill()
	l.a.start()
	l.a.awaitLog("connected to the centre")
	l.unchangedFrom(before)
	if output := l.a.Output(); strings.Contains(output, "started a task") {
		l.t.Errorf("the agent started something:\n%s", output)
	}
}

func (l *lifecycle) cutOff() {
	stranded := l.b.containers()
	l.b.host.Cut()
	awaitPages(l.t, l.awaitTasks("web", 4, func(t schemas.Task) bool { return t.Node == "a" }))
	for _, kind := range []schemas.EventType{schemas.EventNodeSilent, schemas.EventNodeLost} {
		l.awaitEvent(kind, func(e schemas.EventData) bool { return e.Node == "b" })
	}
	// By itself, the host keeps its tasks and restarts one that dies.
	l.b.host.Docker("kill", stranded[0])
	await.True(l.t, "b has its tasks", func() (bool, []string) { now := l.b.containers(); return sameSet(now, stranded), now })

	moved := l.a.containers()
	l.b.host.Reconnect()
	l.awaitNode("b", isReady)
	l.unchangedFrom(moved)
}

func (l *lifecycle) update() {
	l.deploy("web", l.spec()+", env: {MODE: new}")
	for _, task := range l.settled() {
		if task.Revision != 2 {
			l.t.Errorf("%s is of revision %d", task.ID, task.Revision)
		}
	}
	got := l.skerry("sql", `SELECT string_agg(type, ' ' ORDER BY record, index) AS steps FROM report.events
		WHERE record > (SELECT max(record) FROM report.events WHERE type = 'app.applied') AND type IN ('task.placed', 'task.ready', 'task.stopping', 'task.ended')`)
	if want := strings.TrimSpace(strings.Repeat("task.placed task.ready task.stopping task.ended ", 4)); !strings.Contains(got, `"`+want+`"`) {
		l.t.Errorf("the steps were %s", got)
	}
}

func (l *lifecycle) awaitSQL(query, want string) {
	l.t.Helper()
	await.True(l.t, query+" gives "+want, func() (bool, string) {
		rows, err := l.api.Query(l.t.Context(), query)
		return err == nil && len(rows.Rows) == 1 && string(rows.Rows[0][0]) == want, fmt.Sprintf("%s %v", rows.Rows, err)
	})
}

func (l *lifecycle) postgresDown() {
	before := l.containers()
	l.host.Docker("kill", l.postgres)
	if output, err := l.command("sql", "SELECT 1").CombinedOutput(); err == nil || !strings.Contains(string(output), "apps are unaffected") {
		l.t.Errorf("sql said %s", output)
	}
	l.deploy("meanwhile", idle)
	l.skerry("delete", "app", "meanwhile", "--wait")
	l.host.Docker("start", l.postgres)
	l.awaitSQL("SELECT count(*) FROM report.tasks WHERE app = 'meanwhile' AND state = 'stopped'", "1")
	l.unchangedFrom(before)
}

func (l *lifecycle) natsDown() {
	before, lost := l.containers(), len(l.events(schemas.EventNodeLost))
	l.host.Docker("kill", l.nats)
	await.True(l.t, "the API says what is wrong", func() (bool, string) {
		output, err := l.command("scale", "web", "--replicas", "4").CombinedOutput()
		return err != nil && strings.Contains(string(output), "nothing was changed"), string(output)
	})
	l.host.Docker("start", l.nats)
	await.NoError(l.t, "the API works", l.tryScale)
	// Commands are kept in memory, so this shows that they were written again.
	l.deploy("afterwards", idle+", everyNode: true")
	l.skerry("delete", "app", "afterwards", "--wait")
	l.unchangedFrom(before)
	if len(l.events(schemas.EventNodeLost)) != lost {
		l.t.Error("a node was taken for lost")
	}
}

func (l *lifecycle) tryScale() error { return l.command("scale", "web", "--replicas", "4").Run() }

func (l *lifecycle) centreKilled() {
	before, tasks := l.containers(), l.tasks("web")
	l.apply("last-word", idle+", everyNode: true")
	l.server.Kill()
	awaitPages(l.t, tasks)
	l.start()
	l.awaitTasks("last-word", 2, nil)
	l.skerry("delete", "app", "last-word", "--wait")
	l.unchangedFrom(before)
}

func (l *lifecycle) rebuild() {
	l.awaitSQL("SELECT count(*) FROM report.containers WHERE state = 'running'", "4")
	l.awaitSQL("SELECT count(*) FROM report.offers", "2")
	l.awaitSQL("SELECT count(*) FROM report.containers", "4")
	dump := func() (rows string) {
		for _, view := range []string{"events", "tasks", "apps", "nodes", "updates", "containers"} {
			rows += l.skerry("sql", "SELECT v::text FROM report."+view+" v ORDER BY 1")
		}
		return rows
	}
	before := dump()
	l.skerry("projection", "rebuild")
	if after := dump(); before != after {
		l.t.Errorf("the rows were\n%s\nand are\n%s", before, after)
	}
	feed := strings.Count(l.skerry("events", "-o", "json"), "\n") + 1
	l.awaitSQL("SELECT count(*) FROM report.events", fmt.Sprint(feed))
}

func (l *lifecycle) delete() {
	l.skerry("delete", "app", "web", "--wait")
	if left := l.a.host.Docker("ps", "-aq") + l.b.host.Docker("ps", "-aq"); left != "" {
		l.t.Errorf("containers are left: %s", left)
	}
}
