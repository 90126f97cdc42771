package nodenet

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"

	"github.com/skerry-edge/skerry/schemas"
)

// containersLink matches Docker's bridges, and the links of any node's tasks.
var containersLink = regexp.MustCompile(`^(docker0|docker_gwbridge|br-[0-9a-f]{12}|` + linkMark + `[0-9a-f]{8}\w{5})$`)

// Survey returns the machine's own global IPv4 addresses, in order, and where its outgoing connections get their ports.
func Survey() (addresses []netip.Prefix, ephemeral schemas.PortRange) {
	devices, _ := net.Interfaces() // with none, there are no addresses to tell of
	for _, device := range devices {
		if containersLink.MatchString(device.Name) {
			continue
		}
		found, _ := device.Addrs() // it may have gone since
		for _, address := range found {
			if p, err := netip.ParsePrefix(address.String()); err == nil && p.Addr().Is4() && p.Addr().IsGlobalUnicast() {
				addresses = append(addresses, p)
			}
		}
	}
	slices.SortFunc(addresses, netip.Prefix.Compare)
	return slices.Compact(addresses), ephemeralPorts()
}

// ephemeralPorts is Linux's default where the system does not tell.
func ephemeralPorts() schemas.PortRange {
	var ports schemas.PortRange
	setting, _ := os.ReadFile("/proc/sys/net/ipv4/ip_local_port_range")
	if _, err := fmt.Sscan(string(setting), &ports.First, &ports.Last); err != nil {
		return schemas.PortRange{First: 32768, Last: 60999}
	}
	return ports
}
