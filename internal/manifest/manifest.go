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
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/yamltext"
	"github.com/skerry-edge/skerry/schemas"
)

// Limits on one apply.
const (
	MaxBytes   = 16 << 20
	MaxObjects = 10_000
	// maxValues bounds the parser's tree, which takes some hundred bytes for each.
	maxValues = 1_000_000
)

const maxErrors = 20

// Set gathers the manifests of one apply.
type Set struct {
	// Tenant, if set, is that of manifests with no namespace, and the only one allowed.
	Tenant string
	// Usual, if set, is the tenant of manifests with no namespace, where Tenant is not.
	Usual string
	// Pods lets in Kubernetes Pods, as apps that are only to be planned.
	Pods bool
	// Skip, if set, is asked about each file under a folder, and passes over those that it is true of.
	Skip func(name string) bool

	manifests []schemas.Manifest
	declared  map[state.ObjectKey]string
	errs      []string
	warnings  []string
	bytes     int
}

// Manifests returns all that was read, admitted, or else every mistake in it.
func (s *Set) Manifests() ([]schemas.Manifest, error) {
	if err := s.err(); err != nil {
		return nil, err
	}
	if len(s.manifests) == 0 {
		return nil, errors.New("there are no manifests to apply; write one that starts with apiVersion: " + schemas.APIVersion)
	}
	return s.manifests, nil
}

func (s *Set) err() error {
	switch {
	case len(s.errs) > maxErrors:
		return fmt.Errorf("%s\nand more mistakes after these", strings.Join(s.errs[:maxErrors], "\n"))
	case len(s.errs) > 0:
		return errors.New(strings.Join(s.errs, "\n"))
	}
	return nil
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
	if s.readAdmitted(name, data) {
		return
	}
	if line, over := yamltext.Exceeds(data, maxValues); over {
		s.failf("%s:%d: there are more than a million fields and items by this line; apply the manifests in parts, and keep each within 64 KiB", name, line)
		return
	}
	var objects []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(yamltext.FromJSON(data))); err == nil && !s.full(); {
		var document yaml.Node
		if err = decoder.Decode(&document); err == nil {
			objects = append(objects, slices.DeleteFunc(slices.Clone(objectsIn(document.Content[0])), isNull)...)
		}
		for !s.full() && (len(objects) >= batchObjects || err != nil && len(objects) > 0) {
			count := min(len(objects), batchObjects)
			s.addAll(name, onEveryCore(objects[:count], s.read))
			objects = objects[count:]
		}
	}
	if err != nil && !errors.Is(err, io.EOF) && !s.full() {
		s.failf("%v", yamltext.SyntaxError(name, data, err))
	}
}

// batchObjects are read at once, on every core. Reading ends with the batch that passes a limit.
const batchObjects = 256

// reading is one object, admitted or with its mistakes.
type reading struct {
	manifest schemas.Manifest
	errs     kinds.FieldErrors
	lineOf   func(kinds.Path) int
}

func onEveryCore[T any](objects []T, read func(T) reading) []reading {
	readings := make([]reading, len(objects))
	var readers sync.WaitGroup
	workers := min(runtime.GOMAXPROCS(0), len(objects))
	for first := range workers {
		readers.Go(func() {
			for i := first; i < len(objects); i += workers {
				readings[i] = read(objects[i])
			}
		})
	}
	readers.Wait()
	return readings
}

func (s *Set) addAll(name string, readings []reading) {
	for _, r := range readings {
		if !s.full() {
			s.add(name, r)
		}
	}
}

func (s *Set) read(object *yaml.Node) (r reading) {
	if s.Pods && isPod(object) {
		r.manifest, r.errs = s.readPod(object)
		r.lineOf = func(path kinds.Path) int { return lineIn(object, path) }
		return r
	}
	const usualFields = 16
	c := converter{limit: kinds.MaxObjectBytes, lines: make(map[kinds.Path]int, usualFields)}
	c.lines[""] = object.Line
	r.manifest, r.errs = s.admit(&c, object)
	r.lineOf = c.lineOf
	return r
}

func (s *Set) add(name string, r reading) {
	slices.SortStableFunc(r.errs, func(a, b kinds.FieldError) int { return cmp.Compare(r.lineOf(a.Path), r.lineOf(b.Path)) })
	for _, err := range r.errs {
		s.failf("%s:%d: %v", name, r.lineOf(err.Path), err)
	}
	if len(r.errs) > 0 {
		return
	}
	key, here := state.KeyOf(r.manifest), name+":"+strconv.Itoa(r.lineOf("metadata.name"))
	if first, twice := s.declared[key]; twice {
		within := ""
		if key.Tenant != "" {
			within = " in tenant " + key.Tenant
		}
		s.failf("%s: metadata.name: duplicate %s %q%s, first declared at %s; rename or remove one", here, key.Kind, key.Name, within, first)
		return
	}
	if s.declared == nil {
		s.declared = map[state.ObjectKey]string{}
	}
	s.declared[key], s.manifests = here, append(s.manifests, r.manifest)
	if len(s.manifests) > MaxObjects {
		s.failf("%s: there are more than %d manifests; apply them in parts", here, MaxObjects)
	}
}

func (s *Set) admit(c *converter, object *yaml.Node) (schemas.Manifest, kinds.FieldErrors) {
	// The kind comes first, as the fields of an unknown one would all be news.
	var apiVersion, kindName string
	var services bool
	for _, entry := range c.entries("", object) {
		switch entry.key {
		case "apiVersion":
			apiVersion = entry.value.Value
		case "kind":
			kindName = entry.value.Value
		case "services":
			services = true
		}
	}
	if len(c.errs) > 0 {
		return schemas.Manifest{}, c.errs
	}
	if services && apiVersion == "" && kindName == "" {
		c.fail("services", "this is a Compose file, which is read only from its own folder", "give its path to skerry apply -f, or send what skerry convert makes of it")
		return schemas.Manifest{}, c.errs
	}
	kind, errs := kinds.Identify(apiVersion, kindName)
	if errs != nil {
		return schemas.Manifest{}, errs
	}

	c.spec, c.secret = kind.Spec, kind.Name == schemas.KindSecret
	if c.secret || kind.Name == schemas.KindConfigMap {
		c.limit = maxConfigBytes
	}
	var m schemas.Manifest
	_ = json.Unmarshal(c.convert("", object, reflect.TypeFor[schemas.Manifest]()), &m) // convert writes only what fits
	if kind.Tenanted && s.Tenant != "" {
		if m.Metadata.Namespace = cmp.Or(m.Metadata.Namespace, s.Tenant); m.Metadata.Namespace != s.Tenant {
			c.fail("metadata.namespace", fmt.Sprintf("is %.80q, but the tenant asked for is %s", m.Metadata.Namespace, s.Tenant), "leave out one of them")
		}
	}
	if kind.Tenanted {
		m.Metadata.Namespace = cmp.Or(m.Metadata.Namespace, s.Usual)
	}
	if c.tooLarge() {
		return schemas.Manifest{}, c.errs
	}
	m, err := kinds.Admit(m)
	invalid, _ := errors.AsType[kinds.FieldErrors](err)
	// A field of the wrong type was left out, and is not missing as well.
	return m, append(c.errs, slices.DeleteFunc(invalid, func(e kinds.FieldError) bool {
		return slices.ContainsFunc(c.errs, func(first kinds.FieldError) bool { return e.Path.Within(first.Path) })
	})...)
}
