// Package generate makes the documents of package spec from the Go types and their comments. No program links it.
package generate

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/skerry-edge/skerry/internal/apidoc"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	dialect   = "https://json-schema.org/draft/2020-12/schema"
	ownPrefix = "#/$defs/"
)

// roots has the type of each schema but the manifest's, by its name.
var roots = map[string]reflect.Type{
	"event":           reflect.TypeFor[schemas.CloudEvent](),
	"intent":          reflect.TypeFor[schemas.Intent](),
	"intent-reply":    reflect.TypeFor[schemas.IntentReply](),
	"problem":         reflect.TypeFor[schemas.Problem](),
	"join-request":    reflect.TypeFor[schemas.JoinRequest](),
	"join-response":   reflect.TypeFor[schemas.JoinResponse](),
	"renewal":         reflect.TypeFor[schemas.Renewal](),
	"offer":           reflect.TypeFor[schemas.Offer](),
	"report":          reflect.TypeFor[schemas.Report](),
	"usage":           reflect.TypeFor[schemas.UsageReport](),
	"ack":             reflect.TypeFor[schemas.Ack](),
	"held":            reflect.TypeFor[schemas.Held](),
	"command":         reflect.TypeFor[schemas.Command](),
	"leases":          reflect.TypeFor[schemas.Leases](),
	"secrets-request": reflect.TypeFor[[]schemas.SecretValue](),
	"secrets-answer":  reflect.TypeFor[[]schemas.SecretAnswer](),
	"network-request": reflect.TypeFor[schemas.NetworkRequest](),
	"network-page":    reflect.TypeFor[schemas.NetworkPage](),
	"site-network":    reflect.TypeFor[schemas.SiteNetwork](),
	"open-stream":     reflect.TypeFor[schemas.OpenStream](),
}

// Documents returns each by its path, in the folder spec and at a centre alike.
func (s *Source) Documents() (map[string][]byte, error) {
	all := map[string]json.Marshaler{"asyncapi.json": s.asyncAPI(), "schemas/manifest.json": s.manifest()}
	for name, root := range roots {
		set := s.newSet(ownPrefix)
		all["schemas/"+name+".json"] = set.standalone(name, set.add(root))
	}
	files := map[string][]byte{}
	for path, document := range all {
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetIndent("", "  ")
		if err := encoder.Encode(document); err != nil {
			return nil, err
		}
		files[path] = text.Bytes()
	}
	return files, nil
}

// set is the schemas of one document.
type set struct {
	*Source
	registry huma.Registry
	prefix   string
	finished map[string]bool
}

func (s *Source) newSet(prefix string) *set {
	registry := huma.NewMapRegistry(prefix, huma.DefaultSchemaNamer)
	apidoc.Prepare(registry)
	return &set{Source: s, registry: registry, prefix: prefix, finished: map[string]bool{}}
}

// add returns the schema of a type, which refers to those in the registry.
func (s *set) add(t reflect.Type) *huma.Schema {
	root := s.registry.Schema(t, true, "")
	root.Nullable = false
	for name, schema := range s.registry.Map() {
		if !s.finished[name] {
			s.finish(schema, s.registry.TypeFromRef(s.prefix+name))
			s.finished[name] = true
		}
	}
	return root
}

func (s *set) finish(schema *huma.Schema, t reflect.Type) {
	apidoc.Loosen(schema, t)
	schema.Description = s.comments[t.Name()]
	for field := range apidoc.Fields(t) {
		property := schema.Properties[field.Key]
		property.Description = s.comments[field.Owner.Name()+"."+field.Name]
		for _, value := range s.Constants[field.Type.Name()] { // not an enum, as there may be more later
			property.Examples = append(property.Examples, value)
		}
	}
	apidoc.Walk(schema, func(inner *huma.Schema) {
		if inner.Format != "date-time" { // the others are OpenAPI's, and a strict validator refuses them
			inner.Format = ""
		}
	})
	switch t {
	case reflect.TypeFor[schemas.CloudEvent]():
		known := &huma.Schema{}
		for _, kind := range kinds.EventTypes() {
			known.Enum = append(known.Enum, schemas.CloudEventPrefix+string(kind))
		}
		schema.Properties["type"].AnyOf = []*huma.Schema{known, {Description: "A type of a later version", Pattern: `^skerry\.`}}
		schema.Properties["specversion"].Const, schema.Properties["id"].Pattern = "1.0", `^[0-9]+-[0-9]+$`
	case reflect.TypeFor[schemas.Held]():
		schema.Required = nil // a node that holds no command may send {}
	}
}

func (s *set) standalone(name string, root *huma.Schema) *huma.Schema {
	definitions := maps.Clone(s.registry.Map())
	if root.Ref != "" {
		delete(definitions, root.Ref[len(s.prefix):])
		root = s.registry.SchemaFromRef(root.Ref)
	}
	root.Title, root.Extensions = "Skerry "+name, map[string]any{"$schema": dialect}
	if len(definitions) > 0 {
		root.Extensions["$defs"] = definitions
	}
	return root
}

type quantity string

func (quantity) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{AnyOf: []*huma.Schema{{Type: huma.TypeString}, {Type: huma.TypeNumber}}}
}

// manifest has the shape of each kind. Which fields a spec needs, and their values, is for the centre to judge.
func (s *Source) manifest() *huma.Schema {
	set := s.newSet(ownPrefix)
	set.registry.RegisterTypeAlias(reflect.TypeFor[schemas.Quantity](), reflect.TypeFor[quantity]())
	root := set.add(reflect.TypeFor[schemas.Manifest]())
	object := func(key string, value *huma.Schema) *huma.Schema {
		return &huma.Schema{Type: huma.TypeObject, Properties: map[string]*huma.Schema{key: value}}
	}
	var cases []*huma.Schema
	var names []any
	for _, kind := range kinds.All() {
		rule := map[string]any{"if": object("kind", &huma.Schema{Const: kind.Name}), "then": object("spec", set.add(kind.Spec))}
		cases, names = append(cases, &huma.Schema{Extensions: rule}), append(names, kind.Name)
	}
	for name, schema := range set.registry.Map() {
		schema.Required = slices.DeleteFunc(schema.Required, func(key string) bool { return name != "Manifest" && name != "Metadata" || key == "spec" })
	}
	root = set.standalone("manifest", root)
	root.AllOf, root.Properties["kind"].Examples, root.Properties["apiVersion"].Const = cases, names, schemas.APIVersion
	return root
}
