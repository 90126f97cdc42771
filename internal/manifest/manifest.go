// Package manifest reads what users write: manifests in YAML or JSON, and Rego
// files. Every error names the file, the line and the field, and a set of
// manifests with any error is refused whole.
package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// Limits on one apply.
const (
	MaxBytes   = 16 << 20
	MaxObjects = 10_000
)

const maxErrors = 20

// Set gathers the manifests of one apply.
type Set struct {
	// Tenant, if set, is that of manifests with no namespace, and the only one allowed.
	Tenant string

	manifests []schemas.Manifest
	declared  map[state.ObjectKey]string
	errs      []string
	bytes     int
}

// Manifests returns all that was read, admitted, or else every mistake in it.
func (s *Set) Manifests() ([]schemas.Manifest, error) {
	switch {
	case len(s.errs) > maxErrors:
		return nil, fmt.Errorf("%s\nand more mistakes after these", strings.Join(s.errs[:maxErrors], "\n"))
	case len(s.errs) > 0:
		return nil, errors.New(strings.Join(s.errs, "\n"))
	case len(s.manifests) == 0:
		return nil, errors.New("there are no manifests to apply; write one that starts with apiVersion: " + schemas.APIVersion)
	}
	return s.manifests, nil
}

func (s *Set) failf(format string, args ...any) {
	s.errs = append(s.errs, fmt.Sprintf(format, args...))
}

// full reports whether there is no point in reading on.
func (s *Set) full() bool {
	return len(s.errs) > maxErrors || len(s.manifests) > MaxObjects || s.bytes > MaxBytes
}

// Read adds the documents in r, each a manifest or a list of them. name stands for r in errors.
func (s *Set) Read(name string, r io.Reader) {
	if s.full() {
		return
	}
	data, err := io.ReadAll(io.LimitReader(r, int64(MaxBytes-s.bytes+1)))
	if s.bytes += len(data); s.bytes > MaxBytes {
		err = fmt.Errorf("the manifests come to more than %d MiB; apply them in parts", MaxBytes>>20)
	}
	if err != nil {
		s.failf("%s: %v", name, err)
		return
	}
	if data, err = decodeText(name, data); err != nil {
		s.failf("%v", err)
		return
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(jsonAsYAML(data))); !s.full(); {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			s.failf("%s", syntaxError(name, data, err))
			return
		}
		root := document.Content[0]
		objects := []*yaml.Node{root}
		if root.Kind == yaml.SequenceNode {
			objects = root.Content
		}
		for _, object := range objects {
			if !isNull(object) && !s.full() {
				s.add(name, object)
			}
		}
	}
}

var yamlErrorPattern = regexp.MustCompile(`^yaml: (?:line (\d+): )?(?:unknown anchor '(.*)' referenced)?`)

func syntaxError(name string, data []byte, err error) string {
	line, problem := "1", err.Error()
	if match := yamlErrorPattern.FindStringSubmatch(problem); match != nil && match[2] != "" {
		line = strconv.Itoa(lineAt(data, bytes.Index(data, []byte("*"+match[2]))))
		problem = strings.TrimPrefix(problem, "yaml: ")
	} else if match != nil {
		line, problem = cmp.Or(match[1], line), problem[len(match[0]):]
	}
	return fmt.Sprintf("%s:%s: not valid YAML: %.200s; check the indentation (spaces, not tabs), quotes and brackets from this line on", name, line, problem)
}

func (s *Set) add(name string, object *yaml.Node) {
	c := converter{lines: map[kinds.Path]int{"": object.Line}}
	m, errs := s.admit(&c, object)
	slices.SortStableFunc(errs, func(a, b kinds.FieldError) int { return cmp.Compare(c.lineOf(a.Path), c.lineOf(b.Path)) })
	for _, err := range errs {
		s.failf("%s:%d: %v", name, c.lineOf(err.Path), err)
	}
	if len(errs) > 0 {
		return
	}
	key, here := state.KeyOf(m), fmt.Sprintf("%s:%d", name, c.lineOf("metadata.name"))
	if first, twice := s.declared[key]; twice {
		s.failf("%s: metadata.name: duplicate %s %q in tenant %s, first declared at %s; rename or remove one", here, key.Kind, key.Name, key.Tenant, first)
		return
	}
	if s.declared == nil {
		s.declared = map[state.ObjectKey]string{}
	}
	s.declared[key], s.manifests = here, append(s.manifests, m)
	if len(s.manifests) > MaxObjects {
		s.failf("%s: there are more than %d manifests; apply them in parts", here, MaxObjects)
	}
}

func (s *Set) admit(c *converter, object *yaml.Node) (schemas.Manifest, kinds.FieldErrors) {
	// The kind comes first, as the fields of an unknown one would all be news.
	var apiVersion, kindName string
	for _, entry := range c.entries("", object) {
		switch entry.key {
		case "apiVersion":
			apiVersion = entry.value.Value
		case "kind":
			kindName = entry.value.Value
		}
	}
	if len(c.errs) > 0 {
		return schemas.Manifest{}, c.errs
	}
	kind, errs := kinds.Identify(apiVersion, kindName)
	if errs != nil {
		return schemas.Manifest{}, errs
	}

	c.spec = kind.Spec
	var m schemas.Manifest
	_ = json.Unmarshal(c.convert("", object, reflect.TypeFor[schemas.Manifest]()), &m) // convert writes only what fits
	if kind.Tenanted && s.Tenant != "" {
		if m.Metadata.Namespace = cmp.Or(m.Metadata.Namespace, s.Tenant); m.Metadata.Namespace != s.Tenant {
			c.fail("metadata.namespace", fmt.Sprintf("is %.80q, but the tenant asked for is %s", m.Metadata.Namespace, s.Tenant), "leave out one of them")
		}
	}
	if c.spent > maxCost {
		return schemas.Manifest{}, c.errs
	}
	m, err := kinds.Admit(m)
	invalid, _ := errors.AsType[kinds.FieldErrors](err)
	// A field of the wrong type was left out, and is not missing as well.
	return m, append(c.errs, slices.DeleteFunc(invalid, func(e kinds.FieldError) bool {
		return slices.ContainsFunc(c.errs, func(first kinds.FieldError) bool { return e.Path.Within(first.Path) })
	})...)
}
