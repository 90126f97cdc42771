package gitfetch

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/testhost/gittest"
	"github.com/skerry-edge/skerry/schemas"
)

// remote takes the keys and values of a Secret in turn.
func remote(t *testing.T, url string, secret ...string) *Remote {
	t.Helper()
	address, err := kinds.ParseGitURL(url)
	if err != nil {
		t.Fatal(err)
	}
	r := &Remote{URL: address, Inside: true, Dir: t.TempDir(), Secret: map[string][]byte{}}
	for i := 0; i < len(secret); i += 2 {
		r.Secret[secret[i]] = []byte(secret[i+1])
	}
	return r
}

// read returns a commit, and its .yaml files under a path.
func read(t *testing.T, r *Remote, path string) (commit schemas.Commit, files map[string]string, err error) {
	t.Helper()
	download, err := r.Fetch(t.Context())
	if err != nil {
		return commit, nil, err
	}
	defer download.Close()
	files = map[string]string{}
	err = download.Read(t.Context(), func(c *Commit) error {
		commit = c.Commit
		folder, err := c.Files(path, []string{".yaml"})
		for i := 0; err == nil && i < len(folder.Files); i++ {
			files[folder.Files[i].Name] = string(folder.Files[i].Data)
		}
		return err
	})
	return commit, files, err
}

func fails(t *testing.T, r *Remote, path, want string) string {
	t.Helper()
	_, _, err := read(t, r, path)
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
	return fmt.Sprint(err)
}

func TestEveryTransportGivesTheCommitOfEveryKindOfRef(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t)
	// Files that are alike are sent as deltas.
	long := strings.Repeat("a line that is in both\n", 200)
	old := repo.Commit(gittest.Files{"a.yaml": "old", "b.yaml": long + "b", "c.yaml": long + "c", "README.md": "x"})
	repo.Git("tag", "light")
	repo.Git("tag", "--annotate", "--message", "m", "annotated")
	repo.Git("tag", "--annotate", "--message", "m", "nested", "annotated")
	repo.Git("branch", "release/1")
	repo.Git("branch", "both")
	tip := repo.Commit(gittest.Files{"a.yaml": "new"})
	repo.Git("tag", "both")
	bare := filepath.Join(t.TempDir(), "bare.git")
	repo.Git("clone", "--bare", "--no-local", ".", bare)
	if err := os.WriteFile(filepath.Join(repo.Dir, "a.yaml"), []byte("not committed"), 0o600); err != nil {
		t.Fatal(err)
	}
	web, server := repo.ServeTLS(gittest.Login("hunter2")), repo.ServeSSH()
	for name, r := range map[string]*Remote{
		"file": remote(t, repo.URL()), "bare": remote(t, "file://"+bare), "http": remote(t, repo.Serve(nil).URL+"/"),
		"https": remote(t, web.URL, "ca.crt", web.CA, "password", "hunter2\n"),
		"ssh":   remote(t, server.URL, "ssh-privatekey", server.PrivateKey, "known_hosts", server.KnownHosts),
	} {
		for ref, id := range map[string]string{"": tip, "main": tip, "refs/tags/both": tip, "light": old, "annotated": old, "nested": old, "release/1": old} {
			r.Ref = ref
			want := map[string]string{"a.yaml": map[string]string{old: "old", tip: "new"}[id], "b.yaml": long + "b", "c.yaml": long + "c"}
			if commit, files, err := read(t, r, ""); err != nil || commit != (schemas.Commit{ID: id, Author: gittest.Author}) || !maps.Equal(files, want) {
				t.Errorf("%s gives %v, %d files and %v for %q", name, commit, len(files), err, ref)
			}
		}
		r.Ref = "main"
		if got, err := r.Tip(t.Context()); got != tip {
			t.Errorf("%s has the tip %s: %v", name, got, err)
		}
		r.Ref = "both"
		fails(t, r, "", "write refs/heads/both or refs/tags/both")
		r.Ref = "none"
		fails(t, r, "", `has no branch or tag "none"`)
		r.Ref = tip
		fails(t, r, "", "tag that commit, and name the tag")
		if left, _ := os.ReadDir(r.Dir); len(left) > 0 {
			t.Errorf("%s leaves %v", name, left)
		}
	}
}

func TestAFetchLeavesOutHistory(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t)
	old := repo.Commit(gittest.Files{"a.yaml": "old"})
	repo.Commit(gittest.Files{"a.yaml": "new"})
	download, err := remote(t, repo.Serve(nil).URL).Fetch(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer download.Close()
	download.Tip = old
	if err := download.Read(t.Context(), func(*Commit) error { return nil }); err == nil {
		t.Error("the earlier commit came too")
	}
}

func TestARefusedLoginSaysWhatToDoAndRepeatsNoPassword(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t)
	web, server := repo.ServeTLS(gittest.Login("hunter2")), repo.ServeSSH()
	fails(t, remote(t, web.URL, "password", "hunter2"), "", "put its certificate in the GitSource's Secret as ca.crt")
	fails(t, remote(t, web.URL, "ca.crt", "x"), "", "holds no certificate")
	fails(t, remote(t, web.URL, "ca.crt", web.CA), "", "name that in spec.secretRef")
	fails(t, remote(t, web.URL+"x", "ca.crt", web.CA, "password", "hunter2"), "", "404 Not Found; check spec.url")
	fails(t, remote(t, web.URL, "ca.crt", web.CA, "password", "hunter2"), "", "HEAD names no commit")
	echo := repo.Serve(func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
		line := "ERR no to swordfish, or " + r.Header.Get("Authorization")
		_, _ = fmt.Fprintf(w, "%04x%s", len(line)+4, line)
		return false
	})
	said := fails(t, remote(t, web.URL, "ca.crt", web.CA, "password", "swordfish"), "", "check the username and password") +
		fails(t, remote(t, echo.URL, "password", "swordfish"), "", "no to (hidden), or Basic (hidden)")
	if strings.Contains(said, "swordfish") {
		t.Errorf("the password is in %s", said)
	}

	repo.Commit(gittest.Files{"a.yaml": "a"})
	stranger, _ := gittest.NewKey()
	fails(t, remote(t, server.URL, "known_hosts", server.KnownHosts), "", "has no private key")
	fails(t, remote(t, server.URL, "ssh-privatekey", stranger, "known_hosts", server.KnownHosts), "", "add its public half")
	fails(t, remote(t, server.URL, "ssh-privatekey", server.PrivateKey, "known_hosts", "# a comment\nnonsense"), "", "line 2")
	fails(t, remote(t, server.URL+"x", "ssh-privatekey", server.PrivateKey, "known_hosts", server.KnownHosts), "", "does not appear to be a git repository")
	host, _, _ := strings.Cut(server.KnownHosts, " ")
	_, otherKey, _ := strings.Cut(repo.ServeSSH().KnownHosts, " ")
	fails(t, remote(t, server.URL, "ssh-privatekey", server.PrivateKey, "known_hosts", host+" "+otherKey), "", "another server may be posing as it")
	_, line, _ := strings.Cut(fails(t, remote(t, server.URL, "ssh-privatekey", server.PrivateKey), "", "is not in the Secret's known_hosts"), "\n")
	if _, _, err := read(t, remote(t, server.URL, "ssh-privatekey", server.PrivateKey, "known_hosts", line), ""); err != nil {
		t.Errorf("the line %q that was shown does not do: %v", line, err)
	}
}

func TestARedirectIsFollowedOnlyAtItsOwnServer(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t)
	id := repo.Commit(gittest.Files{"a.yaml": "a"})
	elsewhere := repo.Serve(nil)
	web := repo.Serve(func(w http.ResponseWriter, r *http.Request) bool {
		to, moved := map[string]string{"/renamed": "/" + filepath.Base(repo.Dir), "/away": elsewhere.URL, "/loop": "/loop"}[strings.TrimSuffix(r.URL.Path, refsPath)]
		if moved {
			http.Redirect(w, r, to+refsPath+"?"+r.URL.RawQuery, http.StatusMovedPermanently)
			return false
		}
		return gittest.Login("hunter2")(w, r)
	})
	at := func(name string) *Remote {
		return remote(t, strings.TrimSuffix(web.URL, filepath.Base(repo.Dir))+name, "password", "hunter2")
	}
	if commit, _, err := read(t, at("renamed"), ""); commit.ID != id {
		t.Errorf("a renamed repository gives %v", err)
	}
	fails(t, at("loop"), "", "keeps redirecting")
	if fails(t, at("away"), "", "which is not followed"); elsewhere.Listings.Load() > 0 {
		t.Error("the other server was asked")
	}
}

func TestASourceThatIsNotInsideReachesNothingOnThisMachine(t *testing.T) {
	t.Parallel()
	repo := gittest.New(t)
	var reached atomic.Bool
	note := func(http.ResponseWriter, *http.Request) bool { reached.Store(true); return true }
	web, server := repo.ServeTLS(note), repo.ServeSSH()
	for url, want := range map[string]string{
		repo.URL(): "only a GitSource that an admin", repo.Serve(note).URL: "only a GitSource that an admin",
		web.URL: "has no public address", strings.Replace(web.URL, "127.0.0.1", "localhost", 1): "has no public address", server.URL: "has no public address",
	} {
		r := remote(t, url, "ca.crt", web.CA, "ssh-privatekey", server.PrivateKey, "known_hosts", server.KnownHosts)
		r.Inside = false
		fails(t, r, "", want)
	}
	if reached.Load() {
		t.Error("a server was reached")
	}
}

func TestAServerThatIsNotGitOrIsGoneGivesOneErrorEachTime(t *testing.T) {
	t.Parallel()
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/abort") {
			panic(http.ErrAbortHandler)
		}
		_, _ = fmt.Fprint(w, "<html>private words")
	}))
	defer page.Close()
	if said := fails(t, remote(t, page.URL), "", "not in Git's smart protocol"); strings.Contains(said, "private") {
		t.Errorf("the page is in %s", said)
	}
	r := remote(t, page.URL+"/abort")
	if first, second := fails(t, r, "", "broke off"), fails(t, r, "", "broke off"); first != second {
		t.Errorf("the errors are %q and %q", first, second)
	}
	fails(t, remote(t, "file://"+t.TempDir()), "", "is not a Git repository")
}

func TestRepositoriesThatCannotBeReadSayWhy(t *testing.T) {
	t.Parallel()
	repo, tree := gittest.New(t), filepath.Join(t.TempDir(), "tree")
	repo.Commit(nil)
	repo.Git("maintenance", "run", "--task=loose-objects")
	repo.Git("prune-packed")
	fails(t, remote(t, repo.URL()), "", "may need git repack -a -d")
	repo.Git("repack", "-a", "-d")
	if _, _, err := read(t, remote(t, repo.URL()), ""); err != nil {
		t.Errorf("the remedy leaves %v", err)
	}
	repo.Git("worktree", "add", tree)
	fails(t, remote(t, "file://"+tree), "", "is a work tree whose repository lies elsewhere")
	if err := os.RemoveAll(filepath.Join(repo.Dir, ".git")); err != nil {
		t.Fatal(err)
	}
	repo.Git("init", "--object-format=sha256")
	repo.Commit(nil)
	fails(t, remote(t, repo.URL()), "", "SHA-256")
	fails(t, remote(t, repo.Serve(nil).URL), "", "SHA-256")
}
