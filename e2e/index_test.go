package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/schemas"
)

// selfSigned is what a server at an address needs, and its certificate in PEM.
func selfSigned(t *testing.T, address string) (*tls.Config, []byte) {
	t.Helper()
	public, private, _ := ed25519.GenerateKey(nil) // it cannot fail
	subject := &x509.Certificate{IPAddresses: []net.IP{net.ParseIP(address)}, NotAfter: time.Now().Add(time.Hour)}
	certificate, err := x509.CreateCertificate(rand.Reader, subject, subject, public, private)
	if err != nil {
		t.Fatal(err)
	}
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}},
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
}

// secureFrontOf serves a registry in TLS, and tells only the centre what a tag stands for. It also returns the file of its certificate.
func secureFrontOf(t *testing.T, registry string) (address, certificateFile string) {
	t.Helper()
	secure, certificate := selfSigned(t, testhost.Switch)
	certificateFile = filepath.Join(t.TempDir(), "registry.pem")
	if err := os.WriteFile(certificateFile, certificate, 0o600); err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", testhost.Switch+":0")
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry})
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/manifests/") && !strings.Contains(r.URL.Path, "sha256:") && !strings.HasPrefix(r.RemoteAddr, testhost.Switch) {
			w.WriteHeader(http.StatusForbidden)
		} else {
			proxy.ServeHTTP(w, r)
		}
	})}}
	server.TLS = secure
	server.StartTLS()
	t.Cleanup(server.Close)
	return listener.Addr().String(), certificateFile
}

func TestATagOfSeveralArchitecturesIsPinnedToItsIndex(t *testing.T) {
	t.Parallel()
	host, store := testhost.NewHost(t), testhost.NewRegistry(t)
	forCentre, certificateFile := secureFrontOf(t, store)
	f := &fleet{t: t, dir: t.TempDir(), listen: testhost.FreeAddress(t, testhost.Switch), env: []string{"SSL_CERT_FILE=" + certificateFile}}
	f.args = []string{"server", "--postgres", "off", "--data-dir", f.dir, "--listen", f.listen}
	f.start()
	f.join(host, "a", host.Socket)

	all, own, other := store+"/web:all", store+"/web:own", store+"/web:other"
	host.Publish(own, map[string][]byte{"arch": []byte("own")})
	host.Publish(other, map[string][]byte{"arch": []byte("other")})
	host.Docker("manifest", "create", "--insecure", all, other, own)
	host.Docker("manifest", "annotate", "--arch", "s390x", all, other)
	pushed := strings.Fields(host.Docker("manifest", "push", "--insecure", all))
	index := pushed[len(pushed)-1]

	for app, front := range map[string]string{
		"by-centre": forCentre, "by-node": frontOf(t, store, func(http.ResponseWriter, *http.Request) bool { return true }),
	} {
		id := f.deploy(app, strings.Replace(idle, testhost.Busybox, front+"/web:all", 1))[0].RuntimeID
		if image, arch := host.Docker("inspect", "--format", "{{.Config.Image}}", id), host.Docker("exec", id, "cat", "/arch"); image != front+"/web@"+index || arch != "own" {
			t.Errorf("%s runs %s, for the %s architecture; want the index, %s", app, image, arch, index)
		}
	}
	f.awaitEvent(schemas.EventAppResolved, func(e schemas.EventData) bool { return e.App == "by-node" && e.Digest == index })
}
