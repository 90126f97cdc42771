package gitops_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/gittest"
	"github.com/skerry-edge/skerry/schemas"
)

const kubernetes = `apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec: {containers: [{name: api, image: k, envFrom: [{secretRef: {name: db}}, {configMapRef: {name: settings}}]}]}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {A: b}}
---
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {PASSWORD: hunter2}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {}}}
`

func oneRecord(t *testing.T, centre *servertest.Centre) {
	s := newSource(t, centre, "record/main")
	web := s.Serve(nil)
	id := s.Commit(files{
		"deploy/web.yaml": app("web:a", "ports: [{name: http, containerPort: 80}]"), "deploy/more/api.yml": kubernetes, "elsewhere.yaml": "{",
		"deploy/route.yaml": object("Route", "web", "hosts: [record.example.com], backends: [{app: web, port: http}]"),
	})
	s.url = web.URL
	s.apply("prune: true")
	if status := s.awaitCommit(id); status.Author != gittest.Author || status.Subject != "Change it" || status.Objects != 6 || status.Applied.IsZero() {
		t.Errorf("the status is %+v", status)
	}
	s.hasApps("api:k", "web:a")
	events := s.events()
	record, _, _ := strings.Cut(events[0].ID, "-")
	for _, e := range events {
		if c := e.Data.Commit; c == nil || *c != (schemas.Commit{ID: id, Author: gittest.Author}) || !strings.HasPrefix(e.ID, record+"-") ||
			!strings.HasSuffix(e.Data.Message, "(commit "+id[:12]+" by "+gittest.Author+")") {
			t.Errorf("an event is %+v", e)
		}
	}
	if len(events) != 7 {
		t.Errorf("the events are %+v", events)
	}
	s.sync()
	if s.staysQuiet(web); len(s.events()) != 7 || web.Fetches.Load() != 1 {
		t.Errorf("an unchanged commit was stored again, or fetched %d times", web.Fetches.Load())
	}
	s.push(files{"README.md": "words"})
	if events := s.events()[7:]; len(events) != 1 || !strings.Contains(events[0].Data.Message, "nothing changed") {
		t.Errorf("a commit that changes no manifest gives %+v", events)
	}
}

func wholeOrNothing(t *testing.T, centre *servertest.Centre) {
	s := newSource(t, centre, "whole/main")
	centre.Put(object("Tenant", "whole", "quota: {apps: 2}") + "---\n" + object("Route", "r, namespace: whole-rival", "hosts: [taken.example.com], backends: [{app: a, port: http}]"))
	web := s.Serve(nil)
	s.url = web.URL
	s.apply("prune: true")
	good := s.push(files{"deploy/web.yaml": app("web:a")})
	for want, text := range map[string]string{
		"deploy/z.yaml:4: spec.replicsa: ":                        app("z:a", "replicsa: 1"),
		"deploy/z.yaml:3: metadata.namespace: is whole-rival":     object("App", "z, namespace: whole-rival", "image: a"),
		"deploy/z.yaml:3: kind: tenants belong to the whole":      object("Tenant", "whole", ""),
		"deploy/z.yaml:3: app whole/z: spec.hostNetwork":          app("z:a", "hostNetwork: true"),
		"deploy/z.yaml:3: app whole/z: spec.priority":             app("z:a", "priority: 5"),
		"taken.example.com, or a name that it shares by a wildca": object("Route", "r", "hosts: [taken.example.com], backends: [{app: web, port: http}]"),
		"and its quota is 2":                                      app("y:a") + "---\n" + app("z:a"),
	} {
		bad := s.Commit(files{"deploy/web.yaml": app("web:b"), "deploy/z.yaml": text})
		if status := s.awaitError(want); status.Commit != good || status.Refused.ID != bad || strings.Contains(status.Error, "whole-rival/r") {
			t.Errorf("the status is %+v", status)
		}
		s.hasApps("web:a")
	}
	// What was refused for the fleet's sake is tried again, with no new commit.
	last := s.Commit(files{"deploy/z.yaml": app("x:a") + "---\n" + app("y:a") + "---\n" + app("z:a")})
	s.awaitError("to 4 of apps")
	s.staysQuiet(web)
	centre.Put(object("Tenant", "whole", "quota: {apps: 4}"))
	s.awaitCommit(last)
	s.hasApps("web:b", "x:a", "y:a", "z:a")
}

func guardedPruning(t *testing.T, centre *servertest.Centre) {
	s := newSource(t, centre, "guarded/main")
	var down atomic.Bool
	s.url = s.Serve(func(w http.ResponseWriter, _ *http.Request) bool {
		if down.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return false
		}
		return true
	}).URL
	s.apply("prune: true")
	good := s.push(files{"deploy/a.yaml": app("a:x"), "deploy/b.yaml": app("b:x")})
	down.Store(true)
	s.awaitError("502 Bad Gateway")
	down.Store(false)
	s.awaitCommit(good)

	s.Commit(files{"deploy/a.yaml": "", "deploy/b.yaml": "kind: [App"})
	s.awaitError("deploy/b.yaml:1")
	s.Commit(files{"deploy/b.yaml": "# nothing\n"})
	s.awaitError("deploy has no manifests, so nothing is deleted; if it is empty on purpose, set allowEmpty: true")
	s.Commit(files{"deploy": "", "README.md": "x"})
	s.awaitError("spec.path: deploy is not in the commit")
	s.apply("prune: true, allowEmpty: true, pruneLimit: 1")
	s.awaitError("spec.path: deploy is not in the commit")
	empty := s.Commit(files{"deploy/.gitkeep": "\n"})
	s.awaitError("would delete 2 objects")
	s.hasApps("a:x", "b:x")

	s.apply("prune: true, allowEmpty: true")
	s.awaitCommit(empty)
	s.hasApps()
}

func leftOut(t *testing.T, centre *servertest.Centre) {
	s := newSource(t, centre, "left/main")
	const closed = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {}}}"
	s.apply("prune: true")
	good := s.push(files{
		"deploy/a.yaml": app("a:x"), "deploy/b.yaml": app("b:x"), "deploy/closed.yaml": closed, "deploy/rules.rego": denying("x"),
		"deploy/x.yaml": "{apiVersion: example.com/v1, kind: Monitor, metadata: {name: a}}\n---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: b}}",
	})
	if warnings := s.awaitCommit(good).Warnings; len(warnings) != 3 || !strings.HasPrefix(warnings[0], "deploy/rules.rego: is left out, as Rego is read only from spec.policyPath") {
		t.Errorf("the warnings are %q", warnings)
	}
	s.Commit(files{"deploy/closed.yaml": strings.Replace(closed, "NetworkPolicy", "NetworkPolcy", 1)})
	if status := s.awaitError("deploy/closed.yaml:1: kind: is unknown to Skerry, so networkpolicy left/closed would be deleted"); status.Commit != good {
		t.Errorf("the status is %+v", status)
	}
	s.push(files{"deploy/closed.yaml": "", "deploy/b.yaml": ""})
	s.hasApps("a:x")
}

func ownPruning(t *testing.T, centre *servertest.Centre) {
	s := newSource(t, centre, "own/main")
	centre.Put(object("App", `hand, namespace: own, annotations: {skerry/source: "git:own/main"}`, "image: x"))
	s.apply("")
	s.push(files{"deploy/a.yaml": app("a:x"), "deploy/b.yaml": app("b:x"), "deploy/c.yaml": app("c:x"), "deploy/d.yaml": app("d:x")})
	id := s.push(files{"deploy/a.yaml": "", "deploy/b.yaml": ""})
	s.hasApps("a:x", "b:x", "c:x", "d:x", "hand:x")
	centre.Put(object("App", "b, namespace: own, annotations: {skerry/source: laptop}", "image: mine"))
	if left := s.awaitCommit(id).Unpruned; len(left) != 1 || left[0].Name != "a" {
		t.Errorf("what is not pruned is %v", left)
	}
	s.apply("prune: true")
	s.push(files{"deploy/c.yaml": ""})
	s.hasApps("b:mine", "d:x", "hand:x")

	// One that is made again under the name has applied nothing yet.
	must(centre.Delete(t.Context(), "gitsources", "own", "main"))(t)
	id = s.Commit(files{"deploy/d.yaml": "", "deploy/e.yaml": app("e:x")})
	s.apply("prune: true")
	s.awaitCommit(id)
	s.hasApps("b:mine", "d:x", "e:x", "hand:x")
}

func rewrites(t *testing.T, centre *servertest.Centre) {
	s := newSource(t, centre, "rewrites/main")
	server := s.ServeSSH()
	s.url = server.URL
	centre.Put(secret("rewrites", "git", "ssh-privatekey", server.PrivateKey, "known_hosts", server.KnownHosts))
	s.apply("secretRef: {name: git}")
	first := s.push(files{"deploy/a.yaml": app("a:one")})
	s.push(files{"deploy/a.yaml": app("a:two")})
	s.Git("reset", "--hard", first)
	s.awaitCommit(first)
	s.hasApps("a:one")

	s.Git("tag", "--annotate", "--message", "m", "live")
	centre.Put(strings.Replace(s.manifest("secretRef: {name: git}"), "ref: main", "ref: live", 1))
	third := s.Commit(files{"deploy/a.yaml": app("a:three")})
	if status := s.sync(); status.Commit != first {
		t.Errorf("the tag gives %+v", status)
	}
	s.Git("tag", "--force", "--annotate", "--message", "m", "live")
	s.awaitCommit(third)
	s.hasApps("a:three")
}

func credentials(t *testing.T, centre *servertest.Centre) {
	s := newSource(t, centre, "login/main")
	web, id := s.ServeTLS(gittest.Login("hunter2")), s.Commit(files{"deploy/a.yaml": app("a:x")})
	s.url = web.URL
	s.apply("interval: 24h, secretRef: {name: git}")
	s.awaitError("the tenant has no Secret git")
	centre.Put(secret("login", "git", "ca.crt", web.CA, "password", "swordfish"))
	s.awaitError("401 Unauthorized")
	centre.Put(secret("login", "git", "ca.crt", web.CA, "password", "hunter2"))
	s.awaitCommit(id)
	if said := fmt.Sprint(s.events()); strings.Contains(said, "swordfish") || strings.Contains(said, "hunter2") {
		t.Errorf("a password is in %s", said)
	}
}

// held is a server whose fetches wait until release is closed. It counts them.
func held(s *source) (waiting *atomic.Int32, release chan struct{}) {
	waiting, release = new(atomic.Int32), make(chan struct{})
	s.url = s.Serve(func(_ http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPost {
			waiting.Add(1)
			select {
			case <-release:
			case <-s.t.Context().Done():
			}
		}
		return true
	}).URL
	return waiting, release
}

func formerSpec(t *testing.T, centre *servertest.Centre) {
	former, s := newSource(t, centre, "former/main"), newSource(t, centre, "former/main")
	former.Commit(files{"deploy/a.yaml": app("former:x")})
	waiting, release := held(former)
	former.apply("")
	await.True(t, "the fetch is under way", func() (bool, int32) { return waiting.Load() > 0, 0 })
	s.apply("")
	close(release)
	s.push(files{"deploy/a.yaml": app("a:x")})
	s.sync()
	s.hasApps("a:x")
}

func hanging(t *testing.T, centre *servertest.Centre) {
	slow := newSource(t, centre, "slow/x")
	slow.Commit(files{"deploy/a.yaml": app("a:x")})
	waiting, _ := held(slow)
	for i := range 12 {
		slow.name = fmt.Sprint("slow", i)
		slow.apply("interval: 24h")
	}
	await.True(t, "the fetches hang", func() (bool, int32) { return waiting.Load() >= 4, waiting.Load() })
	s := newSource(t, centre, "quick/main")
	s.url = s.Serve(nil).URL
	s.apply("")
	s.push(files{"deploy/a.yaml": app("a:x")})
	sources := must(centre.GitSources(t.Context(), "slow"))(t)
	if waiting.Load() != 4 || slices.ContainsFunc(sources, func(g schemas.GitSource) bool { return g.State != schemas.GitPending }) {
		t.Errorf("%d fetches of one tenant have begun, and its sources are %+v", waiting.Load(), sources)
	}
}

func suspending(t *testing.T, centre *servertest.Centre) {
	s, deployer := newSource(t, centre, "rest/main"), centre.As(schemas.RoleDeployer, "rest")
	s.apply("correctDrift: true")
	s.push(files{"deploy/a.yaml": app("a:one")})
	must(deployer.SuspendGitSource(t.Context(), "rest", "main", true))(t)
	next := s.Commit(files{"deploy/a.yaml": app("a:two")})
	centre.Put(object("App", "a, namespace: rest", "image: hand"))
	_, err := deployer.SyncGitSource(t.Context(), "rest", "main")
	servertest.Refused(t, err, "first run skerry git resume rest/main")
	// Another source of the same repository shows that there has been time.
	witness := *s
	witness.tenant = "rest-witness"
	witness.apply("")
	witness.awaitCommit(next)
	s.await("is suspended", func(g schemas.GitSource) bool { return g.State == schemas.GitSuspended })
	s.hasApps("a:hand")
	must(deployer.SuspendGitSource(t.Context(), "rest", "main", false))(t)
	s.awaitCommit(next)
	s.hasApps("a:two")
}
