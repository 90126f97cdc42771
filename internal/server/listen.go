package server

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/services/tunnel/link"
)

const (
	headerTimeout = 15 * time.Second
	idleTimeout   = 2 * time.Minute
	acceptRetry   = 100 * time.Millisecond
	// tlsHandshake is the first byte of every TLS connection.
	tlsHandshake = 0x16
)

// keepAlive finds the connections of nodes that have vanished. One that offers is never idle for so long.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 2 * time.Minute, Interval: 15 * time.Second, Count: 4}

// serve answers on one port by TLS and, to this machine only, by plain HTTP, until ctx ends.
func serve(ctx context.Context, listener net.Listener, certificate tls.Certificate, agents *gate, handler http.Handler, log *slog.Logger) error {
	web := &http.Server{
		Handler: loopbackOrTLS(handler), ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
		BaseContext: func(net.Listener) context.Context { return ctx }, ConnContext: link.WithCork,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	sorted := &sortedListener{
		Listener: listener, conns: make(chan net.Conn), closed: ctx.Done(),
		tls: offeringGRPC(&tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12, GetConfigForClient: agents.admit}),
	}
	go sorted.run(ctx)
	defer func() { _ = web.Close() }()
	if err := web.Serve(sorted); ctx.Err() == nil {
		return err
	}
	return ctx.Err()
}

// offeringGRPC has a client that offers only HTTP/2 get it, as xDS clients do. All others keep to HTTP/1.1, which agents and streams need.
func offeringGRPC(usual *tls.Config) *tls.Config {
	config, grpc := usual.Clone(), usual.Clone()
	grpc.NextProtos = []string{"h2"}
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if slices.Contains(hello.SupportedProtos, "h2") && !slices.Contains(hello.SupportedProtos, "http/1.1") {
			return grpc, nil
		}
		return usual.GetConfigForClient(hello)
	}
	return config
}

func isLocal(r *http.Request) bool {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // it is a TCP connection's
	return peer.Addr().IsLoopback()
}

func loopbackOrTLS(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.TLS == nil && !isLocal(r) {
			http.Error(w, "plain HTTP is for this machine only; use https on the same port", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// sortedListener tells TLS from plain connections by their first byte, without letting a mute one hold up the next.
type sortedListener struct {
	net.Listener
	tls    *tls.Config
	conns  chan net.Conn
	closed <-chan struct{}
}

func (l *sortedListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *sortedListener) run(ctx context.Context) {
	for {
		conn, err := l.Listener.Accept()
		if err == nil {
			go l.sort(conn)
		} else if errors.Is(err, net.ErrClosed) || !wake.Sleep(ctx, acceptRetry) {
			return
		}
	}
}

func (l *sortedListener) sort(raw net.Conn) {
	first := make([]byte, 1)
	_ = raw.SetReadDeadline(time.Now().Add(headerTimeout))
	if _, err := io.ReadFull(raw, first); err != nil {
		_ = raw.Close()
		return
	}
	_ = raw.SetReadDeadline(time.Time{})
	var conn net.Conn = &link.Corked{Conn: rewound{Conn: raw, reader: io.MultiReader(bytes.NewReader(first), raw)}}
	if first[0] == tlsHandshake {
		conn = tls.Server(conn, l.tls)
	}
	select {
	case l.conns <- conn:
	case <-l.closed:
		_ = raw.Close()
	}
}

type rewound struct {
	net.Conn
	reader io.Reader
}

func (r rewound) Read(data []byte) (int, error) { return r.reader.Read(data) }
