package gitops_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/gittest"
	"github.com/skerry-edge/skerry/schemas"
)

type files = gittest.Files

// source is a GitSource, with the repository that it follows.
type source struct {
	*gittest.Repo
	t            *testing.T
	centre       *servertest.Centre
	tenant, name string
	url          string
}

// newSource takes TENANT/NAME, and applies nothing.
func newSource(t *testing.T, centre *servertest.Centre, id string) *source {
	s := &source{Repo: gittest.New(t), t: t, centre: centre}
	s.tenant, s.name, _ = strings.Cut(id, "/")
	s.url = s.URL()
	return s
}

// manifest takes further fields of the spec.
func (s *source) manifest(more string) string {
	if !strings.Contains(more, "interval") {
		more = "interval: 30ms, " + more
	}
	return fmt.Sprintf("{apiVersion: skerry/v1, kind: GitSource, metadata: {name: %s, namespace: %s}, spec: {url: %q, ref: main, path: deploy, %s}}\n", s.name, s.tenant, s.url, more)
}

func (s *source) apply(more string) {
	s.t.Helper()
	if _, err := s.centre.Apply(s.t.Context(), servertest.Read(s.t, s.manifest(more))); err != nil {
		s.t.Fatal(err)
	}
}

func (s *source) await(what string, done func(schemas.GitSource) bool) schemas.GitSource {
	s.t.Helper()
	return await.True(s.t, s.name+" "+what, func() (bool, schemas.GitSource) {
		status, err := s.centre.GitSource(s.t.Context(), s.tenant, s.name)
		status.Manifest = schemas.Manifest{}
		return err == nil && done(status), status
	})
}

func (s *source) awaitCommit(id string) schemas.GitSource {
	s.t.Helper()
	return s.await("is at "+id, func(g schemas.GitSource) bool { return g.Commit == id && g.State == schemas.GitSynced })
}

// push commits, and waits until that is applied.
func (s *source) push(changes files) string {
	s.t.Helper()
	return s.awaitCommit(s.Commit(changes)).Commit
}

func (s *source) awaitError(want string) schemas.GitSource {
	s.t.Helper()
	return s.await("fails with "+want, func(g schemas.GitSource) bool { return g.State == schemas.GitFailed && strings.Contains(g.Error, want) })
}

// awaitDrift takes NAME HOW of each.
func (s *source) awaitDrift(want ...string) {
	s.t.Helper()
	s.await(fmt.Sprint("has the drift ", want), func(g schemas.GitSource) bool {
		return slices.EqualFunc(g.Drift, want, func(d schemas.Drift, text string) bool { return d.Name+" "+d.How == text })
	})
}

func (s *source) sync() schemas.GitSource {
	s.t.Helper()
	status, err := s.centre.SyncGitSource(s.t.Context(), s.tenant, s.name)
	if err != nil {
		s.t.Fatal(err)
	}
	return status
}

// hasApps takes NAME:IMAGE of each of the tenant's.
func (s *source) hasApps(want ...string) {
	s.t.Helper()
	apps, err := s.centre.Apps(s.t.Context(), s.tenant)
	var got []string
	for _, app := range apps {
		got = append(got, app.Name+":"+app.Image)
	}
	if err != nil || !slices.Equal(got, want) {
		s.t.Fatalf("the apps are %v, and should be %v: %v", got, want, err)
	}
}

// events has the source's own, once the feed has caught up with the log.
func (s *source) events() []schemas.CloudEvent {
	s.t.Helper()
	mark := s.centre.Token(schemas.TokenRequest{Role: schemas.RoleViewer, Tenant: s.tenant})
	await.True(s.t, "the feed has caught up", func() (bool, bool) {
		return slices.ContainsFunc(s.centre.History(client.EventFilter{Type: "token.created"}), func(e schemas.CloudEvent) bool { return e.Data.Name == mark.ID }), false
	})
	return slices.DeleteFunc(s.centre.History(client.EventFilter{}), func(e schemas.CloudEvent) bool { return e.Data.Actor != "git:"+s.tenant+"/"+s.name })
}

// staysQuiet fails if some polls of a server add to the source's events.
func (s *source) staysQuiet(web *gittest.Web) {
	s.t.Helper()
	before, polls := len(s.events()), web.Listings.Load()
	await.True(s.t, "it has polled", func() (bool, int64) { return web.Listings.Load() > polls+4, web.Listings.Load() })
	if after := s.events(); len(after) > before {
		s.t.Errorf("polls wrote %+v", after[before:])
	}
}

func object(kind, metadata, spec string) string {
	return fmt.Sprintf("apiVersion: skerry/v1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", kind, metadata, spec)
}

// app takes NAME:IMAGE, and further fields.
func app(id string, more ...string) string {
	name, image, _ := strings.Cut(id, ":")
	return object("App", name, strings.Join(append([]string{"image: " + image}, more...), ", "))
}

// secret takes keys and values in turn.
func secret(tenant, name string, values ...string) string {
	var pairs []string
	for i := 0; i < len(values); i += 2 {
		pairs = append(pairs, fmt.Sprintf("%q: %q", values[i], values[i+1]))
	}
	return object("Secret", name+", namespace: "+tenant, "stringData: {"+strings.Join(pairs, ", ")+"}")
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// TestGitSources has the cases that can share a centre. Each has a tenant of its own.
func TestGitSources(t *testing.T) {
	t.Parallel()
	centre := servertest.Start(t, servertest.Defaults(t))
	for name, test := range map[string]func(*testing.T, *servertest.Centre){
		"a commit is one record that names it":          oneRecord,
		"a refused commit changes nothing":              wholeOrNothing,
		"nothing is deleted by a failure":               guardedPruning,
		"what is left out is said, and prunes nothing":  leftOut,
		"only what it applied is pruned":                ownPruning,
		"rewritten branches and moved tags":             rewrites,
		"drift is shown and corrected":                  drifting,
		"a rollback is not fought":                      rollingBack,
		"an object has one source":                      rivals,
		"a new Secret is tried at once":                 credentials,
		"an admin's rights are not to be had":           forging,
		"a sync for a former spec is void":              formerSpec,
		"servers that hang hold up no other":            hanging,
		"a webhook must be signed, and is rate limited": hooking,
		"a suspended source changes nothing":            suspending,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, centre)
		})
	}
}
