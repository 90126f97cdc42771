package xds_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/services/gateway/xds"
)

const goodToken = "GOOD"

// centre is a Server on a TLS port, as in the product.
type centre struct {
	*xds.Server
	t       testing.TB
	url     string
	ca      []byte
	revoke  context.CancelFunc
	changes atomic.Int64
	metrics *prometheus.Registry
	logged  lockedText
}

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func start(t testing.TB) *centre {
	t.Helper()
	good, revoke := context.WithCancel(context.Background())
	c := &centre{t: t, revoke: revoke, metrics: prometheus.NewRegistry()}
	c.Server = xds.New(xds.Config{
		Admit: func(_ context.Context, token, site, _ string, from netip.Addr) (context.Context, routing.Vantage, error) {
			if token != goodToken || good.Err() != nil {
				return nil, routing.Vantage{}, errors.New("the token is not known")
			}
			return good, routing.Vantage{Site: site, Inside: true, Local: from.IsLoopback()}, nil
		},
		Changed: func() { c.changes.Add(1) }, Metrics: c.metrics,
		Log: slog.New(slog.NewTextHandler(&c.logged, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	authority, err := identity.TransientAuthority()
	require.NoError(t, err)
	certificate, err := authority.ServerCertificate([]string{"127.0.0.1"})
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle("POST "+xds.Path, c.Server)
	server := httptest.NewUnstartedServer(mux)
	server.EnableHTTP2, server.TLS = true, &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS13}
	server.StartTLS()
	t.Cleanup(func() {
		revoke()
		server.CloseClientConnections()
		server.Close()
	})
	c.url, c.ca = server.URL, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[1]})
	return c
}

// await returns the report of the only client, once it is as wanted.
func (c *centre) await(what string, wanted func(routing.Report) bool) routing.Report {
	c.t.Helper()
	return await.True(c.t, what, func() (bool, []routing.Report) {
		reports := c.Reports()
		return len(reports) == 1 && wanted(reports[0]), reports
	})[0]
}

// serve returns once the only client has acknowledged all of a config.
func (c *centre) serve(config *routing.Config) routing.Report {
	c.t.Helper()
	c.Update(config)
	return c.await("the config is acknowledged", func(r routing.Report) bool { return r.Current && r.Seq == config.Seq && r.Log == config.Log })
}

func (c *centre) options(site string) xds.BootstrapOptions {
	return xds.BootstrapOptions{URLs: []string{c.url}, CA: c.ca, Token: goodToken, Site: site, Name: "edge"}
}

func empty() *routing.Config {
	c := routing.Empty()
	c.Log = "log"
	return c
}

// shop has the Route acme/shop, with one task.
func shop(t testing.TB, more string) *routing.Config {
	t.Helper()
	c := routingtest.WithRoute(t, empty(), "acme/shop", "{hosts: [shop.test], backends: [{app: web}], "+more+"}")
	return routingtest.WithTasks(c, "web", routingtest.At("web-1", "eu", "127.0.0.1:1001"))
}

func p256(t testing.TB) crypto.Signer {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	return key
}

func certify(t testing.TB, key crypto.Signer, template x509.Certificate) *routing.Certificate {
	t.Helper()
	template.NotAfter = time.Now().Add(time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, &template, &template, key.Public(), key)
	require.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	return &routing.Certificate{
		Chain: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})),
		Key:   string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})),
	}
}

func certificateFor(t testing.TB, host string) *routing.Certificate {
	t.Helper()
	return certify(t, p256(t), x509.Certificate{DNSNames: []string{host}})
}
