package cli

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/skerry-edge/skerry/internal/flagenv"
)

const referencePath = repository + "/docs/cli.md"

var writeReference = flag.Bool("reference", false, "write docs/cli.md")

const referenceHead = `# Command reference

This page is generated from the programs' own help, by ` + "`make reference`" + `.

Data goes to standard output, and all else to standard error. A failure is one message and a status other than 0. Every flag of a command that goes on running also has a variable, such as ` + "`SKERRY_DATA_DIR` for `--data-dir`" + `, in which spaces separate the values of a flag that may be repeated.

`

var asCell = strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`, "[", `\[`, "\n", " ")

func writeCommand(page *strings.Builder, command *cobra.Command) {
	if !command.IsAvailableCommand() {
		return
	}
	depth := min(strings.Count(command.CommandPath(), " "), 2)
	fmt.Fprintf(page, "\n%s %s\n\n", strings.Repeat("#", max(depth+1, 2)), command.CommandPath())
	long := strings.TrimSpace(strings.Replace(command.Long, flagenv.Help, "", 1))
	fmt.Fprintf(page, "%s.\n", asCell.Replace(command.Short))
	if !command.HasSubCommands() || command.Args != nil {
		fmt.Fprintf(page, "\n```\n%s\n", strings.TrimSuffix(command.UseLine(), " [flags]"))
		if long != "" {
			fmt.Fprintf(page, "\n%s\n", long)
		}
		if command.Example != "" {
			fmt.Fprintf(page, "\n%s\n", command.Example)
		}
		page.WriteString("```\n")
	}
	head := "\n| Flag | Meaning | Default |\n|---|---|---|\n"
	command.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if f.Hidden || f.Name == "help" || f.Name == "version" {
			return
		}
		name, standard := "`--"+f.Name+"`", ""
		if f.Shorthand != "" {
			name = "`-" + f.Shorthand + "`, " + name
		}
		if value := strings.Trim(f.DefValue, "[]"); value != "" && value != "false" && value != "0" && value != "0s" {
			standard = "`" + value + "`"
		}
		fmt.Fprintf(page, "%s| %s | %s | %s |\n", head, name, asCell.Replace(f.Usage), standard)
		head = ""
	})
	for _, sub := range command.Commands() {
		writeCommand(page, sub)
	}
}

func TestTheCommandReferenceIsCurrent(t *testing.T) {
	t.Setenv("HOME", "~")
	t.Setenv("XDG_STATE_HOME", "")
	root := new(cli).root()
	var page strings.Builder
	page.WriteString(referenceHead + "| To | Commands |\n|---|---|\n")
	for _, section := range root.Groups() {
		var links []string
		for _, command := range root.Commands() {
			if command.GroupID == section.ID {
				links = append(links, fmt.Sprintf("[%s](#skerry-%[1]s)", command.Name()))
			}
		}
		fmt.Fprintf(&page, "| %s | %s |\n", strings.TrimSuffix(section.Title, ":"), strings.Join(links, ", "))
	}
	page.WriteString("| Be a node | [skerry-agent](#skerry-agent) |\n")
	for _, command := range append(root.Commands(), bothPrograms()["skerry-agent"]) {
		if command.Name() != "completion" {
			writeCommand(&page, command)
		}
	}
	if *writeReference {
		if err := os.WriteFile(referencePath, []byte(page.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if stored, _ := os.ReadFile(referencePath); string(stored) != page.String() {
		t.Error("docs/cli.md is not what the programs say; run make reference")
	}
}
