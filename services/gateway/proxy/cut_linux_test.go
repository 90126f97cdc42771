package proxy_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/services/gateway/proxy"
)

// isolated runs the test again in a network namespace of its own, and is true only in there.
func isolated(t *testing.T) bool {
	const outerVariable = "SKERRY_TEST_OUTER_NETWORK"
	need.Root(t)
	need.Programs(t, "unshare", "ip", "iptables")
	own, err := os.Readlink("/proc/self/ns/net")
	require.NoError(t, err)
	if outer := os.Getenv(outerVariable); outer != "" {
		require.NotEqual(t, outer, own)
		testhost.Run(t, exec.Command("ip", "link", "set", "lo", "up"))
		return true
	}
	if exec.Command("unshare", "--net", "true").Run() != nil {
		need.Missing(t, "the right to make namespaces")
	}
	cmd := exec.Command("unshare", "--net", os.Args[0], "-test.v", "-test.timeout=5m", "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), outerVariable+"="+own), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	t.Log(testhost.Run(t, cmd))
	return false
}

// drop silently loses the packets to an address and from it, until the function that it returns is called.
func drop(t *testing.T, ip string) (mend func()) {
	change := func(how string) {
		for _, side := range []string{"-s", "-d"} {
			testhost.Run(t, exec.Command("iptables", "-w", how, "INPUT", side, ip, "-j", "DROP"))
		}
	}
	change("-A")
	return func() { change("-D") }
}

func TestWhenPacketsAreDropped(t *testing.T) {
	t.Parallel()
	if !isolated(t) {
		return
	}
	run := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) { t.Parallel(); test(t) })
	}
	for ip, backend := range map[string]string{"127.0.1.1": "{app: web}", "127.0.1.2": "{app: web, protocol: HTTP2}"} {
		run("no idempotent request fails at "+backend, func(t *testing.T) {
			// Some requests have arrived when the site is cut off, and others are sent into the void.
			var held atomic.Int64
			handler := func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/held" {
					held.Add(1)
					hang(nil)(w, r)
				}
			}
			g := start(t)
			g.route("acme/web", "{hosts: [web.test], backends: ["+backend+"]}")
			g.tasks("web", newTaskAt(t, "home/a", ip+":81", handler), newTaskAt(t, "home/b", ip+":82", handler),
				newTaskAt(t, "home/c", ip+":83", handler), newTask(t, "away/d", nil))
			l := startLoad(4, func() answer { return g.get("/") })
			arrived := later(func() answer { return g.get("/held") })
			once := later(func() answer { return g.send(request("POST", "http://web.test/held", nil)) })
			await.True(t, "they have arrived", func() (bool, int64) { return held.Load() == 2, held.Load() })
			l.more(t, 200)

			mend, began := drop(t, ip), time.Now()
			require.Equal(t, "d", (<-arrived).body)
			require.Equal(t, 502, (<-once).status)
			t.Logf("those that had arrived took %v more", time.Since(began))
			l.more(t, 200)
			l.succeed(t)
			t.Logf("the slowest of the load took %v", time.Duration(l.slowest.Load()))
			g.awaitDown("a", "b", "c")
			require.Empty(t, g.Local())
			mend()
			g.awaitDown()
		})
	}

	run("a task that is too busy to accept or read keeps its requests", func(t *testing.T) {
		release := make(chan struct{})
		k := newTaskAt(t, "home/a", "127.0.2.1:80", func(w http.ResponseWriter, r *http.Request) {
			<-release
			_, _ = io.Copy(io.Discard, r.Body)
			_, _ = io.WriteString(w, "late")
		})
		g := web(t, "", k)
		waiting, uploading := later(func() answer { return g.post("") }), later(func() answer { return g.post(strings.Repeat("x", 32<<20)) })
		k.awaitAsked(t, 2)
		testhost.Run(t, exec.Command("iptables", "-w", "-A", "INPUT", "-d", "127.0.2.1", "-p", "tcp", "--syn", "-j", "DROP"))
		require.Equal(t, "it does not answer connections", g.awaitDown("a")[0].Reason)
		require.Equal(t, 502, g.get("/").status) // which takes another two seconds
		close(release)
		require.Equal(t, []string{"late", "late"}, []string{(<-waiting).body, (<-uploading).body})
	})

	run("the relay takes over from a direct way that goes silent", func(t *testing.T) {
		k := newTaskAt(t, "away/a", "127.0.3.1:80", nil)
		inner := listen(t, "127.0.0.1:0")
		go func() { _ = k.server.Serve(inner) }()
		g := start(t, func(c *proxy.Config) {
			c.Relay = func(context.Context, *routing.Pool, routing.Endpoint) (net.Conn, error) {
				return net.Dial("tcp", inner.Addr().String())
			}
		})
		g.route("acme/web", webRoute)
		g.tasks("web", k)
		g.tally(1)
		drop(t, "127.0.3.1")
		require.Equal(t, map[string]int{"a": 20}, g.tally(20))
		require.Empty(t, g.report().Down)
	})

	run("a doubtful UDP task is left only if its machine is silent", func(t *testing.T) {
		live, lost := udpTask(t, "away/live"), newTaskAt(t, "away/lost", "127.0.4.1:80", nil)
		live.Doubtful, lost.Doubtful = true, true
		drop(t, "127.0.4.1")
		g := start(t)
		address := g.port("UDP", "", live, lost)
		g.awaitDown("lost")
		require.Equal(t, "live", ask(dial(t, "udp", address), "", patience))
	})
}
