package authdns

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/miekg/dns"
)

const (
	headerBytes   = 12
	maxQueryBytes = 4096
	maxNameBytes  = 255
	maxLabelBytes = 63

	// These are in the third byte of a header.
	responseBit  = 0x80
	opcodeBits   = 0x78
	truncatedBit = 0x02
	recursionBit = 0x01
)

// isQuery is false of a response, to answer which could set two servers answering each other.
func isQuery(packet []byte) bool { return len(packet) >= headerBytes && packet[2]&responseBit == 0 }

// count is that of the records in a section. The questions are the first.
func count(packet []byte, section int) uint16 { return binary.BigEndian.Uint16(packet[4+2*section:]) }

// bare is a reply that repeats a query's ID and its one question, if that can be read. It is never longer than the query.
func bare(query []byte, code int) []byte {
	end := headerBytes
	for end < len(query) && query[end] != 0 && query[end] <= maxLabelBytes {
		end += int(query[end]) + 1
	}
	var questions byte
	if count(query, 0) == 1 && end+5 <= len(query) && query[end] == 0 && end-headerBytes < maxNameBytes {
		questions, end = 1, end+5
	} else {
		end = headerBytes
	}
	reply := slices.Clone(query[:end])
	clear(reply[3:headerBytes])
	reply[2], reply[3], reply[5] = responseBit|query[2]&(opcodeBits|recursionBit), byte(code), questions
	return reply
}

// handle returns the reply to a packet of which isQuery is true. It unpacks only what has the shape of a query.
func (s *Server) handle(packet []byte, source netip.Addr, overUDP bool) []byte {
	refuse := func(code int) []byte {
		s.queries.WithLabelValues(dns.RcodeToString[code]).Inc()
		return bare(packet, code)
	}
	if packet[2]&opcodeBits != 0 {
		return refuse(dns.RcodeNotImplemented)
	}
	query := new(dns.Msg)
	if count(packet, 0) != 1 || count(packet, 1) > 0 || count(packet, 2) > 1 || count(packet, 3) > 2 || query.Unpack(packet) != nil || len(query.Question) != 1 {
		return refuse(dns.RcodeFormatError)
	}
	reply, room := s.respond(query, source), dns.MaxMsgSize
	if overUDP {
		room = roomFor(query)
	}
	answers := len(reply.Answer) + len(reply.Ns)
	reply.Truncate(room)
	// Addresses of nameservers that do not fit are no reason to ask again.
	reply.Truncated, reply.Compress = len(reply.Answer)+len(reply.Ns) < answers, true
	data, err := reply.Pack()
	if err != nil {
		s.config.Log.Debug("cannot encode a DNS answer", "name", query.Question[0].Name, "error", err)
		return refuse(dns.RcodeServerFailure)
	}
	code := dns.RcodeToString[reply.Rcode]
	if reply.Rcode == dns.RcodeBadVers {
		code = "BADVERS" // it shares its number with an error of TSIG
	}
	s.queries.WithLabelValues(code).Inc()
	return data
}
