package authdns

import (
	"fmt"
	"net/netip"
	"runtime"
	"strings"
	"testing"

	"github.com/miekg/dns"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	soa     = "example.com. 5 SOA ns1.example.com. hostmaster.example.com. 1 7200 1800 1209600 5"
	ownSOA  = "shop.example.org. 10 SOA shop.example.org. hostmaster.shop.example.org. 1 7200 1800 1209600 10"
	noData  = "NOERROR aa | " + soa
	noName  = "NXDOMAIN aa | " + soa
	webIsAt = " | web.example.com. 5 A 192.0.2."
)

func TestDigIsAnsweredAlikeOverUDPAndTCP(t *testing.T) {
	t.Parallel()
	server := serve(t, exampleConfig(t))
	for question, want := range map[string]string{
		"web.example.com":              "NOERROR aa" + webIsAt + "1",
		"web.example.com +noedns":      "NOERROR aa" + webIsAt + "1",
		"WeB.eXample.COM AAAA":         "NOERROR aa | WeB.eXample.COM. 5 AAAA 2001:db8::1",
		"x.y.apps.example.com":         "NOERROR aa | x.y.apps.example.com. 5 A 192.0.2.1",
		"web.example.com CAA":          noData,
		"web.example.com NS":           noData,
		"b.example.com":                noData,
		"apps.example.com":             noData,
		"example.com":                  noData,
		"x.apps.example.com TXT":       noData,
		"nothing.example.com":          noName,
		"x.web.example.com":            noName,
		`x\.apps.example.com`:          noName,
		"example.com SOA":              "NOERROR aa | " + soa,
		"ns1.example.com":              "NOERROR aa | ns1.example.com. 3600 A 192.0.2.53",
		"+notcp web.example.com ANY":   `NOERROR aa | web.example.com. 5 HINFO "RFC8482" ""`,
		"shop.example.org":             "NOERROR aa | shop.example.org. 10 A 192.0.2.1",
		"x.example.net":                "NOERROR aa | x.example.net. 10 A 192.0.2.1",
		"x.shop.example.org":           "NXDOMAIN aa | " + ownSOA,
		"shop.example.org MX":          "NOERROR aa | " + ownSOA,
		"example.org":                  "REFUSED",
		". NS":                         "REFUSED",
		"web.example.com CH TXT":       "REFUSED",
		"example.com +opcode=update":   "NOTIMP",
		"example.com +edns=1 +noednsn": "BADVERS",
		"example.com NS": "NOERROR aa | example.com. 3600 NS ns.example.info. | example.com. 3600 NS ns1.example.com. | " +
			"ns1.example.com. 3600 A 192.0.2.53 | ns1.example.com. 3600 AAAA 2001:db8::53",
		"_acme-challenge.apps.example.com TXT": `NOERROR aa | _acme-challenge.apps.example.com. 1 TXT "one" | _acme-challenge.apps.example.com. 1 TXT "two"`,
		"_acme-challenge.shop.example.org TXT": `NOERROR aa | _acme-challenge.shop.example.org. 1 TXT "three"`,
		"_acme-challenge.web.example.com TXT":  noName,
	} {
		require.Equal(t, want, server.dig(question), question)
		require.Equal(t, want, server.dig(question+" +tcp"), question)
	}
}

func TestClientSubnetChoosesTheSiteAndGetsItsScope(t *testing.T) {
	t.Parallel()
	server := serve(t, exampleConfig(t))
	for subnet, want := range map[string]string{
		"10.200.0.0/24":     "10.200.0.0/24/9" + webIsAt + "2", // not /8, which has other ranges within it
		"10.1.2.0/24":       "10.1.2.0/24/16" + webIsAt + "3",
		"10.2.0.0/24":       "10.2.0.0/24/25" + webIsAt + "2",
		"10.2.0.200/32":     "10.2.0.200/32/25" + webIsAt + "3",
		"11.0.0.0/24":       "11.0.0.0/24/8" + webIsAt + "1",
		"2001:db8:b:1::/64": "2001:db8:b:1::/64/48" + webIsAt + "2",
		"0.0.0.0/0":         "0.0.0.0/0/0" + webIsAt + "1",
		"10.1.2.0/24 +tcp":  "10.1.2.0/24/16" + webIsAt + "3",
		"10.1.2.0/24 TXT":   "10.1.2.0/24/0 | " + soa,
		// The best site has only IPv6, and for the next only IPv4.
		"172.16.0.0/24":      "172.16.0.0/24/12" + webIsAt + "2",
		"172.16.0.0/24 AAAA": "172.16.0.0/24/12 | web.example.com. 5 AAAA 2001:db8::4",
		"10.1.2.0/24 AAAA":   "10.1.2.0/24/16 | " + soa,
	} {
		require.Equal(t, "NOERROR aa "+want, server.dig("web.example.com +subnet="+subnet), subnet)
	}
	require.Equal(t, "FORMERR", server.dig("web.example.com +ednsopt=8:000109000a7f"), "bits beyond the subnet's length")
	require.Equal(t, "FORMERR", server.dig("web.example.com +ednsopt=8:000908000a"), "an unknown family")
}

func TestAnswersFollowHealthAndTheConfig(t *testing.T) {
	t.Parallel()
	server, config := serve(t, nil), exampleConfig(t)
	require.Equal(t, "SERVFAIL", server.dig("web.example.com"))
	config.Fleet.Clients[0].CIDRs = []string{"127.0.0.0/8"}
	server.Update(config)
	require.Equal(t, "NOERROR aa"+webIsAt+"2", server.dig("web.example.com"), "without a subnet, the resolver's address counts")
	server.health.down.Store("b/1", true)
	await.True(t, "the next site is given", func() (bool, string) {
		answer := server.dig("web.example.com")
		return answer == "NOERROR aa"+webIsAt+"3", answer
	})

	config = routingtest.Next(config)
	config.Fleet = &routing.Fleet{Zones: config.Fleet.Zones}
	server.Update(config)
	require.Equal(t, "SERVFAIL", server.dig("web.example.com"), "no gateway has an address")
	server.Update(routingtest.Without(config, "red/web"))
	require.Contains(t, server.dig("web.example.com"), "NXDOMAIN")
}

func TestAnswerThatDoesNotFitIsTruncated(t *testing.T) {
	t.Parallel()
	config := exampleConfig(t)
	for i := range 39 {
		config.Fleet.Gateways[0].Addresses = append(config.Fleet.Gateways[0].Addresses, schemas.GatewayAddress{IP: netip.AddrFrom4([4]byte{198, 51, 100, byte(i)})})
	}
	server := serve(t, config)
	for options, truncated := range map[string]bool{"+noedns": true, "+bufsize=600": true, "+bufsize=1232": false, "+noedns +tcp": false} {
		answer := server.dig("web.example.com +ignore " + options)
		require.Equal(t, truncated, strings.HasPrefix(answer, "NOERROR tc"), answer)
		require.Equal(t, truncated, strings.Count(answer, " A ") < 40, answer)
	}
}

func TestReplyComesFromTheAddressThatWasAsked(t *testing.T) {
	t.Parallel()
	if runtime.GOOS != "linux" {
		need.Missing(t, "Linux, where all of 127.0.0.0/8 is local")
	}
	for _, network := range []string{"udp", "udp4"} {
		require.Equal(t, "NOERROR aa"+webIsAt+"1", start(t, network, ":0", exampleConfig(t)).dig("@127.0.0.9 web.example.com"), network)
	}
}

func TestZoneIsNotTransferred(t *testing.T) {
	t.Parallel()
	server := serve(t, exampleConfig(t))
	for _, query := range []*dns.Msg{new(dns.Msg).SetAxfr("example.com."), new(dns.Msg).SetIxfr("example.com.", 0, "a.", "b.")} {
		reply, _, err := (&dns.Client{Net: "tcp", Timeout: patience}).Exchange(query, server.tcp.String())
		require.NoError(t, err)
		require.Equal(t, dns.RcodeRefused, reply.Rcode)
		require.Empty(t, reply.Answer)
	}
}

func TestSitesGetAnswersByTheirCapacity(t *testing.T) {
	server, config := New(Config{Site: schemas.CentreSite, Health: new(health)}), exampleConfig(t)
	config.Fleet.Capacity = map[string]int{"a": 7, "b": 2}
	server.Update(config)
	drawn := map[string]int{}
	for range 10_000 {
		drawn[server.respond(new(dns.Msg).SetQuestion("web.example.com.", dns.TypeA), netip.Addr{}).Answer[0].(*dns.A).A.String()]++
	}
	require.InDeltaMapValues(t, map[string]int{"192.0.2.1": 7000, "192.0.2.2": 2000, "192.0.2.3": 1000}, drawn, 400) // 8 standard deviations
}

// BenchmarkQuery has a fleet of 1,000 sites. The baseline is the library's part, with a fixed answer.
func BenchmarkQuery(b *testing.B) {
	server, config, source := New(Config{Site: "a", Health: new(health)}), exampleConfig(b), netip.MustParseAddr("10.1.2.3")
	for i := range 1000 {
		config.Fleet.Gateways = append(config.Fleet.Gateways, gatewayIn(fmt.Sprint("s", i), "192.0.2.1"))
	}
	server.Update(config)
	packet, _ := new(dns.Msg).SetQuestion("web.example.com.", dns.TypeA).SetEdns0(udpBytes, false).Pack()
	b.Run("steered", func(b *testing.B) {
		for b.Loop() {
			server.handle(packet, source, true)
		}
	})
	b.Run("baseline", func(b *testing.B) {
		for b.Loop() {
			query := new(dns.Msg)
			_ = query.Unpack(packet)
			reply := new(dns.Msg).SetReply(query).SetEdns0(udpBytes, false)
			reply.Answer, reply.Compress = []dns.RR{addressRecord("web.example.com.", source, 0)}, true
			_, _ = reply.Pack()
		}
	})
}
