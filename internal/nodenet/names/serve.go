package names

import (
	"context"
	"net"
	"net/netip"
	"time"

	"github.com/miekg/dns"
)

const (
	// udpBytes fits any path without fragments.
	udpBytes = 1232
	idleFor  = 10 * time.Second
	// respite follows an error in reading or accepting, such as a lack of descriptors.
	respite = 50 * time.Millisecond
)

// serveUDP answers the site's names as it reads them. Only what must wait for others gets a goroutine.
func (s *Server) serveUDP(ctx context.Context) {
	for packet := make([]byte, 4096); ctx.Err() == nil; {
		n, from, err := s.udp.ReadFromUDPAddrPort(packet)
		if err != nil {
			time.Sleep(respite)
			continue
		}
		if !s.floods.admit(from.Addr()) {
			continue
		}
		began, query := time.Now(), new(dns.Msg)
		if query.Unpack(packet[:n]) != nil || query.Response {
			continue
		}
		size := dns.MinMsgSize
		if option := query.IsEdns0(); option != nil {
			size = min(int(option.UDPSize()), udpBytes)
		}
		send := func(reply *dns.Msg) { _, _ = s.udp.WriteToUDPAddrPort(pack(query, reply, size), from) } // whoever hears nothing asks again
		if reply, later := s.resolve(from.Addr(), query); later == nil {
			send(reply)
		} else {
			s.workers.Go(func() { send(later(ctx)) })
		}
		s.floods.charge(from.Addr(), began)
	}
}

func (s *Server) serveTCP(ctx context.Context) {
	for ctx.Err() == nil {
		conn, err := s.tcp.Accept()
		if err != nil {
			time.Sleep(respite)
			continue
		}
		from := conn.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()
		if !s.floods.admit(from) || !s.connections.take(from) {
			_ = conn.Close()
			continue
		}
		s.workers.Go(func() {
			defer s.connections.give(from)
			defer func() { _ = conn.Close() }()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			s.converse(ctx, from, &dns.Conn{Conn: conn})
		})
	}
}

func (s *Server) converse(ctx context.Context, from netip.Addr, conn *dns.Conn) {
	for conn.SetDeadline(time.Now().Add(idleFor)) == nil {
		query, err := conn.ReadMsg()
		if err != nil || query.Response || !s.floods.admit(from) {
			return
		}
		began := time.Now()
		reply, later := s.resolve(from, query)
		if s.floods.charge(from, began); later != nil {
			reply = later(ctx)
		}
		_ = conn.SetDeadline(time.Now().Add(idleFor))
		if _, err := conn.Write(pack(query, reply, dns.MaxMsgSize)); err != nil {
			return
		}
	}
}

// pack encodes a reply in at most size bytes, with EDNS just if the query had it.
func pack(query, reply *dns.Msg, size int) []byte {
	if option := query.IsEdns0(); option != nil {
		reply.SetEdns0(udpBytes, option.Do())
	}
	reply.Truncate(size)
	reply.Compress = true
	data, err := reply.Pack()
	if err != nil {
		data, _ = replyTo(query, dns.RcodeServerFailure).Pack() // its question was unpacked, and so packs
	}
	return data
}
