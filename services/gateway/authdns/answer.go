package authdns

import (
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/miekg/dns"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

const (
	// zoneTTL is that of nameservers and their addresses.
	zoneTTL = time.Hour
	// challengeTTL is short, as the next order has other values under the same name.
	challengeTTL = time.Second
	// maxNegativeTTL bounds how long a resolver goes on denying a new host.
	maxNegativeTTL = time.Minute
)

// respond makes the reply to a query with one question. source is where it came from.
func (s *Server) respond(query *dns.Msg, source netip.Addr) *dns.Msg {
	reply, question, v := new(dns.Msg).SetReply(query), query.Question[0], s.view.Load()
	options, code := readOptions(query)
	var scope int
	switch {
	case code != dns.RcodeSuccess:
		reply.Rcode = code
	case question.Qclass != dns.ClassINET, question.Qtype == dns.TypeAXFR, question.Qtype == dns.TypeIXFR:
		reply.Rcode = dns.RcodeRefused
	case v == nil:
		reply.Rcode = dns.RcodeServerFailure
	default:
		scope = s.answer(v, reply, options.client(source))
	}
	options.echo(reply, scope)
	return reply
}

// answer fills in a reply, and returns how many bits of the client's address it depends on.
func (s *Server) answer(v *view, reply *dns.Msg, client netip.Addr) (scope int) {
	question := reply.Question[0]
	name := keyOf(question.Name)
	zone := v.names.zoneOf(name)
	if zone == nil {
		reply.Rcode = dns.RcodeRefused
		return 0
	}
	routes, forAddress := v.steering.Routes(name), question.Qtype == dns.TypeA || question.Qtype == dns.TypeAAAA
	switch {
	case len(routes) == 0 && !v.names.exists[name]:
		reply.Rcode = dns.RcodeNameError
	case forAddress && len(v.names.glue[name]) > 0: // before Routes, so that no tenant can take a nameserver's name
		for _, address := range v.names.glue[name] {
			if record := addressRecord(question.Name, address, zoneTTL); record.Header().Rrtype == question.Qtype {
				reply.Answer = append(reply.Answer, record)
			}
		}
	case forAddress && len(routes) > 0:
		match := v.steering.Match(client)
		chosen := s.choose(v, routes, match)
		if len(chosen.v4)+len(chosen.v6) == 0 {
			reply.Rcode = dns.RcodeServerFailure // and the resolver asks another, which may know of a gateway
			return 0
		}
		reply.Answer, scope = s.draw(question, chosen, zone.TTL), match.Scope
	case question.Qtype == dns.TypeTXT:
		for _, text := range v.names.texts[name] {
			reply.Answer = append(reply.Answer, &dns.TXT{Hdr: headerOf(question.Name, dns.TypeTXT, challengeTTL), Txt: []string{text}})
		}
	case question.Qtype == dns.TypeSOA && name == zone.Domain:
		reply.Answer = []dns.RR{v.soa(question.Name, zone)}
	case question.Qtype == dns.TypeNS && name == zone.Domain:
		for _, server := range zone.Nameservers {
			reply.Answer = append(reply.Answer, &dns.NS{Hdr: headerOf(question.Name, dns.TypeNS, zoneTTL), Ns: server.Name + "."})
			for _, address := range v.names.glue[server.Name] {
				reply.Extra = append(reply.Extra, addressRecord(server.Name+".", address, zoneTTL))
			}
		}
	case question.Qtype == dns.TypeANY && (name == zone.Domain || len(routes)+len(v.names.glue[name])+len(v.names.texts[name]) > 0):
		reply.Answer = []dns.RR{&dns.HINFO{Hdr: headerOf(question.Name, dns.TypeHINFO, zone.TTL), Cpu: "RFC8482"}}
	}
	if reply.Authoritative = true; len(reply.Answer) == 0 {
		reply.Ns = []dns.RR{v.soa(zone.Domain+".", zone)}
	}
	return scope
}

// draw returns the addresses of one site, in any order, as many clients use only the first.
func (s *Server) draw(question dns.Question, chosen choice, ttl time.Duration) (records []dns.RR) {
	candidates := chosen.v4
	if question.Qtype == dns.TypeAAAA {
		candidates = chosen.v6
	}
	site, found := routing.Draw(candidates, rand.Uint64())
	if !found {
		return nil
	}
	s.steered.WithLabelValues(site.Site).Inc()
	for _, address := range site.Addresses {
		records = append(records, addressRecord(question.Name, address, ttl))
	}
	rand.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
	return records
}

func headerOf(name string, kind uint16, ttl time.Duration) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: kind, Class: dns.ClassINET, Ttl: uint32(ttl / time.Second)}
}

func addressRecord(name string, address netip.Addr, ttl time.Duration) dns.RR {
	if address.Is4() {
		return &dns.A{Hdr: headerOf(name, dns.TypeA, ttl), A: address.AsSlice()}
	}
	return &dns.AAAA{Hdr: headerOf(name, dns.TypeAAAA, ttl), AAAA: address.AsSlice()}
}

// soa has the usual times for secondaries, though there can be none.
func (v *view) soa(owner string, zone *routing.Zone) dns.RR {
	header := headerOf(owner, dns.TypeSOA, min(zone.TTL, maxNegativeTTL))
	soa := &dns.SOA{
		Hdr: header, Ns: zone.Domain + ".", Mbox: "hostmaster." + zone.Domain + ".",
		Serial: uint32(v.config.Seq), Refresh: 7200, Retry: 1800, Expire: 1209600, Minttl: header.Ttl,
	}
	if len(zone.Nameservers) > 0 {
		soa.Ns = zone.Nameservers[0].Name + "."
	}
	if len(soa.Mbox) > maxNameBytes-1 {
		soa.Mbox = "."
	}
	return soa
}
