package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	defaultISP = "default"
	// defaultBandwidth is assumed where the interface does not tell its speed.
	defaultBandwidth = 1_000_000_000
	routeTimeout     = 2 * time.Second
)

// defaultPorts ends where Linux's ephemeral range begins.
var defaultPorts = []schemas.PortRange{{First: 20000, Last: 32767}}

// Line is a connection to an ISP as the operator describes it. What is left out is found out.
type Line struct {
	ISP             string
	Interface       string
	Public, Gateway netip.Addr
	BandwidthBits   int64
	Ports           []schemas.PortRange
}

// ParseLine reads NAME[,interface=I][,public=IP][,gateway=IP][,bandwidth=B][,ports=FIRST-LAST]...
func ParseLine(s string) (Line, error) {
	parts := strings.Split(s, ",")
	line := Line{ISP: parts[0]}
	err := schemas.CheckName(line.ISP)
	for _, part := range parts[1:] {
		err = cmp.Or(err, line.set(part))
	}
	if err != nil {
		return Line{}, fmt.Errorf("--isp %s: %w", s, err)
	}
	slices.SortFunc(line.Ports, func(a, b schemas.PortRange) int { return cmp.Compare(a.First, b.First) })
	return line, nil
}

func (l *Line) set(part string) (err error) {
	switch key, value, _ := strings.Cut(part, "="); key {
	case "interface":
		l.Interface = value
		if _, err := net.InterfaceByName(value); err != nil {
			return fmt.Errorf("this machine has no interface %q", value)
		}
	case "public":
		if l.Public, err = netip.ParseAddr(value); err != nil || l.Public.Zone() != "" {
			return fmt.Errorf("public must be an IP address, not %q", value)
		}
	case "gateway":
		if l.Gateway, err = netip.ParseAddr(value); err != nil || !l.Gateway.Is4() || !l.Gateway.IsGlobalUnicast() && !l.Gateway.IsLinkLocalUnicast() {
			return fmt.Errorf("gateway must be the IPv4 address of the line's router, not %q", value)
		}
	case "bandwidth":
		l.BandwidthBits, err = units.ParseBits(value)
	case "ports":
		low, high, _ := strings.Cut(value, "-")
		first, errFirst := strconv.ParseUint(low, 10, 16)
		last, errLast := strconv.ParseUint(cmp.Or(high, low), 10, 16)
		if errFirst != nil || errLast != nil || first == 0 || first > last {
			return fmt.Errorf("ports must be a rising range within 1-65535, such as 20000-29999, not %q", value)
		}
		l.Ports = append(l.Ports, schemas.PortRange{First: int(first), Last: int(last)})
	default:
		return fmt.Errorf("%q is unknown; use interface=, public=, gateway=, bandwidth= or ports=", part)
	}
	return err
}

// checkLines holds the lines to the centre's own check, so that the agent fails now and not at its first report.
func checkLines(lines []Line) error {
	if len(lines) == 0 {
		return nil
	}
	resource := schemas.Resource{Runtime: "any"}
	for _, line := range lines {
		resource.Lines = append(resource.Lines, line.resolve(netip.IPv6Loopback()).Line)
	}
	if err := report.CheckResource(&resource); err != nil {
		return fmt.Errorf("--isp: %w", err)
	}
	return nil
}

type resolvedLine struct {
	schemas.Line
	// device is the interface whose traffic is the line's, and local its address.
	device         string
	local, gateway netip.Addr
}

func (a *Agent) resolveLines(ctx context.Context) []resolvedLine {
	configured := a.config.Lines
	if len(configured) == 0 {
		configured = []Line{{ISP: defaultISP}}
	}
	if a.config.Simulated {
		lines := make([]resolvedLine, len(configured))
		for i, line := range configured {
			lines[i] = line.withDefaults(netip.AddrFrom4([4]byte{127, 0, 0, 1}), "")
		}
		return lines
	}
	var urls []string
	a.locked(func() { urls = a.self.URLs })
	local := addressTowards(ctx, urls)
	lines := make([]resolvedLine, len(configured))
	for i, line := range configured {
		lines[i] = line.resolve(local)
	}
	return lines
}

// resolve finds the line's interface and address; without a named interface, those of local.
func (l Line) resolve(local netip.Addr) resolvedLine {
	address, device := local, l.Interface
	for _, candidate := range interfaceAddresses() {
		if candidate.device == l.Interface || l.Interface == "" && candidate.address == local {
			address, device = candidate.address, candidate.device
			break
		}
	}
	return l.withDefaults(address, device)
}

func (l Line) withDefaults(address netip.Addr, device string) resolvedLine {
	line := schemas.Line{
		ISP: l.ISP, Address: cmp.Or(l.Public, address).String(),
		BandwidthBits: cmp.Or(l.BandwidthBits, linkSpeed(device), defaultBandwidth), Ports: l.Ports,
	}
	if len(line.Ports) == 0 {
		line.Ports = defaultPorts
	}
	return resolvedLine{Line: line, device: device, local: address, gateway: l.Gateway}
}

type interfaceAddress struct {
	device  string
	address netip.Addr
	bits    int
}

// interfaceAddresses lists the machine's addresses, IPv4 first.
func interfaceAddresses() []interfaceAddress {
	var found []interfaceAddress
	devices, _ := net.Interfaces()
	for _, device := range devices {
		addresses, _ := device.Addrs()
		for _, address := range addresses {
			if prefix, err := netip.ParsePrefix(address.String()); err == nil && !prefix.Addr().IsLinkLocalUnicast() {
				found = append(found, interfaceAddress{device.Name, prefix.Addr(), prefix.Bits()})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b interfaceAddress) int { return cmp.Compare(a.address.BitLen(), b.address.BitLen()) })
	return found
}

// routeTowards is this machine's address on the route to the centre, if there is one. Connecting by UDP sends nothing.
func routeTowards(ctx context.Context, urls []string) netip.Addr {
	dialer := net.Dialer{Timeout: routeTimeout}
	for _, address := range urls {
		parsed, err := url.Parse(address)
		if err != nil {
			continue
		}
		conn, err := dialer.DialContext(ctx, "udp", net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), "443")))
		if err != nil {
			continue
		}
		local, err := netip.ParseAddrPort(conn.LocalAddr().String())
		if errors.Join(err, conn.Close()) == nil {
			return local.Addr().Unmap().WithZone("")
		}
	}
	return netip.Addr{}
}

// addressTowards falls back on any address.
func addressTowards(ctx context.Context, urls []string) netip.Addr {
	if address := routeTowards(ctx, urls); address.IsValid() {
		return address
	}
	for _, candidate := range interfaceAddresses() {
		if !candidate.address.IsLoopback() {
			return candidate.address
		}
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

// linkSpeed is an interface's speed as Linux tells it, or 0.
func linkSpeed(device string) int64 {
	if device == "" {
		return 0
	}
	text, _ := os.ReadFile("/sys/class/net/" + device + "/speed")
	megabits, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 32)
	return max(megabits, 0) * 1_000_000
}

// hostName is the machine's name, as a node's.
func hostName() string {
	name, _ := os.Hostname()
	return strings.ToLower(name)
}
