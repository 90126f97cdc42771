package authdns

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sync/errgroup"
)

const (
	idleFor = 10 * time.Second
	// respite follows an error in reading or accepting, such as a lack of descriptors.
	respite = 50 * time.Millisecond
	// maxReaders leaves the proxy the larger part of a machine, whatever arrives over UDP.
	maxReaders   = 4
	backlogBytes = 1 << 20
)

// Serve answers until the context ends, and then closes both sockets. Either may be nil. It fails if another closes one.
func (s *Server) Serve(ctx context.Context, udp net.PacketConn, tcp net.Listener) error {
	workers, running := errgroup.WithContext(ctx)
	if udp != nil {
		receive := receiverOf(udp)
		for range min(max(runtime.GOMAXPROCS(0)/2, 1), maxReaders) {
			workers.Go(func() error { return s.serveUDP(receive) })
		}
	}
	if tcp != nil {
		workers.Go(func() error { return s.serveTCP(running, tcp, workers) })
	}
	<-running.Done()
	if udp != nil {
		_ = udp.Close()
	}
	if tcp != nil {
		_ = tcp.Close()
	}
	if err := workers.Wait(); ctx.Err() == nil {
		return fmt.Errorf("serve DNS: %w", err)
	}
	return nil
}

// receiver reads a packet, and returns what sends the reply. Whoever hears none asks again.
type receiver func(packet []byte) (n int, from net.Addr, send func([]byte), err error)

// receiverOf replies from the address that was asked, which on a wildcard bind the kernel would not.
func receiverOf(conn net.PacketConn) receiver {
	if udp, is := conn.(*net.UDPConn); is {
		_ = udp.SetReadBuffer(backlogBytes) // the usual size serves too, if less well
		if addressOf(udp.LocalAddr()).IsUnspecified() {
			// One of these fails on a socket of a single family.
			_ = ipv4.NewPacketConn(udp).SetControlMessage(ipv4.FlagDst, true)
			_ = ipv6.NewPacketConn(udp).SetControlMessage(ipv6.FlagDst, true)
			return func(packet []byte) (int, net.Addr, func([]byte), error) {
				n, session, err := dns.ReadFromSessionUDP(udp, packet)
				if err != nil {
					return 0, nil, nil, err
				}
				return n, session.RemoteAddr(), func(reply []byte) { _, _ = dns.WriteToSessionUDP(udp, reply, session) }, nil
			}
		}
	}
	return func(packet []byte) (int, net.Addr, func([]byte), error) {
		n, from, err := conn.ReadFrom(packet)
		return n, from, func(reply []byte) { _, _ = conn.WriteTo(reply, from) }, err
	}
}

func addressOf(address net.Addr) netip.Addr {
	if ip, is := address.(interface{ AddrPort() netip.AddrPort }); is {
		return ip.AddrPort().Addr().Unmap()
	}
	return netip.Addr{}
}

func (s *Server) serveUDP(receive receiver) error {
	for packet := make([]byte, maxQueryBytes); ; {
		n, from, send, err := receive(packet)
		switch {
		case errors.Is(err, net.ErrClosed):
			return err
		case err != nil:
			time.Sleep(respite)
		case !isQuery(packet[:n]):
		case s.rates.admit(addressOf(from), time.Now()):
			send(s.handle(packet[:n], addressOf(from), true))
		default:
			// Half are told to come by TCP, so that a resolver whose address is being forged still gets its answers.
			if s.limited.Inc(); rand.N(2) == 0 {
				reply := bare(packet[:n], dns.RcodeSuccess)
				reply[2] |= truncatedBit
				send(reply)
			}
		}
	}
}

func (s *Server) serveTCP(ctx context.Context, listener net.Listener, workers *errgroup.Group) error {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return err
		} else if err != nil {
			time.Sleep(respite)
			continue
		}
		source := addressOf(conn.RemoteAddr())
		if !s.connections.take(source) {
			s.limited.Inc()
			_ = conn.Close()
			continue
		}
		workers.Go(func() error {
			defer s.connections.give(source)
			defer func() { _ = conn.Close() }()
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			s.converse(&dns.Conn{Conn: conn}, source)
			return nil
		})
	}
}

func (s *Server) converse(conn *dns.Conn, source netip.Addr) {
	for packet := make([]byte, maxQueryBytes); conn.SetDeadline(time.Now().Add(idleFor)) == nil; {
		n, err := conn.Read(packet)
		if err != nil || !isQuery(packet[:n]) {
			return
		}
		if _, err := conn.Write(s.handle(packet[:n], source, false)); err != nil {
			return
		}
	}
}
