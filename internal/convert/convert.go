// Package convert reads Kubernetes objects as Skerry's own: workloads and their config as manifests,
// and a cluster's Nodes and Pods as a fleet to plan on.
//
// A conversion reads the fields that it knows. Whatever is set and stays unread is reported afterwards,
// so a field that this package has never heard of still gets a warning.
package convert

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// Object is one Kubernetes object.
type Object struct {
	Kind, Tenant string
	// JSON fits the type that TypeOf gives.
	JSON []byte
}

// Outcome is what became of an Object. Its paths are those of the Object.
type Outcome struct {
	// Manifest is admitted. It is nil if there are errors or the object gives none.
	Manifest *schemas.Manifest
	// Owned is set if the object was passed over, as another one made it.
	Owned bool
	// Unknown is the name of one that is left out as nothing is known of its kind, which may be a slip.
	Unknown string
	// Refusals are fields whose loss would change safety or data. They do not hold the manifest back.
	Errors, Refusals, Warnings kinds.FieldErrors
}

// object is an Object that is being converted.
type object struct {
	*field
	Outcome
	objectKey
	// stored is set if it has been through an API server, which fills in defaults.
	stored  bool
	meta    schemas.Metadata
	origins origins
	// app is set for a workload.
	app *app
	// targets is where a Service's ports lead.
	targets []portTarget
}

type objectKey struct{ kind, tenant, called string }

type label struct{ tenant, key, value string }

// batch is the objects of one apply.
type batch struct {
	named map[objectKey]*object
	// apps are by each of their labels, and by their tenant alone.
	apps map[label][]*app
	// planning is set if the apps are for a Kubernetes cluster's nodes.
	planning bool
}

// Objects converts those of one apply, which may refer to each other. It has an outcome for each.
func Objects(given []Object, planning bool) []Outcome {
	b := batch{named: map[objectKey]*object{}, apps: map[label][]*app{}, planning: planning}
	objects := make([]*object, len(given))
	for i, from := range given {
		objects[i] = parse(from)
		b.named[objects[i].objectKey] = objects[i]
	}
	live := slices.DeleteFunc(slices.Clone(objects), b.passOver)
	for stage := range stages {
		for _, o := range live {
			if k := kindsByName[o.kind]; k.stage == stage {
				k.convert(&b, o)
			}
		}
	}
	for _, o := range live {
		if o.app != nil {
			o.admit(schemas.KindApp, &o.app.AppSpec)
		}
		o.reportUnread()
	}
	outcomes := make([]Outcome, len(objects))
	for i, o := range objects {
		if outcomes[i] = o.Outcome; o.Errors != nil {
			outcomes[i].Manifest = nil
		}
	}
	return outcomes
}

func parse(from Object) *object {
	o := &object{origins: origins{}}
	o.field = &field{object: o, index: -1, entered: true}
	var decoded any
	decoder := json.NewDecoder(bytes.NewReader(from.JSON))
	decoder.UseNumber()
	_ = decoder.Decode(&decoded) // the reader has just encoded it
	o.fill(decoded)
	meta := o.at("metadata")
	o.objectKey = objectKey{from.Kind, from.Tenant, meta.at("name").text()}
	if o.kind == "PriorityClass" {
		o.tenant = ""
	}
	o.stored = meta.at("uid").present || meta.at("resourceVersion").present || meta.at("generation").present
	return o
}

var specPathPattern = regexp.MustCompile(`\bspec(\.\w+|\[\d+\])+`)

// admit makes the object's manifest, and words what is wrong with it in the object's own terms.
func (o *object) admit(kind string, spec any) {
	encoded, _ := json.Marshal(spec) // strings and numbers always encode
	m, err := kinds.Admit(schemas.Manifest{APIVersion: schemas.APIVersion, Kind: kind, Metadata: o.meta, Spec: encoded})
	if err == nil {
		o.Manifest = &m
	}
	invalid, _ := errors.AsType[kinds.FieldErrors](err)
	told := slices.Clone(o.Errors)
	for _, e := range invalid {
		e.Path = o.origins.of(e.Path)
		e.Problem = specPathPattern.ReplaceAllStringFunc(e.Problem, func(path string) string { return string(o.origins.of(kinds.Path(path))) })
		if !slices.ContainsFunc(told, func(first kinds.FieldError) bool { return e.Path.Within(first.Path) }) {
			o.Errors = append(o.Errors, e)
		}
	}
}

func (f *field) tell(list *kinds.FieldErrors, problem, remedy string) {
	*list = append(*list, kinds.FieldError{Path: f.take().path(), Problem: problem, Remedy: remedy})
}

// warn says that f was left out or changed.
func (f *field) warn(problem, remedy string) { f.tell(&f.object.Warnings, problem, remedy) }

// refuse says that f cannot be honoured, and must not be lost.
func (f *field) refuse(problem, remedy string) { f.tell(&f.object.Refusals, problem, remedy) }

// fail says that f is a mistake.
func (f *field) fail(problem, remedy string) { f.tell(&f.object.Errors, problem, remedy) }

// choice reads a field that must be one of some values, of which the first is its default.
func (f *field) choice(values ...string) string {
	if f.text() != "" && !slices.Contains(values, f.value) {
		f.fail(fmt.Sprintf("%.80q is not known here", f.value), "use one of: "+join(values))
	}
	return cmp.Or(f.value, values[0])
}

// between reads a number that, if it is given, must be within bounds.
func (f *field) between(least, most int) int {
	n := f.number(0)
	if f.present && (n < least || n > most) {
		f.fail(fmt.Sprintf("%d is out of range", n), fmt.Sprintf("use a number from %d to %d", least, most))
	}
	return n
}

// title is the object as a message names it.
func (o *object) title() string { return fmt.Sprintf("%.80s %.80q", o.kind, o.called) }
