package authdns

import (
	"net/netip"

	"github.com/miekg/dns"
)

// udpBytes fits any path without fragments.
const udpBytes = 1232

// options is what a query says by EDNS. Each part may be missing.
type options struct {
	record *dns.OPT
	subnet *dns.EDNS0_SUBNET
	// clients is the subnet's prefix, unless that is empty, by which a client asks that its address be left out of it.
	clients netip.Prefix
}

// readOptions also returns the code with which they are to be refused, if so.
func readOptions(query *dns.Msg) (o options, code int) {
	for _, extra := range query.Extra {
		if record, is := extra.(*dns.OPT); is {
			if o.record != nil || record.Hdr.Name != "." {
				return options{record: record}, dns.RcodeFormatError
			}
			o.record = record
		}
	}
	if o.record == nil {
		return o, dns.RcodeSuccess
	}
	if o.record.Version() != 0 {
		return o, dns.RcodeBadVers
	}
	for _, option := range o.record.Option {
		subnet, is := option.(*dns.EDNS0_SUBNET)
		if !is {
			continue
		}
		address, _ := netip.AddrFromSlice(subnet.Address) // it was unpacked to 16 bytes
		if subnet.Family != 2 {
			address = address.Unmap()
		}
		prefix := netip.PrefixFrom(address, int(subnet.SourceNetmask))
		if o.subnet != nil || prefix != prefix.Masked() {
			return options{record: o.record}, dns.RcodeFormatError
		}
		if o.subnet = subnet; prefix.Bits() > 0 {
			o.clients = prefix
		}
	}
	return o, dns.RcodeSuccess
}

// client is whom to choose for.
func (o options) client(source netip.Addr) netip.Addr {
	if o.clients.IsValid() {
		return o.clients.Addr()
	}
	return source
}

// echo gives a reply EDNS, and a subnet, just if the query had them.
func (o options) echo(reply *dns.Msg, scope int) {
	if o.record == nil {
		return
	}
	record := reply.SetEdns0(udpBytes, o.record.Do()).IsEdns0()
	if o.subnet == nil {
		return
	}
	subnet := *o.subnet
	switch {
	case !o.clients.IsValid():
		scope = 0
	case o.clients.Addr().Is4In6():
		scope += 96
	}
	subnet.SourceScope = uint8(scope)
	record.Option = append(record.Option, &subnet)
}

// roomFor is how large a reply over UDP may be.
func roomFor(query *dns.Msg) int {
	if record := query.IsEdns0(); record != nil {
		return min(max(int(record.UDPSize()), dns.MinMsgSize), udpBytes)
	}
	return dns.MinMsgSize
}
