package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/gateway/proxy/accesslog"
	"github.com/skerry-edge/skerry/services/gateway/proxy/upstream"
)

// port is where a TCP or UDP Route listens.
type port struct {
	protocol schemas.RouteProtocol
	number   int
}

func portOf(route *routing.Route) port { return port{route.Protocol, route.Port} }

func (at port) target(v *view) target {
	if r := v.ports[at]; r != nil && len(r.Rules) > 0 {
		return target{v, r, &r.Rules[0]}
	}
	return target{}
}

// listen opens and closes ports to fit the view. It needs the Proxy's lock.
func (p *Proxy) listen() {
	v := p.view.Load()
	for at, listener := range p.listeners {
		if !p.serving || v.ports[at] == nil {
			_ = listener.Close()
			delete(p.listeners, at)
		}
	}
	var failing map[string]string
	for id, r := range v.routes {
		if r.Protocol == schemas.RouteHTTP {
			continue
		}
		if reason := p.open(v, r); reason != "" {
			if failing == nil {
				failing = map[string]string{}
			}
			if failing[id] = reason; p.failing[id] != reason {
				p.config.Log.Warn("a Route cannot be served", "route", id, "reason", reason)
			}
		}
	}
	if !maps.Equal(failing, p.failing) {
		p.failing = failing
		p.changed()
	}
}

// open returns why a Route's port cannot be open, or "".
func (p *Proxy) open(v *view, r *route) string {
	at, allowed := portOf(r.Route), p.config.Ports
	switch {
	case at.number < allowed.First || at.number > allowed.Last:
		return fmt.Sprintf("port %d is not among this gateway's, which are %d to %d; use one of those", at.number, allowed.First, allowed.Last)
	case v.ports[at] != r:
		return fmt.Sprintf("%s port %d is another Route's; use another", at.protocol, at.number)
	case !p.serving || p.listeners[at] != nil:
		return ""
	}
	listen := p.listenTCP
	if at.protocol == schemas.RouteUDP {
		listen = p.listenUDP
	}
	listener, err := listen(at, net.JoinHostPort(p.config.Bind, strconv.Itoa(at.number)))
	if err != nil {
		if call, ok := errors.AsType[*os.SyscallError](err); ok {
			err = call.Err // without the address
		}
		return fmt.Sprintf("cannot listen on %s port %d: %v; free it on the gateway's machine, or use another", at.protocol, at.number, err)
	}
	p.listeners[at] = listener
	return ""
}

func (p *Proxy) listenTCP(at port, address string) (io.Closer, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	p.plain.Go(func() {
		for {
			conn, err := listener.Accept()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil: // out of descriptors, most likely
				time.Sleep(50 * time.Millisecond)
			default:
				p.plain.Go(func() { p.serveTCP(at, conn.(*net.TCPConn)) })
			}
		}
	})
	return listener, nil
}

func (p *Proxy) serveTCP(at port, client *net.TCPConn) {
	defer func() { _ = client.Close() }()
	to := at.target(p.view.Load())
	if to.rule == nil {
		return
	}
	entry := accesslog.Entry{Start: time.Now(), Protocol: string(at.protocol), Client: client.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()}
	defer func() { p.record(to.route, &entry) }()
	if !to.route.limiter.allow(entry.Client, entry.Start) {
		p.refused(to.route, &entry, rateLimited, nil)
		return
	}
	if try, task := p.connect(context.Background(), at, &to, &entry, (*upstream.Try).Dial); try != nil {
		defer try.End(false)
		tunnel(end{client, client}, end{task, task}, try, &entry)
	}
}

// connect finds a task for a connection or flow. If it cannot it returns nil, and has noted why.
func (p *Proxy) connect(ctx context.Context, at port, to *target, entry *accesslog.Entry, dial func(*upstream.Try) (net.Conn, error)) (*upstream.Try, net.Conn) {
	var tries attempts
	try, err := p.next(ctx, &tries.search, to, at.target)
	for try != nil {
		to.route.begun(entry, try)
		var conn net.Conn
		if conn, err = dial(try); err == nil {
			return try, conn
		}
		err = try.Explain(err)
		if try.End(false); !upstream.Unconnected(err) || !tries.again(to.route, try, err) {
			break
		}
		try, _ = p.next(ctx, &tries.search, to, at.target)
	}
	p.refused(to.route, entry, refusalFor(err), err)
	return nil, nil
}
