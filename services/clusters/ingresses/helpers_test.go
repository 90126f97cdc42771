package ingresses_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/kubetest"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/gateway"
)

// fleet is a real centre with a gateway of its own.
type fleet struct {
	*servertest.Centre
	t *testing.T
	// web keeps its connections, so that it shows where those lead.
	web *http.Client
}

func newFleet(t *testing.T) *fleet {
	t.Helper()
	config := servertest.Defaults(t)
	config.Gateway, config.SilentAfter, config.LostAfter = gateway.Config{Listen: "127.0.0.1:0", TLSListen: "127.0.0.1:0"}, 2*time.Second, time.Hour
	// Agents are told of an address at which nothing is served, so that they have no way round a link that is cut.
	deadEnd, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = deadEnd.Close() })
	config.Advertise = []string{deadEnd.Addr().String()}
	f := &fleet{Centre: servertest.Start(t, config), t: t, web: &http.Client{Timeout: time.Minute, Transport: &http.Transport{}}}
	t.Cleanup(f.web.CloseIdleConnections)
	return f
}

// cluster is an attached one.
type cluster struct {
	*kubetest.Cluster
	name  string
	t     *testing.T
	agent *servertest.ClusterAgent
	// cut, while it is held, has the bytes of the agent's link wait.
	cut *sync.RWMutex
}

// shared gives east the real controllers, which make Pods and EndpointSlices. In west a test writes the slices.
func shared(t *testing.T, name string) *kubetest.Cluster {
	t.Helper()
	return kubetest.Shared(t, kubetest.Options{Name: name, Controllers: name == "east", Nodes: 1})
}

// attach has the agent dial through a link that can be cut.
func (f *fleet) attach(name string) *cluster {
	f.t.Helper()
	c := &cluster{Cluster: shared(f.t, name), name: name, t: f.t, cut: &sync.RWMutex{}}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = listener.Close() })
	pass := func(to, from net.Conn) {
		defer func() { _ = to.Close() }()
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			c.cut.RLock()
			_, _ = to.Write(buffer[:n])
			if c.cut.RUnlock(); err != nil {
				return
			}
		}
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", f.Config.Listen); err == nil {
				go pass(near, far)
				go pass(far, near)
			}
		}
	}()
	token, err := identity.ParseToken(f.ClusterToken(name))
	require.NoError(f.t, err)
	token.URLs = []string{"https://" + listener.Addr().String()}
	c.agent = f.StartClusterAgent(server.ClusterAgent{Token: token.String(), Name: "agent", Kubeconfig: c.Kubeconfig})
	return c
}

// namespace makes one for a test, whose Ingresses go with the test.
func (c *cluster) namespace(name string) {
	c.Apply(c.t, "{apiVersion: v1, kind: Namespace, metadata: {name: "+name+"}}")
	c.t.Cleanup(func() { c.Kubectl(c.t, "delete", "ingresses", "--all", "-n", name, "--wait=false") })
}

// saying listens as a Pod would, and counts its requests.
func (c *cluster) saying(text string) (port int, requests *atomic.Int64) {
	listener, port := c.Listen(c.t)
	requests = &atomic.Int64{}
	web := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = io.WriteString(w, text)
	})}
	go func() { _ = web.Serve(listener) }()
	c.t.Cleanup(func() { _ = web.Close() })
	return port, requests
}

// service has the port 80, named http, and no selector.
func service(namespace, name string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: %s}, spec: {ports: [{name: http, port: 80}]}}\n---\n", namespace, name)
}

// slice gives a Service some Pods, which all listen at one port.
func (c *cluster) slice(namespace, service string, port int, conditions string, pods ...string) string {
	var endpoints []string
	for _, pod := range pods {
		endpoints = append(endpoints, fmt.Sprintf("{addresses: [%s], conditions: {%s}, targetRef: {kind: Pod, name: %s}}", c.PodIP, conditions, pod))
	}
	return fmt.Sprintf("{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{name: http, port: %d}], endpoints: [%s],"+
		" metadata: {namespace: %s, name: %s, labels: {kubernetes.io/service-name: %s}}}\n---\n", port, strings.Join(endpoints, ", "), namespace, pods[0], service)
}

// serving is a Service with one Pod that answers with the cluster's name and its own.
func (c *cluster) serving(namespace, name string) string {
	port, _ := c.saying(c.name + " " + name)
	return service(namespace, name) + c.slice(namespace, name, port, "ready: true", name+"-1")
}

const marked = `skerry/global: "true"`

// ingress takes its paths as HOST/PREFIX=SERVICE.
func ingress(namespace, name, annotations, spec string, paths ...string) string {
	var rules []string
	for _, path := range paths {
		where, service, _ := strings.Cut(path, "=")
		host, prefix, _ := strings.Cut(where, "/")
		rules = append(rules, fmt.Sprintf("{host: %q, http: {paths: [{path: /%s, pathType: Prefix, backend: {service: {name: %s, port: {number: 80}}}}]}}", host, prefix, service))
	}
	return fmt.Sprintf("{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {namespace: %s, name: %s, annotations: {%s}}, spec: {rules: [%s], %s}}\n---\n",
		namespace, name, annotations, strings.Join(rules, ", "), spec)
}

func (c *cluster) awaitStatus(namespace, name, want string) {
	c.t.Helper()
	await.True(c.t, fmt.Sprintf("the Ingress %s says %q", name, want), func() (bool, string) {
		response, err := c.HTTP.Get(c.URL + "/apis/networking.k8s.io/v1/namespaces/" + namespace + "/ingresses/" + name)
		require.NoError(c.t, err)
		defer func() { _ = response.Body.Close() }()
		body, _ := io.ReadAll(response.Body)
		_, status, _ := strings.Cut(string(body), `"`+schemas.AnnotationStatus+`":"`)
		status, _, _ = strings.Cut(status, `"}`)
		begins, has, _ := strings.Cut(want, "...")
		return strings.HasPrefix(status, begins) && strings.Contains(status, has) && (want != "" || status == ""), status
	})
}

// fetch takes HOST/PATH, and returns the status and the body, or the error.
func (f *fleet) fetch(method, where string) string {
	host, path, _ := strings.Cut(where, "/")
	request, _ := http.NewRequest(method, fmt.Sprintf("http://127.0.0.1:%d/%s", f.Server.Gateway.Info().HTTPPort, path), nil)
	request.Host = host
	response, err := f.web.Do(request)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body)
	return strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", string(body)))
}

// awaitPages waits until many requests in a row get each of some answers, and no other. An answer may be only a status.
func (f *fleet) awaitPages(where string, want ...string) {
	f.t.Helper()
	await.True(f.t, fmt.Sprintf("%s answers %q", where, want), func() (bool, []string) {
		var pages []string
		for range 30 {
			page := f.fetch(http.MethodGet, where)
			if slices.Contains(want, page[:3]) {
				page = page[:3]
			}
			if pages = append(pages, page); !slices.Contains(want, page) {
				break
			}
		}
		pages = slices.Compact(slices.Sorted(slices.Values(pages)))
		return slices.Equal(pages, want), pages
	})
}

func (f *fleet) events(kind string) int { return len(f.History(client.EventFilter{Type: kind})) }
