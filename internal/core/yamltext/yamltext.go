// Package yamltext lets one parser read both YAML and JSON, and words its errors.
package yamltext

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// LineAt is the line of a byte.
func LineAt(data []byte, offset int) int {
	return 1 + bytes.Count(data[:max(offset, 0)], []byte("\n"))
}

// Exceeds finds the line by which text has more than so many fields and items. It goes by punctuation, also that within strings.
func Exceeds(data []byte, most int) (line int, over bool) {
	for i, b := range data {
		spaced := i+1 == len(data) || data[i+1] <= ' ' || data[i+1] > '~'
		if b == ',' || b == '[' || b == '{' || spaced && (b == ':' || b == '-' || b == '?') {
			if most--; most < 0 {
				return LineAt(data, i), true
			}
		}
	}
	return 0, false
}

// notYAMLPattern finds every escape, and the characters that JSON may hold bare and YAML may not.
var notYAMLPattern = regexp.MustCompile(`\\u[dD][89abAB]..\\u[dD]...|\\.|[\t\x7f-\x{9f}\x{2028}\x{2029}\x{feff}\x{fffe}\x{ffff}]`)

// FromJSON rewrites what of JSON is not YAML, and leaves any other text alone.
func FromJSON(data []byte) []byte {
	if !slices.ContainsFunc(data, func(b byte) bool { return b == '\\' || b == '\t' || b > '~' }) || !json.Valid(data) {
		return data
	}
	return notYAMLPattern.ReplaceAllFunc(data, func(found []byte) []byte {
		var text string
		switch r, _ := utf8.DecodeRune(found); {
		case r == '\t':
			return []byte(" ") // in valid JSON it can only be space between values
		case r != '\\':
			return fmt.Appendf(nil, `\u%04x`, r)
		case (len(found) > 2 || found[1] == '/') && json.Unmarshal(fmt.Appendf(nil, `"%s"`, found), &text) == nil:
			return []byte(text)
		}
		return found
	})
}

var yamlErrorPattern = regexp.MustCompile(`^yaml: (?:line (\d+): )?(?:unknown anchor '(.*)' referenced)?`)

// SyntaxError words the parser's complaint about a file, with its line.
func SyntaxError(name string, data []byte, err error) error {
	line, problem := 1, err.Error()
	if match := yamlErrorPattern.FindStringSubmatch(problem); match != nil && match[2] != "" {
		line = LineAt(data, bytes.Index(data, []byte("*"+match[2])))
		// The name is left out, as it may be a password that begins with a star.
		return fmt.Errorf("%s:%d: not valid YAML: unknown anchor; define it further up with &NAME, or put quotes around a value that begins with *", name, line)
	} else if match != nil {
		line, _ = strconv.Atoi(cmp.Or(match[1], "1"))
		problem = problem[len(match[0]):]
	}
	if tabbed := tabbedLine(data, line, problem); tabbed != 0 {
		return fmt.Errorf("%s:%d: not valid YAML: this line is indented with a tab; indent it with spaces", name, tabbed)
	}
	if at, cause := stray(data, line); at != 0 {
		return fmt.Errorf("%s:%d: not valid YAML: %s", name, at, cause)
	}
	if depth, deep := strings.CutPrefix(problem, "exceeded max depth of "); deep {
		return fmt.Errorf("%s:%d: nested more than %s deep; check the brackets and the indentation", name, line, depth)
	}
	return fmt.Errorf("%s:%d: not valid YAML: %.200s; check the indentation, quotes and brackets from this line on", name, line, problem)
}

// tabbedLine is the line whose tab the parser stumbled on, or 0. The parser may name the line on which the value before it began.
func tabbedLine(data []byte, from int, problem string) int {
	if isBracketed(data) {
		return 0
	}
	number := 0
	for line := range bytes.Lines(data) {
		if number++; number > from && !strings.Contains(problem, "tab character") {
			break
		}
		if indent := len(line) - len(bytes.TrimLeft(line, " \t-")); number >= from && bytes.ContainsRune(line[:indent], '\t') {
			return number
		}
	}
	return 0
}

// strays are what gets into a file that is pasted or half made.
var strays = []struct {
	pattern *regexp.Regexp
	cause   string
}{
	{regexp.MustCompile("^```"), "this line is a Markdown fence; remove it"},
	{regexp.MustCompile(`^\s*\x{a0}|[:-]\x{a0}`), "this line has a no-break space; type a plain one in its place"},
	{regexp.MustCompile(`^\s*(//|/\*)`), "JSON has no comments; remove this one, or begin it with #"},
	{regexp.MustCompile(`^\s*\{\{|\{\{-`), "this is a template; fill in its {{ }} first, as with helm template"},
}

// stray looks for one about the line that the parser names, which may be one off or, in JSON, far on.
func stray(data []byte, near int) (int, string) {
	number, isJSON := 0, isBracketed(data) || bytes.HasPrefix(data, []byte("/"))
	for line := range bytes.Lines(data) {
		if number++; number > near+1 {
			break
		}
		for _, s := range strays {
			if (number >= near-1 || isJSON) && s.pattern.Match(line) {
				return number, s.cause
			}
		}
	}
	return 0, ""
}
