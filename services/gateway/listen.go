package gateway

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

type sockets struct {
	// host is that of plain, or empty for all of the machine's addresses.
	host                  string
	plain, secure, dnsTCP net.Listener
	dnsUDP                net.PacketConn
	open                  []io.Closer
}

func (s *sockets) close() {
	for _, socket := range s.open {
		_ = socket.Close() // it may be already
	}
}

func (s *sockets) listen(what, address string) (net.Listener, int, error) {
	if address == "" {
		return nil, 0, nil
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, 0, cannotListen(what, err)
	}
	s.open = append(s.open, listener)
	return listener, int(boundTo(listener).Port()), nil
}

func boundTo(listener net.Listener) netip.AddrPort {
	bound, _ := netip.ParseAddrPort(listener.Addr().String()) // it is a TCP listener's
	return bound
}

func cannotListen(what string, err error) error {
	remedy := "write HOST:PORT, with one of this machine's addresses or none"
	if errors.Is(err, syscall.EADDRINUSE) {
		remedy = "stop what is using that address, or choose another"
	} else if errors.Is(err, syscall.EACCES) {
		remedy = "a port below 1024 takes root or CAP_NET_BIND_SERVICE, so choose one such as :8080"
	}
	return fmt.Errorf("the gateway's address for %s: %w; %s", what, err, remedy)
}

func (g *Gateway) listen() (err error) {
	s, info := &g.sockets, &g.info
	if g.config.Listen == "" {
		return errors.New("a gateway needs an address for HTTP, where it also answers the others' probes; give one such as :80")
	}
	if s.plain, info.HTTPPort, err = s.listen("HTTP", g.config.Listen); err != nil {
		return err
	}
	if s.secure, info.HTTPSPort, err = s.listen("HTTPS", g.config.TLSListen); err != nil {
		return err
	}
	if err := g.listenForDNS(); err != nil {
		return err
	}
	own := boundTo(s.plain).Addr()
	if own.IsUnspecified() {
		own = usualAddress(g.token.URLs[0])
	} else {
		s.host = own.String()
	}
	if len(info.Addresses) == 0 {
		info.Addresses = []schemas.GatewayAddress{{IP: own}}
	}
	return nil
}

// listenForDNS takes one port for both protocols. One that the system has picked for TCP may be taken for UDP.
func (g *Gateway) listenForDNS() (err error) {
	const picks = 10
	s := &g.sockets
	for pick := 1; ; pick++ {
		if s.dnsTCP, g.info.DNSPort, err = s.listen("DNS", g.config.DNSListen); s.dnsTCP == nil {
			return err
		}
		if s.dnsUDP, err = net.ListenPacket("udp", s.dnsTCP.Addr().String()); err == nil {
			s.open = append(s.open, s.dnsUDP)
			return nil
		}
		if _ = s.dnsTCP.Close(); pick == picks || !strings.HasSuffix(g.config.DNSListen, ":0") {
			return cannotListen("DNS", err)
		}
	}
}

// usualAddress is the one on the route to the centre or, if that says nothing, the machine's first.
func usualAddress(centre string) netip.Addr {
	if parsed, err := url.Parse(centre); err == nil {
		// Nothing is sent.
		if conn, err := net.DialTimeout("udp", net.JoinHostPort(parsed.Hostname(), "443"), time.Second); err == nil {
			local, _ := netip.ParseAddrPort(conn.LocalAddr().String())
			if _ = conn.Close(); local.Addr().IsGlobalUnicast() {
				return local.Addr()
			}
		}
	}
	for _, address := range machineAddresses() {
		if address.Is4() {
			return address
		}
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

func machineAddresses() (found []netip.Addr) {
	const most = 256
	assigned, _ := net.InterfaceAddrs() // with none known, the gateway counts as behind NAT
	for _, address := range assigned {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil && prefix.Addr().IsGlobalUnicast() && len(found) < most {
			found = append(found, prefix.Addr())
		}
	}
	return found
}
