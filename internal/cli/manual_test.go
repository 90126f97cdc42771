package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/internal/agentcli"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/internal/testhost/manual"
)

const repository = "../.."

var (
	codeSpan     = regexp.MustCompile("`([^`]+)`")
	substitution = regexp.MustCompile(`\$\(([^()]*)\)`)
	quotedText   = regexp.MustCompile(`"[^"]*"|'[^']*'`)
	invocation   = regexp.MustCompile(`(?:^|sudo |=\S+ |\| |&& |; )(skerry|skerry-agent)((?: +[^ |;&<>]\S*| +\| -\S*)*)`)
	flagName     = regexp.MustCompile(`^\[?(--?)([a-zA-Z][-a-z0-9]*)`)
	commandWord  = regexp.MustCompile(`^[a-z][-a-z|]*$`)
)

// mistakesIn names the commands and flags of a line that do not exist.
func mistakesIn(programs map[string]*cobra.Command, line string) (mistakes []string) {
	for _, inner := range substitution.FindAllStringSubmatch(line, -1) {
		mistakes = append(mistakes, mistakesIn(programs, inner[1])...)
	}
	line = strings.NewReplacer("\\\n", " ", `\|`, "|").Replace(quotedText.ReplaceAllString(substitution.ReplaceAllString(line, "X"), "X"))
	line, _, _ = strings.Cut(line, "\n")
	for _, call := range invocation.FindAllStringSubmatch(line, -1) {
		own, _, _ := strings.Cut(call[2], " -- ")
		mistakes = append(mistakes, mistakesUnder(programs[call[1]], strings.Fields(own))...)
	}
	return mistakes
}

func mistakesUnder(command *cobra.Command, words []string) (mistakes []string) {
	if len(words) > 0 && command.HasSubCommands() && commandWord.MatchString(words[0]) {
		for name := range strings.SplitSeq(words[0], "|") {
			if sub, _, _ := command.Find([]string{name}); sub != command {
				mistakes = append(mistakes, mistakesUnder(sub, words[1:])...)
			} else if command.Args != nil && command.HasParent() {
				mistakes = append(mistakes, unknownFlags(command, words)...)
			} else {
				mistakes = append(mistakes, command.CommandPath()+" "+name)
			}
		}
		return mistakes
	}
	return unknownFlags(command, words)
}

func unknownFlags(command *cobra.Command, words []string) (unknown []string) {
	command.InitDefaultHelpFlag()
	command.InitDefaultVersionFlag()
	for _, word := range words {
		flag := flagName.FindStringSubmatch(word)
		if flag != nil && (flag[1] == "--" && command.Flag(flag[2]) == nil || flag[1] == "-" && command.Flags().ShorthandLookup(flag[2][:1]) == nil) {
			unknown = append(unknown, command.CommandPath()+" "+flag[1]+flag[2])
		}
	}
	return unknown
}

func bothPrograms() map[string]*cobra.Command {
	programs := map[string]*cobra.Command{"skerry": new(cli).root(), "skerry-agent": agentcli.Command()}
	for _, program := range programs {
		program.InitDefaultCompletionCmd()
	}
	return programs
}

func TestTheManualNamesOnlyCommandsAndFlagsThatExist(t *testing.T) {
	programs := bothPrograms()
	wrong := `a=$(skerry token make) | skerry rollout pause|halt web [--soon] && skerry get apps [-n T | -Z]`
	if got, want := mistakesIn(programs, wrong), []string{"skerry token make", "skerry rollout pause --soon", "skerry rollout halt", "skerry get apps -Z"}; !slices.Equal(got, want) {
		t.Fatalf("the check itself finds %q", got)
	}
	for _, page := range manual.Read(t, repository) {
		lines := page.Commands()
		for _, span := range codeSpan.FindAllStringSubmatch(page.Prose, -1) {
			lines = append(lines, manual.Block{Place: page.Path, Text: span[1]})
		}
		for _, line := range lines {
			for _, mistake := range mistakesIn(programs, line.Text) {
				t.Errorf("%s: there is no %s", line.Place, mistake)
			}
		}
	}
}

func TestEveryManifestInTheManualIsValid(t *testing.T) {
	count := 0
	for _, page := range manual.Read(t, repository) {
		for _, block := range page.Blocks {
			if block.Language != "yaml" || !strings.HasPrefix(block.Text, "apiVersion:") {
				continue
			}
			count++
			var set manifest.Set
			set.Read(block.Place, strings.NewReader(block.Text))
			if _, err := set.Manifests(); err != nil {
				t.Error(err)
			}
		}
	}
	if count == 0 {
		t.Error("it has none")
	}
}

var (
	linkTarget  = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^-\w ]`)
)

func TestEveryLinkOfTheManualLeadsSomewhereAndTheReadmeToEveryPage(t *testing.T) {
	pages, anchors, linked := manual.Read(t, repository), map[string]bool{}, map[string]bool{"README.md": true}
	for _, page := range pages {
		for _, title := range heading.FindAllStringSubmatch(page.Prose, -1) {
			anchors[page.Path+"#"+strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-")] = true
		}
	}
	for _, page := range pages {
		for _, link := range linkTarget.FindAllStringSubmatch(page.Prose, -1) {
			target := page.Path
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page.Path), link[1])
			}
			if _, err := os.Stat(filepath.Join(repository, target)); err != nil || link[2] != "" && !anchors[fmt.Sprint(target, "#", link[2])] {
				t.Errorf("%s: %s leads nowhere", page.Path, link[0][1:])
			}
			linked[target] = linked[target] || page.Path == "README.md"
		}
	}
	for _, page := range pages {
		if !linked[page.Path] {
			t.Errorf("README.md has no link to %s", page.Path)
		}
	}
}

func TestTheArchitectureNamesEveryFolder(t *testing.T) {
	text, err := os.ReadFile(repository + "/docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, layout, _ := strings.Cut(string(text), "## Layout")
	layout, _, _ = strings.Cut(layout, "\n## ")
	for _, pattern := range []string{"*", "cmd/*", "services/*", "internal/*", "internal/core/*"} {
		sources, _ := filepath.Glob(filepath.Join(repository, pattern, "*.go"))
		for i, source := range sources {
			sources[i] = filepath.Base(filepath.Dir(source))
		}
		for _, folder := range slices.Compact(sources) {
			if !regexp.MustCompile("[`/]" + folder + "`").MatchString(layout) {
				t.Errorf("its layout lacks %s", strings.Replace(pattern, "*", folder, 1))
			}
		}
	}
}
