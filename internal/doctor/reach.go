package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/client"
)

// maxSkew is well above the second to which HTTP tells the time.
const maxSkew = 5 * time.Second

// probe is the outcome of asking one address of a centre whether it is ready.
type probe struct {
	url string
	// proxy is nil if the way is direct.
	proxy *url.URL
	err   error
	// unready is why the server is not ready, if it is not.
	unready string
	// ahead is by how much this machine's clock is ahead of the server's, at the least. timed is set if it told the time.
	ahead time.Duration
	timed bool
}

var errNoCentre = errors.New("what answers there is not a Skerry centre")

// proxyRefusal is a proxy's answer, other than 200, to CONNECT.
type proxyRefusal struct{ status string }

func (r proxyRefusal) Error() string { return "it answers " + r.status }

func probeAll(ctx context.Context, urls []string, pin string) []probe {
	probes := make([]probe, len(urls))
	var asking sync.WaitGroup
	for i, address := range urls {
		probes[i].url = strings.TrimRight(address, "/")
		asking.Go(func() { probes[i].err = probes[i].ask(ctx, pin) })
	}
	asking.Wait()
	return probes
}

func (p *probe) ask(ctx context.Context, pin string) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.url+"/readyz", nil)
	if err != nil {
		return err
	}
	if p.proxy, err = http.ProxyFromEnvironment(request); err != nil {
		return err
	}
	transport := &http.Transport{Proxy: http.ProxyURL(p.proxy), DisableKeepAlives: true}
	transport.OnProxyConnectResponse = func(_ context.Context, _ *url.URL, _ *http.Request, answer *http.Response) error {
		if answer.StatusCode != http.StatusOK {
			return proxyRefusal{answer.Status}
		}
		return nil
	}
	if pin != "" {
		transport.TLSClientConfig = client.PinnedTLS(pin)
	}
	sent := time.Now()
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if told, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		// The server read its clock at some time during the request.
		p.ahead, p.timed = max(sent.Sub(told)-time.Second, 0)+min(time.Since(told), 0), true
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, 512)) // what came is judged
	reason, unready := strings.CutPrefix(strings.TrimSpace(string(body)), "not ready: ")
	if unready {
		p.unready = reason
	} else if response.StatusCode != http.StatusOK || reason != "ok" {
		return fmt.Errorf("%w (%s)", errNoCentre, response.Status)
	}
	return nil
}

func (p probe) host() string {
	parsed, err := url.Parse(p.url)
	if err != nil {
		return p.url
	}
	return parsed.Hostname()
}

func (p probe) isLoopback() bool {
	return p.host() == "localhost" || net.ParseIP(p.host()).IsLoopback()
}

func (p probe) answered() bool { return p.err == nil }

func (p probe) timedOut() bool {
	cause, ok := errors.AsType[net.Error](p.err)
	return ok && cause.Timeout()
}

func (p probe) way() string {
	if p.proxy == nil {
		return p.url
	}
	return p.url + " through the proxy " + p.proxy.Host
}

// explain says at which step a probe failed.
func (p probe) explain() (message, remedy string) {
	dial, _ := errors.AsType[*net.OpError](p.err)
	_, refusedByProxy := errors.AsType[proxyRefusal](p.err)
	_, unresolved := errors.AsType[*net.DNSError](p.err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](p.err)
	_, plain := errors.AsType[tls.RecordHeaderError](p.err)
	switch {
	case refusedByProxy:
		return fmt.Sprintf("the proxy %s does not lead to %s: %v", p.proxy.Host, p.url, p.err),
			"have the proxy allow CONNECT to that host and port, put its user and password in HTTPS_PROXY, or add " + p.host() + " to NO_PROXY"
	case dial != nil && dial.Op == "proxyconnect":
		return fmt.Sprintf("cannot reach the proxy %s: %v", p.proxy.Host, dial.Err), "correct HTTPS_PROXY, or add " + p.host() + " to NO_PROXY"
	case unresolved:
		return fmt.Sprintf("the name %s does not resolve: %v", p.host(), p.err), "add it to DNS or /etc/hosts, check this machine's resolver, or correct the server's --advertise"
	case errors.Is(p.err, client.ErrWrongCentre):
		return "the certificate of " + p.way() + " does not match the pin, so it is not this fleet's centre",
			"check the address, and exempt it from any proxy that opens TLS; if the centre was set up afresh, get a new token from it"
	case untrusted:
		return fmt.Sprintf("%s is not trusted, and there is no pin: %v", p.way(), p.err), "run skerry login with a whole token, which has the pin"
	case plain, errors.Is(p.err, errNoCentre):
		return fmt.Sprintf("%s: %v", p.way(), p.err), "check the address and its port; a centre's is 7400, unless its --listen says otherwise"
	case p.timedOut():
		return fmt.Sprintf("%s does not answer within %s", p.way(), Timeout), "check that the server runs, and open that TCP port in the firewalls on the way; behind a proxy, set HTTPS_PROXY"
	}
	return fmt.Sprintf("cannot connect to %s: %v", p.way(), p.err), "start the server (systemctl start skerry-server), and check its --listen and --advertise, and this machine's routes"
}

// Reach checks the way to a centre, its readiness, and this machine's clock against its own. It reports whether a server is ready.
func (e *Exam) Reach(ctx context.Context, urls []string, pin string) bool {
	probes := probeAll(ctx, urls, pin)
	at := slices.IndexFunc(probes, func(p probe) bool { return p.answered() && p.unready == "" })
	if at < 0 {
		at = slices.IndexFunc(probes, probe.answered)
	}
	status := Fail
	if at >= 0 {
		status = Warn
		e.Pass("reach", probes[at].way()+" answers")
	}
	for i, p := range probes {
		// A token without --advertise ends with the centre's loopback address, which is of no use elsewhere.
		if !p.answered() && (i == 0 || !p.isLoopback()) {
			message, remedy := p.explain()
			e.Add(status, "reach", message, remedy)
		}
	}
	if at < 0 {
		return false
	}
	best := probes[at]
	if best.unready == "" {
		e.Pass("ready", "the centre is ready")
	} else {
		e.Add(Fail, "ready", "the centre is not ready: "+best.unready, "if this lasts, read the server's log (journalctl -u skerry-server), and start its NATS or its other servers")
	}
	e.clock(best)
	return best.unready == ""
}

func (e *Exam) clock(p probe) {
	const remedy = "set both by NTP (timedatectl set-ntp true); a wrong clock misdates logs and usage, and can fail the certificates of registries"
	switch {
	case !p.timed:
	case p.ahead > maxSkew:
		e.Add(Warn, "clock", fmt.Sprintf("this machine's clock is %s ahead of the centre's", p.ahead.Round(time.Second)), remedy)
	case p.ahead < -maxSkew:
		e.Add(Warn, "clock", fmt.Sprintf("this machine's clock is %s behind the centre's", -p.ahead.Round(time.Second)), remedy)
	default:
		e.Pass("clock", "it agrees with the centre's")
	}
}
