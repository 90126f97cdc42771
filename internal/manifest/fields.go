package manifest

import (
	"reflect"
	"strings"
	"sync"

	"github.com/agnivade/levenshtein"
)

// maxTypos is how far a name may be from a field's for that field to be suggested.
const maxTypos = 2

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

// fieldsIn has a struct's fields, with those of the structs that it inlines in their place.
func fieldsIn(t reflect.Type) (fields []reflect.StructField) {
	for field := range t.Fields() {
		if field.Anonymous && jsonName(field) == "" {
			fields = append(fields, fieldsIn(field.Type)...)
		} else {
			fields = append(fields, field)
		}
	}
	return fields
}

// fieldsByType has the map[string]reflect.Type of each struct that has been read.
var fieldsByType sync.Map

func fieldOf(t reflect.Type, name string) (reflect.Type, bool) {
	known, _ := fieldsByType.Load(t)
	fields, ok := known.(map[string]reflect.Type)
	if !ok {
		fields = map[string]reflect.Type{}
		for _, field := range fieldsIn(t) {
			fields[jsonName(field)] = field.Type
		}
		delete(fields, "-")
		fieldsByType.Store(t, fields)
	}
	field, ok := fields[name]
	return field, ok
}

// suggest is the remedy for a name that is not one of a struct's fields.
func suggest(t reflect.Type, name string) string {
	var names []string
	closest, distance, others := "", maxTypos+1, ""
	for _, field := range fieldsIn(t) {
		known := jsonName(field)
		if known == "-" {
			others = " (extended resources such as nvidia.com/gpu have a domain in their names)"
			continue
		}
		names = append(names, known)
		if d := levenshtein.ComputeDistance(strings.ToLower(known), strings.ToLower(name[:min(len(name), 100)])); d < distance {
			closest, distance = known, d
		}
	}
	if closest != "" {
		return "did you mean " + closest + "?" + others
	}
	return "the fields here are " + strings.Join(names, ", ") + others
}
