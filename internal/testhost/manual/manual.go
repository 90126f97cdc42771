// Package manual reads the README and the pages of docs, for the tests that hold them to the product.
package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Page is one Markdown file.
type Page struct {
	// Path is from the repository's root.
	Path string
	// Prose is what stands outside Blocks.
	Prose  string
	Blocks []Block
}

// Block is a fenced one, or a command in one.
type Block struct {
	// Place is FILE:LINE.
	Place, Language, Text string
	line                  int
}

// Read returns all pages.
func Read(t testing.TB, root string) (pages []Page) {
	t.Helper()
	paths, _ := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	for _, path := range append([]string{filepath.Join(root, "README.md")}, paths...) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		name, _ := filepath.Rel(root, path)
		pages = append(pages, parse(name, string(text)))
	}
	return pages
}

func parse(path, text string) Page {
	page := Page{Path: path}
	var open *Block
	for i, line := range strings.SplitAfter(text, "\n") {
		language, fence := strings.CutPrefix(strings.TrimSpace(line), "```")
		switch {
		case fence && open == nil:
			open = &Block{Place: fmt.Sprintf("%s:%d", path, i+2), Language: language, line: i + 2}
		case fence:
			page.Blocks, open = append(page.Blocks, *open), nil
		case open != nil:
			open.Text += line
		default:
			page.Prose += line
		}
	}
	return page
}

var (
	comment  = regexp.MustCompile(`(^| {2,})# .*$`)
	hereWord = regexp.MustCompile(`<<'?(\w+)`)
)

// Commands are those of its sh blocks, and those after a prompt in its console blocks, without their comments.
func (p Page) Commands() (commands []Block) {
	for _, block := range p.Blocks {
		lines := strings.Split(block.Text, "\n")
		for i := 0; i < len(lines); i++ {
			text, prompted := strings.CutPrefix(lines[i], "$ ")
			if text = comment.ReplaceAllString(text, ""); text == "" || block.Language != "sh" && (block.Language != "console" || !prompted) {
				continue
			}
			place := fmt.Sprintf("%s:%d", p.Path, block.line+i)
			for ; goesOn(text) && i+1 < len(lines); i++ {
				text += "\n" + comment.ReplaceAllString(lines[i+1], "")
			}
			commands = append(commands, Block{Place: place, Text: text})
		}
	}
	return commands
}

func goesOn(command string) bool {
	if here := hereWord.FindStringSubmatch(command); here != nil {
		return !strings.HasSuffix(command, "\n"+here[1])
	}
	return strings.HasSuffix(command, `\`) || strings.HasSuffix(command, "|") || strings.Count(command, `"`)%2 == 1
}
