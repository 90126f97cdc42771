package kubetest

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/skerry-edge/skerry/internal/testhost/await"
)

// etcd wants a host and a port even of a socket, which is the file of that name in the cluster's folder.
const (
	etcdClients = "unix://localhost:1"
	etcdPeers   = "unix://localhost:2"
	shownBytes  = 3000
)

// The controller of the Nodes' life cycle is left out, so that they need no heartbeats.
const controllers = "deployment,replicaset,statefulset,daemonset,endpointslice,clusterrole-aggregation,serviceaccount,resourcequota," +
	"namespace,garbagecollector,podgc"

type program struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// command runs in the cluster's network namespace.
func (c *Cluster) command(name string, args ...string) *exec.Cmd {
	if c.options.Host != nil {
		return c.options.Host.Command(name, args...)
	}
	return exec.Command(name, args...)
}

// run starts a program in the cluster's process group, which the first one founds.
func (c *Cluster) run(t testing.TB, name string, args ...string) *program {
	t.Helper()
	p := &program{cmd: c.command(name, args...), log: c.path(name + ".log"), done: make(chan struct{})}
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	must(t, err)
	defer func() { _ = log.Close() }()
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = c.dir, log, log
	p.cmd.Env = append(p.cmd.Environ(), "GOGC=200", "NO_PROXY=*")
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: c.group}
	must(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait()
		close(p.done)
	}()
	return p
}

// alive ends the test if the program has ended.
func (p *program) alive(t testing.TB) {
	t.Helper()
	select {
	case <-p.done:
		log, _ := os.ReadFile(p.log)
		t.Fatalf("%s has ended:\n%s", p.cmd, log[max(0, len(log)-shownBytes):])
	default:
	}
}

// startEtcd also starts a shell that clears the cluster away once its input closes, as it does however the test binary ends.
func (c *Cluster) startEtcd(t testing.TB) {
	t.Helper()
	etcd := c.run(t, "etcd", "--data-dir=etcd", "--unsafe-no-fsync", "--heartbeat-interval=10", "--election-timeout=100",
		"--listen-client-urls="+etcdClients, "--advertise-client-urls="+etcdClients,
		"--listen-peer-urls="+etcdPeers, "--initial-advertise-peer-urls="+etcdPeers, "--initial-cluster=default="+etcdPeers)
	c.group = etcd.cmd.Process.Pid
	sweeper := exec.Command("sh", "-c", `read -r _; kill -s KILL -- "-$0"; rm -rf "$1"`, strconv.Itoa(c.group), c.dir)
	sweeper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // to outlive an interrupt
	lifeline, err := sweeper.StdinPipe()
	must(t, err)
	must(t, sweeper.Start())
	c.end = func() {
		_ = lifeline.Close()
		_ = sweeper.Wait()
	}
	await.NoError(t, "etcd listens", func() error {
		etcd.alive(t)
		_, err := os.Stat(c.path("localhost:1"))
		return err
	})
}

// StartAPI undoes StopAPI, at the same address and with the same objects.
func (c *Cluster) StartAPI(t testing.TB) {
	t.Helper()
	address, err := url.Parse(c.URL)
	must(t, err)
	c.api = c.run(t, "kube-apiserver", "--etcd-servers="+etcdClients,
		"--bind-address=127.0.0.1", "--secure-port="+address.Port(), "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key", "--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file=accounts.key",
		"--service-account-signing-key-file=accounts.key", "--service-cluster-ip-range=10.96.0.0/16",
		"--kubelet-certificate-authority=ca.crt", "--kubelet-client-certificate=tls.crt", "--kubelet-client-key=tls.key",
		"--disable-admission-plugins=TaintNodesByCondition,ServiceAccount", "--enable-priority-and-fairness=false", "--profiling=false")
	await.NoError(t, "the API server is ready", func() error {
		c.api.alive(t)
		return c.call(context.Background(), http.MethodGet, "/readyz", nil, nil)
	})
}

// StopAPI kills the API server.
func (c *Cluster) StopAPI() {
	_ = c.api.cmd.Process.Kill()
	<-c.api.done
}

func (c *Cluster) startControllers(t testing.TB) {
	t.Helper()
	common := []string{"--kubeconfig=" + c.Kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500"}
	scheduler := c.run(t, "kube-scheduler", common...)
	manager := c.run(t, "kube-controller-manager", append(common, "--controllers="+controllers)...)
	_ = await.True(t, "the ClusterRole admin has gathered the rules of edit and view", func() (bool, error) {
		scheduler.alive(t)
		manager.alive(t)
		var admin rbacv1.ClusterRole
		err := c.call(context.Background(), http.MethodGet, "/apis/rbac.authorization.k8s.io/v1/clusterroles/admin", nil, &admin)
		return slices.ContainsFunc(admin.Rules, func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.Resources, "pods/log") }), err
	})
}
