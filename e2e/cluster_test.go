package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/kubetest"
	"github.com/skerry-edge/skerry/schemas"
)

// privateCluster is on the loopback of a machine of its own. Its namespace default has a Pod named web.
type privateCluster struct {
	*kubetest.Cluster
	name string
	host *testhost.Host
}

func startPrivateCluster(t testing.TB, name string, controllers bool) *privateCluster {
	t.Helper()
	c := &privateCluster{name: name, host: testhost.NewMachine(t)}
	c.Cluster = kubetest.Start(t, kubetest.Options{Host: c.host, Nodes: 1, Controllers: controllers})
	c.Apply(t, `{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {in: `+name+`}}, spec: {nodeName: node-1, containers: [{name: web, image: web}]}}`)
	c.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=90s", "pod/web")
	return c
}

// drop makes what the machine and some addresses send each other vanish. It undoes what an earlier call did.
func (c *privateCluster) drop(t testing.TB, addresses ...string) {
	t.Helper()
	script := "iptables -F"
	for _, address := range addresses {
		script += fmt.Sprintf("; iptables -A INPUT -s %s -j DROP; iptables -A OUTPUT -d %[1]s -j DROP", address)
	}
	shell(t, c.host, script)
}

// agentPod is the command of the Pod that the manifest of skerry cluster add has made, with that Pod's variables and account.
type agentPod struct {
	*testhost.Process
	t         testing.TB
	name      string
	host      *testhost.Host
	args, env []string
}

// mountAccount puts the folder $0 where a Pod has its service account.
const mountAccount = `mount -t tmpfs tmpfs /var/run; mkdir -p /var/run/secrets/kubernetes.io; cp -r "$0" /var/run/secrets/kubernetes.io/serviceaccount; exec "$@"`

var agentPods atomic.Int32

// newAgentPod reads what the cluster has now, and starts nothing.
func (c *privateCluster) newAgentPod(t testing.TB, name string) *agentPod {
	t.Helper()
	var deployment struct {
		Spec struct {
			Template struct {
				Spec struct {
					ServiceAccountName string
					Containers         []struct {
						Command []string
						EnvFrom []struct{ SecretRef struct{ Name string } }
					}
				}
			}
		}
	}
	var secret struct{ Data map[string][]byte }
	fetch := func(kind, name string, into any) {
		if err := json.Unmarshal([]byte(c.Kubectl(t, "get", "-n", "skerry-system", "-o", "json", kind, name)), into); err != nil {
			t.Fatal(err)
		}
	}
	fetch("deployment", "skerry-agent", &deployment)
	pod := deployment.Spec.Template.Spec
	fetch("secret", pod.Containers[0].EnvFrom[0].SecretRef.Name, &secret)
	api, _ := url.Parse(c.URL)
	a := &agentPod{t: t, name: name, host: c.host, env: []string{
		"PATH=" + bin + ":" + os.Getenv("PATH"), "KUBERNETES_SERVICE_HOST=" + api.Hostname(), "KUBERNETES_SERVICE_PORT=" + api.Port(),
	}}
	for key, value := range secret.Data {
		a.env = append(a.env, key+"="+string(value))
	}
	// Unlike Pods, the agents of one machine share its name and its ports.
	a.args = slices.Concat([]string{"--mount", "sh", "-ec", mountAccount, c.AccountVolume(t, "skerry-system", pod.ServiceAccountName)},
		pod.Containers[0].Command, []string{"--name", name, "--health-listen", fmt.Sprint(":", 7500+agentPods.Add(1))})
	return a
}

func (a *agentPod) command() *exec.Cmd {
	cmd := a.host.Command("unshare", a.args...)
	cmd.Env = a.env
	return cmd
}

func (a *agentPod) start() { a.Process = testhost.Start(a.t, a.command()) }

// attach applies what skerry cluster add prints, and starts one agent.
func (f *fleet) attach(c *privateCluster, agent string, flags ...string) *agentPod {
	f.t.Helper()
	c.Apply(f.t, f.skerry(append([]string{"cluster", "add", c.name}, flags...)...))
	a := c.newAgentPod(f.t, agent)
	a.start()
	return a
}

func (f *fleet) awaitCluster(name, what string, wanted func(schemas.Cluster) bool) schemas.Cluster {
	f.t.Helper()
	return await.True(f.t, "the cluster "+name+" "+what, func() (bool, schemas.Cluster) {
		clusters, _ := f.api.Clusters(f.t.Context())
		for _, cluster := range clusters {
			if cluster.Name == name {
				return wanted(cluster), cluster
			}
		}
		return false, schemas.Cluster{}
	})
}

// awaitAgents waits until a cluster has just so many, each healthy and linked to so many servers.
func (f *fleet) awaitAgents(name string, agents, servers int) {
	f.t.Helper()
	f.awaitCluster(name, "has its agents", func(c schemas.Cluster) bool {
		return len(c.Agents) == agents && !slices.ContainsFunc(c.Agents, func(a schemas.ClusterAgent) bool { return a.Trouble != "" || a.Servers != servers })
	})
}

// startConnectProxy is an HTTP proxy on the switch that wants a password.
func startConnectProxy(t *testing.T) (address string, connects *atomic.Int32) {
	listener, err := net.Listen("tcp", testhost.Switch+":0")
	if err != nil {
		t.Fatal(err)
	}
	connects = new(atomic.Int32)
	serve(t, listener, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || r.Header.Get("Proxy-Authorization") != "Basic bWU6b3Blbg==" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		far, err := net.Dial("tcp", r.Host)
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		defer func() { _ = far.Close() }()
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		connects.Add(1)
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(near, far)
			_ = near.Close()
		}()
		_, _ = io.Copy(far, near)
	})
	return "http://me:open@" + listener.Addr().String(), connects
}

func residentMiB(t testing.TB, p *testhost.Process) int {
	t.Helper()
	memory, err := (&process.Process{Pid: int32(p.Cmd.Process.Pid)}).MemoryInfo()
	if err != nil {
		t.Fatal(err)
	}
	return int(memory.RSS >> 20)
}

// mustFail runs a command, which must fail and say something.
func mustFail(t testing.TB, cmd *exec.Cmd, want string) {
	t.Helper()
	if output, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
		t.Errorf("%.200s: want a failure with %q, got %v:\n%s", cmd, want, err, output)
	}
}
