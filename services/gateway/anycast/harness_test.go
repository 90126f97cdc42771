package anycast

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/nodenet/mesh"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
)

// With configVariable the test binary is a gateway, as it dials from its process's network namespace.
const configVariable = "SKERRY_TEST_ANYCAST"

var shared = netip.MustParseAddr("203.0.113.1")

func TestMain(m *testing.M) {
	if text := os.Getenv(configVariable); text != "" {
		if err := beGateway(text); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	testhost.Isolate()
	_ = flag.Set("test.parallel", "16") // the tests mostly wait for BGP's timers
	os.Exit(m.Run())
}

// beGateway is healthy until it gets SIGUSR1, and prints its troubles.
func beGateway(text string) error {
	var config Config
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		return err
	}
	a, err := New(config)
	if err != nil {
		return err
	}
	a.SetHealthy(true)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	ill := make(chan os.Signal, 1)
	signal.Notify(ill, syscall.SIGUSR1)
	go func() {
		for last, tick := "", time.Tick(20*time.Millisecond); ; {
			select {
			case <-ill:
				a.SetHealthy(false)
			case <-tick:
			}
			if now := fmt.Sprintf("troubles: %q", a.Troubles()); now != last {
				last = now
				fmt.Println(now)
			}
		}
	}()
	return a.Run(ctx)
}

// through announces the shared address to one router, given as on the command line.
func through(t *testing.T, text, password string) Config {
	router, err := mesh.ParseRouter(text)
	require.NoError(t, err)
	router.Password = password
	return Config{Addresses: []netip.Addr{shared}, Routers: []mesh.Router{router}}
}

// startGateway runs it by way of a wrapper, if one is given.
func startGateway(t *testing.T, machine *testhost.Host, config Config, wrapper ...string) *testhost.Process {
	text, err := json.Marshal(config)
	require.NoError(t, err)
	self, err := os.Executable()
	require.NoError(t, err)
	args := slices.Concat(wrapper, []string{self})
	cmd := machine.Command(args[0], args[1:]...)
	cmd.Env = append(os.Environ(), configVariable+"="+string(text))
	return testhost.Start(t, cmd)
}

// startBird has the template of docs/dns.md. It returns what runs a command of birdc.
func startBird(t *testing.T, machine *testhost.Host, protocols string) func(string) string {
	need.Programs(t, "bird", "birdc")
	path, socket := filepath.Join(t.TempDir(), "bird.conf"), "/run/"+machine.Name+".bird"
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, `log stderr all; router id %s; protocol device {}
		protocol kernel { merge paths on; ipv4 { export where source = RTS_BGP; }; }
		template bgp skerry { local as 65000; passive; error wait time 1, 5; ipv4 { import where net = 203.0.113.1/32; export none; }; }
		%s`, machine.Address, protocols), 0o600))
	testhost.Start(t, machine.Command("bird", "-f", "-c", path, "-s", socket))
	await.NoError(t, "BIRD answers", func() error { return exec.Command("birdc", "-s", socket, "show status").Run() })
	return func(command string) string { return testhost.Run(t, exec.Command("birdc", "-s", socket, command)) }
}

func ip(t *testing.T, machine *testhost.Host, args string) string {
	return testhost.Run(t, machine.Command("ip", strings.Fields(args)...))
}

func awaitNextHops(t *testing.T, router *testhost.Host, want ...string) {
	t.Helper()
	await.True(t, fmt.Sprint("the router's next hops are ", want), func() (bool, string) {
		routes := ip(t, router, "route show proto bird")
		ok := strings.Count(routes, "via") == len(want)
		for _, hop := range want {
			ok = ok && strings.Contains(routes, "via "+hop+" ")
		}
		return ok, routes
	})
}

func awaitOutput(t *testing.T, process *testhost.Process, want string) {
	t.Helper()
	await.True(t, "the gateway says "+want, func() (bool, string) { return strings.Contains(process.Output(), want), process.Output() })
}
