package tunnel_test

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// user makes requests as kubectl would.
type user struct {
	t          *testing.T
	url, token string
	web        *http.Client
}

func newUser(t *testing.T, c *servertest.Centre, cluster, token string) *user {
	t.Helper()
	access, err := c.ClusterAccess(t.Context(), cluster)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(access.Authority))
	web := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: access.ServerName}}}
	t.Cleanup(web.CloseIdleConnections)
	return &user{t: t, url: c.Server.URL + schemas.PathClusters + cluster, token: token, web: web}
}

// open takes the names and values of headers in turn.
func (u *user) open(method, path, body string, headers ...string) (int, io.ReadCloser) {
	u.t.Helper()
	request, err := http.NewRequestWithContext(u.t.Context(), method, u.url+path, strings.NewReader(body))
	if err != nil {
		u.t.Fatal(err)
	}
	request.Header = http.Header{"Authorization": {"Bearer " + u.token}, "Content-Type": {"application/json"}}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := u.web.Do(request)
	if err != nil {
		u.t.Fatal(err)
	}
	u.t.Cleanup(func() { _ = response.Body.Close() })
	return response.StatusCode, response.Body
}

func (u *user) ask(method, path, body string, headers ...string) (int, string) {
	u.t.Helper()
	status, answer := u.open(method, path, body, headers...)
	text, _ := io.ReadAll(answer)
	return status, string(text)
}

func (u *user) expect(status int, text, method, path string, headers ...string) {
	u.t.Helper()
	if got, body := u.ask(method, path, "", headers...); got != status || !strings.Contains(body, text) {
		u.t.Errorf("%s %s gives %d %.400s; want %d and %q", method, path, got, body, status, text)
	}
}

func (u *user) await(status int, path string) {
	u.t.Helper()
	await.True(u.t, fmt.Sprint(path, " gives ", status), func() (bool, string) {
		got, body := u.ask(http.MethodGet, path, "")
		return got == status, body
	})
}

// watch returns the lines of a stream that has begun.
func (u *user) watch(path string) *bufio.Scanner {
	u.t.Helper()
	status, body := u.open(http.MethodGet, path, "")
	if status != http.StatusOK {
		u.t.Fatalf("%s gives %d", path, status)
	}
	return bufio.NewScanner(body)
}

// recorder stands where an API server would, for tests of what the tunnel sends there. It answers with the request that it got.
func recorder(t *testing.T, uid string, routes map[string]http.HandlerFunc) (kubeconfig string, upstream *httptest.Server) {
	t.Helper()
	upstream = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if route := routes[r.URL.Path]; route != nil {
			route(w, r)
		} else if r.URL.Path == "/api/v1/namespaces/kube-system" {
			_, _ = fmt.Fprintf(w, `{"metadata": {"uid": %q}}`, uid)
		} else {
			_ = json.NewEncoder(w).Encode(echo{r.RequestURI, r.Header})
		}
	}))
	t.Cleanup(func() { upstream.CloseClientConnections(); upstream.Close() })
	kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	text := fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
		"clusters": [{"name": "c", "cluster": {"server": %q, "insecure-skip-tls-verify": true}}], "users": [{"name": "u", "user": {"token": "its-own"}}]}`, upstream.URL)
	if err := os.WriteFile(kubeconfig, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return kubeconfig, upstream
}

type echo struct {
	URI    string
	Header http.Header
}

// tunnelOnly starts an agent, and waits until the cluster has so many.
func tunnelOnly(c *servertest.Centre, token, kubeconfig string, agents int) *servertest.ClusterAgent {
	a := c.StartClusterAgent(server.ClusterAgent{Token: token, Kubeconfig: kubeconfig, TunnelOnly: true})
	c.AwaitCluster("north", "has its agents", func(cluster schemas.Cluster) bool { return len(cluster.Agents) == agents })
	return a
}

// line is a link that can be cut, so that bytes wait and no connection is closed.
type line struct {
	URL string
	cut sync.RWMutex
}

func newLine(t *testing.T, to string) *line {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	l := &line{URL: "https://" + listener.Addr().String()}
	pass := func(to, from net.Conn) {
		defer func() { _ = to.Close() }()
		for buffer := make([]byte, 32<<10); ; {
			n, err := from.Read(buffer)
			l.cut.RLock()
			_, _ = to.Write(buffer[:n])
			if l.cut.RUnlock(); err != nil {
				return
			}
		}
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", strings.TrimPrefix(to, "https://")); err == nil {
				go pass(near, far)
				go pass(far, near)
			}
		}
	}()
	return l
}

// by has a token name only one address.
func by(url, token string) string {
	whole, _ := identity.ParseToken(token)
	whole.URLs = []string{url}
	return whole.String()
}

func awaitRows(t *testing.T, c *servertest.Centre, sql, want string) {
	t.Helper()
	await.True(t, sql+" gives "+want, func() (bool, string) {
		result, err := c.Query(t.Context(), sql)
		rows, _ := json.Marshal(result.Rows)
		return err == nil && string(rows) == want, fmt.Sprint(string(rows), err)
	})
}
