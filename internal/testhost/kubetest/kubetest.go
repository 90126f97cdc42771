// Package kubetest gives tests real Kubernetes API servers, with RBAC, an authority of their own and working service accounts.
//
//	c := kubetest.Shared(t, kubetest.Options{Controllers: true, Nodes: 2}) // one for the package; Start makes one for the test
//	c.Apply(t, manifest)
//	names := c.Kubectl(t, "get", "pods", "-o", "name")
//	client, err := kube.Open(c.Kubeconfig) // or c.AccountKubeconfig(t, namespace, name)
//
// The kubelet is a stand-in that runs no container. It reports each Pod that is bound to one of its Nodes as running and
// ready at Cluster.PodIP, and lets deleted ones go. A Pod whose image has "absent" in its name never starts. Logs are what
// Cluster.SetLog says, exec runs the command on this machine, and port-forward reaches what listens by Cluster.Listen.
package kubetest

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
)

// Options say what runs beside etcd and the API server.
type Options struct {
	// Name tells apart shared clusters that are otherwise alike.
	Name string
	// Controllers runs the real controller manager and scheduler: Deployments get Pods, Services get EndpointSlices, the
	// ClusterRoles view, edit and admin get their rules, quotas count, and garbage and deleted namespaces are collected.
	Controllers bool
	// Nodes is how many the kubelet stand-in has, named node-1 and onwards. They stay as ready as the test leaves them.
	Nodes int
	// CPU and Memory are the capacity of each Node. The defaults are "4" and "8Gi".
	CPU, Memory string
	// Host puts the cluster on the loopback of that network namespace. Its kubeconfigs work only in there.
	Host *testhost.Host
}

// Cluster is a running one. Its methods take the test that calls them, as it may be shared.
type Cluster struct {
	// Kubeconfig is the path of an administrator's.
	Kubeconfig string
	// URL is the API server's, and HTTP a client that is an administrator there, from any network namespace.
	URL  string
	HTTP *http.Client
	// PodIP is that of every Pod. It is an address of the Host or the machine, as EndpointSlices refuse loopback.
	PodIP string

	options Options
	dir     string
	keys    keys
	group   int
	end     func()
	api     *program
	logs    sync.Map

	mu      sync.Mutex
	secrets []string
}

// Start starts a cluster that lasts as long as the test.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	c := prepare(t, options)
	ctx, cancel := context.WithCancel(context.Background())
	t.Cleanup(func() {
		cancel()
		c.end()
	})
	c.start(ctx, t)
	return c
}

var shared sync.Map // of *sharedCluster, by Options

type sharedCluster struct {
	sync.Mutex
	cluster *Cluster
}

// Shared returns the one cluster with these options, which starts at the first call and ends with the test binary.
func Shared(t testing.TB, options Options) *Cluster {
	t.Helper()
	entry, _ := shared.LoadOrStore(options, &sharedCluster{})
	s := entry.(*sharedCluster)
	s.Lock()
	defer s.Unlock()
	if s.cluster == nil {
		c := prepare(t, options)
		c.start(context.Background(), t)
		s.cluster = c
	}
	return s.cluster
}

func prepare(t testing.TB, options Options) *Cluster {
	t.Helper()
	need.Programs(t, "etcd", "kube-apiserver", "kubectl")
	if options.Controllers {
		need.Programs(t, "kube-controller-manager", "kube-scheduler")
	}
	options.CPU, options.Memory = cmp.Or(options.CPU, "4"), cmp.Or(options.Memory, "8Gi")
	c := &Cluster{options: options, end: func() {}}
	if c.PodIP = c.ownAddress(); c.PodIP == "" && options.Nodes > 0 {
		need.Missing(t, "an IPv4 address other than loopback")
	}
	var err error
	c.dir, err = os.MkdirTemp("", "kube")
	must(t, err)
	return c
}

func (c *Cluster) start(ctx context.Context, t testing.TB) {
	t.Helper()
	c.startEtcd(t)
	c.URL = "https://" + c.freeAddress(t)
	c.writeCredentials(t)
	c.StartAPI(t)
	if c.options.Nodes > 0 {
		c.startKubelet(ctx, t)
	}
	if c.options.Controllers {
		c.startControllers(t)
	}
	for _, namespace := range []string{"default", "kube-system"} {
		await.NoError(t, "the namespace "+namespace+" is there", func() error {
			return c.call(ctx, http.MethodGet, "/api/v1/namespaces/"+namespace, nil, nil)
		})
	}
}

func (c *Cluster) path(name string) string { return filepath.Join(c.dir, name) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
