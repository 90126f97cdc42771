package ingresses_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/expose"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func TestAHostIsMergedOverClustersAndOutlivesOneThatIsCutOff(t *testing.T) {
	f := newFleet(t)
	east, west := f.attach("east"), f.attach("west")
	east.namespace("shop")
	west.namespace("shop")
	// West has more Pods than a request has tries.
	var many []string
	for i := range 60 {
		many = append(many, fmt.Sprint("web-", i))
	}
	port, _ := west.saying("west web")
	east.Apply(t, east.serving("shop", "web")+east.serving("shop", "api")+east.serving("shop", "plain")+
		ingress("shop", "front", marked, "", "shop.test/=web", "shop.test/api=api")+ingress("shop", "plain", "", "", "plain.test/=plain"))
	west.Apply(t, service("shop", "web")+west.slice("shop", "web", port, "ready: true", many[:2]...)+west.serving("shop", "api")+
		ingress("shop", "front", "", "ingressClassName: skerry", "shop.test/=web", "other.test/=api"))
	f.awaitPages("shop.test/", "200 east web", "200 west web")
	f.awaitPages("shop.test/api/x", "200 east api")
	f.awaitPages("other.test/", "200 west api")
	f.awaitPages("plain.test/", "404")
	east.awaitStatus("shop", "front", "served")
	west.Apply(t, west.slice("shop", "web", port, "ready: true", many...))
	await.True(t, "the Route has every Pod", func() (bool, schemas.Route) {
		route, _ := f.Route(t.Context(), "default", expose.RouteName("shop.test"))
		return len(route.Backends) == 2 && route.Backends[1] == schemas.BackendStatus{Backend: "cluster/shop/web:80", Ready: 61, Sites: 2} && route.Troubles == nil, route
	})

	var failures sync.Map
	var served atomic.Int64
	var clients sync.WaitGroup
	stop := make(chan struct{})
	for range 4 {
		clients.Go(func() {
			for pace := time.Tick(5 * time.Millisecond); ; served.Add(1) {
				select {
				case <-stop:
					return
				case <-pace:
				}
				if page := f.fetch(http.MethodGet, "shop.test/"); !strings.HasPrefix(page, "200") {
					failures.Store(page, true)
				}
			}
		})
	}
	more := func() {
		enough := served.Load() + 50
		await.True(t, "requests are served", func() (bool, int64) { return served.Load() > enough, served.Load() })
	}
	more()
	west.cut.Lock()
	mend := sync.OnceFunc(west.cut.Unlock)
	defer mend()
	f.AwaitCluster("west", "is silent", func(c schemas.Cluster) bool { return c.State == schemas.ClusterSilent })
	more()
	close(stop)
	clients.Wait()
	answer, err := f.ExplainRequest(t.Context(), schemas.TrafficQuestion{URL: "other.test"})
	mend()
	require.NoError(t, err)
	require.Equal(t, "west/api-1", answer.Backends[0].Tasks[0].Task, "a cluster that is away keeps its hosts")
	for page := range failures.Range {
		t.Errorf("a request got %v", page)
	}
	await.True(t, "west serves again", func() (bool, string) {
		page := f.fetch(http.MethodGet, "shop.test/")
		return page == "200 west web", page
	})

	west.agent.Stop()
	for range 30 {
		require.Equal(t, "200 east web", f.fetch(http.MethodGet, "shop.test/"), "with west's agent gone")
	}
	_, err = f.Delete(t.Context(), "clusters", "", "west")
	require.NoError(t, err)
	f.awaitPages("other.test/", "404")
	east.Kubectl(t, "annotate", "-n", "shop", "ingress", "front", "skerry/global-")
	f.awaitPages("shop.test/", "404")
	east.awaitStatus("shop", "front", "")
	routes, err := f.Routes(t.Context(), "")
	require.NoError(t, err)
	require.Empty(t, routes)
}

func TestAnIngressThatCannotBeServedSaysWhyAndStopsNoOther(t *testing.T) {
	f := newFleet(t)
	f.Put("{apiVersion: skerry/v1, kind: Cluster, metadata: {name: west}, spec: {ingressTenant: acme}}")
	f.Put("{apiVersion: skerry/v1, kind: Route, metadata: {namespace: rival, name: bank}, spec: {hosts: [bank.test], backends: [{app: bank}]}}")
	west := f.attach("west")
	west.namespace("odd")
	port, guarded := west.saying("guarded")
	west.Apply(t, west.serving("odd", "web")+service("odd", "guarded")+west.slice("odd", "guarded", port, "ready: true", "guarded-1")+
		"{apiVersion: v1, kind: Service, metadata: {namespace: odd, name: outside}, spec: {type: ExternalName, externalName: localhost, ports: [{name: http, port: 80}]}}\n---\n"+
		west.slice("odd", "outside", port, "ready: true", "outside-1")+
		ingress("odd", "a-good", marked, "", "good.test/=web")+
		ingress("odd", "b-twin", marked, "", "good.test/=guarded")+
		ingress("odd", "thief", marked, "", "bank.test/=web", "own.test/=web")+
		ingress("odd", "greedy", marked, "", "*.com/=web")+
		ingress("odd", "auth", marked+", nginx.ingress.kubernetes.io/auth-url: 'https://sign-in.test/?key=hush'", "", "auth.test/=guarded")+
		ingress("odd", "outside", marked, "", "outside.test/=outside")+
		ingress("odd", "tls", marked, "tls: [{secretName: cert}]", "tls.test/=web"))
	west.awaitStatus("odd", "a-good", "served")
	west.awaitStatus("odd", "b-twin", "refused: ...by the Ingress odd/a-good")
	west.awaitStatus("odd", "thief", "partial: ...belongs to another tenant")
	west.awaitStatus("odd", "greedy", "refused: ...would cover the domains of others")
	west.awaitStatus("odd", "auth", "refused: ...without that check")
	west.awaitStatus("odd", "tls", "partial: ...make the Secret cert in the tenant acme")
	for _, host := range []string{"good.test", "own.test", "tls.test"} {
		f.awaitPages(host, "200 west web")
	}
	f.awaitPages("auth.test", "404")
	f.awaitPages("bank.test", "503")
	f.awaitPages("outside.test", "503")
	require.NotContains(t, fmt.Sprint(f.History(client.EventFilter{})), "hush")

	// Only the cluster's own tenant may name its Services, and only those of marked Ingresses.
	for tenant, to := range map[string]string{"rival": "odd/web", "acme": "default/kubernetes"} {
		f.Put(fmt.Sprintf("{apiVersion: skerry/v1, kind: Route, metadata: {namespace: %s, name: pry}, spec: {hosts: [%[1]s.test], backends: [{clusterService: %s, port: 80}]}}", tenant, to))
		f.awaitPages(tenant+".test", "503")
		route, err := f.Route(t.Context(), tenant, "pry")
		require.NoError(t, err)
		require.Regexp(t, map[string]string{"rival": "has the ingressTenant rival", "acme": "no marked Ingress names"}[tenant], route.Troubles[0])
	}
	require.Zero(t, guarded.Load())

	_, err := f.Delete(t.Context(), "routes", "rival", "bank")
	require.NoError(t, err)
	f.awaitPages("bank.test", "200 west web")
	west.awaitStatus("odd", "thief", "served")
	_, err = f.Delete(t.Context(), "routes", "acme", expose.RouteName("good.test"))
	require.NoError(t, err)
	f.awaitPages("good.test", "200 west web")

	// Nothing is concluded twice, by another agent or by another leader.
	west.Apply(t, ingress("odd", "mark", marked, "", "mark.test/=web"))
	west.awaitStatus("odd", "mark", "served")
	before := f.events("ingress") + f.events("endpoints") + f.events("route")
	west.agent.Stop()
	f.Stop()
	f.Centre = servertest.Start(t, f.Config)
	f.attach("west")
	west.Apply(t, ingress("odd", "last", marked, "", "last.test/=web"))
	west.awaitStatus("odd", "last", "served")
	require.Equal(t, before+3, f.events("ingress")+f.events("endpoints")+f.events("route"), "it is found, has its Route, and is checked")

	f.Put("{apiVersion: skerry/v1, kind: Cluster, metadata: {name: west}, spec: {ingressTenant: heir}}")
	await.NoError(t, "the hosts go to the new tenant", func() error {
		_, err := f.Route(t.Context(), "heir", expose.RouteName("good.test"))
		return err
	})
	f.awaitPages("good.test", "200 west web")
}

func TestPodsLeaveTrafficAlsoOnConnectionsThatAreKept(t *testing.T) {
	f := newFleet(t)
	west := f.attach("west")
	west.namespace("pods")
	one, _ := west.saying("one")
	two, _ := west.saying("two")
	west.Apply(t, service("pods", "web")+west.slice("pods", "web", one, "ready: true", "one")+west.slice("pods", "web", two, "ready: true", "two")+
		west.serving("pods", "next")+ingress("pods", "web", marked, "", "pods.test/=web"))
	f.awaitPages("pods.test", "200 one", "200 two")
	west.Apply(t, west.slice("pods", "web", one, "ready: false", "one"))
	f.awaitPages("pods.test", "200 two")
	west.Apply(t, west.slice("pods", "web", one, "ready: true", "one")+west.slice("pods", "web", two, "ready: true, terminating: true", "two"))
	f.awaitPages("pods.test", "200 one")

	// No request fails while an Ingress turns to another Service.
	var turned sync.WaitGroup
	turned.Go(func() { west.Apply(t, ingress("pods", "web", marked, "", "pods.test/=next")) })
	await.True(t, "the other Service answers", func() (bool, string) {
		page := f.fetch(http.MethodGet, "pods.test")
		require.Contains(t, []string{"200 one", "200 west next"}, page)
		return page != "200 one", page
	})
	turned.Wait()
	west.Apply(t, west.slice("pods", "next", two, "ready: false", "next-1"))
	f.awaitPages("pods.test", "503")
}

func TestARouteReachesAnAppsPodsByHTTPAndTCPAndUDP(t *testing.T) {
	f := newFleet(t)
	east := f.attach("east")
	web, _ := east.saying("pod")
	streams, stream := east.Listen(t)
	go func() {
		for conn, err := streams.Accept(); err == nil; conn, err = streams.Accept() {
			all, _ := io.ReadAll(conn) // which takes a half close
			_, _ = fmt.Fprint(conn, len(all), " bytes")
			_ = conn.Close()
		}
	}()
	datagrams, err := net.ListenPacket("udp", east.PodIP+":0")
	require.NoError(t, err)
	defer func() { _ = datagrams.Close() }()
	go func() {
		buffer := make([]byte, 100)
		for n, from, err := datagrams.ReadFrom(buffer); err == nil; n, from, err = datagrams.ReadFrom(buffer) {
			_, _ = datagrams.WriteTo(append(buffer[:n:n], '!'), from)
		}
	}()
	f.Deploy("web", fmt.Sprintf("replicas: 2, clusters: {sites: false}, ports: [{name: http, containerPort: %d}, {name: raw, containerPort: %d}, {name: echo, protocol: UDP, containerPort: %d}]",
		web, stream, datagrams.LocalAddr().(*net.UDPAddr).Port))
	require.Zero(t, f.events("endpoints"), "the Pods of a tenant without Routes are in no log")

	public := testhost.FreeAddress(t, "127.0.0.1")
	_, port, _ := net.SplitHostPort(public)
	f.Put(fmt.Sprintf(`{apiVersion: skerry/v1, kind: Route, metadata: {name: web}, spec: {hosts: [web.test], backends: [{app: web, port: http}]}}
---
{apiVersion: skerry/v1, kind: Route, metadata: {name: raw}, spec: {protocol: TCP, port: %s, backends: [{app: web, port: %d}]}}
---
{apiVersion: skerry/v1, kind: Route, metadata: {name: echo}, spec: {protocol: UDP, port: %[1]s, backends: [{app: web}]}}`, port, stream))
	f.awaitPages("web.test", "200 pod")
	await.True(t, "TCP passes a megabyte and its end", func() (bool, string) {
		conn, err := net.Dial("tcp", public)
		if err != nil {
			return false, err.Error()
		}
		defer func() { _ = conn.Close() }()
		_, _ = conn.Write(make([]byte, 1<<20))
		_ = conn.(*net.TCPConn).CloseWrite()
		answer, _ := io.ReadAll(conn)
		return string(answer) == "1048576 bytes", string(answer)
	})
	flow, err := net.Dial("udp", public)
	require.NoError(t, err)
	defer func() { _ = flow.Close() }()
	await.True(t, "UDP is answered", func() (bool, string) {
		buffer := make([]byte, 100)
		_, _ = flow.Write([]byte("ping"))
		_ = flow.SetReadDeadline(time.Now().Add(time.Second))
		n, _ := flow.Read(buffer)
		return string(buffer[:n]) == "ping!", string(buffer[:n])
	})

	awaitReady := func(count int) {
		await.True(t, "the Route follows the Pods", func() (bool, schemas.Route) {
			route, _ := f.Route(t.Context(), "default", "web")
			return route.Backends[0].Ready == count, route
		})
	}
	awaitReady(2)
	pod := strings.Fields(east.Kubectl(t, "get", "pods", "-n", "skerry-default", "-o", "name"))[0]
	east.Kubectl(t, "patch", "-n", "skerry-default", pod, "--subresource=status", "-p", `{"status": {"conditions": [{"type": "Ready", "status": "False"}]}}`)
	awaitReady(1)
	_, err = f.Delete(t.Context(), "apps", "default", "web")
	require.NoError(t, err)
	f.awaitPages("web.test", "503")
}
