package xds_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/services/gateway/xds"
)

func freePorts(t *testing.T, n int) (ports []int) {
	t.Helper()
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer func() { _ = listener.Close() }()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

func webTask(t *testing.T, name string) routing.Endpoint {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, name+" "+r.URL.Path) }))
	t.Cleanup(server.Close)
	return routingtest.At(name, "eu", server.Listener.Addr().String())
}

func echoTask(t *testing.T) routing.Endpoint {
	t.Helper()
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	go func() {
		for packet := make([]byte, 100); ; {
			n, from, err := socket.ReadFrom(packet)
			if err != nil {
				return
			}
			_, _ = socket.WriteTo(packet[:n], from)
		}
	}()
	return routingtest.At("echo", "eu", socket.LocalAddr().String())
}

func runEnvoy(t *testing.T, program string, o xds.BootstrapOptions) {
	t.Helper()
	bootstrap, err := xds.Bootstrap(o)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "envoy.yaml")
	require.NoError(t, os.WriteFile(file, bootstrap, 0o600))
	envoy := exec.CommandContext(t.Context(), program, "-c", file, "--disable-hot-restart", "--concurrency", "1", "--log-level", "warn")
	envoy.Stderr = t.Output()
	require.NoError(t, envoy.Start())
	t.Cleanup(func() { _ = envoy.Wait() })
}

func TestARealEnvoyServesTheRoutes(t *testing.T) {
	program, err := exec.LookPath("envoy")
	if err != nil {
		t.Skip("envoy is not on PATH, so no real Envoy has checked this config")
	}
	c, ports := start(t), freePorts(t, 4)
	o := c.options("eu")
	o.Address, o.HTTPPort, o.HTTPSPort = netip.MustParseAddr("127.0.0.1"), ports[0], ports[1]
	runEnvoy(t, program, o)
	at := func(i int) string { return fmt.Sprint("127.0.0.1:", ports[i]) }

	config := empty()
	for id, spec := range map[string]string{
		"acme/shop": `{hosts: [shop.test], backends: [{app: web}], healthCheck: {path: /}, failover: {primary: [eu]},
			rules: [{path: {regex: '/api/\pL+'}, backends: [{app: api}]}, {path: {prefix: /a.A}, backends: [{app: calls}]}]}`,
		"acme/safe":    "{hosts: [safe.test], backends: [{app: web}], tls: [{secretName: tls}], httpsRedirect: true}",
		"acme/limited": "{hosts: [limited.test], backends: [{app: web}], rateLimit: {requestsPerSecond: 1, perClient: true}}",
		"acme/tcp":     fmt.Sprintf("{protocol: TCP, port: %d, backends: [{app: web}], rateLimit: {requestsPerSecond: 1000}}", ports[2]),
		"acme/udp":     fmt.Sprintf("{protocol: UDP, port: %d, backends: [{app: echo}]}", ports[3]),
	} {
		config = routingtest.WithRoute(t, config, id, spec)
	}
	config = routingtest.WithTasks(routingtest.WithTasks(withCallees(t, config, "calls"), "web", webTask(t, "web")), "api", webTask(t, "api"))
	config = routingtest.WithTasks(config, "echo", echoTask(t))
	config.Routes["acme/safe"].Challenges = []routing.Challenge{{Host: "safe.test", Token: "abc", Value: "abc.def"}}
	config.Certificates["acme/tls"] = certificateFor(t, "safe.test")
	report := c.serve(config)
	require.Empty(t, report.Troubles)
	require.Empty(t, report.Failing)

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(config.Certificates["acme/tls"].Chain))
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: "safe.test"}}
	expect := func(url, host, want string) {
		t.Helper()
		await.True(t, url+" gives "+want, func() (bool, string) {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
			request.Host = host
			response, err := transport.RoundTrip(request)
			if err != nil {
				return false, err.Error()
			}
			defer func() { _ = response.Body.Close() }()
			body, _ := io.ReadAll(response.Body)
			got := fmt.Sprint(response.StatusCode, " ", response.Header.Get("Location"), string(body))
			return got == want, got
		})
	}
	expect("http://"+at(0)+"/", "Shop.test:80", "200 web /")
	expect("http://"+at(0)+"/x/..//api/%61", "shop.test", "200 api /api/a")
	expect("http://"+at(0)+"/a", "safe.test", fmt.Sprintf("308 https://safe.test:%d/a", ports[1]))
	expect("http://"+at(0)+routing.ChallengePath+"abc", "safe.test", "200 abc.def")
	expect("https://"+at(1)+"/a", "safe.test", "200 web /a")
	expect("http://"+at(0)+"/", "limited.test", "429 local_rate_limited")
	expect("http://"+at(2)+"/plain", "any.test", "200 web /plain")

	connection, err := grpc.NewClient(at(0), grpc.WithAuthority("shop.test"), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer func() { _ = connection.Close() }()
	caller{t, connection}.awaitAnswer("calls")

	flow, err := net.Dial("udp", at(3))
	require.NoError(t, err)
	defer func() { _ = flow.Close() }()
	_ = await.True(t, "a packet comes back", func() (bool, error) {
		packet := make([]byte, 100)
		_, _ = flow.Write([]byte("hello"))
		_ = flow.SetReadDeadline(time.Now().Add(time.Second))
		n, err := flow.Read(packet)
		return string(packet[:n]) == "hello", err
	})

	config = routingtest.WithRoute(t, config, "acme/shop", "{hosts: [shop.test], backends: [{app: web}], timeouts: {connect: 7s}}")
	require.Empty(t, c.serve(routingtest.WithTasks(config, "web", webTask(t, "next"))).Troubles)
	expect("http://"+at(0)+"/api/a", "shop.test", "200 next /api/a")
}
