package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/skerry-edge/skerry/services/gateway/proxy/front"
)

const (
	// headTimeout is for a TLS handshake, and for the headers of a request.
	headTimeout  = 10 * time.Second
	maxHeadBytes = 64 << 10
	// keepClient is how long a client's connection may wait for its next request.
	keepClient = 2 * time.Minute
	// grace is how long what is under way may go on when the gateway stops.
	grace = 5 * time.Second
	// listenEvery is how often a port that could not be opened is tried again.
	listenEvery = time.Second
)

// Serve serves HTTP on two listeners, of which either may be nil, and the ports of TCP and UDP Routes. It may be called once.
// When ctx ends it closes them all, lets what is under way go on for a few seconds, and returns nil.
func (p *Proxy) Serve(ctx context.Context, plain, secure net.Listener) error {
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	var running sync.WaitGroup
	running.Go(func() { p.upstream.Run(background) })
	logged := make(chan struct{})
	go func() {
		defer close(logged)
		if p.access != nil {
			p.access.Run(background)
		}
	}()

	var servers []stoppable
	failed := make(chan error, 2)
	if plain != nil {
		behind := p.newServer()
		behind.Protocols.SetUnencryptedHTTP2(true)
		server := front.New(behind)
		servers = append(servers, server)
		running.Go(func() { failed <- server.Serve(plain) })
	}
	if secure != nil {
		server := p.newServer()
		server.Protocols.SetHTTP2(true)
		server.TLSConfig = &tls.Config{GetCertificate: p.certificate, MinVersion: tls.VersionTLS12}
		servers = append(servers, server)
		running.Go(func() { failed <- server.ServeTLS(secure, "", "") })
	}

	err := p.keepListening(ctx, failed)
	p.drain(servers)
	stop()
	running.Wait()
	select {
	case <-logged:
	case <-time.After(time.Second): // its writer is stuck
	}
	return err
}

func (p *Proxy) newServer() *http.Server {
	server := &http.Server{
		Handler: http.HandlerFunc(p.serveHTTP), Protocols: new(http.Protocols), HTTP2: &http.HTTP2Config{WriteByteTimeout: time.Minute},
		ReadHeaderTimeout: headTimeout, IdleTimeout: keepClient, MaxHeaderBytes: maxHeadBytes,
		// Anyone can make it log, as by a bad handshake.
		ErrorLog: slog.NewLogLogger(p.config.Log.Handler(), slog.LevelDebug),
	}
	server.Protocols.SetHTTP1(true)
	return server
}

// keepListening has the ports of Routes open until ctx ends or a server fails.
func (p *Proxy) keepListening(ctx context.Context, failed <-chan error) error {
	set := func(serving bool) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if serving != p.serving || len(p.failing) > 0 {
			p.serving = serving
			p.listen()
		}
	}
	defer set(false)
	ticker := time.NewTicker(listenEvery)
	defer ticker.Stop()
	for {
		set(true)
		select {
		case <-ticker.C:
		case err := <-failed:
			if ctx.Err() != nil && errors.Is(err, net.ErrClosed) {
				return nil
			}
			return fmt.Errorf("serve HTTP: %w", err)
		case <-ctx.Done():
			return nil
		}
	}
}

type stoppable interface {
	Shutdown(context.Context) error
	Close() error
}

func (p *Proxy) drain(servers []stoppable) {
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	var stopping sync.WaitGroup
	for _, server := range servers {
		stopping.Go(func() { _ = server.Shutdown(ctx) })
	}
	stopping.Wait()
	// The servers know nothing of upgraded connections, or of TCP Routes.
	for !p.upstream.Idle() && ctx.Err() == nil {
		time.Sleep(20 * time.Millisecond)
	}
	p.upstream.Close()
	for _, server := range servers {
		_ = server.Close()
	}
	p.plain.Wait()
}
