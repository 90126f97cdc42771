package gitfetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"syscall"
	"time"

	"oras.land/oras-go/v2/registry/remote/auth"
)

const dialTimeout = 15 * time.Second

var errRefused = errors.New("no repository is looked for there")

// translated have IPv4 addresses inside them, or are otherwise not what they seem.
var translated = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("192.0.0.0/24"), netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("::/96"), netip.MustParsePrefix("64:ff9b:1::/48"), netip.MustParsePrefix("2001::/32"), netip.MustParsePrefix("2002::/16"), netip.MustParsePrefix("fec0::/10"),
}

var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// mayDial keeps every source off the link-local and other addresses at which a cloud
// gives out credentials, and one that is not inside off all but public ones.
func mayDial(address netip.Addr, inside bool) bool {
	if address = address.Unmap().WithZone(""); address.IsLoopback() {
		return inside
	}
	if nat64.Contains(address) {
		address = netip.AddrFrom4([4]byte(address.AsSlice()[12:]))
	}
	refused := auth.DefaultBlockedRealmPrefixes()
	if !inside {
		refused = slices.Concat(refused, auth.PrivateRealmPrefixes(), translated)
	}
	return address.IsGlobalUnicast() && !slices.ContainsFunc(refused, func(p netip.Prefix) bool { return p.Contains(address) })
}

// allows also keeps a source that is not inside off this machine's public addresses, which no firewall outside it guards.
func (r *Remote) allows(address netip.Addr) bool {
	if allowed := mayDial(address, r.Inside); !allowed || r.Inside {
		return allowed
	}
	own, err := net.InterfaceAddrs()
	return err == nil && !slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(address.AsSlice())
	})
}

// dial judges an address as it is dialled, whatever name led to it.
func (r *Remote) dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(address); err != nil || !r.allows(to.Addr()) {
			return errRefused
		}
		return nil
	}}
	return dialer.DialContext(ctx, network, address)
}

// checkForProxy is all that can be judged of a host that a proxy will dial. One that only the proxy can look up is left to it.
func (r *Remote) checkForProxy(ctx context.Context, host string) error {
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if slices.ContainsFunc(addresses, func(a netip.Addr) bool { return !r.allows(a) }) {
		return errRefused
	}
	return nil
}

// plainly words an error of the network without the ports and resolvers that differ from one try to
// the next. To a source that is not inside, a name with a private address is like one with none.
func (r *Remote) plainly(err error) error {
	_, unresolved := errors.AsType[*net.DNSError](err)
	failed, _ := errors.AsType[*net.OpError](err)
	switch refused := errors.Is(err, errRefused); {
	case failed != nil && failed.Op == "proxyconnect":
		return errors.New("the centre cannot reach its proxy; have an operator check HTTPS_PROXY")
	case (refused || unresolved) && !r.Inside:
		return fmt.Errorf("spec.url: %s has no public address; check the name, or for a private one have an admin apply the GitSource", r.URL.Hostname())
	case refused:
		return fmt.Errorf("spec.url: %s has a link-local or other special address, which no GitSource may use; name another", r.URL.Hostname())
	case unresolved:
		return fmt.Errorf("spec.url: the centre cannot find the address of %s; check the name", r.URL.Hostname())
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return fmt.Errorf("%s broke off its answer; it is asked again", r.URL.Host)
	case failed != nil:
		return fmt.Errorf("cannot reach %s: %w; it is asked again", r.URL.Host, failed.Err)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err
	}
	return err
}
