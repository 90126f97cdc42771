package anycast

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
)

// label marks an address as a gateway's, so that the next one clears away what a killed one has left.
const label = "lo:skerry"

// hold puts an address on the loopback device, and returns what takes it off. One that another has put there stays.
func hold(address netip.Addr) (release func() error, err error) {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return nil, err
	}
	present, err := netlink.AddrList(loopback, netlink.FAMILY_V4)
	if err != nil {
		return nil, err
	}
	// With the scope of the host, the kernel does not take it as the source of a connection, whose replies might go to another site.
	own := &netlink.Addr{IPNet: &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(32, 32)}, Label: label, Scope: int(netlink.SCOPE_HOST)}
	release = func() error { return netlink.AddrDel(loopback, own) }
	for _, other := range present {
		if other.IP.Equal(own.IP) {
			if other.Label != label {
				release = func() error { return nil }
			}
			return release, nil
		}
	}
	if err = netlink.AddrAdd(loopback, own); errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf("%w; run the gateway with CAP_NET_ADMIN, or first run: ip address add %s/32 dev lo scope host", err, address)
	}
	return release, err
}
