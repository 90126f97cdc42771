package names

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
	"github.com/skerry-edge/skerry/internal/testhost"
)

// With lookupVariable the test binary looks a name up, as a task written in Go would.
const lookupVariable = "SKERRY_TEST_LOOKUP"

func TestMain(m *testing.M) {
	if name := os.Getenv(lookupVariable); name != "" {
		addresses, err := net.LookupHost(name)
		fmt.Println(addresses, err)
		return
	}
	testhost.Isolate()
	os.Exit(m.Run())
}

func addresses(texts ...string) (list []netip.Addr) {
	for _, text := range texts {
		list = append(list, netip.MustParseAddr(text))
	}
	return list
}

func site(from netip.Addr, name string) netpolicy.Answer {
	found := netpolicy.Answer{Found: true}
	switch strings.TrimSuffix(strings.TrimSuffix(name, ".svc.cluster.local"), ".acme") {
	case "web":
		found.Addresses = addresses("10.88.0.1", "10.88.0.2", "10.88.0.3")
		found.Services = []netpolicy.SRV{{Target: "web-0.web.acme", Port: 8080}}
	case "web-0.web":
		found.Addresses = addresses("10.88.0.1")
	case "me":
		found.Addresses = []netip.Addr{from}
	case "big":
		for i := range 200 {
			found.Addresses = append(found.Addresses, netip.AddrFrom4([4]byte{10, 88, 1, byte(i)}))
		}
	case "unready":
	case "1.0.88.10.in-addr.arpa":
		found.Names = []string{"web-0.web.acme"}
	case "inner":
		found.CNAME = "web-0.web.acme"
	case "outer":
		found.CNAME = "www.example.com"
	case "loop":
		found.CNAME = "loop"
	case "www.example.com", "db.com", "slow.com", "db.globex":
		found.Addresses, found.Doubtful = addresses("10.88.9.9"), true
	default:
		return netpolicy.Answer{}
	}
	return found
}

// outside is a resolver of the node's. It never answers for a name that starts with slow.
type outside struct {
	address string
	mu      sync.Mutex
	asked   []string
}

var loopbacks atomic.Int32

func loopback() string { return fmt.Sprintf("127.0.1.%d", loopbacks.Add(1)) }

func newOutside(t *testing.T, answer string) *outside {
	t.Helper()
	o := &outside{address: loopback()}
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		q, reply := query.Question[0], replyTo(query, dns.RcodeSuccess)
		o.mu.Lock()
		o.asked = append(o.asked, q.Name)
		o.mu.Unlock()
		switch {
		case answer == "" || strings.HasPrefix(q.Name, "slow"):
			return
		case !strings.HasSuffix(q.Name, "example.com.") && !strings.HasSuffix(q.Name, ".office.test.") || strings.HasPrefix(q.Name, "none"):
			reply.Rcode = dns.RcodeNameError
		case q.Name == "big.example.com.":
			for i := range 200 {
				reply.Answer = append(reply.Answer, &dns.A{Hdr: header(q.Name, dns.TypeA), A: net.IP{192, 0, 2, byte(i)}})
			}
		case q.Qtype == dns.TypeA:
			reply.Answer = []dns.RR{&dns.A{Hdr: header(q.Name, dns.TypeA), A: net.ParseIP(answer)}}
		}
		if w.LocalAddr().Network() == "udp" {
			reply.Truncate(dns.MinMsgSize)
		}
		_ = w.WriteMsg(reply)
	})
	udp, err := net.ListenPacket("udp", o.address+":53")
	require.NoError(t, err)
	tcp, err := net.Listen("tcp", o.address+":53")
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = udp.Close(), tcp.Close() })
	go func() { _ = dns.ActivateAndServe(nil, udp, handler) }()
	go func() { _ = dns.ActivateAndServe(tcp, nil, handler) }()
	return o
}

func (o *outside) names() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.asked)
}

var addGateway = sync.OnceValue(func() error {
	return exec.Command("ip", "addr", "add", netpolicy.Gateway.String()+"/32", "dev", "lo").Run()
})

type fixture struct {
	*Server
	t       *testing.T
	outside *outside
	stop    func()
}

// start runs a server with one resolver outside. dataDir may hold its port.
func start(t *testing.T, dataDir string) *fixture {
	t.Helper()
	testhost.Need(t)
	f := &fixture{t: t, outside: newOutside(t, "192.0.2.1")}
	var err error
	f.Server, err = Open(Config{DataDir: dataDir, Log: slog.New(slog.DiscardHandler), Lookup: site, NodeConf: filepath.Join(t.TempDir(), "resolv.conf")})
	require.NoError(t, err)
	require.NoError(t, addGateway()) // only now, so the first Open has had to do without
	f.useResolvers(f.outside.address)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { f.Run(ctx) })
	f.stop = func() { cancel(); running.Wait() }
	t.Cleanup(f.stop)
	return f
}

func (f *fixture) useResolvers(addresses ...string) {
	require.NoError(f.t, os.WriteFile(f.config.NodeConf, []byte("search office.test\nnameserver "+strings.Join(addresses, "\nnameserver ")), 0o600))
}

func (f *fixture) dial(network, from string) *dns.Conn {
	f.t.Helper()
	dialer := net.Dialer{LocalAddr: &net.UDPAddr{IP: net.ParseIP(from)}}
	if network == "tcp" {
		dialer.LocalAddr = &net.TCPAddr{IP: net.ParseIP(from)}
	}
	conn, err := dialer.Dial(network, f.udp.LocalAddr().String())
	require.NoError(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close() })
	return &dns.Conn{Conn: conn, UDPSize: 4096}
}

func question(name string, kind uint16) *dns.Msg { return new(dns.Msg).SetQuestion(name+".", kind) }

// ask sends a query once, so that a lost one fails the test.
func (f *fixture) ask(network string, query *dns.Msg) *dns.Msg {
	f.t.Helper()
	reply, _, err := (&dns.Client{Timeout: 30 * time.Second}).ExchangeWithConn(query, f.dial(network, "127.0.0.7"))
	require.NoError(f.t, err)
	return reply
}

// summary is a reply's code and the values of its answers.
func summary(reply *dns.Msg) string {
	words := []string{dns.RcodeToString[reply.Rcode]}
	for _, record := range reply.Answer {
		words = append(words, strings.TrimPrefix(record.String(), record.Header().String()))
	}
	return strings.Join(words, " ")
}

func (f *fixture) address(name string) string {
	f.t.Helper()
	return summary(f.ask("udp", question(name, dns.TypeA)))
}
