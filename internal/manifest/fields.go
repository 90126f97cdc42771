package manifest

import (
	"reflect"
	"strings"

	"github.com/agnivade/levenshtein"
)

// maxTypos is how far a name may be from a field's for that field to be suggested.
const maxTypos = 2

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

func fieldOf(t reflect.Type, name string) (reflect.Type, bool) {
	for field := range t.Fields() {
		if jsonName(field) == name && name != "-" {
			return field.Type, true
		}
	}
	return nil, false
}

// suggest is the remedy for a name that is not one of a struct's fields.
func suggest(t reflect.Type, name string) string {
	var names []string
	closest, distance := "", maxTypos+1
	for field := range t.Fields() {
		known := jsonName(field)
		if known == "-" {
			names = append(names, "and extended resources such as nvidia.com/gpu")
			continue
		}
		names = append(names, known)
		if d := levenshtein.ComputeDistance(strings.ToLower(known), strings.ToLower(name[:min(len(name), 100)])); d < distance {
			closest, distance = known, d
		}
	}
	if closest != "" {
		return "did you mean " + closest + "?"
	}
	return "the fields here are " + strings.Join(names, ", ")
}
