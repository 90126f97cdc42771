package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/skerry-edge/skerry/internal/convert"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// An object may cost so many times its limit once its aliases are expanded, in about the bytes of its JSON.
	costFactor = 4
	nodeCost   = 4
)

var null = json.RawMessage("null")

// converter turns one YAML object into JSON that fits a Go type, and notes the line of every field.
type converter struct {
	// spec is the type that stands in for the manifest's raw spec.
	spec  reflect.Type
	lines map[kinds.Path]int
	errs  kinds.FieldErrors
	// limit bounds the object as JSON, and spent is its cost so far.
	limit, spent int
	// secret keeps values out of the errors.
	secret bool
	// propagation is set for one, in whose spec raw JSON is of any form.
	propagation bool
	// kubernetes is set for its types, which are read as kubectl reads them. lax passes over unknown fields.
	kubernetes, lax bool
}

func (c *converter) tooLarge() bool { return c.spent > costFactor*c.limit }

func (c *converter) fail(path kinds.Path, problem, remedy string) {
	c.errs = append(c.errs, kinds.FieldError{Path: path, Problem: problem, Remedy: remedy})
}

// lineOf is the line of a field or, if it is absent, of the nearest one around it.
func (c *converter) lineOf(path kinds.Path) int {
	for {
		if line, ok := c.lines[path]; ok {
			return line
		}
		path = path[:max(0, strings.LastIndexAny(string(path), ".["))]
	}
}

// afford counts a node, and is false once the object is too large.
func (c *converter) afford(path kinds.Path, node *yaml.Node) bool {
	if c.tooLarge() {
		return false
	}
	if c.spent += nodeCost + len(node.Value); c.tooLarge() {
		c.fail(path, "the manifest is too large", kinds.SizeRemedy(c.propagation, c.limit))
	}
	return !c.tooLarge()
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return resolve(node).ShortTag() == "!!null" }

func (c *converter) convert(path kinds.Path, node *yaml.Node, t reflect.Type) json.RawMessage {
	if node = resolve(node); isNull(node) || !c.afford(path, node) {
		return null
	}
	if t == reflect.TypeFor[json.RawMessage]() {
		if c.propagation && path != "spec" {
			return c.freeForm(path, node, 0)
		}
		t = c.spec
	}
	if c.kubernetes {
		if value := c.kubernetesValue(path, node, t); value != nil {
			return value
		}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return c.convert(path, node, t.Elem())
	case reflect.Struct, reflect.Map:
		return c.mapping(path, node, t)
	case reflect.Slice:
		return c.list(path, node, t.Elem())
	case reflect.String:
		if t == reflect.TypeFor[schemas.IntOrString]() && node.ShortTag() != "!!str" {
			return c.number(path, node, "a whole number or text")
		}
		if t == reflect.TypeFor[schemas.Quantity]() || node.ShortTag() == "!!str" {
			return c.text(path, node)
		}
		return c.mismatch(path, node, "text", "write one value, in quotes")
	case reflect.Bool:
		var value bool
		if node.ShortTag() != "!!bool" || node.Decode(&value) != nil {
			return c.mismatch(path, node, "true or false", "write one of those, without quotes")
		}
		return json.RawMessage(strconv.FormatBool(value))
	}
	if t == reflect.TypeFor[schemas.FileMode]() {
		mode, err := strconv.ParseInt(strings.TrimSuffix(node.Value, ".0"), 0, 32)
		if tag := node.ShortTag(); err != nil || tag != "!!int" && tag != "!!float" {
			return c.mismatch(path, node, "a file mode", "write it in octal and without quotes, such as 0644")
		}
		return json.RawMessage(strconv.FormatInt(mode, 10))
	}
	return c.number(path, node, "a whole number")
}

func (c *converter) number(path kinds.Path, node *yaml.Node, wanted string) json.RawMessage {
	// YAML would read 010 as eight, so only decimal digits will do.
	value, err := strconv.ParseInt(strings.TrimSuffix(node.Value, ".0"), 10, 32)
	if tag := node.ShortTag(); err != nil || tag != "!!int" && tag != "!!float" {
		return c.mismatch(path, node, wanted, "write digits without quotes, up to 2147483647")
	}
	return json.RawMessage(strconv.FormatInt(value, 10))
}

// element converts a member of a list or map. Where that is text, a number or a
// truth value counts as it is written: PORT: 8080 and version: 1.10 mean what they say.
func (c *converter) element(path kinds.Path, node *yaml.Node, t reflect.Type) json.RawMessage {
	if t.Kind() != reflect.String && t != reflect.TypeFor[[]byte]() {
		return c.convert(path, node, t)
	}
	if node = resolve(node); !c.afford(path, node) {
		return null
	}
	if c.kubernetes && isNull(node) {
		return json.RawMessage(`""`)
	}
	return c.text(path, node)
}

func (c *converter) text(path kinds.Path, node *yaml.Node) json.RawMessage {
	if tag := node.ShortTag(); node.Kind != yaml.ScalarNode || tag == "!!null" || tag == "!!binary" || !strings.HasPrefix(tag, "!!") {
		return c.mismatch(path, node, "text", `write one value, in quotes ("" is the empty text)`)
	}
	return appendQuoted(nil, node.Value)
}

func (c *converter) mismatch(path kinds.Path, node *yaml.Node, wanted, remedy string) json.RawMessage {
	found := fmt.Sprintf("%.40s", node.Value)
	switch tag := node.ShortTag(); {
	case node.Kind == yaml.MappingNode:
		found = "a mapping"
	case node.Kind == yaml.SequenceNode:
		found = "a list"
	case tag == "!!null":
		found = "empty"
	case c.secret:
		found = "a value of another type"
	case tag == "!!str":
		found = fmt.Sprintf("the text %.40q", node.Value)
	case node.Style&yaml.TaggedStyle != 0:
		found = fmt.Sprintf("a value with the tag %.40q", tag)
	}
	c.fail(path, "must be "+wanted+", but is "+found, remedy)
	return null
}

func (c *converter) list(path kinds.Path, node *yaml.Node, of reflect.Type) json.RawMessage {
	if node.Kind != yaml.SequenceNode {
		return c.mismatch(path, node, "a list", "write [first, second], or each item on a line after a dash")
	}
	var items []json.RawMessage
	for i := 0; i < len(node.Content) && !c.tooLarge(); i++ {
		c.lines[path.Index(i)] = node.Content[i].Line
		items = append(items, c.element(path.Index(i), node.Content[i], of))
	}
	encoded, _ := json.Marshal(items) // each has just been encoded
	return encoded
}

func (c *converter) mapping(path kinds.Path, node *yaml.Node, t reflect.Type) json.RawMessage {
	encoded := []byte{'{'}
	for _, entry := range c.entries(path, node) {
		var value json.RawMessage
		if c.kubernetes && slices.Contains(convert.ServerFields, entry.path) {
			continue
		} else if t.Kind() == reflect.Struct && isNull(entry.value) && isMarker(t, entry.key) {
			value = json.RawMessage("{}")
		} else if narrows(t, entry.key) && len(resolve(entry.value).Content) == 0 && (isNull(entry.value) || resolve(entry.value).Kind == yaml.SequenceNode) {
			value = json.RawMessage("[]")
		} else if t.Kind() == reflect.Map {
			value = c.element(entry.path, entry.value, t.Elem())
		} else if field, ok := fieldOf(t, entry.key); ok {
			value = c.convert(entry.path, entry.value, field)
		} else if t == reflect.TypeFor[schemas.Requests]() && schemas.IsExtended(entry.key) {
			value = c.convert(entry.path, entry.value, reflect.TypeFor[schemas.Quantity]())
		} else {
			if !c.lax {
				c.fail(entry.path, "unknown field", suggest(t, entry.key))
			}
			continue
		}
		encoded = append(append(append(appendQuoted(encoded, entry.key), ':'), value...), ',')
	}
	return append(bytes.TrimSuffix(encoded, []byte(",")), '}')
}

// isMarker reports whether a field means something by being there, so that "local:" is "local: {}".
func isMarker(t reflect.Type, name string) bool {
	return t == reflect.TypeFor[schemas.VolumeSpec]() && (name == "local" || name == "emptyDir")
}

// narrows reports whether a list allows more by being left out, so that an empty one must not be taken for none.
func narrows(t reflect.Type, name string) bool {
	return name == "namespaces" && t == reflect.TypeFor[schemas.ClusterGrantSpec]() || name == "tenants" && t == reflect.TypeFor[schemas.ClusterSpec]() ||
		name == "names" && (t == reflect.TypeFor[schemas.ClusterSelector]() || t == reflect.TypeFor[schemas.AppClusters]())
}

func appendQuoted(to []byte, text string) []byte {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return append(append(append(to, '"'), text...), '"')
	}
	encoded, _ := json.Marshal(text) // a string always encodes
	return append(to, encoded...)
}
