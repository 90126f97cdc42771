package routing

import "net/netip"

// Vantage is where a gateway stands.
type Vantage struct {
	// Site may be schemas.CentreSite.
	Site string `json:"site"`
	// Inside is set if there is no NAT between it and the centre, and Local if it is on the centre's machine.
	Inside bool `json:"inside,omitempty"`
	Local  bool `json:"local,omitempty"`
}

// carrierNAT is RFC 6598's range, which is no more unique than a private one.
var carrierNAT = netip.MustParsePrefix("100.64.0.0/10")

// Direct is where a gateway may dial the endpoint itself. Without that, or if it does not answer, there is the relay.
//
// A private address is dialled only from its own site, or where the centre has seen that it is the node's.
// Elsewhere it may be any machine's, and an agent, which is not trusted, could name one beside the gateway.
func (e *Endpoint) Direct(from Vantage) (netip.AddrPort, bool) {
	address, near := e.Line, e.Site == from.Site
	if near && e.LAN.Addr().Unmap().IsGlobalUnicast() {
		address = e.LAN
	}
	switch ip := address.Addr().Unmap(); {
	case ip.IsLoopback():
		return address, e.Seen && from.Local
	case !ip.IsGlobalUnicast():
		return address, false
	case ip.IsPrivate() || carrierNAT.Contains(ip):
		return address, near || e.Seen && from.Inside
	}
	return address, true
}
