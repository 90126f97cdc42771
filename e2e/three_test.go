package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
)

func startPostgres(t testing.TB) *member {
	t.Helper()
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(found) == 0 {
		need.Missing(t, "a Postgres server")
	}
	dir, err := os.MkdirTemp("", "postgres")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	nobody := []string{"setpriv", "--reuid", "nobody", "--regid", "nogroup", "--clear-groups"}
	testhost.Run(t, exec.Command("sh", "-ec", `chown nobody "$0"; cd "$0"; "$@" -N -D data -U skerry -A trust -E UTF8 --locale C
		echo 'host all all all trust' >>data/pg_hba.conf`, dir, nobody[0], nobody[1], nobody[2], nobody[3], nobody[4], nobody[5], found[0]+"/initdb"))
	return startMember(t, testhost.NewMachine(t), append(nobody, found[0]+"/postgres", "-D", dir+"/data", "-h", "*", "-k", dir)...)
}

func startServer(t testing.TB, dir string, flags ...string) *member {
	host := testhost.NewMachine(t)
	return startMember(t, host, slices.Concat([]string{filepath.Join(bin, "skerry"), "server", "--data-dir", dir, "--listen", host.Address + ":7400"}, flags)...)
}

// readSettings waits until the first server has written how many others there are.
func (f *fleet) readSettings(others int) {
	f.t.Helper()
	config := await.True(f.t, "the settings name the servers", func() (bool, client.Config) {
		config, err := settings.Read(filepath.Join(f.dir, settings.FileName))
		return err == nil && len(config.Others) == others, config
	})
	var err error
	if f.api, err = client.New(config); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fleet) only(server *member) *client.Client {
	config, _ := settings.Read(filepath.Join(f.dir, settings.FileName))
	config.Server, config.Others = "https://"+server.Address+":7400", nil
	api, err := client.New(config)
	if err != nil {
		f.t.Fatal(err)
	}
	return api
}

func startOne(t testing.TB, flags ...string) (*fleet, *member) {
	f := &fleet{t: t, dir: t.TempDir()}
	first := startServer(t, f.dir, flags...)
	f.readSettings(0)
	await.NoError(t, "the server answers", func() error { return f.command("status").Run() })
	return f, first
}

func (f *fleet) grow(first *member, flags ...string) []*member {
	flags = append(flags, "--join", f.skerry("token", "create", "--role", "server", "--uses", "2"))
	servers := []*member{first, startServer(f.t, f.t.TempDir(), flags...), startServer(f.t, f.t.TempDir(), flags...)}
	f.readSettings(2)
	f.awaitWhole()
	return servers
}

func startThree(t testing.TB, flags ...string) (*fleet, []*member) {
	f, first := startOne(t, flags...)
	return f, f.grow(first, flags...)
}

func TestOneServerGrowsToThreeAndTheRestCarryOnWithoutIt(t *testing.T) {
	flags := []string{"--postgres", "off", "--offer-every", "1s"}
	f, first := startOne(t, flags...)
	startMember(t, testhost.NewMachine(t), filepath.Join(bin, "skerry-agent"), "--join", f.skerry("token", "create", "--role", "node", "--site", "a"),
		"--host", "a", "--data-dir", t.TempDir(), "--runtime", "process")
	const spec = `image: x, command: [sh, -c, "echo hello; exec sleep 9999"]`
	before := f.deploy("web", spec)
	f.skerry("log", "archive")
	servers := f.grow(first, flags...)
	f.deploy("told", spec) // the agent has now heard of the other servers
	backup := filepath.Join(t.TempDir(), "backup")
	f.skerry("backup", backup)

	heal := first.suffer("kill")
	f.deploy("later", spec)
	for _, server := range servers[1:] {
		output, err := f.only(server).Logs(t.Context(), schemas.LogsRequest{Task: before[0].ID, Tail: -1})
		if err != nil {
			t.Fatal(err)
		}
		_ = output.Close()
	}
	if status := f.skerry("status"); !strings.Contains(status, "3 replicas") || !sameSet(runtimeIDs(f.tasks("web")), runtimeIDs(before)) {
		t.Errorf("the tasks were %+v, and are %+v\n%s", before, f.tasks("web"), status)
	}

	// A server that has lost its replicas gets them from the others.
	if err := os.RemoveAll(filepath.Join(f.dir, "cluster")); err != nil {
		t.Fatal(err)
	}
	heal()
	f.awaitWhole()
	f.skerry("restore", backup)
	f.awaitWhole()
	f.skerry("restore", "--resume")
	for _, server := range servers {
		await.True(t, "the server has the restored log", func() (bool, []schemas.App) {
			apps, _ := f.only(server).Apps(t.Context(), "")
			return len(apps) == 2, apps
		})
	}
	f.awaitNode("a", isReady)
	f.deploy("last", spec)
	f.neverSaw(schemas.EventNodeLost)
}

func TestThreeServersOnAnExternalClusterCarryOnWithoutOneOfItsMembers(t *testing.T) {
	var hosts []*testhost.Host
	var routes, urls []string
	for range 3 {
		host := testhost.NewMachine(t)
		hosts, routes, urls = append(hosts, host), append(routes, "nats://"+host.Address+":6222"), append(urls, "nats://"+host.Address+":4222")
	}
	var cluster []*member
	for _, host := range hosts {
		cluster = append(cluster, startMember(t, host, filepath.Join(bin, "nats-server"), "-js", "-sd", t.TempDir(), "-n", host.Name,
			"--cluster_name", "outside", "--cluster", "nats://"+host.Address+":6222", "--routes", strings.Join(routes, ",")))
	}
	f, servers := startThree(t, "--postgres", "off", "--nats", strings.Join(urls, ","))
	startSimulated(f, "a")
	f.deploy("before", "image: x")
	cluster[0].suffer("kill")
	servers[0].suffer("kill")
	f.awaitPlacement("probe")
	f.deploy("after", "image: x")
	f.awaitTasks("before", 1, nil)
	f.neverSaw(schemas.EventNodeLost)
}

func TestTwoServersCarryOnThroughTheirOwnRestartsWhileTheThirdIsGoneAndItIsReplaced(t *testing.T) {
	flags := []string{"--postgres", "off", "--offer-every", "1s"}
	f, servers := startThree(t, flags...)
	startSimulated(f, "a")
	before := f.deploy("web", "image: x")

	servers[2].suffer("kill")
	heal0, heal1 := servers[0].suffer("kill"), servers[1].suffer("kill")
	heal0()
	heal1()
	f.awaitPlacement("with-two")
	f.skerry("backup", filepath.Join(t.TempDir(), "backup")) // it reads every record back

	token := f.skerry("token", "create", "--role", "server", "--uses", "1")
	startMember(t, servers[2].Host, slices.Concat([]string{filepath.Join(bin, "skerry"), "server", "--data-dir", t.TempDir(),
		"--listen", servers[2].Address + ":7400", "--join", token}, flags)...)
	f.awaitWhole()
	servers[0].suffer("kill")
	f.awaitPlacement("with-the-new-one")
	if after := f.tasks("web"); !sameSet(runtimeIDs(after), runtimeIDs(before)) {
		t.Errorf("the tasks were %+v, and are %+v", before, after)
	}
}

func TestOneOfThreeWhoseDiskFillsDropsOutAndComesBack(t *testing.T) {
	dir, fill := smallDisk(t)
	flags := []string{"--postgres", "off", "--offer-every", "1s"}
	f := &fleet{t: t, dir: dir}
	first := startServer(t, dir, flags...)
	f.readSettings(0)
	await.NoError(t, "the server answers", func() error { return f.command("status").Run() })
	servers := f.grow(first, flags...)
	startSimulated(f, "a")

	makeRoom := fill()
	const changes = 10
	for i := range changes {
		await.NoError(t, "an apply is acknowledged", func() error {
			_, err := f.api.Apply(t.Context(), servertest.Manifests(t, fmt.Sprint("large-", i), "args: ["+strings.Repeat("x", 20<<10)+"]"))
			return err
		})
	}
	f.awaitPlacement("while-full")
	makeRoom()
	f.awaitWhole()
	// Without another, the two that are left are a quorum only if the first has caught up.
	servers[1].suffer("kill")
	f.awaitPlacement("afterwards")
	await.True(t, "it has every change", func() (bool, int) {
		apps, _ := f.only(first).Apps(t.Context(), "")
		return len(apps) >= changes, len(apps)
	})
}

// startSimulated joins a node that runs nothing, in a site of its own name.
func startSimulated(f *fleet, name string) *member {
	m := startMember(f.t, testhost.NewMachine(f.t), filepath.Join(bin, "skerry-agent"), "--join", f.skerry("token", "create", "--role", "node", "--site", name),
		"--host", name, "--data-dir", f.t.TempDir(), "--runtime", "sim")
	f.awaitNode(name, isReady)
	return m
}
