package e2e

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
)

// tunnels is three servers and two private clusters.
//
// north has the agents direct and proxied. south has the agent lone, which only tunnels and cannot reach the last server.
type tunnels struct {
	*fleet
	t                     *testing.T
	servers               []*member
	database              *member
	north, south          *privateCluster
	direct, proxied, lone *agentPod
	// lastWords is the log of the server that was killed.
	lastWords string
}

// passing is the value of a Secret that goes through the tunnel.
const passing = "passing-secret-6021"

const ownRBAC = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: admins}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: Group, name: "skerry:role:admin"}]
`

func TestPrivateClustersAreUsedThroughTheTunnel(t *testing.T) {
	t.Parallel()
	testhost.Need(t)
	need.Programs(t, "pg_dump")
	n := &tunnels{t: t, north: startPrivateCluster(t, "north", true), south: startPrivateCluster(t, "south", false), database: startPostgres(t)}
	n.fleet, n.servers = startThree(t, "--postgres", n.databaseURL(), "--log-level", "debug")
	proxy, connects := startConnectProxy(t)
	n.south.drop(t, n.servers[2].Address)
	n.direct, n.proxied = n.attach(n.north, "direct"), n.attach(n.north, "proxied", "--proxy", proxy)
	n.lone = n.attach(n.south, "lone", "--tunnel-only")
	n.south.Apply(t, ownRBAC)
	n.awaitAgents("north", 2, 3)
	n.awaitAgents("south", 1, 2)
	if connects.Load() < 3 {
		t.Errorf("the proxy has carried %d links, and not one to each server", connects.Load())
	}
	for _, cluster := range []*privateCluster{n.north, n.south} {
		n.admin(cluster, 0).awaitRight("*", "*")
		cluster.Kubectl(t, "create", "configmap", "beacon")
	}

	for _, step := range []struct {
		name string
		run  func(*tunnels)
	}{
		{"the centre cannot reach them", (*tunnels).unreachable},
		{"kubectl gets, applies, watches and follows logs", (*tunnels).plainCalls},
		{"kubectl runs, copies and forwards", (*tunnels).upgradedCalls},
		{"a stalled stream holds up no other", (*tunnels).stall},
		{"grants and RBAC decide", (*tunnels).grants},
		{"no one passes for another", (*tunnels).impersonation},
		{"losing access ends open streams", (*tunnels).revocation},
		{"an agent tells when its API server is down", (*tunnels).stopAPI},
		{"a killed agent costs only its streams", (*tunnels).killAgent},
		{"a cut link costs only its streams", (*tunnels).cutAgent},
		{"a killed server costs only its streams", (*tunnels).killServer},
		{"an agent lets go of a stalled stream that is revoked", (*tunnels).stalledRevocation},
		{"a name goes to another cluster only by a switch", (*tunnels).switchName},
		{"the centre holds no credential", (*tunnels).searchCentre},
	} {
		t.Run(step.name, func(t *testing.T) {
			n.t, n.fleet.t = t, t
			step.run(n)
		})
	}
}

func (n *tunnels) databaseURL() string {
	return "postgres://skerry@" + n.database.Address + "/postgres"
}

// admin reaches a cluster at one of the servers.
func (n *tunnels) admin(cluster *privateCluster, server int) *kubeUser {
	n.t.Helper()
	return n.kubeUser(cluster.name, "", "--server", "https://"+n.servers[server].Address+":7400")
}

func (n *tunnels) unreachable() {
	for _, cluster := range []*privateCluster{n.north, n.south} {
		api, _ := url.Parse(cluster.URL)
		loopback := placeOf(cluster.host)
		if loopback.address = api.Hostname(); !loopback.reaches(api.Host) {
			n.t.Errorf("%s is not at %s on its own machine", cluster.name, api.Host)
		}
		for i, server := range n.servers {
			for _, address := range []string{api.Host, net.JoinHostPort(cluster.host.Address, api.Port())} {
				if placeOf(server.Host).reaches(address) {
					n.t.Errorf("server %d reaches %s at %s", i, cluster.name, address)
				}
			}
		}
	}
}

func (n *tunnels) switchName() {
	t := n.t
	serves := func() string {
		return n.admin(n.north, 1).kubectl("get", "pod", "web", "-o", "jsonpath={.metadata.labels.in}")
	}
	n.lone.Stop()
	n.skerry("delete", "cluster", "south")
	n.south.Apply(t, n.skerry("cluster", "add", "north"))
	successor, uid := n.south.newAgentPod(t, "successor"), n.south.Kubectl(t, "get", "namespace", "kube-system", "-o", "jsonpath={.metadata.uid}")
	mustFail(t, successor.command(), "skerry cluster switch north --to "+uid)
	n.awaitCluster("north", "tells of the refusal", func(c schemas.Cluster) bool { return len(c.Refused) == 1 && c.Refused[0].UID == uid })

	n.direct.Stop()
	n.awaitAgents("north", 1, 3)
	mustFail(t, n.command("cluster", "switch", "north", "--to", uid), "still has 1 agent connected")
	if in := serves(); in != "north" {
		t.Errorf("before the switch, the name leads to %s", in)
	}
	n.proxied.Stop()
	n.awaitAgents("north", 0, 0)
	mustFail(t, successor.command(), "belongs to a different cluster")

	n.skerry("cluster", "switch", "north", "--to", uid)
	successor.start()
	n.awaitAgents("north", 1, 2)
	if in := serves(); in != "south" {
		t.Errorf("after the switch, the name leads to %s", in)
	}
	mustFail(t, n.direct.command(), "belongs to a different cluster")
}

// searchCentre also looks for what each place must have, to show that it is searched.
func (n *tunnels) searchCentre() {
	t := n.t
	const audited = "configmaps/beacon"
	secrets := slices.Concat(n.north.Secrets(), n.south.Secrets(), []string{passing})
	for _, secret := range secrets {
		secrets = append(secrets, base64.StdEncoding.EncodeToString([]byte(secret[:len(secret)/3*3])))
	}
	inText := func(text string) func([]string) bool {
		return func(wanted []string) bool {
			return slices.ContainsFunc(wanted, func(secret string) bool { return strings.Contains(text, secret) })
		}
	}
	inFolder := func(m *member, flag string) func([]string) bool {
		return func(wanted []string) bool {
			found, _ := exec.Command("grep", "-rlF", "-D", "skip", "-e", strings.Join(wanted, "\n"), m.args[slices.Index(m.args, flag)+1]).Output()
			return len(found) > 0
		}
	}
	search := func(where, control string, has func([]string) bool) {
		if !has([]string{control}) {
			t.Errorf("%s: the search does not find %q", where, control)
		}
		if has(secrets) {
			t.Errorf("%s: there is a secret of a cluster", where)
		}
	}
	search("the tables", audited, inText(testhost.Run(t, exec.Command("pg_dump", n.databaseURL()))))
	search("the files of Postgres", audited, inFolder(n.database, "-D"))
	search("the log of the killed server", "msg=ready", inText(n.lastWords))
	for i, server := range n.servers {
		search(fmt.Sprint("the data of server ", i), audited, inFolder(server, "--data-dir"))
		search(fmt.Sprint("the log of server ", i), "msg=ready", inText(server.Output()))
	}
}
