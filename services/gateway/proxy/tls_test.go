package proxy_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
)

const secureRoute = "{hosts: [web.test, '*.web.test'], backends: [{app: web}], tls: [{secretName: web}], httpsRedirect: true}"

// certify gives the gateway a new certificate, and a client that trusts only that.
func (g *gateway) certify(key string, http2 bool, names ...string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(g.t, err)
	template := &x509.Certificate{DNSNames: names, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	require.NoError(g.t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	require.NoError(g.t, err)
	chain := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	next := routingtest.Next(g.config)
	next.Certificates[key] = &routing.Certificate{Chain: string(chain), Key: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))}
	g.update(next)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(chain)
	g.use(&http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: http2})
}

func TestEachNameGetsItsLatestCertificate(t *testing.T) {
	t.Parallel()
	g := start(t)
	g.route("acme/web", secureRoute)
	g.tasks("web", newTask(t, "home/a", mirror))
	for i, protocol := range []string{"HTTP/1.1", "HTTP/2.0"} {
		g.certify("acme/web", protocol == "HTTP/2.0", "web.test", "*.web.test")
		require.Contains(t, g.send(request("GET", "https://a.web.test/", nil)).body, "X-Forwarded-Proto: https")
		require.Equal(t, protocol, g.logged(i + 1)[i].Protocol)
	}
	require.ErrorContains(t, g.send(request("GET", "https://other.test/", nil)).err, "remote error")
}

func TestAConnectionServesOnlyTheTenantWhoseCertificateItHas(t *testing.T) {
	t.Parallel()
	g := start(t)
	g.route("acme/web", secureRoute)
	g.route("acme/more", "{hosts: [more.test], backends: [{app: web}]}")
	g.route("rival/web", "{hosts: [rival.test], backends: [{app: web}]}")
	g.tasks("web", newTask(t, "home/a", nil))
	g.certify("acme/web", true, "web.test")
	for host, want := range map[string]int{"more.test": 200, "rival.test": 421, "nobody.test": 404} {
		r := request("GET", "https://web.test/", nil)
		r.Host = host
		require.Equal(t, want, g.send(r).status, host)
	}
}

func TestPlainRequestsAreRedirectedOnceThereIsACertificate(t *testing.T) {
	t.Parallel()
	g := start(t)
	g.route("acme/web", secureRoute)
	g.tasks("web", newTask(t, "home/a", nil))
	require.Equal(t, "a", g.get("/").body)

	g.certify("acme/web", false, "web.test")
	a := g.get("//x?y=1")
	require.Equal(t, 308, a.status)
	require.Equal(t, "https://web.test:8443/x?y=1", a.header.Get("Location"))
	require.Equal(t, "a", g.get(routing.ChallengePath+"the-apps-own").body)
}

func TestChallengesAreAnsweredForTheirHostAlone(t *testing.T) {
	t.Parallel()
	g := start(t)
	g.route("acme/web", secureRoute)
	g.certify("acme/web", false, "web.test")
	next := routingtest.Next(g.config)
	next.Routes["acme/web"] = new(*next.Routes["acme/web"])
	next.Routes["acme/web"].Challenges = []routing.Challenge{{Host: "web.test", Token: "token", Value: "proof"}, {Host: "web.test", Value: "for DNS"}}
	g.update(next)
	require.Equal(t, "proof", g.get(routing.ChallengePath+"token").body)
	require.Equal(t, 503, g.get(routing.ChallengePath).status)
	require.Equal(t, 503, g.send(request("GET", "http://a.web.test"+routing.ChallengePath+"token", nil)).status)
}
