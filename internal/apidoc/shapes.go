// Package apidoc makes the schemas that huma derives from Go types true of the JSON that those types give.
package apidoc

import (
	"iter"
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/skerry-edge/skerry/schemas"
)

type intOrString string

func (intOrString) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{AnyOf: []*huma.Schema{{Type: huma.TypeInteger}, {Type: huma.TypeString}}}
}

// Prepare tells a registry that is still empty of the types that encode themselves.
func Prepare(registry huma.Registry) {
	registry.RegisterTypeAlias(reflect.TypeFor[schemas.IntOrString](), reflect.TypeFor[intOrString]())
	registry.RegisterTypeAlias(reflect.TypeFor[schemas.Requests](), reflect.TypeFor[map[string]schemas.Quantity]())
}

// Field is one of a struct's JSON object. Owner declares it, and may be embedded.
type Field struct {
	reflect.StructField
	Owner     reflect.Type
	Key       string
	Omissible bool
}

// Fields yields those of a struct.
func Fields(t reflect.Type) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		for _, field := range reflect.VisibleFields(t) {
			key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			if key == "" || key == "-" {
				continue
			}
			owner := t
			if len(field.Index) > 1 {
				owner = t.FieldByIndex(field.Index[:len(field.Index)-1]).Type
			}
			if !yield(Field{StructField: field, Owner: owner, Key: key, Omissible: strings.Contains(options, "omit")}) {
				return
			}
		}
	}
}

// Loosen has a struct's schema allow later fields, and null just where Go writes it.
func Loosen(schema *huma.Schema, t reflect.Type) {
	schema.AdditionalProperties = nil
	for field := range Fields(t) {
		switch property, kind := schema.Properties[field.Key], field.Type.Kind(); {
		case property == nil:
		case field.Omissible:
			property.Nullable = false
		case kind == reflect.Pointer && property.Ref != "":
			schema.Properties[field.Key] = &huma.Schema{AnyOf: []*huma.Schema{property, {Type: "null"}}}
		case kind == reflect.Map, kind == reflect.Slice && property.Type != "":
			property.Nullable = true
		}
	}
}

// Walk visits a schema and those within it, but follows no reference.
func Walk(schema *huma.Schema, visit func(*huma.Schema)) {
	if schema == nil {
		return
	}
	visit(schema)
	values, _ := schema.AdditionalProperties.(*huma.Schema)
	for _, inner := range append([]*huma.Schema{schema.Items, values}, schema.AnyOf...) {
		Walk(inner, visit)
	}
	for _, property := range schema.Properties {
		Walk(property, visit)
	}
}
