package egress

import (
	"net/netip"
	"testing"
)

// Nothing is dialled here.
func TestAddressesAreJudgedByTheirRange(t *testing.T) {
	for want, addresses := range map[[2]bool][]string{
		{true, true}:   {"203.0.113.7", "2001:db8::1", "64:ff9b::203.0.113.7"},
		{true, false}:  {"127.0.0.1", "::1", "::ffff:127.0.0.1", "10.1.2.3", "::ffff:192.168.0.1", "100.64.0.1", "fd00::1", "64:ff9b::10.1.2.3", "2002:a01:203::1"},
		{false, false}: {"0.0.0.0", "::", "169.254.1.1", "fe80::1%eth0", "224.0.0.1", "64:ff9b::169.254.1.1"},
	} {
		for _, text := range addresses {
			if address := netip.MustParseAddr(text); [2]bool{mayDial(address, true), mayDial(address, false)} != want {
				t.Errorf("%s should be allowed inside and outside as %v", text, want)
			}
		}
	}
}
