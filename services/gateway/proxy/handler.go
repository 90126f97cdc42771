package proxy

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/services/gateway/proxy/accesslog"
)

// halfClosedFor is how long the last request of a connection goes on after the client has closed its side. A script may do that and
// still read, and until something is written to it, it looks like a client that has gone.
const halfClosedFor = 10 * time.Second

// exchange is one HTTP request, over all of its tries.
type exchange struct {
	proxy *Proxy
	w     http.ResponseWriter
	r     *http.Request
	// entry has the request's HostName and CleanPath.
	entry accesslog.Entry
	to    target
	// upgrade is the protocol that the client wants to switch to, if any.
	upgrade string
	grpc    bool
	// declared has the names of the request's trailers.
	declared http.Header
	// whole is the body if that was read at the start, and body is set if it was not.
	whole []byte
	body  *body
	// unread is set while some of a body is still to come that body does not know of.
	unread bool
	// complete is when the gateway had all of whole.
	complete time.Time
	// broken is set if the client must not take what it got for a whole response.
	broken bool
}

func (p *Proxy) serveHTTP(w http.ResponseWriter, r *http.Request) {
	name := routing.HostName(r.Host)
	if name == OwnHost && p.config.Own != nil {
		p.config.Own.ServeHTTP(w, r)
		return
	}
	if r.Close && r.ProtoMajor == 1 {
		ctx, release := outlast(r.Context(), halfClosedFor)
		defer release()
		r = r.WithContext(ctx)
	}
	client, _ := netip.ParseAddrPort(r.RemoteAddr)
	x := &exchange{proxy: p, w: w, r: r, unread: r.ContentLength != 0, grpc: isGRPC(r), entry: accesslog.Entry{
		Start: time.Now(), Client: client.Addr().Unmap(), Protocol: r.Proto, Method: r.Method, Host: name, Path: cleanPath(r),
	}}
	x.serve()
	p.record(x.to.route, &x.entry)
	if x.broken {
		panic(http.ErrAbortHandler)
	}
}

// outlast returns a context that ends some time after ctx, or when it is released.
func outlast(ctx context.Context, by time.Duration) (later context.Context, release func()) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		select {
		case <-time.After(by):
			cancel()
		case <-later.Done():
		}
	})
	return later, func() {
		stop()
		cancel()
	}
}

func cleanPath(r *http.Request) string {
	// EscapedPath would drop a RawPath that holds one odd byte, and with it the difference between / and %2F.
	if r.URL.RawPath != "" {
		return routing.CleanPath(r.URL.RawPath)
	}
	return routing.CleanPath(r.URL.EscapedPath())
}

func isGRPC(r *http.Request) bool {
	types := r.Header["Content-Type"]
	if r.ProtoMajor != 2 || len(types) == 0 {
		return false
	}
	rest, ok := strings.CutPrefix(types[0], "application/grpc")
	return ok && (rest == "" || rest[0] == '+' || rest[0] == ';')
}

func (x *exchange) serve() {
	r, v := x.r, x.proxy.view.Load()
	// What HTTP/2 lets through must not become more than one word of HTTP/1.1.
	if r.Method == http.MethodConnect || !httpguts.ValidHeaderFieldName(r.Method) || !httpguts.ValidHostHeader(r.Host) ||
		x.entry.Path[0] != '/' || r.URL.Opaque != "" {
		x.refuse(badRequest, nil)
		return
	}
	if x.answerChallenge(v) {
		return
	}
	dropClaims(r.Header)
	host := v.table.Host(x.entry.Host)
	if host != nil && r.TLS != nil {
		if named := v.table.Host(routing.HostName(r.TLS.ServerName)); named == nil || named.Tenant != host.Tenant {
			x.refuse(misdirected, nil)
			return
		}
	}
	var why refusal
	switch x.to, why = x.match(v, host); {
	case x.to.rule == nil:
		x.refuse(why, nil)
	case r.TLS == nil && x.to.route.HTTPSRedirect && x.proxy.config.HTTPSPort != 0 && host.Certificate(v.config) != "" &&
		!strings.HasPrefix(x.entry.Path, routing.ChallengePath):
		x.redirect()
	case !x.to.route.limiter.allow(x.entry.Client, x.entry.Start):
		x.w.Header().Set("Retry-After", "1")
		x.refuse(rateLimited, nil)
	default:
		x.forward()
	}
}

// match returns a target, or one without a rule and why.
func (x *exchange) match(v *view, host *routing.Host) (target, refusal) {
	if host == nil {
		return target{}, noRoute
	}
	switch entry := host.Match(x.r.Method, x.entry.Path, x.r.Header); entry {
	case nil:
		return target{}, noRoute
	case routing.TooCostly:
		return target{}, tooLong
	default:
		return target{v, v.routes[entry.Route.ID], entry.Rule}, 0
	}
}

// answerChallenge leaves a token that it does not know to the Route, as an app may get certificates of its own.
func (x *exchange) answerChallenge(v *view) bool {
	token, asked := strings.CutPrefix(x.entry.Path, routing.ChallengePath)
	if !asked || x.r.Method != http.MethodGet {
		return false
	}
	value, known := v.challenges[challenge{x.entry.Host, token}]
	if known {
		x.answer(http.StatusOK, value)
	}
	return known
}

func (x *exchange) redirect() {
	host := x.entry.Host
	if port := x.proxy.config.HTTPSPort; port != 443 {
		host = net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(port))
	}
	x.w.Header().Set("Location", "https://"+host+x.target())
	x.answer(http.StatusPermanentRedirect, "this host is served by HTTPS\n")
}

// target is the path and query that are passed on.
func (x *exchange) target() string {
	if url := x.r.URL; url.RawQuery != "" || url.ForceQuery {
		return x.entry.Path + "?" + x.query()
	}
	return x.entry.Path
}

func (x *exchange) query() string { return strings.ReplaceAll(x.r.URL.RawQuery, " ", "%20") }

// answer gives a response of the gateway's own.
func (x *exchange) answer(status int, text string) {
	header := x.w.Header()
	header.Set("Content-Type", "text/plain; charset=utf-8")
	header.Set("X-Content-Type-Options", "nosniff")
	x.writeHead(status)
	n, _ := io.WriteString(x.w, text)
	x.entry.Sent = int64(n)
	x.limitWrites()
}

// writeHead ends an HTTP/1 connection after a response that comes before the end of the request.
// The rest of that is then never waited for, nor taken for another request.
func (x *exchange) writeHead(status int) {
	if x.r.ProtoMajor == 1 && (x.unread || x.body != nil && x.body.completed().IsZero()) {
		x.w.Header().Set("Connection", "close")
		control := http.NewResponseController(x.w)
		_ = control.EnableFullDuplex()
		if x.unread {
			_ = control.SetReadDeadline(time.Now().Add(linger))
		}
	}
	x.entry.Status = status
	x.w.WriteHeader(status)
}

// limitWrites bounds the writing of what is still buffered when the handler returns. The server lifts the deadline after that.
func (x *exchange) limitWrites() {
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(keepClient))
}
