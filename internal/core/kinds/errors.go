package kinds

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/schemas"
)

// Path locates a field in a manifest, as in spec.ports[1].hostPort. The empty
// path is the manifest itself.
type Path string

// Field is the path of a field or map key under p. A key that could be mistaken
// for a path, or would not print plainly, is quoted: metadata.labels["a.b/c"].
func (p Path) Field(name string) Path {
	const longest = 80
	switch {
	case name == "" || len(name) > longest || strings.ContainsFunc(name, needsQuotes):
		return Path(fmt.Sprintf("%s[%.*q]", p, longest, name))
	case p == "":
		return Path(name)
	}
	return p + "." + Path(name)
}

func needsQuotes(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`.[]":`, r) }

// Index is the path of a list's item.
func (p Path) Index(i int) Path { return p + "[" + Path(strconv.Itoa(i)) + "]" }

// Within reports whether p is parent or lies under it.
func (p Path) Within(parent Path) bool {
	rest, ok := strings.CutPrefix(string(p), string(parent))
	return ok && (parent == "" || rest == "" || rest[0] == '.' || rest[0] == '[')
}

// FieldError is one thing that is wrong with a manifest, and what to do about it.
type FieldError struct {
	Path    Path
	Problem string
	Remedy  string
}

func (e FieldError) Error() string {
	if e.Path == "" {
		return e.Problem + "; " + e.Remedy
	}
	return string(e.Path) + ": " + e.Problem + "; " + e.Remedy
}

// FieldErrors is all that is wrong with one manifest. It prints one to a line.
type FieldErrors []FieldError

func (errs FieldErrors) Error() string {
	lines := make([]string, len(errs))
	for i, err := range errs {
		lines[i] = err.Error()
	}
	return strings.Join(lines, "\n")
}

func (errs *FieldErrors) add(path Path, problem, remedy string) {
	*errs = append(*errs, FieldError{Path: path, Problem: problem, Remedy: remedy})
}

// check records the error, if any, of a check that words it as "problem; remedy".
// The problem may quote any text, so the remedy starts at the last separator.
func (errs *FieldErrors) check(path Path, err error) {
	if err == nil {
		return
	}
	problem, remedy := err.Error(), "correct it"
	if i := strings.LastIndex(problem, "; "); i >= 0 {
		problem, remedy = problem[:i], problem[i+len("; "):]
	}
	errs.add(path, problem, remedy)
}

// checkRange reports whether n is from least to most, and records it if not.
func (errs *FieldErrors) checkRange(path Path, n, least, most int) bool {
	if n < least || n > most {
		errs.add(path, fmt.Sprintf("%d is out of range", n), fmt.Sprintf("use a number from %d to %d", least, most))
		return false
	}
	return true
}

// checkCount reports whether a list or map has at most most entries, and records it if not.
func (errs *FieldErrors) checkCount(path Path, n, most int) bool {
	if n > most {
		errs.add(path, fmt.Sprintf("has %d entries", n), fmt.Sprintf("use at most %d", most))
	}
	return n <= most
}

// checkText refuses what neither a process's arguments nor Postgres can hold.
func (errs *FieldErrors) checkText(path Path, text string) {
	if strings.ContainsRune(text, 0) {
		errs.add(path, "holds a NUL character", "remove it, or encode the value as base64")
	}
}

// checkOne records it unless just one of some fields is set.
func (errs *FieldErrors) checkOne(path Path, fields []string, set ...bool) {
	switch found := given(fields, set...); {
	case len(found) == 0:
		errs.add(path, "is incomplete", "add one of: "+strings.Join(fields, ", "))
	case len(found) > 1:
		errs.add(path.Field(found[1]), "cannot be set together with "+found[0], "keep one of them")
	}
}

// checkNewName checks a name that must differ from those before, and adds it to them.
func (errs *FieldErrors) checkNewName(path Path, name string, before *[]string, of string) {
	switch {
	case name == "":
		errs.add(path, "is required", "give the "+of+" a name")
	case slices.Contains(*before, name):
		errs.add(path, fmt.Sprintf("%.80q also names another %s", name, of), "give each its own name")
	default:
		errs.check(path, schemas.CheckName(name))
	}
	*before = append(*before, name)
}

// admitNumber checks one for which 0 stands for the usual value, and writes that as 0.
func (errs *FieldErrors) admitNumber(path Path, n *int, usual, most int) {
	if errs.checkRange(path, *n, 0, most) && *n == usual {
		*n = 0
	}
}
