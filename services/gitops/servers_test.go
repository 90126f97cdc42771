package gitops_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

const payload = `{"ref": "refs/heads/main"}`

func signed(key, body string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(body))
	return hex.EncodeToString(mac.Sum(nil))
}

// hook sends the payload to a server, and returns the status.
func (s *source) hook(to *servertest.Centre, header, value string) int {
	s.t.Helper()
	request := must(http.NewRequestWithContext(s.t.Context(), http.MethodPost, "http://"+to.Config.Listen+schemas.PathGitHook+s.tenant+"/"+s.name, strings.NewReader(payload)))(s.t)
	request.Close, request.Header[header] = true, []string{value}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	_ = response.Body.Close()
	return response.StatusCode
}

func hooking(t *testing.T, centre *servertest.Centre) {
	s := newSource(t, centre, "hook/main")
	id := s.Commit(files{"deploy/a.yaml": app("a:x")})
	unknown := s.hook(centre, "X-Gitlab-Token", "key")
	centre.Put(secret("hook", "git", "password", "x"))
	s.apply("interval: 24h, secretRef: {name: git}")
	if keyless := s.hook(centre, "X-Gitea-Signature", signed("", payload)); unknown != http.StatusUnauthorized || keyless != unknown {
		t.Errorf("no source gives %d, and no key %d", unknown, keyless)
	}
	centre.Put(secret("hook", "git", "webhook", "key\n"))
	s.awaitCommit(id)
	s.sync()
	for header, value := range map[string]string{"X-Hub-Signature-256": "sha256=" + signed("key", payload), "X-Gitea-Signature": signed("key", payload), "X-Gitlab-Token": "key"} {
		id = s.Commit(nil)
		if status := s.hook(centre, header, value); status != http.StatusAccepted {
			t.Fatalf("%s gives %d", header, status)
		}
		s.awaitCommit(id)
	}
	for header, value := range map[string]string{"X-Hub-Signature-256": "sha256=" + signed("key", "other"), "X-Gitea-Signature": signed("other", payload), "X-Gitlab-Token": "ke", "X-Other": "key"} {
		if status := s.hook(centre, header, value); status != http.StatusUnauthorized {
			t.Errorf("a wrong %s gives %d", header, status)
		}
	}
	// Those that are refused do not use up the allowance of the others.
	for _, token := range []string{"wrong", "key"} {
		if status := s.hook(centre, "X-Gitlab-Token", "key"); status != http.StatusAccepted {
			t.Errorf("a good one gives %d", status)
		}
		await.True(t, "there are too many", func() (bool, int) {
			for range 30 {
				if s.hook(centre, "X-Gitlab-Token", token) == http.StatusTooManyRequests {
					return true, 0
				}
			}
			return false, 0
		})
	}
}

func TestAStandbyPassesRequestsOnAndThenTakesOver(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	config.NATS = servertest.NATS(t)
	first := servertest.Start(t, config)
	s := newSource(t, first, "acme/main")
	id := s.Commit(files{"deploy/a.yaml": app("a:one")})
	first.Put(secret("acme", "git", "webhook", "key"))
	s.apply("interval: 24h, prune: true, secretRef: {name: git}")
	s.awaitCommit(id)

	config.DataDir, config.Join = t.TempDir(), first.Token(schemas.TokenRequest{Role: schemas.RoleServer}).Token
	s.centre = servertest.Start(t, config)
	id = s.Commit(files{"deploy/a.yaml": app("a:two")})
	await.True(t, "the webhook is accepted", func() (bool, int) { return s.hook(s.centre, "X-Gitlab-Token", "key") == http.StatusAccepted, 0 })
	s.awaitCommit(id)

	first.Stop()
	id = s.Commit(files{"deploy/a.yaml": "", "deploy/b.yaml": app("b:x")})
	if status := s.sync(); status.Commit != id {
		t.Errorf("the status is %+v", status)
	}
	s.hasApps("b:x")
}

func TestStatusAndOwnershipOutlastARestartFromTheLogOrASnapshot(t *testing.T) {
	t.Parallel()
	centre := servertest.Start(t, servertest.Defaults(t))
	s := newSource(t, centre, "acme/main")
	web := s.Serve(nil)
	s.url = web.URL
	s.apply("prune: true")
	s.push(files{"deploy/a.yaml": app("a:x"), "deploy/b.yaml": app("b:x"), "deploy/db.yaml": secret("acme", "db", "k", "hunter2")})
	must(centre.Scale(t.Context(), "acme", "a", 2))(t)
	s.awaitDrift("a scaled")
	for _, archive := range []bool{false, true} {
		if archive {
			s.Commit(files{"deploy/b.yaml": "{"})
			s.awaitError("deploy/b.yaml")
			must(s.centre.Archive(t.Context()))(t)
		}
		before := must(s.centre.GitSource(t.Context(), "acme", "main"))(t)
		s.centre.Stop()
		s.centre = servertest.Start(t, s.centre.Config)
		s.staysQuiet(web)
		if after := must(s.centre.GitSource(t.Context(), "acme", "main"))(t); !reflect.DeepEqual(after, before) {
			t.Errorf("the source was %+v, and is %+v", before, after)
		}
	}
	s.push(files{"deploy/b.yaml": ""})
	s.hasApps("a:x")

	s.centre.Stop()
	must(0, filepath.WalkDir(centre.Config.DataDir, func(name string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(name); strings.Contains(string(data), "hunter2") || strings.Contains(string(data), "aHVudGVyMg") {
			t.Errorf("a Secret's value is in %s", name)
		}
		return err
	}))(t)
}

func TestTheFleetsStatusCountsTheSourcesThatFailAndAreNotSuspended(t *testing.T) {
	t.Parallel()
	centre := servertest.Start(t, servertest.Defaults(t))
	warns := func(want ...string) {
		t.Helper()
		if got := must(centre.Status(t.Context()))(t).Warnings; !slices.Equal(got, want) {
			t.Errorf("the warnings are %q, and should be %q", got, want)
		}
	}
	a, b := newSource(t, centre, "a/main"), newSource(t, centre, "b/main")
	for _, s := range []*source{a, b} {
		s.apply("")
		s.awaitError("has no branch or tag")
	}
	warns("2 GitSources cannot sync; see skerry get gitsources -A")
	must(centre.SuspendGitSource(t.Context(), "a", "main", true))(t)
	warns("1 GitSource cannot sync; see skerry get gitsources -A")
	b.push(files{"deploy/a.yaml": app("a:x")})
	warns()
}
