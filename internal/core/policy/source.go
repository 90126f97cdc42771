package policy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/open-policy-agent/opa/v1/ast"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/policies"
	"github.com/skerry-edge/skerry/schemas"
)

// Limits on the operator's files. They are one event, in which escaping may make them six times as long.
const (
	MaxFiles       = 100
	MaxSourceBytes = 128 << 10
)

const (
	maxFileNameBytes = 200
	regoExtension    = ".rego"
)

// Extensions are those of a policy's files: Rego, and data.
func Extensions() []string { return []string{regoExtension, ".json", ".yaml", ".yml"} }

func extension(name string) string { return strings.ToLower(path.Ext(name)) }

// IsTest reports whether a file holds tests, which are not part of a policy that is applied.
func IsTest(name string) bool { return strings.HasSuffix(name, "_test"+regoExtension) }

// BuiltIn returns the files that ship with Skerry.
func BuiltIn() []schemas.PolicyFile {
	var files []schemas.PolicyFile
	entries, _ := policies.BuiltIn.ReadDir(".") // embedded files can always be read
	for _, entry := range entries {
		source, _ := policies.BuiltIn.ReadFile(entry.Name())
		files = append(files, schemas.PolicyFile{Name: entry.Name(), Source: string(source)})
	}
	return files
}

// source is a policy's files, parsed.
type source struct {
	version string
	modules map[string]*ast.Module
	data    ast.Object
}

// parse reads the operator's files, and the built-in ones that they do not override.
func parse(files []schemas.PolicyFile, allowed *ast.Capabilities) (source, error) {
	texts, err := withBuiltIn(files)
	if err != nil {
		return source{}, err
	}
	s, hash := source{modules: map[string]*ast.Module{}, data: ast.NewObject()}, sha256.New()
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		_, _ = fmt.Fprintf(hash, "%q%q", name, texts[name])
		if extension(name) == regoExtension {
			s.modules[name], err = ast.ParseModuleWithOpts(name, texts[name], ast.ParserOptions{Capabilities: allowed})
			errs = append(errs, located(name, err))
		} else {
			errs = append(errs, addData(s.data, name, texts[name]))
		}
	}
	s.version = fmt.Sprintf("%.6x", hash.Sum(nil))
	return s, errors.Join(errs...)
}

func withBuiltIn(files []schemas.PolicyFile) (map[string]string, error) {
	sources, count, size := map[string]string{}, 0, 0
	for _, file := range files {
		_, twice := sources[file.Name]
		switch {
		case !slices.Contains(Extensions(), extension(file.Name)) || file.Name != report.Text(file.Name, maxFileNameBytes):
			return nil, fmt.Errorf("%.80q is not the name of a policy file; use up to %d printable characters, ending in %s",
				file.Name, maxFileNameBytes, strings.Join(Extensions(), ", "))
		case twice:
			return nil, fmt.Errorf("%s is given twice; give each file its own name", file.Name)
		case !utf8.ValidString(file.Source) || strings.ContainsRune(file.Source, 0):
			return nil, fmt.Errorf("%s is not text; save it as UTF-8", file.Name)
		}
		// A client of the API may send a file as it was saved.
		file.Source = strings.ReplaceAll(strings.TrimPrefix(file.Source, "\ufeff"), "\r\n", "\n")
		if sources[file.Name] = file.Source; !IsTest(file.Name) {
			count, size = count+1, size+len(file.Source)
		}
	}
	if count > MaxFiles || size > MaxSourceBytes {
		return nil, fmt.Errorf("the policy has %d files and %d bytes; keep it within %d files and %d KiB", count, size, MaxFiles, MaxSourceBytes>>10)
	}
	for _, file := range BuiltIn() {
		if _, overridden := sources[file.Name]; !overridden {
			sources[file.Name] = file.Source
		}
	}
	return sources, nil
}

// located words OPA's errors as FILE:LINE: problem, with OPA's own details below.
func located(file string, err error) error {
	if err == nil {
		return nil
	}
	list, ok := errors.AsType[ast.Errors](err)
	if single, isSingle := errors.AsType[*ast.Error](err); isSingle && !ok {
		list, ok = ast.Errors{single}, true
	}
	if !ok {
		return fmt.Errorf("%s: %w", file, err)
	}
	var mistakes []string
	for _, e := range list {
		mistake := file + ":1: " + e.Message
		if e.Location != nil && e.Location.File != "" {
			mistake = fmt.Sprintf("%s:%d: %s", e.Location.File, max(e.Location.Row, 1), e.Message)
		}
		if e.Details != nil {
			for _, detail := range e.Details.Lines() {
				mistake += fmt.Sprintf("\n    %.300s", detail)
			}
		}
		mistakes = append(mistakes, mistake)
	}
	return errors.New(strings.Join(mistakes, "\n"))
}

// Default is the policy of a fleet where none has been applied.
var Default = sync.OnceValue(func() schemas.Policy {
	s, _ := parse(nil, capabilities()) // the built-in files parse
	return schemas.Policy{Version: s.version, Files: []schemas.PolicyFile{}}
})
