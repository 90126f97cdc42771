package proxy

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/skerry-edge/skerry/services/gateway/proxy/accesslog"
)

const (
	// maxFlows bounds the flows of one port, whatever its Route's circuit breaker allows.
	maxFlows = 16384
	// maxQueued bounds the datagrams that wait in one flow, and maxQueuedBytes those of all flows of a port.
	maxQueued      = 128
	maxQueuedBytes = 8 << 20
)

// udpPort is the socket of a UDP Route, and its flows.
type udpPort struct {
	proxy  *Proxy
	at     port
	socket *net.UDPConn
	queued atomic.Int64

	mu    sync.Mutex
	flows map[flowID]*flow
}

// flowID has the address that the client sends to only on a socket that is bound to all.
type flowID struct {
	client netip.AddrPort
	local  netip.Addr
}

func (p *Proxy) listenUDP(at port, address string) (io.Closer, error) {
	conn, err := net.ListenPacket("udp", address)
	if err != nil {
		return nil, err
	}
	u := &udpPort{proxy: p, at: at, socket: conn.(*net.UDPConn), flows: map[flowID]*flow{}}
	_ = u.socket.SetReadBuffer(1 << 20)
	if conn.LocalAddr().(*net.UDPAddr).IP.IsUnspecified() {
		// The socket may be of either family, or of both.
		err4, err6 := ipv4.NewPacketConn(conn).SetControlMessage(ipv4.FlagDst, true), ipv6.NewPacketConn(conn).SetControlMessage(ipv6.FlagDst, true)
		if err4 != nil && err6 != nil {
			_ = conn.Close()
			return nil, err4
		}
	}
	p.plain.Go(u.serve)
	return conn, nil
}

// serve ends the flows when the socket is closed.
func (u *udpPort) serve() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	datagram, control := make([]byte, smallBody), make([]byte, 256)
	for {
		n, controlBytes, _, client, err := u.socket.ReadMsgUDPAddrPort(datagram, control)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err == nil {
			u.deliver(ctx, flowID{client, sentTo(control[:controlBytes])}, datagram[:n])
		}
	}
}

// sentTo reads a datagram's destination from its control messages, if they have it.
func sentTo(control []byte) (local netip.Addr) {
	var four ipv4.ControlMessage
	var six ipv6.ControlMessage
	if four.Parse(control) == nil && four.Dst != nil {
		local, _ = netip.AddrFromSlice(four.Dst)
	} else if six.Parse(control) == nil {
		local, _ = netip.AddrFromSlice(six.Dst)
	}
	return local.Unmap()
}

// sendFrom is the control message that gives a datagram its source.
func sendFrom(local netip.Addr) []byte {
	switch {
	case local.Is4():
		return (&ipv4.ControlMessage{Src: local.AsSlice()}).Marshal()
	case local.Is6():
		return (&ipv6.ControlMessage{Src: local.AsSlice()}).Marshal()
	}
	return nil
}

// deliver never waits. A flow whose task has left or gone down is left to its last replies, and another takes its place.
func (u *udpPort) deliver(ctx context.Context, id flowID, datagram []byte) {
	u.mu.Lock()
	defer u.mu.Unlock()
	f := u.flows[id]
	if f == nil || f.displaced() {
		if f = u.open(ctx, id); f == nil {
			return
		}
	}
	if size := int64(len(datagram)); len(f.queue) < maxQueued && u.queued.Load()+size <= maxQueuedBytes {
		u.queued.Add(size)
		f.queue <- bytes.Clone(datagram)
	}
}

// open returns nil for a flow that is refused. That is counted and not logged, as each of its datagrams is refused anew.
func (u *udpPort) open(ctx context.Context, id flowID) *flow {
	to, now := u.at.target(u.proxy.view.Load()), time.Now()
	switch client := id.client.Addr().Unmap(); {
	case to.rule == nil:
	case len(u.flows) >= maxFlows:
		to.route.counters.refusals[overloaded].Add(1)
	case u.flows[id] == nil && !to.route.limiter.allow(client, now):
		to.route.counters.refusals[rateLimited].Add(1)
	default:
		f := &flow{port: u, id: id, queue: make(chan []byte, maxQueued), entry: accesslog.Entry{Start: now, Protocol: string(u.at.protocol), Client: client}}
		u.flows[id] = f
		u.proxy.plain.Go(func() { f.serve(ctx, to) })
		return f
	}
	return nil
}
