package authdns

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/gateway/probe"
)

// The probes keep their real times here, and the config never changes, as while the centre is away.
func TestAnswersFailOverAndBackByProbesAlone(t *testing.T) {
	t.Parallel()
	var idle, dead atomic.Bool
	var primary *probe.Prober
	port := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if dead.Load() {
			<-r.Context().Done()
			return
		}
		primary.ServeHTTP(w, r)
	}))
	t.Cleanup(port.Close)
	a, b := gatewayIn("a", "127.0.0.2"), gatewayIn("b", "127.0.0.1")
	b.HTTPPort = int(netip.MustParseAddrPort(port.Listener.Addr().String()).Port())
	config := routingtest.WithRoute(t, routing.Empty(), "red/web", "{hosts: [web.example.com], backends: [{app: web}], failover: {primary: [b], failbackAfter: 1s}}")
	config.Fleet = &routing.Fleet{Gateways: []schemas.GatewayInfo{a, b}, ProbeKey: []byte("secret")}

	primary = probe.New(probe.Config{Self: b, Local: func() []string {
		if idle.Load() {
			return nil
		}
		return []string{"red/web"}
	}})
	standby := probe.New(probe.Config{Self: a, Watch: true, Local: func() []string { return []string{"red/web"} }})
	port.Start()
	for _, prober := range []*probe.Prober{primary, standby} {
		prober.Update(config)
		go prober.Run(t.Context())
	}
	server := New(Config{Site: "a", Health: standby})
	server.Update(config)
	awaitGiven := func(gateway schemas.GatewayInfo) {
		t.Helper()
		await.True(t, gateway.Site+" is given", func() (bool, string) {
			given := server.respond(webQuery(), netip.Addr{}).Answer[0].(*dns.A).A.String()
			return given == gateway.Addresses[0].IP.String(), given
		})
	}
	setIdle := func(to bool) {
		idle.Store(to)
		primary.LocalChanged()
	}

	awaitGiven(b)
	setIdle(true)
	awaitGiven(a)
	setIdle(false)
	awaitGiven(b)
	dead.Store(true)
	awaitGiven(a)
}
