package authdns

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
)

// health has every gateway serve, but those whose IDs are in down.
type health struct{ down sync.Map }

func (h *health) Up(id string) bool {
	_, down := h.down.Load(id)
	return !down
}
func (h *health) Serves(string, string) bool { return true }
func (h *health) OnStandby(string) bool      { return false }

func gatewayIn(site string, addresses ...string) schemas.GatewayInfo {
	info := schemas.GatewayInfo{Site: site, Name: "1", HTTPPort: 80}
	for _, text := range addresses {
		info.Addresses = append(info.Addresses, schemas.GatewayAddress{IP: netip.MustParseAddr(text)})
	}
	return info
}

func exampleConfig(t testing.TB) *routing.Config {
	c := routingtest.WithRoute(t, routing.Empty(), "red/web",
		`{hosts: [web.example.com, a.b.example.com, "*.apps.example.com", ns1.example.com, shop.example.org, "*.example.net", "*"], backends: [{app: web}]}`)
	c.Routes["red/web"].Challenges = []routing.Challenge{
		{Host: "apps.example.com", Value: "one"}, {Host: "apps.example.com", Value: "two"}, {Host: "shop.example.org", Value: "three"},
		{Host: "web.example.com", Token: "token", Value: "by HTTP"},
	}
	c.Fleet = &routing.Fleet{
		Gateways: []schemas.GatewayInfo{gatewayIn("a", "192.0.2.1", "2001:db8::1"), gatewayIn("b", "192.0.2.2"), gatewayIn("c", "192.0.2.3"), gatewayIn("d", "2001:db8::4")},
		Clients: []schemas.ClientRange{
			{CIDRs: []string{"10.0.0.0/8", "2001:db8:b::/48"}, Sites: []string{"b", "c"}},
			{CIDRs: []string{"10.1.0.0/16", "10.2.0.128/25"}, Sites: []string{"c"}},
			{CIDRs: []string{"172.16.0.0/12"}, Sites: []string{"d", "b"}},
		},
		Zones: []routing.Zone{{Domain: "example.com", TTL: 5 * time.Second, Nameservers: []schemas.Nameserver{
			{Name: "ns1.example.com", Addresses: []string{"192.0.2.53", "2001:db8::53"}}, {Name: "ns.example.info"},
		}}},
	}
	return c
}

// running is a Server in the site a.
type running struct {
	*Server
	t        *testing.T
	health   health
	udp, tcp netip.AddrPort
}

func start(t *testing.T, network, address string, config *routing.Config) *running {
	r := &running{t: t}
	if r.Server = New(Config{Site: "a", Health: &r.health}); config != nil {
		r.Update(config)
	}
	udp, err := net.ListenPacket(network, address)
	require.NoError(t, err)
	tcp, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	r.udp, r.tcp = udp.LocalAddr().(*net.UDPAddr).AddrPort(), tcp.Addr().(*net.TCPAddr).AddrPort()
	ctx, stop := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- r.Serve(ctx, udp, tcp) }()
	t.Cleanup(func() {
		stop()
		require.NoError(t, <-ended)
	})
	return r
}

func serve(t *testing.T, config *routing.Config) *running {
	return start(t, "udp", "127.0.0.1:0", config)
}

var told = regexp.MustCompile(`(?m)status: (\w+)|^;; flags:.* (aa|tc|ra)[ ;]|CLIENT-SUBNET: (\S+)|^([^;\n].*)`)

// dig returns the status, the last flag of note, the subnet and then the records in sorted order. @SERVER must come first.
func (r *running) dig(question string) string {
	r.t.Helper()
	need.Programs(r.t, "dig")
	args, port := strings.Fields(question), r.udp.Port()
	if slices.Contains(args, "+tcp") {
		port = r.tcp.Port()
	}
	if question[0] != '@' {
		args = append([]string{"@127.0.0.1"}, args...)
	}
	output := testhost.Run(r.t, exec.Command("dig", append([]string{"-r", "-p", fmt.Sprint(port), "+time=20", "+tries=1", "+noclass"}, args...)...))
	var head, records []string
	for _, match := range told.FindAllStringSubmatch(output, -1) {
		if match[4] == "" {
			head = append(head, match[1]+match[2]+match[3])
		} else {
			records = append(records, strings.Join(strings.Fields(match[4]), " "))
		}
	}
	slices.Sort(records)
	return strings.Join(append([]string{strings.Join(head, " ")}, records...), " | ")
}
