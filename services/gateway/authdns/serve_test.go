package authdns

import (
	"flag"
	"io"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/miekg/dns"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/skerry-edge/skerry/internal/testhost/await"
)

const patience = time.Minute

// The seed is fixed unless -rapid.seed gives another.
func init() { _, _ = flag.Set("rapid.seed", "1"), flag.Set("rapid.checks", "3000") }

func webQuery() *dns.Msg { return new(dns.Msg).SetQuestion("web.example.com.", dns.TypeA) }

func dial(t *testing.T, network string, to netip.AddrPort) *dns.Conn {
	conn, err := dns.Dial(network, to.String())
	require.NoError(t, err)
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func TestDamagedQueryGetsASoundReply(t *testing.T) {
	server := New(Config{Site: "a", Health: new(health)})
	server.Update(exampleConfig(t))
	query := webQuery().SetEdns0(udpBytes, true)
	query.Id, query.IsEdns0().Option = 1, []dns.EDNS0{&dns.EDNS0_SUBNET{Code: dns.EDNS0SUBNET, Family: 1, SourceNetmask: 24, Address: net.IP{10, 1, 2, 0}}}
	whole, err := query.Pack()
	require.NoError(t, err)
	rapid.Check(t, func(t *rapid.T) {
		packet := slices.Clone(whole)
		for range rapid.IntRange(0, 3).Draw(t, "changes") {
			packet[len(packet)-1-rapid.IntRange(0, len(packet)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "to")
		}
		if packet = packet[:len(packet)-rapid.IntRange(0, len(packet)).Draw(t, "cut")]; !isQuery(packet) {
			return
		}
		data, reply := server.handle(packet, netip.Addr{}, true), new(dns.Msg)
		require.NoError(t, reply.Unpack(data))
		require.True(t, reply.Response)
		require.Equal(t, packet[:2], data[:2])
		require.NotEqual(t, dns.RcodeServerFailure, reply.Rcode)
		require.LessOrEqual(t, len(bare(packet, 0)), len(packet))
	})
}

func TestResponsesAndScrapsGetNoReply(t *testing.T) {
	conn, response, query := dial(t, "udp", serve(t, exampleConfig(t)).udp), webQuery(), webQuery()
	response.Response, response.Id = true, query.Id+1
	_, err := conn.Write([]byte("scrap"))
	require.NoError(t, err)
	require.NoError(t, conn.WriteMsg(response))
	require.NoError(t, conn.WriteMsg(query))
	reply, err := conn.ReadMsg()
	require.NoError(t, err)
	require.Equal(t, query.Id, reply.Id)
}

func TestEachNetworkHasItsOwnRate(t *testing.T) {
	r := newRates()
	admitted := func(source string, after time.Duration) (n int) {
		for range 2 * queriesPerSecond {
			if r.admit(netip.MustParseAddr(source), r.began.Add(after)) {
				n++
			}
		}
		return n
	}
	require.Equal(t, queriesPerSecond, admitted("192.0.2.1", 0))
	require.Zero(t, admitted("192.0.2.2", 0))
	require.Equal(t, queriesPerSecond/10, admitted("192.0.2.1", 100*time.Millisecond))
	require.Equal(t, queriesPerSecond, max(admitted("192.0.3.1", 0), admitted("2001:db8::1", 0))) // one may share the slot
}

func TestNetworkOverItsRateIsSentToTCP(t *testing.T) {
	server := serve(t, exampleConfig(t))
	server.rates.admit(server.udp.Addr(), time.Now().Add(time.Hour))
	conn, query := dial(t, "udp", server.udp), webQuery()
	for range 64 {
		require.NoError(t, conn.WriteMsg(query))
	}
	reply, err := conn.ReadMsg()
	require.NoError(t, err)
	require.True(t, reply.Truncated)
	require.Equal(t, query.Question, reply.Question)
	require.Empty(t, reply.Answer)
	require.Equal(t, "NOERROR aa"+webIsAt+"1", server.dig("web.example.com +tcp"))
}

func TestConnectionsOfOneNetworkAreBounded(t *testing.T) {
	server := serve(t, exampleConfig(t))
	for range maxConnectionsPerNetwork - 1 {
		require.True(t, server.connections.take(server.tcp.Addr()))
	}
	ask := func(conn *dns.Conn) error {
		_ = conn.WriteMsg(webQuery()) // the read fails too
		_, err := conn.ReadMsg()
		return err
	}
	last := dial(t, "tcp", server.tcp)
	require.NoError(t, ask(last))
	require.NoError(t, ask(last))
	_, err := dial(t, "tcp", server.tcp).ReadMsg()
	require.ErrorIs(t, err, io.EOF)
	require.NoError(t, last.Close())
	await.NoError(t, "there is room again", func() error { return ask(dial(t, "tcp", server.tcp)) })
}

func TestServeFailsIfItsSocketIsClosed(t *testing.T) {
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, udp.Close())
	require.ErrorIs(t, New(Config{}).Serve(t.Context(), udp, nil), net.ErrClosed)
}
