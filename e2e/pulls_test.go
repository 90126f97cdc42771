package e2e

import (
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// frontOf serves a registry at another address, to the hosts alone, so that the centre can look nothing up. admit may answer in its place.
func frontOf(t *testing.T, registry string, admit func(http.ResponseWriter, *http.Request) bool) string {
	t.Helper()
	listener, err := net.Listen("tcp", testhost.Switch+":0")
	if err != nil {
		t.Fatal(err)
	}
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry})
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.RemoteAddr, testhost.Switch) {
			w.WriteHeader(http.StatusForbidden)
		} else if admit(w, r) {
			proxy.ServeHTTP(w, r)
		}
	})}}
	server.Start()
	t.Cleanup(server.Close)
	return listener.Addr().String()
}

func TestANodePinsTagsAndPullsWithCredentialsAndThroughAMirror(t *testing.T) {
	t.Parallel()
	f, host, store := startCentre(t, "--postgres", "off"), testhost.NewHost(t), testhost.NewRegistry(t)
	publish := func(name, version string) {
		host.Publish(store+"/"+name, map[string][]byte{"version": []byte(version)})
	}
	publish("web:1", "one")
	private := frontOf(t, store, func(w http.ResponseWriter, r *http.Request) bool {
		if user, password, _ := r.BasicAuth(); user == "me" && password == "sesame" {
			return true
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return false
	})
	f.join(host, "a", host.Socket)
	login := fmt.Sprintf(`{"auths": {%q: {"username": "me", "password": "sesame"}}}`, private)
	f.applyText(fmt.Sprintf("{apiVersion: skerry/v1, kind: Secret, metadata: {name: login}, spec: {type: %s, data: {%s: %s}}}",
		schemas.SecretRegistry, schemas.KeyRegistry, base64.StdEncoding.EncodeToString([]byte(login))))
	from := func(image string) string { return strings.Replace(idle, testhost.Busybox, private+"/"+image, 1) }
	runs := func(tasks []schemas.Task, want string) {
		t.Helper()
		for _, task := range tasks {
			if got := host.Docker("exec", task.RuntimeID, "cat", "/version"); got != want {
				t.Errorf("%s runs the version %q, not %q", task.ID, got, want)
			}
		}
	}
	const credentials = ", imagePullSecrets: [{name: login}]"
	runs(f.deploy("web", from("web:1")+credentials), "one")

	// The tag moves, and the revision stays with what it stood for.
	publish("web:1", "two")
	runs(f.deploy("web", from("web:1")+credentials+", replicas: 2"), "one")
	f.skerry("rollout", "restart", "web")
	runs(f.awaitTasks("web", 2, func(t schemas.Task) bool { return t.Revision > 1 }), "two")
	f.awaitEvent(schemas.EventTaskPulledAhead, func(e schemas.EventData) bool { return e.App == "web" })
	await.True(t, "the image is listed by its tag", func() (bool, []schemas.NodeImage) {
		images, _ := f.api.Images(t.Context(), "")
		return slices.ContainsFunc(images, func(i schemas.NodeImage) bool { return i.Image == private+"/web:1" && i.SizeBytes > 0 }), images
	})

	// Another tenant cannot run it for being on the node.
	for name, spec := range map[string]string{"pulls": from("web:1"), "never": from("web:1") + ", imagePullPolicy: Never"} {
		f.applyText(strings.Replace(manifest(name, spec), "{name:", "{namespace: other, name:", 1))
	}
	for name, want := range map[string]string{"pulls": "no basic auth credentials", "never": "with imagePullPolicy Never it pulls none"} {
		f.awaitTask(name, "is blocked", func(t schemas.Task) bool {
			return t.Reason == schemas.ReasonPullFailed && strings.Contains(t.Message, want)
		})
	}

	var sawLogin atomic.Bool
	mirror := frontOf(t, store, func(_ http.ResponseWriter, r *http.Request) bool {
		sawLogin.CompareAndSwap(false, r.Header.Get("Authorization") != "")
		return true
	})
	if _, err := f.api.SetMirror(t.Context(), "a", schemas.Mirror{Registry: private, Mirror: mirror + "/cache"}); err != nil {
		t.Fatal(err)
	}
	publish("cache/near:1", "mirrored")
	publish("far:1", "direct")
	f.apply("far", from("far:1")+credentials)
	runs(f.deploy("near", from("near:1")+credentials), "mirrored")
	if runs(f.awaitTasks("far", 1, nil), "direct"); sawLogin.Load() {
		t.Error("the mirror was sent the registry's login")
	}
}
