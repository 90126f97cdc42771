package registry

import (
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"syscall"
	"time"

	"github.com/skerry-edge/skerry/internal/egress"
)

const maxHeaderBytes = 64 << 10

var errRefused = errors.New("no registry is looked for there")

// isLoopback reports whether HOST[:PORT] is so by its name alone.
func isLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, _ := netip.ParseAddr(name) // a name is no loopback address
	return strings.EqualFold(name, "localhost") || address.IsLoopback()
}

// mayDial keeps a local registry's requests on this machine, and a remote one's off
// it, and off the link-local and other addresses at which a cloud gives out credentials.
func mayDial(address netip.Addr, local bool) bool {
	return address.Unmap().IsLoopback() == local && egress.Guard{Inside: true}.Allows(address)
}

// guarded judges every request, redirects and those for tokens too.
type guarded struct {
	local           bool
	direct, proxied *http.Transport
}

func newWeb(local bool) *http.Client {
	// The address is judged as it is dialled, whatever name led to it.
	dialer := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		if to, err := netip.ParseAddrPort(address); err != nil || !mayDial(to.Addr(), local) {
			return errRefused
		}
		return nil
	}}
	g := guarded{local: local, direct: &http.Transport{
		TLSHandshakeTimeout: Timeout, IdleConnTimeout: 10 * time.Second, MaxIdleConns: atOnce, MaxResponseHeaderBytes: maxHeaderBytes,
	}}
	dialer.Timeout, g.proxied = Timeout, g.direct.Clone()
	g.direct.DialContext, g.proxied.Proxy = dialer.DialContext, http.ProxyFromEnvironment
	return &http.Client{Transport: g}
}

// allows is all that can be judged of a request that a proxy will dial.
func (g guarded) allows(target *url.URL) bool {
	if address, err := netip.ParseAddr(target.Hostname()); err == nil && !mayDial(address, g.local) {
		return false
	}
	return isLoopback(target.Host) == g.local && (g.local || target.Scheme == "https")
}

func (g guarded) RoundTrip(r *http.Request) (*http.Response, error) {
	if !g.allows(r.URL) {
		return nil, errRefused
	}
	if proxy, _ := http.ProxyFromEnvironment(r); proxy != nil && !g.local {
		return g.proxied.RoundTrip(r)
	}
	return g.direct.RoundTrip(r)
}
