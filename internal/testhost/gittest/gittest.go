// Package gittest makes real Git repositories with the git program, and serves them on loopback.
package gittest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/testhost/need"
)

// Author is that of every commit.
const Author = "Test <test@example.com>"

// Repo has a work tree, and the branch main.
type Repo struct {
	Dir string
	t   testing.TB
}

// environment leaves out the machine's own settings.
var environment = []string{
	"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull,
	"GIT_AUTHOR_NAME=Test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=Committer", "GIT_COMMITTER_EMAIL=committer@example.com",
}

// New has no commit.
func New(t testing.TB) *Repo {
	t.Helper()
	need.Programs(t, "git")
	r := &Repo{Dir: filepath.Join(t.TempDir(), "it's.git"), t: t}
	if err := os.Mkdir(r.Dir, 0o700); err != nil {
		t.Fatal(err)
	}
	r.Git("init", "--template=", "--initial-branch=main")
	return r
}

// URL is its file:// address.
func (r *Repo) URL() string { return "file://" + r.Dir }

// Git runs the program there, and returns its output.
func (r *Repo) Git(args ...string) string {
	r.t.Helper()
	return r.Feed("", args...)
}

// Feed is Git with an input.
func (r *Repo) Feed(input string, args ...string) string {
	r.t.Helper()
	var complaint strings.Builder
	command := exec.Command("git", append([]string{"-c", "maintenance.auto=false"}, args...)...)
	command.Dir, command.Env, command.Stdin, command.Stderr = r.Dir, environment, strings.NewReader(input), &complaint
	output, err := command.Output()
	if err != nil {
		r.t.Fatalf("git %v: %v: %s", args, err, &complaint)
	}
	return strings.TrimSpace(string(output))
}

// Files is by name. An empty text removes a file or folder, and "-> TARGET" makes a symbolic link.
type Files map[string]string

// Commit returns the ID of a new one.
func (r *Repo) Commit(files Files) string {
	r.t.Helper()
	for name, text := range files {
		path := filepath.Join(r.Dir, name)
		err := os.RemoveAll(path)
		if err == nil && text != "" {
			err = os.MkdirAll(filepath.Dir(path), 0o700)
		}
		if target, link := strings.CutPrefix(text, "-> "); err == nil && link {
			err = os.Symlink(target, path)
		} else if err == nil && text != "" {
			err = os.WriteFile(path, []byte(text), 0o600)
		}
		if err != nil {
			r.t.Fatal(err)
		}
	}
	r.Git("add", "--all")
	r.Git("commit", "--allow-empty", "--message", "Change it\n\nand say why")
	return r.Git("rev-parse", "HEAD")
}
