package anycast

import (
	"fmt"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
)

func TestRouterHasTheAddressOnlyWhileTheGatewayCanServe(t *testing.T) {
	t.Parallel()
	router := testhost.NewMachine(t)
	var machines []*testhost.Host
	var protocols string
	for i := range 5 {
		machines = append(machines, testhost.NewMachine(t))
		protocols += fmt.Sprintf(`protocol bgp g%d from skerry { neighbor %s as 64512; password "sesame"; graceful restart on; }`, i, machines[i].Address)
	}
	const well, ill, stopped, killed, cut = 0, 1, 2, 3, 4
	birdc, config := startBird(t, router, protocols), through(t, router.Address+",as=65000", "sesame")
	var gateways []*testhost.Process
	var hops []string
	for _, machine := range machines {
		gateways, hops = append(gateways, startGateway(t, machine, config)), append(hops, machine.Address)
	}
	awaitNextHops(t, router, hops...)
	awaitOutput(t, gateways[well], "troubles: []")
	require.Regexp(t, `Hold timer: +[\d.]+/3\n`, birdc("show protocols all g0"))

	machines[cut].Cut()
	gateways[ill].Signal(syscall.SIGUSR1)
	gateways[killed].Kill()
	gateways[stopped].Stop()
	awaitNextHops(t, router, hops[well])
	testhost.Run(t, router.Command("busybox", "ping", "-c1", "-W30", shared.String()))
	await.True(t, "the ill gateway has its session", func() (bool, string) {
		state := birdc("show protocols g1")
		return strings.Contains(state, "Established"), state
	})
	require.Contains(t, ip(t, machines[ill], "address show lo"), shared.String())
	require.NotContains(t, ip(t, machines[stopped], "address show lo"), shared.String())

	next := startGateway(t, machines[killed], config)
	awaitOutput(t, next, "troubles")
	next.Stop()
	require.NotContains(t, ip(t, machines[killed], "address show lo"), shared.String(), "the next gateway clears what a killed one left")
}

// The first speaker stands for an agent.
func TestSpeakersOnOneMachineHaveSessionsOfTheirOwnByPortOrSource(t *testing.T) {
	t.Parallel()
	router, machine, second := testhost.NewMachine(t), testhost.NewMachine(t), "10.77.0.200"
	ip(t, machine, "address add "+second+"/24 dev eth0")
	ip(t, machine, "address add "+shared.String()+"/32 dev lo")
	birdc := startBird(t, router, fmt.Sprintf(`protocol static { ipv4; route 198.51.100.0/24 blackhole; }
		protocol bgp from skerry { neighbor %s as 64512; ipv4 { export all; }; }
		protocol bgp from skerry { local port 1179; neighbor %[1]s port 1179 as 64512; }
		protocol bgp from skerry { neighbor %s as 65000; direct; }`, machine.Address, second))
	bySource := through(t, router.Address+",as=65000,local-as=65000", "")
	bySource.Source = netip.MustParseAddr(second)
	var speakers []*testhost.Process
	for _, config := range []Config{through(t, router.Address+",as=65000", ""), through(t, router.Address+",as=65000,port=1179", ""), bySource} {
		speakers = append(speakers, startGateway(t, machine, config))
	}
	await.True(t, "the router has all three routes", func() (bool, string) {
		routes := birdc("show route")
		return strings.Count(routes, "via") == 3, routes
	})
	require.NotContains(t, ip(t, machine, "route"), "198.51.100.0")
	for _, speaker := range speakers {
		speaker.Stop()
	}
	require.Contains(t, ip(t, machine, "address show lo"), shared.String(), "an address that was there before stays")
}

func TestTroubleWithARouterIsNamed(t *testing.T) {
	t.Parallel()
	router := testhost.NewMachine(t)
	cases := []struct{ settings, password, trouble string }{
		{",as=65000", "guess", "the same password"},
		{",as=65001", "sesame", "compare their AS numbers"},
		{",as=65000,local-as=65002", "sesame", "AS numbers"},
		{",as=65000,port=1179", "", "refuses the connection"},
	}
	var machines []*testhost.Host
	var protocols string
	for i := range cases {
		machines = append(machines, testhost.NewMachine(t))
		protocols += fmt.Sprintf(`protocol bgp from skerry { neighbor %s as 64512; password "sesame"; }`, machines[i].Address)
	}
	startBird(t, router, protocols)
	var gateways []*testhost.Process
	for i, c := range cases {
		gateways = append(gateways, startGateway(t, machines[i], through(t, router.Address+c.settings, c.password)))
	}
	for i, c := range cases {
		awaitOutput(t, gateways[i], c.trouble)
	}
}

func TestGatewayWithoutTheRightSaysWhatToDo(t *testing.T) {
	t.Parallel()
	machine := testhost.NewMachine(t)
	need.Programs(t, "setpriv")
	gateway := startGateway(t, machine, through(t, testhost.Switch+",as=65000", ""), "setpriv", "--bounding-set=-net_admin", "--inh-caps=-net_admin")
	awaitOutput(t, gateway, "run the gateway with CAP_NET_ADMIN")
}

func TestAddressIsAnnouncedOnlyAfterUnbrokenHealth(t *testing.T) {
	a, err := New(through(t, "192.0.2.1,as=65000", ""))
	require.NoError(t, err)
	require.False(t, a.settled(time.Now().Add(time.Hour)))
	a.SetHealthy(true)
	first := a.healthySince
	a.SetHealthy(true)
	require.False(t, a.settled(first.Add(settleFor-1)))
	require.True(t, a.settled(first.Add(settleFor)))
	a.healthySince = first.Add(-time.Hour)
	a.SetHealthy(false)
	require.False(t, a.settled(first))
	a.SetHealthy(true)
	require.False(t, a.settled(first))
}

func TestMistakesInTheConfigAreRefused(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"add --anycast":           func(c *Config) { c.Addresses = nil },
		"add --router":            func(c *Config) { c.Routers = nil },
		"::1 cannot be announced": func(c *Config) { c.Addresses[0] = netip.MustParseAddr("2001:db8::1") },
		"0.0 cannot be announced": func(c *Config) { c.Addresses[0] = netip.IPv4Unspecified() },
		"113.1 is given twice":    func(c *Config) { c.Addresses = append(c.Addresses, shared) },
		"2.1 is given twice":      func(c *Config) { c.Routers = append(c.Routers, c.Routers...) },
		"the limit is 16":         func(c *Config) { c.Addresses = make([]netip.Addr, 17) },
		"this machine's alone":    func(c *Config) { c.Source = shared },
	} {
		config := through(t, "192.0.2.1,as=65000", "")
		change(&config)
		_, err := New(config)
		require.ErrorContains(t, err, want)
	}
}
