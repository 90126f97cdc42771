package convert

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/kinds"
)

// field is a part of a Kubernetes object whose types have been checked. It remembers whether it
// has been read, so that what no conversion has read can be reported. One that is absent reads as zero.
type field struct {
	object *object
	parent *field
	// A member of a mapping has a name, and an item of a list an index from 0 up.
	name  string
	index int

	present bool
	value   string
	parts   []*field
	// holes has the index of each item of a list that is null, and so not among its parts.
	holes []int
	// read is set if all of it has been dealt with, and entered if some of it has.
	read, entered bool
}

// fill takes what encoding/json has decoded.
func (f *field) fill(decoded any) {
	f.present = decoded != nil
	add := func(name string, index int, value any) {
		part := &field{object: f.object, parent: f, name: name, index: index}
		if part.fill(value); part.present {
			f.parts = append(f.parts, part)
		} else if index >= 0 {
			f.holes = append(f.holes, index)
		}
	}
	switch decoded := decoded.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(decoded)) {
			add(name, -1, decoded[name])
		}
	case []any:
		for i, item := range decoded {
			add("", i, item)
		}
	case string:
		f.value = decoded
	case json.Number:
		f.value = decoded.String()
	case bool:
		f.value = strconv.FormatBool(decoded)
	}
}

func (f *field) under(parent kinds.Path) kinds.Path {
	if f.index >= 0 {
		return parent.Index(f.index)
	}
	return parent.Field(f.name)
}

func (f *field) path() kinds.Path {
	if f.parent == nil {
		return ""
	}
	return f.under(f.parent.path())
}

// at finds a field under f, and does not count as reading it.
func (f *field) at(names ...string) *field {
	for _, name := range names {
		if i, found := slices.BinarySearchFunc(f.parts, name, func(part *field, name string) int { return strings.Compare(part.name, name) }); found {
			f = f.parts[i]
		} else {
			f = &field{object: f.object, parent: f, name: name, index: -1}
		}
	}
	return f
}

// take counts all of f as dealt with.
func (f *field) take() *field {
	f.read = true
	f.enter()
	return f
}

// enter has the parts of f reported one by one, if they stay unread.
func (f *field) enter() {
	for ; f != nil && f.present; f = f.parent {
		f.entered = true
	}
}

func (f *field) text() string { return f.take().value }

func (f *field) flag() bool { return f.text() == "true" }

func (f *field) number(usual int) int {
	if n, err := strconv.Atoi(f.text()); err == nil {
		return n
	}
	return usual
}

// pairs has a mapping of text, and does not count as reading it.
func (f *field) pairs() map[string]string {
	pairs := make(map[string]string, len(f.parts))
	for _, part := range f.parts {
		pairs[part.name] = part.value
	}
	return pairs
}

// copyTo sets what of *to has a counterpart of the same name under f. With names, it copies only those fields.
// What has no counterpart stays unread.
func (f *field) copyTo(to any, names ...string) { f.copyValue(reflect.ValueOf(to).Elem(), names) }

func (f *field) copyValue(to reflect.Value, names []string) {
	if !f.present {
		return
	}
	switch to.Kind() {
	case reflect.Pointer:
		to.Set(reflect.New(to.Type().Elem()))
		f.copyValue(to.Elem(), names)
	case reflect.Struct:
		for member, value := range to.Fields() {
			if name, _, _ := strings.Cut(member.Tag.Get("json"), ","); names == nil || slices.Contains(names, name) {
				f.at(name).copyValue(value, nil)
			}
		}
	case reflect.Slice:
		to.Set(reflect.MakeSlice(to.Type(), len(f.parts), len(f.parts)))
		for i, item := range f.parts {
			item.copyValue(to.Index(i), nil)
		}
	case reflect.Map:
		to.Set(reflect.ValueOf(f.take().pairs()))
	case reflect.String:
		to.SetString(f.text())
	case reflect.Bool:
		to.SetBool(f.flag())
	default:
		to.SetInt(int64(f.number(0)))
	}
}

// origins has the field that each part of a manifest came from.
type origins map[kinds.Path]*field

// of is the Kubernetes path for one of the manifest. Under an origin, the two have the same shape.
func (o origins) of(path kinds.Path) kinds.Path {
	for known := path; ; known = known[:max(0, strings.LastIndexAny(string(known), ".["))] {
		if from, ok := o[known]; ok {
			return kinds.Path(strings.TrimPrefix(string(from.path()+path[len(known):]), "."))
		}
		if known == "" {
			return path
		}
	}
}
