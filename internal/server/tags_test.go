package server_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/logins"
	"github.com/skerry-edge/skerry/internal/registry"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
)

// pinning is a machine that has a use for digests.
type pinning struct{ *sim.Runtime }

func (pinning) Resolve(context.Context, string, *runtimes.Login) (string, error) {
	return "", errors.New("this machine reaches no registry")
}

func (pinning) Tag(context.Context, string, string) error { return nil }

func TestTheCentreLooksUpTheTagsOfAppsThatChange(t *testing.T) {
	t.Parallel()
	digestOf := func(repository string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(repository))) }
	var mu sync.Mutex
	asked := map[string]int{}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, given, _ := r.BasicAuth(); given != password {
			w.Header().Set("Www-Authenticate", `Basic realm="private"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		repository := strings.Split(r.URL.Path, "/")[2]
		mu.Lock()
		defer mu.Unlock()
		asked[repository]++
		w.Header().Set("Content-Type", "application/vnd.oci.image.index.v1+json")
		w.Header().Set("Content-Length", "2")
		w.Header().Set("Docker-Content-Digest", digestOf(repository))
	}))
	defer web.Close()
	host := web.Listener.Addr().String()
	config := servertest.Defaults(t)
	config.Registries = registry.Anywhere
	c := servertest.Start(t, config)

	pull := secret("pull", schemas.KeyRegistry, string(logins.Encode(host, "me", password))) + "\n---\n"
	app := func(name, spec string) string {
		return "{apiVersion: skerry/v1, kind: App, metadata: {name: " + name + "}, spec: {replicas: 0, " + strings.ReplaceAll(spec, "HOST", host) + "}}"
	}
	pull = strings.Replace(pull, "spec: {", "spec: {type: "+schemas.SecretRegistry+", ", 1)
	apply := func(query, text string, want map[string]int) {
		t.Helper()
		status, body := c.Plain(http.MethodPost, "/api/v1/apply"+query, c.Server.Admin.Token, text)
		mu.Lock()
		defer mu.Unlock()
		if status != http.StatusOK || !maps.Equal(asked, want) {
			t.Errorf("%s gave %d %s, after asking for %v in place of %v", text, status, body, asked, want)
		}
		clear(asked)
	}
	pinned := func(name string, repositories ...string) {
		t.Helper()
		want := map[string]string{}
		for _, repository := range repositories {
			want[host+"/"+repository] = digestOf(repository)
		}
		revisions, err := c.Revisions(t.Context(), "default", name)
		if must(t, err); !maps.Equal(revisions[0].Digests, want) {
			t.Errorf("%s has %v, want %v", name, revisions[0].Digests, want)
		}
	}
	const private = `image: "HOST/main", imagePullSecrets: [{name: pull}]`
	c.Join("a/1")
	apply("", strings.ReplaceAll(pull+app("unpinned", private), "name: pull", "name: early"), nil)

	n := c.NewNode("a/2")
	n.Config.OpenRuntime = func(runtimes.Owner) (runtimes.Runtime, error) { return pinning{n.Machine}, nil }
	n.Start(t)
	c.AwaitNode("a/2", schemas.NodeReady)
	whole := pull + app("twin", private) + "\n---\n" + app("web", private+`, overrides: [{sites: [b], image: "HOST/other"}], initContainers: [{name: i, image: "HOST/init"}],
		sidecars: [{name: a, image: "HOST/side"}, {name: b, image: "HOST/local", imagePullPolicy: Never}, {name: c, image: "HOST/fixed@`+digestOf("")+`"}]`)
	apply("?dryRun=true", whole, nil)
	apply("", whole, map[string]int{"main": 1, "other": 1, "init": 1, "side": 1})
	pinned("web", "main", "other", "init", "side")
	pinned("twin", "main")
	apply("", whole, nil)
	apply("", app("later", private), map[string]int{"main": 1})
	pinned("later", "main")
	apply("", app("stranger", `image: "HOST/main"`), nil)
	pinned("stranger")
}
