package registry

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/core/logins"
)

var digest = "sha256:" + strings.Repeat("ab", 32)

// serve returns a registry's HOST:PORT, and its count of requests.
func serve(t *testing.T, handle http.HandlerFunc) (string, *atomic.Int32) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		w.Header().Set("Content-Type", "application/vnd.oci.image.index.v1+json")
		w.Header().Set("Content-Length", "2")
		handle(w, r)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), &requests
}

func TestOnlyAValidDigestIsTaken(t *testing.T) {
	host, requests := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		switch path := strings.TrimPrefix(r.URL.Path, "/v2/"); {
		case r.URL.Path == "/token" && password == "right":
			w.Header().Del("Content-Length")
			_, _ = fmt.Fprint(w, `{"token": "granted"}`)
		case path == "private/manifests/1" && r.Header.Get("Authorization") != "Bearer granted":
			w.Header().Set("Www-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		case path == "odd/manifests/1":
			w.Header().Set("Docker-Content-Digest", "sha256:<an internal page>")
		case (path == "team/open/manifests/latest" || path == "private/manifests/1") && strings.Contains(r.Header.Get("Accept"), "image.index"):
			w.Header().Set("Docker-Content-Digest", digest)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	})
	open, private := Query{Image: host + "/team/open"}, Query{Image: host + "/private:1", Login: logins.Login{Username: "u", Password: "right"}}
	queries := map[Query]bool{
		open: true, private: true, {Image: private.Image}: true, {Image: private.Image, Login: logins.Login{Username: "u", Password: "wrong"}}: true,
		{Image: host + "/odd:1"}: true, {Image: host + "/absent:1"}: true, {Image: host + "/team/open@" + digest}: true,
	}
	for _, reach := range []Reach{Remote, Nowhere} {
		if got := New(reach).Digests(t.Context(), queries); len(got) > 0 || requests.Load() > 0 {
			t.Errorf("with reach %d, a registry on the loopback address was asked", reach)
		}
	}
	client := New(Anywhere)
	for range 2 {
		if got, want := client.Digests(t.Context(), queries), (map[Query]string{open: digest, private: digest}); !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestARegistryThatHangsCostsTwoSecondsOnce(t *testing.T) {
	hung, requests := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	sound, _ := serve(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Docker-Content-Digest", digest) })
	client, queries := New(Anywhere), map[Query]bool{{Image: sound + "/a"}: true}
	for i := range 10 {
		queries[Query{Image: fmt.Sprint(hung, "/a:", i)}] = true
	}
	began := time.Now()
	for range 2 {
		// The caller's deadline comes first, as an apply's does.
		ctx, cancel := context.WithTimeout(t.Context(), Timeout)
		got := client.Digests(ctx, queries)
		if cancel(); len(got) != 1 || requests.Load() != 10 {
			t.Errorf("got %v, after %d requests to the one that hangs", got, requests.Load())
		}
	}
	if took := time.Since(began); took > 2*Timeout {
		t.Errorf("it took %s", took)
	}
	if !client.asks(asking{"another", hung}) {
		t.Error("one tenant's failure keeps another from asking")
	}
	client.failed[asking{host: hung}] = time.Now().Add(-restFor)
	if !client.asks(asking{host: hung}) {
		t.Error("it is not asked again after its rest")
	}
}

// Nothing here is dialled.
func TestWhereALookupMayGo(t *testing.T) {
	for address, want := range map[string][2]bool{
		"203.0.113.7": {true, false}, "10.0.0.7": {true, false}, "2001:db8::1": {true, false},
		"127.0.0.1": {false, true}, "::1": {false, true}, "::ffff:127.0.0.1": {false, true},
		"169.254.169.254": {}, "::ffff:169.254.169.254": {}, "64:ff9b::169.254.169.254": {}, "fe80::1%eth0": {}, "fd00:ec2::254": {}, "0.0.0.0": {}, "::": {}, "224.0.0.1": {},
	} {
		if to := netip.MustParseAddr(address); [2]bool{mayDial(to, false), mayDial(to, true)} != want {
			t.Errorf("%s: want %v for a remote and a local registry", address, want)
		}
	}
	for address, want := range map[string][2]bool{
		"https://registry.example": {true, false}, "http://localhost:5000": {false, true}, "https://[::1]:5000": {false, true},
		"http://registry.example": {}, "https://169.254.169.254": {},
	} {
		if to, _ := url.Parse(address); [2]bool{guarded{}.allows(to), guarded{local: true}.allows(to)} != want {
			t.Errorf("%s: want %v for a remote and a local registry", address, want)
		}
	}
}
