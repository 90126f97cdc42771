package names

import (
	"context"
	"hash/maphash"
	"net/netip"
	"slices"
	"strings"

	"github.com/miekg/dns"
	"golang.org/x/net/publicsuffix"

	"github.com/skerry-edge/skerry/internal/core/netpolicy"
)

const (
	ttlSeconds = 1
	maxAliases = 8
	// maxRecords bounds the work of one answer. As they rotate, every task still gets its turn.
	maxRecords = 1000
	// maxGlued bounds the targets of an SRV answer whose addresses come with it.
	maxGlued = 32
)

// pending waits for the node's resolvers. It must be called just once.
type pending func(context.Context) *dns.Msg

func replyTo(query *dns.Msg, code int) *dns.Msg {
	reply := new(dns.Msg).SetRcode(query, code)
	reply.RecursionAvailable = true
	return reply
}

func objection(query *dns.Msg) int {
	switch option := query.IsEdns0(); {
	case query.Opcode != dns.OpcodeQuery:
		return dns.RcodeNotImplemented
	case len(query.Question) != 1:
		return dns.RcodeFormatError
	case option != nil && option.Version() != 0:
		return dns.RcodeBadVers
	}
	if q := query.Question[0]; q.Qclass != dns.ClassINET || q.Qtype == dns.TypeAXFR || q.Qtype == dns.TypeIXFR {
		return dns.RcodeRefused
	}
	return dns.RcodeSuccess
}

// resolve returns either the reply, or what will.
func (s *Server) resolve(from netip.Addr, query *dns.Msg) (*dns.Msg, pending) {
	reply := replyTo(query, objection(query))
	if reply.Rcode != dns.RcodeSuccess {
		return reply, nil
	}
	q := query.Question[0]
	answer := s.lookup(from, q.Name)
	outside := s.fill(reply, from, q, answer)
	doubtful := mayBeOutside(q.Name, answer) && !s.upstream.lacks(q)
	if outside == "" && !doubtful {
		return reply, nil
	}
	if !s.waiting.take(from) {
		return replyTo(query, dns.RcodeServerFailure), nil
	}
	return nil, func(ctx context.Context) *dns.Msg {
		defer s.waiting.give(from)
		if doubtful {
			if public := s.upstream.public(ctx, query); public != nil {
				return merge(replyTo(query, dns.RcodeSuccess), public)
			}
		}
		if outside == "" {
			return reply
		}
		return merge(reply, s.upstream.search(ctx, query, outside))
	}
}

func (s *Server) lookup(from netip.Addr, name string) netpolicy.Answer {
	return s.config.Lookup(from, strings.ToLower(strings.TrimSuffix(name, ".")))
}

func inZone(name string) bool { return dns.IsSubDomain(zone+".", name) }

// privateEndings are customary for names within an organisation.
var privateEndings = []string{"corp", "example", "home", "internal", "intranet", "lan", "local", "localdomain", "localhost", "private", "test"}

// mayBeOutside keeps a tenant that is called com or internal from taking names away from the others.
func mayBeOutside(name string, answer netpolicy.Answer) bool {
	if !answer.Doubtful || inZone(name) {
		return false
	}
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	ending := name[strings.LastIndex(name, ".")+1:]
	_, public := publicsuffix.PublicSuffix("x." + ending)
	return public || slices.Contains(privateEndings, ending)
}

// fill gives a reply what the site knows, and returns the name, if any, with which the node's resolvers must go on.
func (s *Server) fill(reply *dns.Msg, from netip.Addr, q dns.Question, answer netpolicy.Answer) (outside string) {
	for range maxAliases {
		if !answer.Found && !inZone(q.Name) {
			return q.Name
		}
		reply.Authoritative = true
		if !answer.Found {
			reply.Rcode = dns.RcodeNameError
			return ""
		}
		if answer.CNAME == "" {
			s.addRecords(reply, from, q, answer)
			return ""
		}
		reply.Answer = append(reply.Answer, alias(q.Name, dns.Fqdn(answer.CNAME)))
		if q.Name = dns.Fqdn(answer.CNAME); q.Qtype == dns.TypeCNAME {
			return ""
		}
		if answer = s.lookup(from, q.Name); mayBeOutside(q.Name, answer) { // an external name means the public one
			return q.Name
		}
	}
	reply.Rcode, reply.Answer = dns.RcodeServerFailure, nil
	return ""
}

func (s *Server) addRecords(reply *dns.Msg, from netip.Addr, q dns.Question, answer netpolicy.Answer) {
	switch q.Qtype {
	case dns.TypeA, dns.TypeANY:
		for _, address := range rotate(s.turn(q), answer.Addresses) {
			reply.Answer = append(reply.Answer, &dns.A{Hdr: header(q.Name, dns.TypeA), A: address.AsSlice()})
		}
	case dns.TypeSRV:
		looked := map[string]bool{}
		for _, service := range rotate(s.turn(q), answer.Services) {
			target := dns.Fqdn(service.Target)
			reply.Answer = append(reply.Answer, &dns.SRV{Hdr: header(q.Name, dns.TypeSRV), Weight: 1, Port: uint16(service.Port), Target: target})
			if !looked[target] && len(looked) < maxGlued {
				looked[target] = true
				for _, address := range rotate(0, s.lookup(from, target).Addresses) {
					reply.Extra = append(reply.Extra, &dns.A{Hdr: header(target, dns.TypeA), A: address.AsSlice()})
				}
			}
		}
	case dns.TypePTR:
		for _, name := range answer.Names {
			reply.Answer = append(reply.Answer, &dns.PTR{Hdr: header(q.Name, dns.TypePTR), Ptr: dns.Fqdn(name)})
		}
	}
}

func (s *Server) turn(q dns.Question) uint32 {
	return s.turns[maphash.Comparable(s.seed, q)%uint64(len(s.turns))].Add(1)
}

func rotate[T any](turn uint32, items []T) []T {
	rotated := make([]T, min(len(items), maxRecords))
	for i := range rotated {
		rotated[i] = items[(turn+uint32(i))%uint32(len(items))]
	}
	return rotated
}

func header(name string, kind uint16) dns.RR_Header {
	return dns.RR_Header{Name: name, Rrtype: kind, Class: dns.ClassINET, Ttl: ttlSeconds}
}

func alias(name, target string) dns.RR {
	return &dns.CNAME{Hdr: header(name, dns.TypeCNAME), Target: target}
}

// merge adds what a resolver of the node's said, which is nil if none did. It never vouches for a signature.
func merge(reply, public *dns.Msg) *dns.Msg {
	if reply.Authoritative = false; public == nil {
		reply.Rcode, reply.Answer = dns.RcodeServerFailure, nil
		return reply
	}
	reply.Rcode, reply.Answer, reply.Ns = public.Rcode, append(reply.Answer, public.Answer...), public.Ns
	for _, record := range public.Extra {
		if record.Header().Rrtype != dns.TypeOPT {
			reply.Extra = append(reply.Extra, record)
		}
	}
	return reply
}
