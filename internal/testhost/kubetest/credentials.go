package kubetest

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
)

const validity = 24 * time.Hour

// keys are a cluster's authority, and the one certificate that its API server and kubelet show.
type keys struct {
	authority []byte
	roots     *x509.CertPool
	leaf      tls.Certificate
}

func (c *Cluster) writeCredentials(t testing.TB) {
	t.Helper()
	authorityKey, leafKey := c.newKey(t, "ca.key"), c.newKey(t, "tls.key")
	c.newKey(t, "accounts.key")
	from, until := time.Now().Add(-time.Hour), time.Now().Add(validity)
	authority := &x509.Certificate{
		Subject: pkix.Name{CommonName: "kubetest"}, NotBefore: from, NotAfter: until, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: "kube-apiserver"}, NotBefore: from, NotAfter: until, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	sign := func(name string, template *x509.Certificate, key *ecdsa.PrivateKey) []byte {
		signed, err := x509.CreateCertificate(rand.Reader, template, authority, key.Public(), authorityKey)
		must(t, err)
		text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
		must(t, os.WriteFile(c.path(name), text, 0o600))
		return text
	}
	c.keys = keys{authority: sign("ca.crt", authority, authorityKey), roots: x509.NewCertPool()}
	c.keys.roots.AppendCertsFromPEM(c.keys.authority)
	sign("tls.crt", leaf, leafKey)
	var err error
	c.keys.leaf, err = tls.LoadX509KeyPair(c.path("tls.crt"), c.path("tls.key"))
	must(t, err)

	token := rand.Text()
	c.remember(token)
	must(t, os.WriteFile(c.path("tokens.csv"), []byte(token+",admin,1,system:masters\n"), 0o600))
	c.Kubeconfig = c.writeKubeconfig(t, token)
	c.HTTP = &http.Client{Transport: bearer{token, &http.Transport{
		DialContext: c.Dial, TLSClientConfig: &tls.Config{RootCAs: c.keys.roots}, ForceAttemptHTTP2: true,
	}}}
}

func (c *Cluster) newKey(t testing.TB, name string) *ecdsa.PrivateKey {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	encoded, err := x509.MarshalECPrivateKey(key)
	must(t, err)
	text := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded})
	must(t, os.WriteFile(c.path(name), text, 0o600))
	c.remember(strings.Split(string(text), "\n")[1])
	return key
}

func (c *Cluster) writeKubeconfig(t testing.TB, token string) string {
	t.Helper()
	path := c.path("kubeconfig-" + rand.Text())
	must(t, os.WriteFile(path, fmt.Appendf(nil, `apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority-data: %q}}]
users: [{name: test, user: {token: %q}}]
`, c.URL, base64.StdEncoding.EncodeToString(c.keys.authority), token), 0o600))
	return path
}

// AccountKubeconfig returns the path of a kubeconfig with a new token of a ServiceAccount, which must exist.
func (c *Cluster) AccountKubeconfig(t testing.TB, namespace, name string) string {
	t.Helper()
	return c.writeKubeconfig(t, c.accountToken(t, namespace, name))
}

// AccountVolume returns a folder with what a Pod of that ServiceAccount has mounted.
func (c *Cluster) AccountVolume(t testing.TB, namespace, name string) string {
	t.Helper()
	dir, err := os.MkdirTemp(c.dir, "account")
	must(t, err)
	for file, text := range map[string]string{"token": c.accountToken(t, namespace, name), "ca.crt": string(c.keys.authority), "namespace": namespace} {
		must(t, os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600))
	}
	return dir
}

func (c *Cluster) accountToken(t testing.TB, namespace, name string) string {
	t.Helper()
	request := authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(validity.Seconds()))}}
	must(t, c.call(context.Background(), http.MethodPost, "/api/v1/namespaces/"+namespace+"/serviceaccounts/"+name+"/token", request, &request))
	c.remember(request.Status.Token)
	return request.Status.Token
}

// Secrets lists what must not leave the cluster: every token handed out so far, and the first line of each private key.
func (c *Cluster) Secrets() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.secrets)
}

func (c *Cluster) remember(secret string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.secrets = append(c.secrets, secret)
}

type bearer struct {
	token string
	next  http.RoundTripper
}

func (b bearer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+b.token)
	return b.next.RoundTrip(request)
}
