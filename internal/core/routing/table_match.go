package routing

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/skerry-edge/skerry/schemas"
)

const (
	// maxEffort is about 5 ms of the worst regexes.
	maxEffort = 500_000
	// scanPerStep is how many bytes are searched or copied for the cost of one step.
	scanPerStep = 8
)

// Effort is what matching one request has cost, in a regex's steps times the bytes of its input. It starts at zero.
type Effort int

// Exceeded reports whether the request must be refused, as a condition was left untried.
func (e *Effort) Exceeded() bool { return *e > maxEffort }

func (e *Effort) afford(cost int) bool {
	*e += Effort(cost)
	return !e.Exceeded()
}

// TooCostly is what Match returns for a request whose Effort is exceeded. It has no Route or Rule.
var TooCostly = &Entry{}

type matcher struct {
	schemas.TextMatch
	regex *regexp.Regexp
	steps int
	// needs is in all that the regex matches. Looking for it first spares most rules their cost.
	needs string
}

type headerMatcher struct {
	matcher
	key string
}

func newMatcher(match schemas.TextMatch) matcher {
	m := matcher{TextMatch: match}
	if match.Regex == "" {
		return m
	}
	// It was admitted. If it is bad all the same, it matches nothing.
	if parsed, err := syntax.Parse(match.Regex, syntax.Perl); err == nil {
		program, _ := syntax.Compile(parsed.Simplify())
		m.steps, m.needs = len(program.Inst), neededBy(parsed)
		m.regex, _ = regexp.Compile("^(?:" + match.Regex + ")$")
	}
	return m
}

// neededBy returns the longest literal that it finds every match to hold, or "".
func neededBy(re *syntax.Regexp) (longest string) {
	// In a regex, RuneError also stands for any byte that is not UTF-8.
	if re.Op == syntax.OpLiteral && re.Flags&syntax.FoldCase == 0 && !strings.ContainsRune(string(re.Rune), utf8.RuneError) {
		return string(re.Rune)
	}
	if re.Op == syntax.OpConcat || re.Op == syntax.OpCapture {
		for _, sub := range re.Sub {
			if needs := neededBy(sub); len(needs) > len(longest) {
				longest = needs
			}
		}
	}
	return longest
}

func (m *matcher) matches(text string, effort *Effort) bool {
	switch {
	case m.Exact != "":
		return text == m.Exact
	case m.Regex != "":
		return m.regex != nil && effort.afford(len(text)/scanPerStep) && strings.Contains(text, m.needs) &&
			effort.afford(m.steps*(len(text)+1)) && m.regex.MatchString(text)
	}
	return strings.HasPrefix(text, m.Prefix)
}

func (m *headerMatcher) matchesJoined(values []string, effort *Effort) bool {
	if len(values) == 0 {
		return false
	}
	text := strings.Join(values, ",")
	return (len(values) == 1 || effort.afford(len(values)+len(text)/scanPerStep)) && m.matches(text, effort)
}

// Match returns the entry for a request, or nil, or TooCostly. Its path is a CleanPath, and its headers have canonical keys.
func (h *Host) Match(method, path string, headers map[string][]string) *Entry {
	var effort Effort
	for _, entry := range h.Entries {
		if entry.Unmet(method, path, headers, &effort) == "" {
			return entry
		}
		if effort.Exceeded() {
			return TooCostly
		}
	}
	return nil
}

// Unmet names what of a request the entry does not match: "path", "method" or a header. It is "" for a match.
// It adds to effort. If that is then exceeded, it names what it could not try, and no later entry may have the request.
func (e *Entry) Unmet(method, path string, headers map[string][]string, effort *Effort) string {
	if prefix := e.path.Prefix; !e.path.matches(path, effort) || prefix != "" && len(path) > len(prefix) && path[len(prefix)] != '/' {
		return "path"
	}
	if len(e.Rule.Methods) > 0 && !slices.Contains(e.Rule.Methods, method) {
		return "method"
	}
	for i := range e.headers {
		if header := &e.headers[i]; !header.matchesJoined(headers[header.key], effort) {
			return header.key
		}
	}
	return ""
}
