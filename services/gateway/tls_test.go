package gateway_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
)

// selfSigned has been valid for an hour.
func selfSigned(t *testing.T, left time.Duration, hosts ...string) (chain, key string) {
	t.Helper()
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{DNSNames: hosts, IPAddresses: []net.IP{{127, 0, 0, 1}}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(left)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	require.NoError(t, err)
	plain, _ := x509.MarshalPKCS8PrivateKey(private)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})), string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: plain}))
}

func trusting(chain string) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM([]byte(chain))
	return config
}

func secret(name, chain, key string) string {
	return fmt.Sprintf("{apiVersion: skerry/v1, kind: Secret, metadata: {name: %s}, spec: {stringData: {tls.crt: %q, tls.key: %q}}}", name, chain, key)
}

func TestACertificateFromASecretIsServedReplacedAndKeptFromBeingBroken(t *testing.T) {
	f := newFleet(t)
	f.run("web", saying(t, "hello"))
	first, firstKey := selfSigned(t, time.Hour, "web.test")
	f.Put(secret("cert", first, "not a key"))
	f.Put(route("web", "hosts: [web.test, other.test], backends: [{app: web}], tls: [{secretName: cert}], httpsRedirect: true"))
	f.awaitTrouble("web", "certificate cert: failed to find any PEM data in key input")
	awaitPage(t, f.own(), "http://web.test/", "200 hello")

	f.Put(secret("cert", first, firstKey))
	awaitPage(t, f.own(), "https://web.test/", "200 hello", trusting(first))
	awaitPage(t, f.own(), "http://web.test/", "308")
	f.awaitTrouble("web", "it is not for other.test")

	second, secondKey := selfSigned(t, time.Hour, "web.test", "other.test")
	f.refuses(secret("cert", second, firstKey), "is the certificate of a Route, and this would not do for one: private key does not match public key")
	_, err := f.Delete(t.Context(), "secrets", "default", "cert")
	servertest.Refused(t, err, "is in use by the route web")
	f.Put(secret("cert", second, secondKey))
	awaitPage(t, f.own(), "https://other.test/", "200 hello", trusting(second))
}

// startPebble runs an ACME server that looks names up at the fleet's gateway, and makes it the issuer pebble. It returns what trusts its certificates.
func (f *fleet) startPebble(httpPort int) *tls.Config {
	t := f.t
	need.Programs(t, "pebble")
	dir, listen, manage := t.TempDir(), fmt.Sprint("127.0.0.1:", freePort(t)), fmt.Sprint("127.0.0.1:", freePort(t))
	chain, key := selfSigned(t, time.Hour)
	config, _ := json.Marshal(map[string]map[string]any{"pebble": {
		"listenAddress": listen, "managementListenAddress": manage, "certificate": "chain", "privateKey": "key", "httpPort": httpPort, "tlsPort": httpPort,
	}})
	for name, text := range map[string]string{"chain": chain, "key": key, "config": string(config)} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	pebble := exec.Command("pebble", "-config", "config", "-dnsserver", fmt.Sprint("127.0.0.1:", f.own().DNSPort))
	pebble.Dir, pebble.Env = dir, []string{"PEBBLE_VA_NOSLEEP=1", "PEBBLE_WFE_NONCEREJECT=0"}
	testhost.Start(t, pebble)
	web := http.Client{Transport: &http.Transport{TLSClientConfig: trusting(chain), DisableKeepAlives: true}}
	var root []byte
	await.NoError(t, "Pebble answers", func() error {
		for _, url := range []string{listen + "/dir", manage + "/roots/0"} {
			response, err := web.Get("https://" + url)
			if err != nil {
				return err
			}
			root, _ = io.ReadAll(response.Body)
			_ = response.Body.Close()
		}
		return nil
	})
	f.Put(fmt.Sprintf("{apiVersion: skerry/v1, kind: CertificateIssuer, metadata: {name: pebble}, spec: {directory: %q, email: ops@example.com, caBundle: %q}}", "https://"+listen+"/dir", chain))
	return trusting(string(root))
}

func TestCertificatesComeByACMEForHostsAndWildcardsAndAreRenewed(t *testing.T) {
	f := newFleet(t)
	trust := f.startPebble(f.own().HTTPPort)
	f.run("web", saying(t, "hello"))
	f.Put(route("web", `hosts: [web.example.com, "*.shop.example.com"], backends: [{app: web}], tls: [{issuer: pebble}], httpsRedirect: true`))
	awaitPage(t, f.own(), "https://web.example.com/", "200 hello", trust)
	awaitPage(t, f.own(), "https://any.shop.example.com/", "200 hello", trust)

	f.Put(route("web", `hosts: [web.example.com, new.example.com], backends: [{app: web}], tls: [{issuer: pebble}], httpsRedirect: true`))
	awaitPage(t, f.own(), "https://new.example.com/", "200 hello", trust)

	// This one is in the last third of its life.
	chain, key := selfSigned(t, 20*time.Minute, "web.example.com", "new.example.com")
	f.Put(secret("web-tls", chain, key))
	await.True(t, "it is renewed", func() (bool, int) {
		issued := len(f.History(client.EventFilter{Type: string(schemas.EventCertificateIssued)}))
		return issued == 3, issued
	})
	awaitPage(t, f.own(), "https://new.example.com/", "200 hello", trust)
	r, err := f.Route(t.Context(), "default", "web")
	require.NoError(t, err)
	require.Empty(t, r.Troubles)
	require.Len(t, f.History(client.EventFilter{Type: string(schemas.EventCertificateOrdered)}), 3)
}

func TestAnOrderThatFailsSaysWhyAndWaits(t *testing.T) {
	f := newFleet(t)
	_, port, _ := net.SplitHostPort(saying(t, "some other server"))
	number, _ := net.LookupPort("tcp", port)
	f.startPebble(number)
	f.Put("{apiVersion: skerry/v1, kind: Secret, metadata: {name: db}, spec: {stringData: {password: x}}}")
	f.Put(route("db", `hosts: [db.example.com], backends: [{app: web}], tls: [{issuer: pebble, secretName: db}]`))
	f.awaitTrouble("db", "holds something other than a certificate")
	f.Put(route("web", `hosts: [web.example.com], backends: [{app: web}], tls: [{issuer: pebble}]`))
	f.awaitTrouble("web", "must lead to a gateway's port 80")
	f.awaitTrouble("web", "it is tried again at")
	require.Len(t, f.History(client.EventFilter{Type: string(schemas.EventCertificateFailed)}), 2)
}
