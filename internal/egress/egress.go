// Package egress dials the addresses that users give the centre, and keeps those of tenants off the centre's own network.
package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"syscall"
	"time"

	"oras.land/oras-go/v2/registry/remote/auth"
)

const (
	dialTimeout    = 15 * time.Second
	maxHeaderBytes = 64 << 10
)

// ErrRefused says that an address was not dialled.
var ErrRefused = errors.New("the centre does not connect there")

// translated have IPv4 addresses inside them, or are otherwise not what they seem.
var translated = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("192.0.0.0/24"), netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("::/96"), netip.MustParsePrefix("64:ff9b:1::/48"), netip.MustParsePrefix("2001::/32"), netip.MustParsePrefix("2002::/16"), netip.MustParsePrefix("fec0::/10"),
}

var nat64 = netip.MustParsePrefix("64:ff9b::/96")

// Guard says where connections may go. The zero value allows only public addresses.
type Guard struct {
	// Inside allows loopback and private addresses too. It is for what an admin vouches for.
	Inside bool
}

// mayDial keeps everyone off the link-local and other addresses at which a cloud
// gives out credentials, and whoever is not inside off all but public ones.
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

// Allows is as mayDial, and also keeps whoever is not inside off this machine's public addresses, which no firewall outside it guards.
func (g Guard) Allows(address netip.Addr) bool {
	if allowed := mayDial(address, g.Inside); !allowed || g.Inside {
		return allowed
	}
	own, err := net.InterfaceAddrs()
	return err == nil && !slices.ContainsFunc(own, func(a net.Addr) bool {
		network, ok := a.(*net.IPNet)
		return ok && network.IP.Equal(address.AsSlice())
	})
}

// Dial judges an address as it is dialled, whatever name led to it.
func (g Guard) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout, Control: func(_, address string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(address); err != nil || !g.Allows(to.Addr()) {
			return ErrRefused
		}
		return nil
	}}
	return dialer.DialContext(ctx, network, address)
}

// Transport makes requests to the host of one URL, by way of the centre's proxy if it has one. It has a TLSClientConfig.
func (g Guard) Transport(to *url.URL) *http.Transport {
	transport := &http.Transport{DialContext: g.Dial, TLSClientConfig: &tls.Config{}, MaxResponseHeaderBytes: maxHeaderBytes}
	proxy, _ := http.ProxyFromEnvironment(&http.Request{URL: to})
	if proxy == nil {
		return transport
	}
	transport.DialContext = (&net.Dialer{Timeout: dialTimeout}).DialContext
	transport.Proxy = func(r *http.Request) (*url.URL, error) { return proxy, g.checkForProxy(r.Context(), r.URL.Hostname()) }
	transport.OnProxyConnectResponse = func(_ context.Context, _ *url.URL, _ *http.Request, answer *http.Response) error {
		if code := answer.StatusCode; code != http.StatusOK {
			return fmt.Errorf("the centre's proxy answers %d %s for %s; check spec.url, or have an operator check HTTPS_PROXY", code, http.StatusText(code), to.Host)
		}
		return nil
	}
	return transport
}

// checkForProxy is all that can be judged of a host that a proxy will dial. One that only the proxy can look up is left to it.
func (g Guard) checkForProxy(ctx context.Context, host string) error {
	addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if slices.ContainsFunc(addresses, func(a netip.Addr) bool { return !g.Allows(a) }) {
		return ErrRefused
	}
	return nil
}
