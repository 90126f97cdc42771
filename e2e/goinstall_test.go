package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
)

// installFromGit commits the checkout to a repository that stands in for the public one, and installs a tag of that.
// The module cache is overlaid, so that the tag is never left in it, and the libraries keep the paths that they were compiled at.
const installFromGit = `scratch=$1
cd "$scratch"
git init -q --bare skerry.git
git() { command git --git-dir="$scratch/skerry.git" --work-tree="$0" -c user.name=test -c user.email=test@example.com "$@"; }
git add -A
git commit -qm release
git tag v0.99.0
command git config --global "url.file://$scratch/skerry.git.insteadOf" https://github.com/skerry-edge/skerry
mkdir layer
mount -t tmpfs tmpfs layer
mkdir layer/upper layer/work
cache=$(go env GOMODCACHE)
mount -t overlay overlay -o "lowerdir=$cache,upperdir=layer/upper,workdir=layer/work" "$cache"
go install github.com/skerry-edge/skerry/cmd/...@latest`

func TestGoInstallFromAGitURLRunsAFleet(t *testing.T) {
	t.Parallel()
	testhost.Need(t)
	need.Programs(t, "git")
	dir := t.TempDir()
	install := exec.Command("unshare", "--mount", "sh", "-ec", installFromGit, root, dir)
	install.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+dir+"/gitconfig", "GOBIN="+dir, "CGO_ENABLED=0",
		"GOPRIVATE=github.com/skerry-edge", "GOPROXY=off", "GOSUMDB=off",
		"GODEBUG=goindex=0") // the build cache would remember the files that this tag had in the last run
	testhost.Run(t, install)

	command := func(program string, args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(dir, program), args...)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "HOME="+dir, "XDG_STATE_HOME=", "XDG_CONFIG_HOME=", "SKERRY_CONFIG=")
		return cmd
	}
	skerry := func(args ...string) string { return testhost.Run(t, command("skerry", args...)) }
	require.Regexp(t, `^skerry v0\.99\.0 \(.*\)$`, skerry("version"))
	require.Contains(t, testhost.Run(t, command("skerry-agent", "version")), "v0.99.0")

	server := testhost.Start(t, command("skerry", "server", "--listen", testhost.FreeAddress(t, testhost.Switch), "--postgres", "off"))
	awaitOutput(t, server.Output, "msg=ready")
	require.FileExists(t, filepath.Join(dir, ".local/state/skerry/server", settings.FileName))
	agent := testhost.Start(t, command("skerry-agent", "--join", skerry("token", "create", "--role", "node", "--site", "a"), "--host", "a", "--runtime", "process"))
	apply := command("skerry", "apply", "-f", "-", "--wait")
	apply.Stdin = strings.NewReader(manifest("web", `image: none, command: [sh, -c, "echo installed > index.html; exec busybox httpd -f -p $PORT_HTTP"], ports: [{name: http}]`))
	testhost.Run(t, apply)
	_, endpoint, _ := strings.Cut(skerry("get", "tasks"), "http=")
	await.True(t, "the task answers", func() (bool, string) {
		page, _ := get("http://" + endpoint)
		return page == "installed", page
	})
	require.Contains(t, skerry("version"), "centre v0.99.0")
	require.Regexp(t, `(?s)Centre:.*ok +nodes .*Node:.*ok +agent .*No faults`, skerry("doctor"))
	agent.Stop()
	testhost.Run(t, command("skerry-agent", "reset", "--grace", "0"))
}
