package routing_test

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/schemas"
)

// faults is a LineHealth in which all is well but what it lists, as "down ID", "idle ID ROUTE", "cut ADDRESS" or "standby ROUTE".
type faults []string

func (f faults) Up(id string) bool { return !slices.Contains(f, "down "+id) }
func (f faults) Serves(id, route string) bool {
	return !strings.HasPrefix(id, schemas.CentreSite) && !slices.Contains(f, "idle "+id+" "+route) && !slices.Contains(f, "idle * "+route)
}
func (f faults) OnStandby(route string) bool          { return slices.Contains(f, "standby "+route) }
func (f faults) Reaches(_ string, ip netip.Addr) bool { return !slices.Contains(f, "cut "+ip.String()) }

// gatewayAt takes addresses as IP or ISP=IP.
func gatewayAt(id string, addresses ...string) schemas.GatewayInfo {
	site, name, _ := strings.Cut(id, "/")
	info := schemas.GatewayInfo{Site: site, Name: name, HTTPPort: 80}
	for _, text := range addresses {
		at := strings.IndexByte(text, '=')
		info.Addresses = append(info.Addresses, schemas.GatewayAddress{ISP: text[:max(at, 0)], IP: netip.MustParseAddr(text[at+1:])})
	}
	return info
}

// steeredFleet has four sites. From a, b and c are equally near, and d is far.
func steeredFleet(t testing.TB, spec string) *routing.Config {
	const ms = time.Millisecond
	c := routingtest.WithRoute(t, routing.Empty(), "red/web", "{hosts: [web.example.com], backends: [{app: web}], "+spec+"}")
	c.Fleet = &routing.Fleet{
		Gateways: []schemas.GatewayInfo{
			gatewayAt("_centre/x", "192.0.2.9"), gatewayAt("a/1", "192.0.2.1"), gatewayAt("a/2", "192.0.2.11"), gatewayAt("b/1", "192.0.2.2"),
			gatewayAt("c/1", "north=192.0.2.3", "south=192.0.2.13"), gatewayAt("d/1", "192.0.2.4", "north=192.0.2.14"),
		},
		Capacity: map[string]int{"b": 9},
		Clients: []schemas.ClientRange{
			{CIDRs: []string{"10.0.0.0/8", "2001:db8::/32"}, Sites: []string{"d", "a"}},
			{CIDRs: []string{"10.1.0.0/16"}, ISP: "north"},
			{CIDRs: []string{"10.2.0.0/16"}, Probe: "198.51.100.1:443"},
			{CIDRs: []string{"10.3.0.0/16"}, Probe: "198.51.100.2:443"},
			{CIDRs: []string{"10.4.0.0/16"}, ISP: "south", Sites: []string{"b"}},
		},
	}
	c.Latency = &routing.Latency{
		Sites:  map[string]map[string]time.Duration{"a": {"b": 20 * ms, "c": 22 * ms, "d": 90 * ms}, "d": {"b": 80 * ms, "c": 30 * ms}},
		Probes: map[string]map[string]time.Duration{"a": {"198.51.100.1:443": 50 * ms}, "b": {"198.51.100.1:443": 4 * ms}},
	}
	return c
}

// given lists the candidates' addresses, by their last byte.
func given(choice routing.Choice) string {
	var sites []string
	for _, c := range choice.Candidates {
		for _, address := range c.Addresses {
			c.Site += ":" + strings.TrimPrefix(address.String(), "192.0.2.")
		}
		sites = append(sites, c.Site)
	}
	return strings.Join(sites, " ")
}

func TestClientIsSentToTheBestSiteThatCanServe(t *testing.T) {
	const stranger, failover = "203.0.113.1", "failover: {primary: [b], standby: [c]}"
	aDown := faults{"down a/1", "down a/2"}
	for _, c := range []struct {
		name, spec, client, home string
		faults                   faults
		want                     string
	}{
		{"in no range, the asked site", "", stranger, "a", nil, "a:1:11"},
		{"only its gateways that answer", "", stranger, "a", faults{"down a/1"}, "a:11"},
		{"then those equally near it", "", stranger, "a", aDown, "b:2 c:3:13"},
		{"not a site without a healthy task", "", stranger, "b", faults{"idle b/1 red/web"}, "a:1:11"},
		{"without any latency, all that serve", "", stranger, "_centre", nil, "a:1:11 b:2 c:3:13 d:4"},
		{"a range's first site", "", "10.9.9.9", "a", nil, "d:4"},
		{"a range of IPv6", "", "2001:db8::1", "a", nil, "d:4"},
		{"IPv4 within IPv6", "", "::ffff:10.9.9.9", "a", nil, "d:4"},
		{"its second, though others are nearer", "", "10.9.9.9", "b", faults{"down d/1"}, "a:1:11"},
		{"then the nearest to its first", "", "10.9.9.9", "b", append(faults{"down d/1"}, aDown...), "c:3:13"},
		{"the nearest with a line to the ISP", "", "10.1.0.1", "a", nil, "c:3"},
		{"the next if that line is cut", "", "10.1.0.1", "a", faults{"cut 192.0.2.3"}, "d:14"},
		{"any line if all are cut", "", "10.1.0.1", "c", faults{"cut 192.0.2.3", "cut 192.0.2.14"}, "c:13"},
		{"the line before the list", "", "10.4.0.1", "a", nil, "c:13"},
		{"the nearest to a probe target", "", "10.2.0.1", "a", nil, "b:2"},
		{"the asked site until a target is measured", "", "10.3.0.1", "d", nil, "d:4"},
		{"a gateway that can pass it on", "", stranger, "_centre", faults{"idle * red/web"}, "_centre:9"},
		{
			"all if none answers", "", stranger, "a", append(faults{"down b/1", "down c/1", "down d/1", "down _centre/x"}, aDown...),
			"a:1:11 b:2 c:3:13 d:4 _centre:9",
		},
		{"the primary before range and line", failover, "10.1.0.1", "c", nil, "b:2"},
		{"the standby without it", failover, stranger, "a", faults{"down b/1"}, "c:3:13"},
		{"the standby until failback", failover, stranger, "b", faults{"standby red/web"}, "c:3:13"},
		{"the primary at once without a standby", failover, stranger, "a", faults{"standby red/web", "down c/1"}, "b:2"},
		{"not a site in neither list", failover, stranger, "a", faults{"down b/1", "idle c/1 red/web"}, "c:3:13"},
		{"unless no other answers", failover, stranger, "a", faults{"down b/1", "down c/1"}, "a:1:11"},
	} {
		config := steeredFleet(t, c.spec)
		choice := routing.NewSteering(config).Choose(config.Routes["red/web"], netip.MustParseAddr(c.client), c.home, c.faults)
		require.Equal(t, c.want, given(choice), c.name)
	}
}

func TestChoiceSaysWhyEachSiteFaredAsItDid(t *testing.T) {
	config := steeredFleet(t, "")
	choice := routing.NewSteering(config).Choose(config.Routes["red/web"], netip.MustParseAddr("10.1.2.3"), "a", faults{"down b/1"})
	require.Equal(t, routing.Match{Range: netip.MustParsePrefix("10.1.0.0/16"), Clients: &config.Fleet.Clients[1], ISP: "north", Scope: 16}, choice.Match)
	var lines []string
	for _, tier := range choice.Tiers {
		for _, site := range tier.Sites {
			lines = append(lines, site.Site+" "+site.Trip.String()+" "+tier.Basis+". "+site.Why)
		}
	}
	require.Equal(t, []string{
		"c 22ms by the round trip from a. It is in the first tier with a gateway that answers and has a healthy task in its site.",
		"d 90ms by the round trip from a. It could take the traffic, but a site before it can too.",
		"a 0s by the round trip from a. It does not answer on a line to the client's ISP, and another site does.",
		"b 20ms by the round trip from a. Its gateways do not answer.",
		"_centre 0s no round trip from a is known. It has no healthy task that may serve the Route.",
	}, lines)
}

func TestEquallyNearSitesShareClientsByCapacity(t *testing.T) {
	config := steeredFleet(t, "")
	choice, drawn := routing.NewSteering(config).Choose(config.Routes["red/web"], netip.Addr{}, "a", faults{"down a/1", "down a/2"}), map[string]int{}
	for random := range uint64(1000) {
		site, _ := routing.Draw(choice.Candidates, random)
		drawn[site.Site]++
	}
	require.Equal(t, map[string]int{"b": 900, "c": 100}, drawn)
	_, found := routing.Draw(nil, 7)
	require.False(t, found)
}

func TestHostOfSeveralRoutesFollowsTheOneThatLeads(t *testing.T) {
	config := routingtest.WithRoute(t, steeredFleet(t, ""), "red/admin", "{hosts: [web.example.com], rules: [{path: {prefix: /admin}, backends: [{app: admin}]}]}")
	choose := func(f ...string) string {
		choice, found := routing.NewSteering(config).ChooseHost("web.example.com", netip.Addr{}, "b", faults(f))
		require.True(t, found)
		return choice.Route + " " + given(choice)
	}
	require.Equal(t, "red/web b:2", choose("idle b/1 red/admin"))
	require.Equal(t, "red/web a:1:11", choose("idle * red/web", "idle b/1 red/admin"))
	config = routingtest.WithRoute(t, config, "red/db", "{hosts: [web.example.com], protocol: TCP, port: 5432, backends: [{app: db}], failover: {primary: [d]}}")
	require.Equal(t, "red/db d:4", choose())
}

func TestGatewayWithoutAnHTTPPortIsNotGivenForHTTP(t *testing.T) {
	config := steeredFleet(t, "")
	config.Fleet.Gateways[1].HTTPPort = 0
	require.Equal(t, "a:11", given(routing.NewSteering(config).Choose(config.Routes["red/web"], netip.Addr{}, "a", faults{})))
}

func TestNextSteeringFollowsEveryChange(t *testing.T) {
	config, client := steeredFleet(t, ""), netip.MustParseAddr("10.9.9.9")
	steering := routing.NewSteering(config)
	next := func(change func(*routing.Fleet)) string {
		config = routingtest.WithRoute(t, config, "red/all", `{hosts: ["*.example.org", "*"], backends: [{app: web}]}`)
		config.Fleet = new(*config.Fleet)
		config.Fleet.Clients = slices.Clone(config.Fleet.Clients)
		change(config.Fleet)
		steering = steering.Next(config)
		choice, _ := steering.ChooseHost("x.y.example.org", client, "a", faults{})
		return given(choice)
	}
	require.Equal(t, "b:2", next(func(f *routing.Fleet) { f.Clients[0].Sites = []string{"b"} }))
	require.Equal(t, "a:1:11", next(func(f *routing.Fleet) { f.Clients[0].CIDRs = []string{"11.0.0.0/8"} }))
	require.Equal(t, "a:1", next(func(f *routing.Fleet) { f.Gateways = f.Gateways[:2] }))
	require.Empty(t, steering.Routes("example.net"))
	require.Empty(t, steering.Routes("*"))
}
