package e2e

import (
	"path/filepath"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/schemas"
)

// doctorFindsTheNodesFaults causes those that take a real node, and mends each.
func (i installation) doctorFindsTheNodesFaults(task schemas.Task) {
	agent := i.run(i.node, "systemctl show --value -p MainPID skerry-agent")
	for _, fault := range []struct{ cause, finding, cure string }{
		{"kill -STOP " + agent + "; echo 0 > /proc/sys/net/ipv4/ip_forward", `(?s)FAIL +forwarding .*-> sysctl.*WARN +health +no agent answers`, "kill -CONT " + agent},
		{"sed -i s/centre.example/center.example/ /etc/hosts", `FAIL +reach +the name centre.example.com does not resolve`, "sed -i s/center.example/centre.example/ /etc/hosts"},
		{"echo HTTPS_PROXY=http://user:secret@127.0.0.1:1 >> /etc/skerry/agent.env", `FAIL +reach +cannot reach the proxy 127.0.0.1:1`, "sed -i /^HTTPS/d /etc/skerry/agent.env"},
		{"echo HTTPS_PROXY=http://" + task.Endpoints["http"] + " >> /etc/skerry/agent.env", `FAIL +reach +the proxy .* does not lead to`, "sed -i /^HTTPS/d /etc/skerry/agent.env"},
		{"echo SKERRY_JOIN=skerry1.cut >> /etc/skerry/agent.env", `FAIL +token .* cut short`, "sed -i /skerry1.cut/d /etc/skerry/agent.env"},
		{"mv /run/docker.sock /run/moved", `FAIL +docker +Docker does not answer`, "mv /run/moved /run/docker.sock"},
		{"mount -t tmpfs -o size=1m tmpfs /var/lib/skerry-agent", `FAIL +disk +only`, "umount /var/lib/skerry-agent"},
		{"systemctl stop skerry-agent", `FAIL +agent +it is not running.*\n +-> start it`, "systemctl start skerry-agent"},
	} {
		output := i.fails(i.node, fault.cause+"; skerry-agent doctor")
		require.Regexp(i.t, fault.finding, output)
		require.NotContains(i.t, output, "secret")
		i.run(i.node, fault.cure)
	}
	require.Regexp(i.t, `FAIL +root +you are not root`, i.fails(i.node, "setpriv --reuid nobody --clear-groups skerry-agent doctor --data-dir /tmp/mine"))
	require.Regexp(i.t, `FAIL +kernel +no right to change the machine's firewall`, i.fails(i.node, "setpriv --bounding-set -net_admin skerry-agent doctor"))
	i.awaitScript(i.node, "skerry-agent doctor")
}

func (i installation) doctorFindsTheCentresFaults() {
	output := i.fails(i.centre, `setpriv --reuid skerry --regid skerry --clear-groups prlimit --nofile=1024 --pid "$(systemctl show --value -p MainPID skerry-server)"
		sed -i s/centre.example/center.example/ /etc/hosts; skerry doctor`)
	require.Regexp(i.t, `(?s)FAIL +advertise .* does not resolve.*WARN +files +the server may have 1024 open.*found 1 fault`, output)
	i.run(i.centre, "sed -i s/center.example/centre.example/ /etc/hosts")

	unreleased := i.centre.Command(filepath.Join(bin, "skerry"), "doctor", "--data-dir", i.centre.Root+"/var/lib/skerry")
	skewed, _ := unreleased.CombinedOutput() // it lacks the machine's names, too
	require.Regexp(i.t, `WARN +version +the centre runs `+packagedVersion, string(skewed))
}
