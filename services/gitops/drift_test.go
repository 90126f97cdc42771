package gitops_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func (s *source) hasEvent(kind schemas.EventType, message string) bool {
	return slices.ContainsFunc(s.events(), func(e schemas.CloudEvent) bool {
		return e.Type == schemas.CloudEventPrefix+string(kind) && strings.Contains(e.Data.Message, message) && e.Data.Commit != nil
	})
}

func drifting(t *testing.T, centre *servertest.Centre) {
	s, ctx := newSource(t, centre, "drift/main"), t.Context()
	id := s.Commit(files{"deploy/all.yaml": strings.Join([]string{app("a:x"), app("b:x"), app("c:x"), secret("drift", "db", "k", "git")}, "---\n")})
	// It is seen without a poll.
	s.apply("interval: 24h")
	s.awaitCommit(id)
	meddle := func() {
		must(centre.Scale(ctx, "drift", "a", 3))(t)
		must(centre.Delete(ctx, "apps", "drift", "b"))(t)
		centre.Put(object("App", "c, namespace: drift, annotations: {skerry/source: laptop}", "image: hand") + "---\n" + secret("drift", "db", "k", "hand"))
	}
	meddle()
	s.awaitDrift("a scaled", "b deleted", "c changed", "db changed")
	if s.hasApps("a:x", "c:hand"); !s.hasEvent(schemas.EventGitDrifted, "app drift/a was scaled, app drift/b was deleted") {
		t.Errorf("the events are %+v", s.events())
	}
	must(centre.Scale(ctx, "drift", "a", 1))(t)
	centre.Put(secret("drift", "db", "k", "git"))
	s.awaitDrift("b deleted", "c changed")
	if status := s.sync(); status.State != schemas.GitSynced {
		t.Errorf("a sync leaves %+v", status)
	}
	s.hasApps("a:x", "b:x", "c:x")

	// It is corrected to the commit in force, even while the next is refused.
	s.apply("interval: 24h, correctDrift: true")
	s.awaitCommit(id)
	s.Commit(files{"deploy/bad.yaml": "{"})
	s.sync()
	meddle()
	await.True(t, "all is corrected", func() (bool, []schemas.App) {
		apps := must(centre.Apps(ctx, "drift"))(t)
		return len(apps) == 3 && apps[0].Desired == 1 && apps[2].Image == "x", apps
	})
	s.awaitDrift()
	if s.awaitError("deploy/bad.yaml"); !s.hasEvent(schemas.EventGitSynced, "secret drift/db was changed") {
		t.Errorf("the events are %+v", s.events())
	}
}

func rollingBack(t *testing.T, centre *servertest.Centre) {
	s, ctx := newSource(t, centre, "back/main"), t.Context()
	node := centre.NewNode("back/1")
	node.Machine.SetFaults("bad", sim.Faults{Exit: new(1)})
	node.Start(t)
	web := s.Serve(nil)
	s.url = web.URL
	s.apply("correctDrift: true")
	s.push(files{"deploy/web.yaml": app("web:good")})
	await.True(t, "it runs", func() (bool, schemas.App) {
		web, _ := centre.App(ctx, "back", "web")
		return web.Converged, web
	})
	s.Commit(files{"deploy/web.yaml": app("web:bad", "progressDeadlineSeconds: 1")})
	s.awaitDrift("web rolled-back")
	s.staysQuiet(web)
	must(centre.Scale(ctx, "back", "web", 2))(t)
	s.staysQuiet(web)
	s.hasApps("web:good")
	if count := len(centre.History(client.EventFilter{Tenant: "back", Type: string(schemas.EventAppRolledBack)})); count != 1 {
		t.Errorf("it was rolled back %d times", count)
	}
	s.push(files{"deploy/web.yaml": app("web:mended")})
	s.hasApps("web:mended")
}

func rivals(t *testing.T, centre *servertest.Centre) {
	a, b := newSource(t, centre, "rivals/a"), newSource(t, centre, "rivals/b")
	centre.Put(object("App", "web, namespace: rivals", "image: hand"))
	web := b.Serve(nil)
	b.url = web.URL
	a.apply("correctDrift: true")
	id := a.push(files{"deploy/web.yaml": app("web:a"), "deploy/a.yaml": app("a:a")})
	if warnings := a.awaitCommit(id).Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "took over app rivals/web") {
		t.Errorf("the warnings are %v", warnings)
	}
	id = b.Commit(files{"deploy/web.yaml": app("web:b"), "deploy/b.yaml": app("b:b")})
	b.apply("correctDrift: true, prune: true")
	b.awaitError("deploy/web.yaml:3: app rivals/web belongs to the GitSource rivals/a")
	b.staysQuiet(web)
	a.hasApps("a:a", "web:a")

	// It moves once the first lets go, and is not the first's to prune afterwards.
	a.push(files{"deploy/web.yaml": ""})
	b.awaitCommit(id)
	a.apply("prune: true")
	a.sync()
	a.hasApps("a:a", "b:b", "web:b")
}
