package gateway_test

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/gateway"
)

// fleet is a real centre with a gateway of its own, and one node whose simulated tasks lead to servers of the test's.
type fleet struct {
	*servertest.Centre
	t    *testing.T
	node *servertest.Node
}

func newFleet(t *testing.T) *fleet {
	t.Helper()
	t.Parallel()
	config := servertest.Defaults(t)
	config.Gateway = gateway.Config{Listen: "127.0.0.1:0", TLSListen: "127.0.0.1:0", DNSListen: "127.0.0.1:0"}
	f := &fleet{Centre: servertest.Start(t, config), t: t}
	f.node = f.Join("harbour/a")
	return f
}

func (f *fleet) own() schemas.GatewayInfo { return f.Server.Gateway.Info() }

// run deploys an app whose port is private, and so reached through the relay.
func (f *fleet) run(app, address string) schemas.Task {
	f.t.Helper()
	task := f.Deploy(app, "ports: [{name: http, containerPort: 80, private: true}]")[0]
	f.node.Machine.OnDial(task.RuntimeID, func(ctx context.Context, _ int) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	})
	return task
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String()
}

func saying(t *testing.T, text string) string {
	return serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) })
}

func route(id, spec string) string {
	tenant, name, qualified := strings.Cut(id, "/")
	if !qualified {
		tenant, name = schemas.DefaultTenant, id
	}
	return fmt.Sprintf("{apiVersion: skerry/v1, kind: Route, metadata: {namespace: %s, name: %s}, spec: {%s}}", tenant, name, spec)
}

func (f *fleet) refuses(manifests, want string) {
	f.t.Helper()
	_, err := f.Apply(f.t.Context(), servertest.Read(f.t, manifests))
	servertest.Refused(f.t, err, want)
}

// fetch returns the status and the body, or the error.
func fetch(at schemas.GatewayInfo, url string, trust ...*tls.Config) string {
	port := at.HTTPPort
	if strings.HasPrefix(url, "https:") {
		port = at.HTTPSPort
	}
	web := http.Client{
		Timeout: time.Minute, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: cmp.Or(trust...), DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
		}},
	}
	response, err := web.Get(url)
	if err != nil {
		return err.Error()
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", string(body)))
}

func awaitPage(t *testing.T, at schemas.GatewayInfo, url, want string, trust ...*tls.Config) {
	t.Helper()
	await.True(t, url+" answers "+want, func() (bool, string) {
		page := fetch(at, url, trust...)
		return strings.HasPrefix(page, want), page
	})
}

// joined is a gateway in a site.
type joined struct {
	*gateway.Gateway
	config gateway.Config
	ended  chan error
	stop   func()
}

func (f *fleet) siteConfig(site string) gateway.Config {
	token := f.Token(schemas.TokenRequest{Role: schemas.RoleGateway, Site: site})
	return gateway.Config{Token: token.Token, Name: "g", DataDir: f.t.TempDir(), Listen: "127.0.0.1:0", Log: servertest.Logger(f.t)}
}

func start(t *testing.T, config gateway.Config) *joined {
	t.Helper()
	g, err := gateway.Open(config)
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	j := &joined{Gateway: g, config: config, ended: make(chan error, 1), stop: func() { cancel(); running.Wait() }}
	running.Go(func() { j.ended <- g.Run(ctx) })
	t.Cleanup(j.stop)
	return j
}

func (f *fleet) awaitGateway(id string, wanted func(schemas.Gateway) bool) {
	f.t.Helper()
	await.True(f.t, "the gateway "+id+" is as wanted", func() (bool, []schemas.Gateway) {
		gateways, _ := f.Gateways(f.t.Context())
		for _, g := range gateways {
			if g.ID() == id && wanted(g) {
				return true, gateways
			}
		}
		return false, gateways
	})
}

func current(g schemas.Gateway) bool { return g.Connected && g.Current }

func (f *fleet) awaitTrouble(name, want string) {
	f.t.Helper()
	await.True(f.t, "the route says "+want, func() (bool, []string) {
		r, _ := f.Route(f.t.Context(), schemas.DefaultTenant, name)
		return strings.Contains(strings.Join(r.Troubles, "\n"), want), r.Troubles
	})
}
