// Package manifest reads what users write: manifests in YAML or JSON, its own and
// Kubernetes', and Rego files. Every error names the file, the line and the field, and a set of
// manifests with any error is refused whole.
package manifest

import (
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

	"github.com/skerry-edge/skerry/internal/convert"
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
	// Pods is set if the apps are only to be planned, on a Kubernetes cluster's nodes. Of a Pod only
	// what places it then counts, and what would keep another workload from running is a warning.
	Pods bool
	// Skip, if set, is asked about each file under a folder, and passes over those that it is true of.
	Skip func(name string) bool

	manifests []schemas.Manifest
	declared  map[state.ObjectKey]string
	unknown   map[string]string
	errs      []string
	warnings  []string
	bytes     int
	// held are converted together at the end, as they may refer to each other. heldCost is their size.
	held     []*foreign
	heldCost int
}

// Manifests returns all that was read, admitted, or else every mistake in it.
// There are none only if Warnings says why each object gave none.
func (s *Set) Manifests() ([]schemas.Manifest, error) {
	s.convertHeld()
	if err := s.err(); err != nil {
		return nil, err
	}
	if len(s.manifests) == 0 && len(s.warnings) > 0 {
		return []schemas.Manifest{}, nil
	}
	if len(s.manifests) == 0 {
		return nil, ErrNone
	}
	return s.manifests, nil
}

// ErrNone says that what was read has neither manifests nor mistakes.
var ErrNone = errors.New("there are no manifests to apply; write one that starts with apiVersion: " + schemas.APIVersion)

// Places has the FILE:LINE at which each of Manifests is declared.
func (s *Set) Places() map[state.ObjectKey]string { return s.declared }

// Unknown has, by name, the FILE:LINE of the objects that were left out as nothing is known of their kind.
func (s *Set) Unknown() map[string]string { return s.unknown }

// Slip is the error for an object that would be pruned while one of Unknown has its name.
func Slip(place, object string) error {
	return fmt.Errorf("%s: kind: is unknown to Skerry, so %s would be deleted; correct the apiVersion and kind or, if that is meant, take this out too", place, object)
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

// full reports whether there is no point in reading on.
func (s *Set) full() bool {
	return len(s.errs) > maxErrors || len(s.manifests) > MaxObjects || s.bytes > MaxBytes || s.holdsTooMuch()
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
		s.Failf("%s: %v", name, err)
		return
	}
	if data, err = DecodeText(name, data); err != nil {
		s.Failf("%v", err)
		return
	}
	if s.readAdmitted(name, data) {
		return
	}
	if line, over := yamltext.Exceeds(data, maxValues); over {
		s.Failf("%s:%d: there are more than a million fields and items by this line; apply the manifests in parts, and keep each within 64 KiB", name, line)
		return
	}
	var objects []*yaml.Node
	flush := func(least int) {
		for !s.full() && len(objects) >= least {
			count := min(len(objects), batchObjects)
			s.addAll(name, onEveryCore(objects[:count], s.read))
			objects = objects[count:]
		}
	}
	var root *yaml.Node
	for root, err = range yamltext.Documents(name, data) {
		if err != nil || s.full() {
			break
		}
		objects = append(objects, objectsIn(root)...)
		flush(batchObjects)
	}
	if flush(1); err != nil && !s.full() {
		s.Failf("%v", err)
	}
}

// batchObjects are read at once, on every core. Reading ends with the batch that passes a limit.
const batchObjects = 256

// reading is one object, admitted or with its mistakes.
type reading struct {
	manifest schemas.Manifest
	errs     kinds.FieldErrors
	lineOf   func(kinds.Path) int
	// kubernetes is set in place of manifest for an object that is yet to be converted.
	kubernetes *foreign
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
	const usualFields = 16
	c := converter{limit: kinds.MaxObjectBytes, lines: make(map[kinds.Path]int, usualFields)}
	c.lines[""] = object.Line
	r.lineOf = c.lineOf
	// The kind comes first, as the fields of an unknown one would all be news.
	switch apiVersion, kind := c.identify(object); {
	case c.errs != nil:
		r.errs = c.errs
	case convert.Recognises(apiVersion, kind):
		r.kubernetes, r.errs = s.readKubernetes(&c, object, apiVersion, kind)
	default:
		r.manifest, r.errs = s.admit(&c, object, apiVersion, kind)
	}
	return r
}

// located words mistakes or warnings, in the order of their lines.
func located(name string, errs kinds.FieldErrors, lineOf func(kinds.Path) int) []string {
	slices.SortStableFunc(errs, func(a, b kinds.FieldError) int { return cmp.Compare(lineOf(a.Path), lineOf(b.Path)) })
	messages := make([]string, len(errs))
	for i, err := range errs {
		messages[i] = fmt.Sprintf("%s:%d: %v", name, lineOf(err.Path), err)
	}
	return slices.Compact(messages)
}

func (s *Set) add(name string, r reading) {
	if len(r.errs) > 0 {
		s.errs = append(s.errs, located(name, r.errs, r.lineOf)...)
		return
	}
	if r.kubernetes != nil {
		s.hold(name, r.kubernetes)
		return
	}
	key, here := state.KeyOf(r.manifest), name+":"+strconv.Itoa(r.lineOf("metadata.name"))
	if first, twice := s.declared[key]; twice {
		within := ""
		if key.Tenant != "" {
			within = " in tenant " + key.Tenant
		}
		s.Failf("%s: metadata.name: duplicate %s %q%s, first declared at %s; rename or remove one", here, key.Kind, key.Name, within, first)
		return
	}
	if s.declared == nil {
		s.declared = map[state.ObjectKey]string{}
	}
	s.declared[key], s.manifests = here, append(s.manifests, r.manifest)
	if len(s.manifests) > MaxObjects {
		s.Failf("%s: there are more than %d manifests; apply them in parts", here, MaxObjects)
	}
}

func (s *Set) admit(c *converter, object *yaml.Node, apiVersion, kindName string) (schemas.Manifest, kinds.FieldErrors) {
	kind, errs := kinds.Identify(apiVersion, kindName)
	if errs != nil {
		return schemas.Manifest{}, errs
	}

	c.spec = kind.Spec
	c.expect(kind.Name, object)
	var m schemas.Manifest
	_ = json.Unmarshal(c.convert("", object, reflect.TypeFor[schemas.Manifest]()), &m) // convert writes only what fits
	if kind.Tenanted {
		m.Metadata.Namespace = s.tenantOf(c, m.Metadata.Namespace)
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

// tenantOf is that of an object with a namespace, or with none.
func (s *Set) tenantOf(c *converter, namespace string) string {
	if s.Tenant != "" && namespace != "" && namespace != s.Tenant {
		c.fail("metadata.namespace", fmt.Sprintf("is %.80q, but the tenant asked for is %s", namespace, s.Tenant), "leave out one of them")
	}
	return cmp.Or(namespace, s.Tenant, s.Usual)
}
