package server

import (
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// maxGuessed bounds the machine's addresses in a token.
const maxGuessed = 4

// addresses returns the URL for programs on this machine, and those for tokens.
func addresses(listening net.Addr, advertise []string) (local string, urls []string) {
	bound, _ := netip.ParseAddrPort(listening.String()) // it is a TCP listener's
	urlOf := func(ip netip.Addr) string { return "https://" + netip.AddrPortFrom(ip, bound.Port()).String() }
	local = urlOf(bound.Addr())
	if bound.Addr().IsUnspecified() {
		local = urlOf(netip.AddrFrom4([4]byte{127, 0, 0, 1}))
		for _, ip := range machineAddresses() {
			urls = append(urls, urlOf(ip))
		}
	}
	if len(advertise) > 0 {
		return local, advertise
	}
	return local, append(urls[:min(len(urls), maxGuessed)], local)
}

// machineAddresses are those that another machine might reach, IPv4 first.
func machineAddresses() []netip.Addr {
	var found []netip.Addr
	devices, _ := net.Interfaces()
	for _, device := range devices {
		// Every Docker host has the same addresses on its own bridges.
		if device.Flags&net.FlagUp == 0 || strings.HasPrefix(device.Name, "docker") || strings.HasPrefix(device.Name, "br-") {
			continue
		}
		assigned, _ := device.Addrs()
		for _, address := range assigned {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().IsGlobalUnicast() {
				found = append(found, prefix.Addr())
			}
		}
	}
	slices.SortStableFunc(found, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	return found
}

func hostsOf(urls []string) []string {
	var hosts []string
	for _, address := range urls {
		if parsed, err := url.Parse(address); err == nil && !slices.Contains(hosts, parsed.Hostname()) {
			hosts = append(hosts, parsed.Hostname())
		}
	}
	return hosts
}
