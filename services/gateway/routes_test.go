package gateway_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func TestAHostNameBelongsToOneTenantInAnyLetterCase(t *testing.T) {
	f := newFleet(t)
	f.run("acme/one", saying(t, "one"))
	f.run("acme/two", saying(t, "two"))
	f.Put(route("acme/web", `hosts: [www.example.com, "*.shop.example.org"], backends: [{app: one}]`))
	f.Put(route("acme/db", `protocol: UDP, port: 9, backends: [{app: one}]`))
	for _, host := range []string{"WWW.Example.COM", "www.example.com.", "*.example.com", "a.b.shop.example.org", "*.b.shop.example.org", "*.example.org"} {
		f.refuses(route("rival/web", fmt.Sprintf("hosts: [%q], backends: [{app: web}]", host)), "belongs to the route acme/web")
	}
	f.refuses(route("rival/web", `hosts: ["*.co.uk"], backends: [{app: web}]`), "would cover the domains of others")
	f.refuses(route("acme/other", `protocol: UDP, port: 9, backends: [{app: web}]`), "9/UDP belongs to the route acme/db")
	f.refuses(route("x/web", `hosts: [new.test], backends: [{app: web}]`)+"\n---\n"+route("y/web", `hosts: [NEW.test], backends: [{app: web}]`), "belongs to the route x/web")

	rival := &fleet{Centre: f.As(schemas.RoleDeployer, "rival"), t: t}
	rival.refuses(route("rival/web", "hosts: [www.example.com], backends: [{app: web}]"), "belongs to another tenant")
	rival.Put(route("rival/web", `hosts: [shop.example.org, "*"], backends: [{app: one}]`))
	routes, err := rival.Routes(t.Context(), "")
	require.NoError(t, err)
	require.Len(t, routes, 1)
	require.Contains(t, routes[0].Troubles[0], "there is no such app", "a Route reaches only its own tenant's")

	f.Put(route("acme/web", `hosts: [www.example.com], backends: [{app: two}]`))
	awaitPage(t, f.own(), "http://WWW.example.com/", "200 two")
	_, err = f.Delete(t.Context(), "routes", "acme", "web")
	require.NoError(t, err)
	rival.Put(route("rival/web", "hosts: [www.example.com], backends: [{app: web}]"))
}

func TestOfTwoTenantsThatClaimAHostAtOnceOneGetsIt(t *testing.T) {
	f := newFleet(t)
	const tenants = 8
	results := make(chan error)
	for i := range tenants {
		manifests := servertest.Read(t, route(fmt.Sprintf("t%d/web", i), "hosts: [www.example.com], backends: [{app: web}]"))
		go func() {
			_, err := f.Apply(t.Context(), manifests)
			results <- err
		}()
	}
	accepted := 0
	for range tenants {
		if <-results == nil {
			accepted++
		}
	}
	require.Equal(t, 1, accepted)
}

func TestARouteSaysWhatItLacks(t *testing.T) {
	f := newFleet(t)
	f.Deploy("web", "ports: [{name: http, containerPort: 80}, {name: admin, containerPort: 81}]")
	f.Put("{apiVersion: skerry/v1, kind: Service, metadata: {name: front}, spec: {selector: {app: none}, ports: [{port: 80}]}}")
	for spec, want := range map[string]string{
		"backends: [{app: wbe}]":                                                   "backend wbe: there is no such app",
		"backends: [{app: web}]":                                                   "set port to one of: http, admin",
		"backends: [{app: web, port: htp}]":                                        "backend web:htp: that is not one port of the app web",
		"backends: [{service: back}]":                                              "there is no such Service",
		"backends: [{service: front, port: 81}]":                                   "the Service has 0 such TCP ports",
		"backends: [{service: front}]":                                             "the Service selects no app",
		"backends: [{app: web, port: 80}], tls: [{secretName: cert}]":              "certificate cert: there is no such Secret",
		"backends: [{app: web, port: 80}], tls: [{issuer: nobody}]":                "there is no CertificateIssuer nobody",
		"backends: [{app: web, port: 80}], protocol: TCP, port: 22":                "gateway _centre/",
		"backends: [{app: web, port: http}], protocol: UDP, port: 999":             "has no UDP port",
		"backends: [{app: web, port: 80}], failover: {primary: [x], standby: [z]}": "none of its tasks is in a primary or standby site",
	} {
		f.Put(route("web", "hosts: [web.test], "+spec))
		f.awaitTrouble("web", want)
	}
	f.Put(route("web", "hosts: [web.test], backends: [{app: web, port: admin}]"))
	await.True(t, "nothing is wrong", func() (bool, schemas.Route) {
		r, _ := f.Route(t.Context(), "default", "web")
		return len(r.Troubles) == 0 && r.Backends[0] == schemas.BackendStatus{Backend: "web:admin", Ready: 1, Sites: 1}, r
	})
}

func TestATaskIsStoppedOnlyOnceItsRequestsHaveEnded(t *testing.T) {
	f := newFleet(t)
	arrived, finish := make(chan struct{}), make(chan struct{})
	f.run("web", serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			close(arrived)
			<-finish
		}
		_, _ = io.WriteString(w, "done")
	}))
	f.Put(route("web", "hosts: [web.test], backends: [{app: web}]"))
	awaitPage(t, f.own(), "http://web.test/", "200 done")
	slow := make(chan string)
	go func() { slow <- fetch(f.own(), "http://web.test/slow") }()
	<-arrived

	_, err := f.Scale(t.Context(), "default", "web", 0)
	require.NoError(t, err)
	awaitPage(t, f.own(), "http://web.test/", "503")
	// A later command has reached the node by the time that its task is ready.
	f.Deploy("other", "")
	f.node.AwaitRunning(t, 2)
	require.Empty(t, f.History(client.EventFilter{Type: string(schemas.EventTaskDrained)}))

	close(finish)
	require.Equal(t, "200 done", <-slow)
	f.node.AwaitRunning(t, 1)
	require.Contains(t, f.History(client.EventFilter{Type: string(schemas.EventTaskDrained)})[0].Data.Message, "no gateway has requests")
}

func TestPlainTCPCrossesTheRelayWholeAndWithItsHalfClose(t *testing.T) {
	f := newFleet(t)
	task, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = task.Close() })
	go func() {
		for conn, err := task.Accept(); err == nil; conn, err = task.Accept() {
			go func() {
				all, _ := io.ReadAll(conn) // it answers only after the client's end
				_, _ = conn.Write(all)
				_ = conn.Close()
			}()
		}
	}()
	f.run("echo", task.Addr().String())
	port := freePort(t)
	f.Put(route("echo", fmt.Sprintf("protocol: TCP, port: %d, backends: [{app: echo}]", port)))
	conn := await.True(t, "the gateway listens", func() (bool, net.Conn) {
		conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
		return err == nil, conn
	})
	defer func() { _ = conn.Close() }()
	sent := make([]byte, 3<<20)
	_, _ = rand.Read(sent)
	_, err = conn.Write(sent)
	require.NoError(t, err)
	require.NoError(t, conn.(*net.TCPConn).CloseWrite())
	got, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.True(t, string(got) == string(sent), "%d of %d bytes came back, or others", len(got), len(sent))
}

func freePort(t *testing.T) int {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer func() { _ = listener.Close() }()
	return listener.Addr().(*net.TCPAddr).Port
}

func TestATenantsRoutesAreBounded(t *testing.T) {
	f := newFleet(t)
	deployer := &fleet{Centre: f.As(schemas.RoleDeployer, "default"), t: t}
	deployer.refuses(route("db", "protocol: UDP, port: 7400, backends: [{app: db}]"), "a deployer may take the ports from 10000 to 19999")
	f.Put(route("db", "protocol: UDP, port: 9, backends: [{app: db}]"))
	deployer.Put(route("db", "protocol: UDP, port: 9, backends: [{app: other}]"))

	wide := func(name, backend string, rules int) string {
		var spec strings.Builder
		for rule := range rules {
			spec.WriteString("{backends: [")
			for port := range 16 {
				fmt.Fprintf(&spec, "{%s, port: %d},", backend, 1+16*rule+port)
			}
			spec.WriteString("]},")
		}
		return route(name, "hosts: [web.test], rules: ["+spec.String()+"]") + "\n---\n"
	}
	f.refuses(wide("a", "app: a", 128)+wide("b", "app: a", 128)+wide("c", "app: a", 128)+wide("d", "app: a", 128), "to 8193 backends of Routes, and it may have 8000")
	const unplaced = "{apiVersion: skerry/v1, kind: App, metadata: {name: big, labels: {a: b}}, spec: {image: x, nodeSelector: {no: where}, replicas: 1000}}"
	deployer.Put(wide("a", "service: all", 12) + unplaced)
	deployer.Put("{apiVersion: skerry/v1, kind: Service, metadata: {name: all}, spec: {selector: {a: b}}}")
	deployer.refuses(wide("b", "app: big", 1), "to 208000 endpoints")
	_, err := deployer.Scale(t.Context(), "default", "big", 1100)
	servertest.Refused(t, err, "to 211200 endpoints")
}
