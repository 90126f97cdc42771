package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/kubetest"
	"github.com/skerry-edge/skerry/internal/testhost/manual"
)

var (
	// elsewhere are the commands that build, or need other machines or programs. Their names and flags are checked in internal/cli.
	elsewhere = regexp.MustCompile(`^(make|go|sudo|apt-get|systemctl|tar|docker|helm|envoy|dig|npm|node|export SKERRY_CONFIG|GRPC_XDS_BOOTSTRAP|skerry (server|login|dev clean|port-forward)|skerry-agent)\b`)
	optional  = regexp.MustCompile(` \[[^][]*\]`)
	choice    = regexp.MustCompile(` [a-z]+(\|[a-z]+)+`)
	literal   = regexp.MustCompile(`"[^"]*"|'[^']*'|\$\w+|-X \w+|<<(?s:.*)`)
	// A command that still has a placeholder after these is only a form.
	placeholders = strings.NewReplacer("APP|TASK", "web", "FILE|DIR|-", "web.yaml", "-f PATH", "-f web.yaml", " DIR", " policy", "COMMAND...", "true")
	placeholder  = regexp.MustCompile(`[ |][A-Z]{2,}(\b[^=]|$)`)
	lasting      = regexp.MustCompile(`^skerry cluster-agent|--follow|^curl -N| &$`)
)

// reader types the commands of one page, on a machine of their own.
type reader struct {
	t    *testing.T
	host *testhost.Host
	home string
	env  []string
	dev  *testhost.Process
}

// testdata/guides.txtar has the files that the pages take their reader to have, and under each page's name what else it takes for granted.
// Each line of that is a command to run first, or "before TEXT: COMMAND", "skip TEXT: WHY" or "expect TEXT: OUTPUT" for the commands with that text.
func TestTheCommandsOfTheManualRun(t *testing.T) {
	t.Parallel()
	archive, err := txtar.ParseFile("testdata/guides.txtar")
	if err != nil {
		t.Fatal(err)
	}
	for _, page := range manual.Read(t, root) {
		commands := runnable(page)
		// The test of the packages follows these two.
		if len(commands) == 0 || page.Path == "docs/first-fleet.md" || page.Path == "docs/install.md" {
			continue
		}
		t.Run(filepath.Base(page.Path), func(t *testing.T) {
			t.Parallel()
			r := newReader(t, page, archive)
			granted, _ := os.ReadFile(filepath.Join(r.home, filepath.Base(page.Path))) // most pages need nothing
			r.follow(commands, strings.Split(strings.TrimSpace(string(granted)), "\n"))
		})
	}
}

// runnable has a command for each choice of a form, without what is optional.
func runnable(page manual.Page) (commands []manual.Block) {
	for _, command := range page.Commands() {
		text := placeholders.Replace(command.Text)
		if !strings.Contains(text, "<<") {
			text = optional.ReplaceAllString(text, "")
		}
		if elsewhere.MatchString(text) || placeholder.MatchString(literal.ReplaceAllString(text, "")) {
			continue
		}
		choices := choice.FindString(text)
		for word := range strings.SplitSeq(choices, "|") {
			if command.Text = text; choices != "" {
				command.Text = strings.Replace(text, choices, " "+strings.TrimSpace(word), 1)
			}
			commands = append(commands, command)
		}
	}
	return commands
}

// newReader has real Docker for the README, and simulated nodes for the other pages.
func newReader(t *testing.T, page manual.Page, archive *txtar.Archive) *reader {
	r := &reader{t: t, home: t.TempDir()}
	files, err := txtar.FS(archive)
	if err == nil {
		err = os.CopyFS(r.home, files)
	}
	if err != nil {
		t.Fatal(err)
	}
	testhost.Run(t, exec.Command("cp", "-r", filepath.Join(root, "examples"), r.home))
	r.env = []string{"HOME=" + r.home, "XDG_STATE_HOME=", "XDG_CONFIG_HOME=", "PATH=" + bin + ":" + os.Getenv("PATH"), "SKERRY_OFFER_EVERY=500ms", "SKERRY_LOST_AFTER=2m"}
	if page.Path == "README.md" {
		r.host = testhost.NewHost(t)
		r.host.Import("busybox:1.37", nil)
		r.host.Import("nginx:1.27-alpine", map[string][]byte{"index.html": []byte("a stand-in for nginx")}, `CMD ["httpd", "-f"]`)
	} else {
		r.host, r.env = testhost.NewMachine(t), append(r.env, "SKERRY_RUNTIME=sim")
	}
	typed := fmt.Sprint(page.Commands())
	if !regexp.MustCompile(`skerry (sql|report|projection)`).MatchString(typed) {
		r.env = append(r.env, "SKERRY_POSTGRES=off")
	}
	if strings.Contains(typed, "cluster-agent") {
		cluster := kubetest.Start(t, kubetest.Options{Host: r.host})
		r.run("mkdir .kube && cp " + cluster.Kubeconfig + " .kube/config")
	}
	return r
}

func (r *reader) follow(commands []manual.Block, granted []string) {
	if first := commands[0].Text; strings.HasPrefix(first, "skerry dev") {
		r.run(first)
		commands = commands[1:]
	} else {
		r.run("skerry dev")
	}
	if strings.Contains(fmt.Sprint(commands), "harbour") {
		r.run(`skerry-agent --join "$(skerry token create --role node --site harbour)" --host dock-1 --runtime sim &`)
		r.runFor("skerry get nodes", "dock-1")
	}
	about := func(verb, command string) (rest string, found bool) {
		for _, line := range granted {
			if text, rest, _ := strings.Cut(strings.TrimPrefix(line, verb+" "), ": "); strings.HasPrefix(line, verb+" ") && strings.Contains(command, text) {
				return rest, true
			}
		}
		return "", false
	}
	for _, line := range granted {
		if verb, _, _ := strings.Cut(line, " "); verb != "" && verb != "before" && verb != "skip" && verb != "expect" {
			r.run(line)
		}
	}
	for _, command := range commands {
		if _, skipped := about("skip", command.Text); skipped {
			continue
		}
		if first, found := about("before", command.Text); found {
			r.run(first)
		}
		r.t.Log(command.Place, command.Text)
		wanted, _ := about("expect", command.Text)
		r.runFor(command.Text, wanted)
	}
}

func (r *reader) run(command string) { r.runFor(command, "") }

// runFor repeats a command until it succeeds and says something, as a reader would who was quicker than the fleet.
func (r *reader) runFor(command, wanted string) {
	r.t.Helper()
	switch {
	case strings.HasPrefix(command, "skerry dev"):
		if r.dev != nil {
			r.dev.Stop()
		}
		r.dev = testhost.Start(r.t, r.shell("exec "+command))
		await.True(r.t, "dev is ready", func() (bool, string) { return strings.Contains(r.dev.Output(), "is ready at"), r.dev.Output() })
	case lasting.MatchString(command):
		testhost.Start(r.t, r.shell("exec "+strings.TrimSuffix(command, "&")))
	default:
		await.True(r.t, command+" succeeds", func() (bool, string) {
			output, err := r.shell(command + "\nexport -p >.variables").CombinedOutput()
			return err == nil && strings.Contains(string(output), wanted), string(output)
		})
	}
}

// shell keeps the variables of the commands before it, and the example repository out of the machine's /tmp.
func (r *reader) shell(script string) *exec.Cmd {
	cmd := r.host.Command("bash", "-eo", "pipefail", "-c", "set -a; . ./.variables\n"+strings.ReplaceAll(script, "/tmp/shop", r.home+"/repository"))
	cmd.Dir, cmd.Env = r.home, append(cmd.Env, r.env...)
	return cmd
}
