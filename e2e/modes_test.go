package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
)

// unprivileged lets a user without rights use a host's engine. It returns a folder of that user's with the programs, and how to run one.
func unprivileged(t *testing.T, host *testhost.Host) (home string, command func(program string, args ...string) *exec.Cmd) {
	t.Helper()
	socket := strings.TrimPrefix(host.Socket, "unix://")
	home = filepath.Dir(socket) + "/nobody"
	testhost.Run(t, exec.Command("sh", "-ec", `chmod a+x "${0%/*}"; mkdir "$1"; cp "$2/skerry-agent" "$2/skerry" "$1"; chown -R nobody "$0" "$1"`, socket, home, bin))
	return home, func(program string, args ...string) *exec.Cmd {
		return host.Command("setpriv", append([]string{"--reuid", "nobody", "--regid", "nogroup", "--clear-groups", filepath.Join(home, program)}, args...)...)
	}
}

func isIn(mode schemas.NetworkMode, reason string) func(schemas.Node) bool {
	return func(n schemas.Node) bool {
		return isReady(n) && n.Resource.Network.Mode == mode && strings.Contains(n.Resource.Network.Reason, reason)
	}
}

func TestAnAgentThatCannotIsolateSaysSoAndChangesNothing(t *testing.T) {
	need.Programs(t, "nft")
	f, host := startSmallFleet(t)
	elsewhere := testhost.NewMachine(t)
	const kernel = "ip -o link; ip route show table all; ip rule; nft list ruleset; cat /proc/sys/net/ipv4/ip_forward"
	shell(t, elsewhere, "echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6 || true")
	before := shell(t, elsewhere, kernel)
	apart := f.join(elsewhere, "apart", host.Socket)
	f.awaitNode("apart", isIn(schemas.NetworkUnable, "another network namespace"))

	home, as := unprivileged(t, host)
	weak := testhost.Start(t, as("skerry-agent", "--join", f.skerry("token", "create", "--role", "node", "--site", "weak"), "--host", "weak", "--data-dir", home+"/data"))
	f.awaitNode("weak", isIn(schemas.NetworkUnable, "as root"))
	f.apply("isolated", idle)
	f.deploy("plain", idle+", hostNetwork: true, everyNode: true")
	for what, text := range map[string]string{
		"its log": weak.Output(), "status": testhost.Run(t, as("skerry-agent", "status", "--data-dir", home+"/data")), "describe": f.skerry("describe", "node", "weak/weak"),
	} {
		if !strings.Contains(text, "as root") || !strings.Contains(text, "--network shared") || what == "its log" && strings.Count(text, "cannot isolate") != 1 {
			t.Errorf("%s says:\n%s", what, text)
		}
	}
	if why := f.skerry("explain", "isolated"); len(f.tasks("isolated")) > 0 || !strings.Contains(why, "isolate") {
		t.Errorf("the tasks are %+v, and explain says:\n%s", f.tasks("isolated"), why)
	}
	weak.Stop()
	if output, err := as("skerry-agent", "reset", "--data-dir", home+"/data").CombinedOutput(); err != nil || !strings.Contains(string(output), "Removed 1 task") {
		t.Errorf("reset says %q, %v", output, err)
	}
	if apart.Stop(); shell(t, elsewhere, kernel) != before {
		t.Errorf("the agent's namespace had:\n%s\nand has:\n%s", before, shell(t, elsewhere, kernel))
	}
}

func TestANodeWhoseNetworkCannotBeSetUpIsInTroubleAndKeepsTrying(t *testing.T) {
	need.Programs(t, "nft")
	f, host := startSmallFleet(t)
	var refusing atomic.Bool
	var refused atomic.Int32
	a := f.join(host, "a", meddle(t, host, func(w http.ResponseWriter, r *http.Request, engine http.Handler) {
		if refusing.Load() && strings.Contains(r.URL.RawQuery, "probe") {
			refused.Add(1)
			http.Error(w, "no space left", http.StatusInternalServerError)
			return
		}
		engine.ServeHTTP(w, r)
	}))
	tasks := f.deploy("web", busyboxImage+", "+serving)
	a.Stop()
	shell(t, host, "nft delete $(nft list tables | grep skerry)")
	refusing.Store(true)
	a.start()
	f.awaitNode("a", func(n schemas.Node) bool {
		return strings.Contains(n.Resource.Trouble, "no space left") && n.Resource.Network.Mode == schemas.NetworkRouted && refused.Load() > 1
	})
	refusing.Store(false)
	f.awaitNode("a", isIn(schemas.NetworkRouted, ""))
	awaitPages(t, tasks)

	a.Stop()
	if err := os.WriteFile(filepath.Join(a.args[slices.Index(a.args, "--data-dir")+1], "attachments.json"), []byte(`{"v":1,"da`), 0o600); err != nil {
		t.Fatal(err)
	}
	a.start()
	awaitPages(t, f.deploy("later", busyboxImage+", "+serving))
	awaitPages(t, tasks)
}

func TestATaskFollowsItsNodeFromRoutedToSharedAndBack(t *testing.T) {
	need.Programs(t, "nft")
	f, host := startSmallFleet(t)
	a := f.join(host, "a", host.Socket)
	task := f.deploy("web", busyboxImage+", "+serving)[0]
	for _, mode := range []schemas.NetworkMode{schemas.NetworkShared, schemas.NetworkRouted} {
		a.Stop()
		a.args = append(a.args, "--network", string(mode))
		a.start()
		f.awaitNode("a", isIn(mode, ""))
		task = f.awaitTasks("web", 1, func(now schemas.Task) bool { return now.RuntimeID != task.RuntimeID })[0]
		awaitPages(t, []schemas.Task{task})
		routed := mode == schemas.NetworkRouted
		if tables := shell(t, host, "nft list tables"); strings.Contains(tables, "skerry") != routed || (len(host.Containers("skerry.holder")) == 1) != routed {
			t.Errorf("a %s node has the tables\n%s\nand the containers\n%s", mode, tables, host.Docker("ps"))
		}
	}
}

func TestDevOnDockerIsRoutedOrElseWarnsOnce(t *testing.T) {
	t.Parallel()
	need.Programs(t, "nft")
	host := testhost.NewHost(t)
	pristine := footprint(t, host)
	home, as := unprivileged(t, host)
	root := func(program string, args ...string) *exec.Cmd {
		return host.Command(filepath.Join(bin, program), args...)
	}
	for warnings, command := range []func(string, ...string) *exec.Cmd{root, as} {
		dir := filepath.Join(home, "dev")
		skerry := func(input string, args ...string) string {
			cmd := command("skerry", args...)
			cmd.Env, cmd.Stdin = append(cmd.Env, "SKERRY_CONFIG="+filepath.Join(dir, settings.FileName)), strings.NewReader(input)
			return testhost.Run(t, cmd)
		}
		dev := testhost.Start(t, command("skerry", "dev", "--runtime", "docker", "--postgres", "off", "--data-dir", dir))
		awaitOutput(t, dev.Output, "is ready at")
		skerry(manifest("web", listening+published+", everyNode: true"), "apply", "-f", "-", "--wait", "--timeout", "90s")
		var tasks []schemas.Task
		if err := json.Unmarshal([]byte(skerry("", "get", "tasks", "-o", "json")), &tasks); err != nil || len(tasks) != 4 {
			t.Fatalf("the tasks are %+v, %v", tasks, err)
		}
		for _, task := range tasks {
			if page := shell(t, host, "timeout 20 busybox wget -qO- http://"+task.Endpoints["http"]); page != task.ID {
				t.Errorf("%s serves %q", task.ID, page)
			}
		}
		if warnings == 0 {
			// Each site is a network of its own, also on one machine.
			from := taskPlace(host, tasks[0])
			near := slices.DeleteFunc(slices.Clone(tasks), func(task schemas.Task) bool { return task.Site != from.task.Site })
			from.awaitName(t, "web", near[0].Address, near[1].Address)
			await.True(t, "a task reaches the other of its site", func() (bool, string) { return from.reaches(near[1].Address + ":81"), near[1].Address })
			skerry(manifest("stranger", idle+on(near[1].Node)), "apply", "-n", "other", "-f", "-", "--wait")
			stranger := taskPlace(host, schemas.Task{RuntimeID: host.Containers("skerry.app=stranger")[0]})
			await.True(t, "a stranger reaches a published port", func() (bool, string) {
				_, port, _ := strings.Cut(near[0].Endpoints["http"], ":")
				return stranger.reaches(host.Address + ":" + port), port
			})
			for _, task := range tasks {
				if stranger.reaches(task.Address + ":81") {
					t.Errorf("another tenant reaches %+v", task)
				}
			}
		}
		if dev.Stop(); strings.Count(dev.Output(), "level=WARN") != warnings || strings.Count(dev.Output(), "not isolated") != warnings {
			t.Errorf("want %d warnings in:\n%s", warnings, dev.Output())
		}
		skerry("", "dev", "clean", "--data-dir", dir)
		if _, err := os.Stat(dir); err == nil || footprint(t, host) != pristine {
			t.Errorf("dev clean left its folder (%v), or:\n%s\nwhere there was:\n%s", err, footprint(t, host), pristine)
		}
	}
}

func TestATaskWaitsForItsRulesAndGetsItsNetworkBackWithoutTheCentre(t *testing.T) {
	t.Parallel()
	need.Programs(t, "nft")
	f, host := startCentre(t, "--postgres", "off", "--offer-every", "1s", "--lost-after", "10m"), testhost.NewHost(t)
	a := f.join(host, "a", host.Socket)
	f.apply("solo", idle+", whenDisconnected: stop, volumes: [{name: data, local: {}}], volumeMounts: [{name: data, mountPath: /data}]")
	tasks := f.deploy("web", busyboxImage+", "+serving)
	f.awaitTasks("solo", 1, nil)

	// Only its owner can change such a table, which goes when that ends.
	table, seize := shell(t, host, "nft list tables | grep skerry"), host.Command("nft", "-i")
	input, err := seize.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	owner := testhost.Start(t, seize)
	_, _ = fmt.Fprintf(input, "delete %s; add %[1]s { flags owner; }\n", table)
	f.awaitNode("a", func(n schemas.Node) bool { return strings.Contains(n.Resource.Trouble, "rules cannot be installed") })
	host.Docker("kill", tasks[0].RuntimeID)
	f.awaitTask("web", "is blocked", func(task schemas.Task) bool {
		return task.State == schemas.TaskBlocked && strings.Contains(task.Message, "network")
	})
	if running := host.Containers("skerry.app=web"); len(running) > 0 {
		t.Errorf("%q runs without its rules", running)
	}
	owner.Kill()
	f.awaitNode("a", isReady)
	awaitPages(t, tasks)
	f.server.Stop()

	// As in a reboot, with the agent up before Docker.
	a.Kill()
	host.StopEngine()
	shell(t, host, "nft flush ruleset")
	a.start()
	a.awaitLog("the runtime does not answer")
	host.StartEngine()
	awaitPages(t, tasks)

	taskPlace(host, tasks[0]).run(t, "ip", "link", "del", "eth0")
	awaitPages(t, tasks)
	taskPlace(host, tasks[0]).awaitName(t, "web", tasks[0].Address)

	a.Stop()
	output, err := host.Command(filepath.Join(bin, "skerry-agent"), "reset", "--data-dir", a.args[slices.Index(a.args, "--data-dir")+1]).CombinedOutput()
	for _, want := range []string{"Removed 2 tasks", "Ended the watchdog", "docker volume rm " + host.Docker("volume", "ls", "-q") + "\n"} {
		if err != nil || !strings.Contains(string(output), want) {
			t.Errorf("reset says %q, %v; want %q", output, err, want)
		}
	}
}
