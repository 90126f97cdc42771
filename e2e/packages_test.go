package e2e

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/manual"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
)

const packagedVersion = "v1.2.3-rc.4"

// installation is two machines that have followed the guide to a first fleet.
type installation struct {
	t            *testing.T
	centre, node *testhost.System
}

func (i installation) run(on *testhost.System, script string) string {
	i.t.Helper()
	return testhost.Run(i.t, on.Shell(script))
}

// fails runs a script that must fail, and returns all that it printed.
func (i installation) fails(on *testhost.System, script string) string {
	i.t.Helper()
	output, err := on.Shell(script).CombinedOutput()
	require.Error(i.t, err, "%s\n%s", script, output)
	return string(output)
}

func (i installation) awaitScript(on *testhost.System, script string) {
	i.t.Helper()
	await.True(i.t, script+" succeeds", func() (bool, string) {
		output, err := on.Shell(script).CombinedOutput()
		return err == nil, string(output)
	})
}

// stillServes checks that the guide's task answers, from the container that it has had all along.
func (i installation) stillServes(task schemas.Task) {
	i.t.Helper()
	page, err := get("http://" + task.Endpoints["http"])
	require.NoError(i.t, err)
	require.Equal(i.t, "a stand-in for nginx", page)
	require.Equal(i.t, "true", i.run(i.node, "docker inspect --format '{{.State.Running}}' "+task.RuntimeID))
}

func followFirstFleet(t *testing.T) installation {
	need.Programs(t, "dpkg-deb", "apt-get", "systemd-analyze", "nft")
	dist := t.TempDir()
	testhost.Run(t, exec.Command("make", "-C", root, "dist", "DIST="+dist, "TARGETS=linux/"+runtime.GOARCH, "FORMATS=deb,archive", "VERSION="+packagedVersion))
	testhost.Run(t, exec.Command("sh", "-ec", `cd "$0"; sha256sum --check SHA256SUMS; tar -xf *.tar.gz`, dist))
	require.Contains(t, testhost.Run(t, exec.Command(dist+"/skerry", "version", "--client")), packagedVersion)

	i := installation{t, testhost.Boot(t, root), testhost.Boot(t, root)}
	for _, on := range []*testhost.System{i.centre, i.node} {
		testhost.Run(t, exec.Command("sh", "-c", `cp "$0"/*.deb "$1/root"`, dist, on.Root))
		i.run(on, "echo "+i.centre.Address+" centre.example.com >> /etc/hosts")
	}
	i.run(i.node, `systemctl start docker; mkdir image; cp "$(command -v busybox)" image; echo a stand-in for nginx > image/index.html
		tar -C image -c . | docker import -c 'CMD ["/busybox", "httpd", "-f"]' - nginx:1.27-alpine`)

	token, steps := "", 0
	for _, page := range manual.Read(t, root) {
		if page.Path != filepath.Join("docs", "first-fleet.md") {
			continue
		}
		for _, block := range page.Blocks {
			where, _, _ := strings.Cut(block.Text, "\n")
			on := map[string]*testhost.System{"# on the centre": i.centre, "# on the node": i.node}[where]
			require.NotNil(t, on, "%s does not say where it runs", block.Place)
			output := i.run(on, strings.ReplaceAll(block.Text, "TOKEN", token))
			token, steps = output[strings.LastIndex(output, "\n")+1:], steps+1
		}
	}
	require.NotZero(t, steps)
	return i
}

func TestThePackagesMakeTheFirstFleetAndComeAndGoWithoutHarmingIt(t *testing.T) {
	t.Parallel()
	testhost.Need(t)
	i := followFirstFleet(t)
	var tasks []schemas.Task
	require.NoError(t, json.Unmarshal([]byte(i.run(i.centre, "skerry get tasks -o json")), &tasks))
	require.Len(t, tasks, 1)
	task := tasks[0]
	require.NotEmpty(t, task.Address, "the node is not routed")
	await.NoError(t, "the task answers", func() error { _, err := get("http://" + task.Endpoints["http"]); return err })
	i.stillServes(task)

	require.Equal(t, "centre "+packagedVersion, i.run(i.centre, "skerry version | tail -1"))
	require.Contains(t, i.run(i.node, "skerry-agent version -o json"), `"version": "`+packagedVersion+`"`)
	require.Equal(t, "600 root\n700 skerry", i.run(i.centre, "stat -c '%a %U' /etc/skerry/server.env /var/lib/skerry"))
	require.Equal(t, "600 root\n700 root", i.run(i.node, "stat -c '%a %U' /etc/skerry/agent.env /var/lib/skerry-agent"))
	for on, program := range map[*testhost.System]string{i.centre: "skerry", i.node: "skerry-agent"} {
		require.Empty(t, i.run(on, "systemd-analyze verify --man=no /lib/systemd/system/skerry* 2>&1"))
		i.run(on, program+" completion bash | cmp - /usr/share/bash-completion/completions/"+program)
	}
	require.Contains(t, i.fails(i.centre, "setpriv --reuid nobody --clear-groups env HOME=/nonexistent skerry get nodes"), "takes root")

	i.run(i.centre, `echo "SKERRY_JOIN=$(skerry token create --role gateway --site harbour)" >> /etc/skerry/gateway.env; systemctl enable --now skerry-gateway
		echo '{apiVersion: skerry/v1, kind: Route, metadata: {name: web}, spec: {hosts: [centre.example.com], backends: [{app: web, port: http}]}}' | skerry apply -f -`)
	i.awaitScript(i.centre, "busybox wget -qO- http://centre.example.com | grep stand-in")

	i.doctorFindsTheNodesFaults(task)
	i.doctorFindsTheCentresFaults()

	// To dpkg, the same version again is an upgrade.
	for on, unit := range map[*testhost.System]string{i.centre: "skerry-server", i.node: "skerry-agent"} {
		pid := "systemctl show --value -p MainPID " + unit
		before := i.run(on, pid)
		i.run(on, "dpkg -i "+strings.TrimSuffix(unit, "-server")+"_*.deb")
		require.NotContains(t, []string{before, "0"}, i.run(on, pid), "an upgrade restarts "+unit)
	}
	i.stillServes(task)

	require.Contains(t, i.run(i.node, "dpkg -r skerry-agent"), "tasks run on")
	i.fails(i.node, "systemctl is-active skerry-agent")
	i.stillServes(task)
	i.run(i.node, "dpkg -i skerry-agent_*.deb; systemctl is-active skerry-agent")

	require.Contains(t, i.run(i.centre, "dpkg -P skerry; ! test -e /etc/skerry"), "/var/lib/skerry is kept")
	require.Empty(t, i.run(i.centre, "find /etc/systemd/system -name 'skerry*'; grep -lx 'skerry\\|postgres' /proc/[0-9]*/comm || true"))
	i.stillServes(task)
	i.run(i.centre, "dpkg -i skerry_*.deb; systemctl start skerry-server")
	require.Contains(t, i.run(i.centre, "skerry get tasks -o json"), task.RuntimeID)

	i.awaitScript(i.node, "skerry-agent doctor")
	i.run(i.centre, "skerry node revoke harbour/"+i.node.Name)
	i.awaitScript(i.node, "skerry-agent doctor | grep 'FAIL *agent *it has no link'")
	i.run(i.node, "systemctl stop skerry-agent; skerry-agent reset --grace 0; dpkg -P skerry-agent")
	require.Empty(t, i.run(i.node, "docker ps -aq; nft list tables | grep skerry || true"))
}
