package routing_test

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing"
)

func TestAnAddressIsDialledOnlyFromWhereItIsKnownToBeTheNodes(t *testing.T) {
	vantages := []routing.Vantage{{Site: "own"}, {Site: "far"}, {Site: "far", Inside: true}, {Site: "far", Inside: true, Local: true}}
	for _, test := range []struct {
		line, lan string
		seen      bool
		// want has, for each vantage, L for the line, N for the LAN, or - for neither.
		want string
	}{
		{"203.0.113.1:80", "", false, "LLLL"}, {"203.0.113.1:80", "10.0.0.1:80", false, "NLLL"}, {"[2001:db8::1]:80", "", false, "LLLL"},
		{"10.0.0.1:80", "", false, "L---"}, {"10.0.0.1:80", "", true, "L-LL"}, {"100.64.0.1:80", "", false, "L---"}, {"[fd00::1]:80", "", false, "L---"},
		{"[::ffff:100.64.0.1]:80", "", false, "L---"}, {"[::ffff:10.0.0.1]:80", "", false, "L---"}, {"[::ffff:0.0.0.0]:80", "", true, "----"},
		{"127.0.0.1:80", "", false, "----"}, {"127.0.0.1:80", "", true, "---L"},
		{"169.254.0.1:80", "", true, "----"}, {"0.0.0.0:80", "", true, "----"}, {"224.0.0.1:80", "", true, "----"}, {"", "", true, "----"},
		{"203.0.113.1:80", "127.0.0.1:80", true, "LLLL"}, {"203.0.113.1:80", "169.254.0.1:80", true, "LLLL"},
	} {
		e := routing.Endpoint{Site: "own", Seen: test.seen}
		e.Line, _ = netip.ParseAddrPort(test.line)
		e.LAN, _ = netip.ParseAddrPort(test.lan)
		got := ""
		for _, from := range vantages {
			switch address, allowed := e.Direct(from); {
			case !allowed:
				got += "-"
			case address == e.Line:
				got += "L"
			case address == e.LAN:
				got += "N"
			}
		}
		require.Equal(t, test.want, got, "%+v", test)
	}
}
