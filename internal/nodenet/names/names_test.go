package names

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
)

func TestAnswers(t *testing.T) {
	t.Parallel()
	for _, network := range []string{"udp", "tcp"} {
		f := start(t, t.TempDir())
		for _, c := range []struct {
			name    string
			kind    uint16
			want    string
			outside []string
		}{
			{"Me.Acme", dns.TypeA, "NOERROR 127.0.0.7", nil},
			{"web", dns.TypeAAAA, "NOERROR", nil},
			{"web", dns.TypeMX, "NOERROR", nil},
			{"unready", dns.TypeA, "NOERROR", nil},
			{"web", dns.TypeSRV, "NOERROR 0 1 8080 web-0.web.acme.", nil},
			{"1.0.88.10.in-addr.arpa", dns.TypePTR, "NOERROR web-0.web.acme.", nil},
			{"none.acme.svc.Cluster.Local", dns.TypeA, "NXDOMAIN", nil},
			{"inner", dns.TypeA, "NOERROR web-0.web.acme. 10.88.0.1", nil},
			{"outer", dns.TypeCNAME, "NOERROR www.example.com.", nil},
			{"outer", dns.TypeA, "NOERROR www.example.com. 192.0.2.1", []string{"www.example.com."}},
			{"loop", dns.TypeA, "SERVFAIL", nil},
			{"example.com", dns.TypeAXFR, "REFUSED", nil},
			{"example.com", dns.TypeA, "NOERROR 192.0.2.1", []string{"example.com."}},
			{"none.example.com", dns.TypeA, "NXDOMAIN", []string{"none.example.com."}},
			{"printer", dns.TypeA, "NOERROR printer.office.test. 192.0.2.1", []string{"printer.office.test."}},
			{"none", dns.TypeA, "NXDOMAIN", []string{"none.office.test.", "none."}},
			// These are other tenants' names.
			{"db.globex", dns.TypeA, "NOERROR 10.88.9.9", nil},
			{"www.example.com", dns.TypeA, "NOERROR 192.0.2.1", []string{"www.example.com."}},
			{"db.com", dns.TypeA, "NOERROR 10.88.9.9", []string{"db.com."}},
			{"slow.com", dns.TypeA, "NOERROR 10.88.9.9", []string{"slow.com."}},
			{"slow.com", dns.TypeA, "NOERROR 10.88.9.9", nil},
		} {
			before := len(f.outside.names())
			reply := f.ask(network, question(c.name, c.kind))
			require.Equal(t, c.want, summary(reply), c)
			require.Equal(t, c.name+".", reply.Question[0].Name)
			require.ElementsMatch(t, c.outside, f.outside.names()[before:], c)
		}
		require.Equal(t, "web-0.web.acme.\t1\tIN\tA\t10.88.0.1", f.ask(network, question("web", dns.TypeSRV)).Extra[0].String())
	}
}

func TestAddressesRotate(t *testing.T) {
	t.Parallel()
	f := start(t, t.TempDir())
	require.ElementsMatch(t, []string{"NOERROR 10.88.0.1 10.88.0.2 10.88.0.3", "NOERROR 10.88.0.2 10.88.0.3 10.88.0.1", "NOERROR 10.88.0.3 10.88.0.1 10.88.0.2"},
		[]string{f.address("web"), f.address("web"), f.address("web")})
}

func TestLongAnswersAreCutToWhatTheAskerTakes(t *testing.T) {
	t.Parallel()
	f := start(t, t.TempDir())
	for _, name := range []string{"big", "big.example.com"} {
		for offered, limit := range map[uint16]int{0: 512, 100: 512, 800: 800, 4096: udpBytes} {
			query := question(name, dns.TypeA)
			if offered > 0 {
				query.SetEdns0(offered, false)
			}
			conn, packet := f.dial("udp", "127.0.0.7"), make([]byte, 4096)
			require.NoError(t, conn.WriteMsg(query))
			n, err := conn.Read(packet)
			require.NoError(t, err)
			var reply dns.Msg
			require.NoError(t, reply.Unpack(packet[:n]))
			require.True(t, reply.Truncated && n <= limit && n > limit-20, "%d bytes for %d: %v", n, offered, &reply)
			require.Equal(t, offered > 0, reply.IsEdns0() != nil)
		}
		require.Len(t, f.ask("tcp", question(name, dns.TypeA)).Answer, 200)
	}
}

func TestOddQueries(t *testing.T) {
	t.Parallel()
	f := start(t, t.TempDir())
	for _, network := range []string{"udp", "tcp"} {
		for _, packet := range []string{"\x00", "\x00\x01\x00\x00\xff\xff\x00\x00\x00\x00\x00\x00\xc0\x0c"} {
			_, err := f.dial(network, "127.0.0.7").Write([]byte(packet))
			require.NoError(t, err)
		}
		later := question("web", dns.TypeA).SetEdns0(udpBytes, false)
		later.IsEdns0().SetVersion(1)
		require.Equal(t, dns.RcodeBadVers, f.ask(network, later).Rcode)
		require.Equal(t, dns.RcodeFormatError, f.ask(network, new(dns.Msg)).Rcode)
		require.Equal(t, dns.RcodeNotImplemented, f.ask(network, new(dns.Msg).SetUpdate("example.com.")).Rcode)
	}
	require.Empty(t, f.outside.names())
}

func TestResolversAreReadAgainAndDeadOnesPassedOver(t *testing.T) {
	t.Parallel()
	f := start(t, t.TempDir())
	require.Equal(t, "NOERROR 192.0.2.1", f.address("example.com"))
	silent, other := newOutside(t, ""), newOutside(t, "192.0.2.2")
	f.useResolvers(loopback(), silent.address, other.address)
	for range 3 {
		require.Equal(t, "NOERROR 192.0.2.2", f.address("example.com"))
	}
	require.Len(t, silent.names(), 1)
	f.useResolvers(loopback())
	require.Equal(t, "SERVFAIL", f.address("example.com"))
}

func TestOneTaskHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	f := start(t, t.TempDir())

	t.Log("it waits for more than its share of answers")
	greedy := f.dial("udp", "127.0.0.8")
	for i := range f.waiting.most + 1 {
		require.NoError(t, greedy.WriteMsg(question(fmt.Sprintf("slow%d.example.com", i), dns.TypeA)))
	}
	require.NoError(t, greedy.WriteMsg(question("me", dns.TypeA)))
	for _, want := range []string{"SERVFAIL", "NOERROR 127.0.0.8"} {
		reply, err := greedy.ReadMsg()
		require.NoError(t, err)
		require.Equal(t, want, summary(reply))
	}
	require.Equal(t, "NOERROR 192.0.2.1", f.address("example.com"))

	t.Log("it holds more than its share of connections")
	client := &dns.Client{Timeout: 30 * time.Second}
	for i := range f.connections.most + 1 {
		_, _, err := client.ExchangeWithConn(question("me", dns.TypeA), f.dial("tcp", "127.0.0.8"))
		require.Equal(t, i == f.connections.most, err != nil, "connection %d: %v", i, err)
	}
	require.Equal(t, "NOERROR 127.0.0.7", summary(f.ask("tcp", question("me", dns.TypeA))))

	t.Log("it floods")
	letIn := make(chan func(), 1)
	f.floods.mu.Lock()
	f.floods.after = func(wait time.Duration, then func()) *time.Timer {
		f.floods.after = time.AfterFunc
		letIn <- func() { time.AfterFunc(wait, then) }
		return nil
	}
	f.floods.mu.Unlock()
	packet, _ := question("big", dns.TypeA).Pack()
	var flood sync.WaitGroup
	done := make(chan struct{})
	flood.Go(func() {
		for {
			select {
			case <-done:
				return
			default:
				_, _ = greedy.Write(packet)
			}
		}
	})
	stop := sync.OnceFunc(func() { close(done); flood.Wait() })
	defer stop()
	shutOut := func() bool {
		f.floods.mu.Lock()
		defer f.floods.mu.Unlock()
		return f.floods.sources[netip.MustParseAddr("127.0.0.8")].out
	}
	await.True(t, "it is shut out", func() (bool, string) { return shutOut(), "" })
	answered := func(from string) func() error {
		return func() error {
			_, _, err := (&dns.Client{Timeout: 100 * time.Millisecond}).ExchangeWithConn(question("me", dns.TypeA), f.dial("udp", from))
			return err
		}
	}
	await.NoError(t, "what it sent until then has been read", answered("127.0.0.7"))
	began := time.Now()
	for range 200 {
		require.Equal(t, "NOERROR 127.0.0.7", f.address("me"))
	}
	t.Log("another's query took", time.Since(began)/200)
	stop()
	require.Error(t, answered("127.0.0.8")())
	(<-letIn)()
	await.NoError(t, "it is let in again", answered("127.0.0.8"))
}

func TestPortIsKeptUnlessTaken(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	first := start(t, dir)
	first.stop()
	require.Equal(t, first.Port(), start(t, dir).Port())
	third := start(t, dir)
	require.NotEqual(t, first.Port(), third.Port())
	require.Equal(t, "NOERROR 127.0.0.7", third.address("me"))
	require.NoError(t, Reset(dir))
	require.NoError(t, Reset(dir))
	require.NoFileExists(t, filepath.Join(dir, portFile))
}

func TestResolvConfServesTheUsualClients(t *testing.T) {
	t.Parallel()
	need.Programs(t, "getent")
	dir := t.TempDir()
	require.NoError(t, atomicfile.Save(filepath.Join(dir, portFile), portVersion, stored{53}))
	f, conf := start(t, dir), filepath.Join(dir, "resolv.conf")
	require.NoError(t, os.WriteFile(conf, ResolvConf("acme"), 0o644))
	for _, client := range []string{`getent ahosts "$1"`, `busybox nslookup "$1"`, lookupVariable + `="$1" "$2"`} {
		for name, want := range map[string]string{"web": "10.88.0.2", "web.acme": "10.88.0.2", "web.acme.svc.cluster.local": "10.88.0.2", "a.example.com": "192.0.2.1"} {
			cmd := exec.Command("unshare", "--mount", "sh", "-ec", `mount --bind "$0" /etc/resolv.conf; `+client, conf, name, os.Args[0])
			require.Contains(t, testhost.Run(t, cmd), want, client)
		}
	}
	require.LessOrEqual(t, len(f.outside.names()), 6, "each asks once for A and once for AAAA")
	require.Subset(t, []string{"a.example.com."}, f.outside.names())
}
