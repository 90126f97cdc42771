package gitfetch

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost/gittest"
)

// proxied is in the certificate of a test's server, and only the proxy knows where it is.
const proxied = "example.com"

// TestMain sets the proxy, as the environment is read only once. Nothing on loopback goes by way of it.
func TestMain(m *testing.M) {
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no DNS") }}
	proxy := httptest.NewServer(http.HandlerFunc(connect))
	defer proxy.Close()
	for name, value := range map[string]string{"HTTPS_PROXY": proxy.URL, "NO_PROXY": "", "no_proxy": ""} {
		_ = os.Setenv(name, value)
	}
	m.Run()
}

func connect(w http.ResponseWriter, r *http.Request) {
	if r.URL.Hostname() != proxied {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	server, err := new(net.Dialer).DialContext(r.Context(), "tcp", "127.0.0.1:"+r.URL.Port())
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer func() { _ = server.Close() }()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = client.Close() }()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(client, server) }()
	_, _ = io.Copy(server, client)
}

func TestASourceThatIsNotInsideFetchesThroughAProxy(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t)
	id, web := repo.Commit(gittest.Files{"a.yaml": "a"}), repo.ServeTLS(gittest.Login("hunter2"))
	at := func(host string) *Remote {
		r := remote(t, strings.Replace(web.URL, "127.0.0.1", host, 1), "ca.crt", web.CA, "password", "hunter2")
		r.Inside = false
		return r
	}
	if commit, files, err := read(t, at(proxied), ""); commit.ID != id || files["a.yaml"] != "a" {
		t.Errorf("it gives %v, %v and %v", commit, files, err)
	}
	fails(t, at("other.invalid"), "", "the centre's proxy answers 403 Forbidden for other.invalid:")

	// It is the proxy's name that cannot be found, and not the repository's.
	unresolved := &url.Error{Err: &net.OpError{Op: "proxyconnect", Err: &net.OpError{Op: "dial", Err: &net.DNSError{IsNotFound: true}}}}
	if err := at(proxied).plainly(unresolved); !strings.Contains(err.Error(), "cannot reach its proxy") {
		t.Errorf("a proxy that is not there gives %v", err)
	}
}
