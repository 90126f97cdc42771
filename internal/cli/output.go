package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"golang.org/x/term"
)

const (
	formatJSON = "json"
	formatText = "text"
	formatYAML = "yaml"
)

// sayf writes a line for the person, apart from the data.
func (c *cli) sayf(format string, args ...any) { _, _ = fmt.Fprintf(c.messages, format+"\n", args...) }

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// show prints data as JSON or YAML if that was asked for, and else as text lays it out.
func show[T any](c *cli, data T, text func(*page)) error {
	if c.format == formatJSON {
		encoder := json.NewEncoder(c.out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(data)
	}
	if c.format == formatYAML {
		return showYAML(c, data)
	}
	p := &page{tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)}
	text(p)
	return p.Flush()
}

// showTable prints a list, or in its place says that there is none.
func showTable[T any](c *cli, items []T, none string, header []string, cells func(T) []string) error {
	return show(c, items, func(p *page) {
		if len(items) == 0 {
			c.sayf("%s", none)
			return
		}
		p.row(header...)
		for _, item := range items {
			p.row(cells(item)...)
		}
	})
}

// page aligns the cells of adjacent rows. An error in writing shows in Flush.
type page struct{ *tabwriter.Writer }

func (p *page) row(cells ...string) {
	line := make([]string, len(cells))
	for i, cell := range cells {
		line[i] = printable(cell)
	}
	for len(line) > 0 && line[len(line)-1] == "" {
		line = line[:len(line)-1]
	}
	_, _ = fmt.Fprintln(p, strings.Join(line, "\t"))
}

func (p *page) linef(format string, args ...any) { p.row(fmt.Sprintf(format, args...)) }

// field is a row of a description, left out if it has no value.
func (p *page) field(name, value string) {
	if value != "" {
		p.row(name+":", value)
	}
}

func (p *page) heading(title string) {
	p.row()
	p.row(title + ":")
}

// printable keeps other people's text from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func orDash(text string) string { return cmp.Or(text, "-") }

func pairs[V ~string](values map[string]V) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		parts = append(parts, key+"="+string(values[key]))
	}
	return strings.Join(parts, ",")
}

const day = 24 * time.Hour

func age(since time.Time) string {
	switch d := max(shownTime().Sub(since), 0); {
	case d < 2*time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < 2*time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/day)
	}
}
