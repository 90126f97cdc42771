package manifest

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

type entry struct {
	key   string
	path  kinds.Path
	value *yaml.Node
}

// entries lists a mapping's own keys, and then those that it merges in with <<.
func (c *converter) entries(path kinds.Path, node *yaml.Node) []entry {
	var entries []entry
	seen := map[string]bool{}
	for sources := []*yaml.Node{node}; len(sources) > 0; sources = sources[1:] {
		source := resolve(sources[0])
		if source.Kind != yaml.MappingNode {
			c.mismatch(path, source, "a mapping", "write each field as NAME: VALUE")
			continue
		}
		own := map[string]int{}
		for i := 0; i < len(source.Content); i += 2 {
			key, value := resolve(source.Content[i]), resolve(source.Content[i+1])
			at := path.Field(key.Value)
			switch {
			case !c.afford(path, key):
				return nil
			case key.Kind != yaml.ScalarNode:
				c.fail(path, "has a list or mapping as a key", "if this is a template, fill in its {{ }} first")
			case c.secret && path != "" && !path.Within("metadata") && strings.ContainsAny(key.Value, ":= "):
				// Most likely a key and its value have run together.
				c.lines[path] = key.Line
				c.fail(path, "has a key with a colon, an equals sign or a space in it", "write KEY: VALUE, with a space after the colon")
			case c.secret && path != "" && source.Style&yaml.FlowStyle != 0 && isNull(value) && value.Value == "":
				// Most likely this is the rest of a value.
				c.lines[path] = key.Line
				c.fail(path, "has a key with no value", "put quotes around a value that has a comma in it")
			case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
				sources = append(sources, value.Content...)
			case key.ShortTag() == "!!merge":
				sources = append(sources, value)
			case own[key.Value] != 0:
				c.lines[at] = key.Line
				c.fail(at, fmt.Sprintf("is given twice, first on line %d", own[key.Value]), "remove the duplicate key, or put --- between two manifests")
			case seen[key.Value]:
				own[key.Value] = key.Line
			default:
				own[key.Value], seen[key.Value], c.lines[at] = key.Line, true, key.Line
				entries = append(entries, entry{key.Value, at, value})
			}
		}
	}
	return entries
}

// identify finds what an object says that it is.
func (c *converter) identify(object *yaml.Node) (apiVersion, kind string) {
	var services bool
	for _, entry := range c.entries("", object) {
		switch entry.key {
		case "apiVersion":
			apiVersion = entry.value.Value
		case "kind":
			kind = entry.value.Value
		case "services":
			services = true
		}
	}
	if services && apiVersion == "" && kind == "" {
		c.fail("services", "this is a Compose file, which is read only from its own folder", "give its path to skerry apply -f, or send what skerry convert makes of it")
	}
	return apiVersion, kind
}

// expect readies the converter for an object of a kind.
func (c *converter) expect(kind string, object *yaml.Node) {
	_, spec := member(resolve(object), "spec")
	c.secret, c.propagation = kind == schemas.KindSecret, kind == schemas.KindPropagation
	if c.secret || c.propagation || kind == schemas.KindConfigMap {
		c.limit = kinds.MaxConfigBytes
	} else if overrides, _ := member(spec, "overrides"); overrides != nil {
		c.limit = kinds.MaxOverriddenBytes
	}
}

// objectsIn lists the objects in a document: itself, or the items of a list or of a Kubernetes List.
func objectsIn(root *yaml.Node) (objects []*yaml.Node) {
	for _, item := range itemsOf(root) {
		// An alias is not followed, as a list could hold itself.
		if item != root && item.Kind == yaml.MappingNode {
			objects = append(objects, objectsIn(item)...)
		} else if !isNull(item) {
			objects = append(objects, item)
		}
	}
	return objects
}

func itemsOf(node *yaml.Node) []*yaml.Node {
	if node.Kind == yaml.SequenceNode {
		return node.Content
	}
	_, kind := member(node, "kind")
	itemKind, isList := strings.CutSuffix(kind.Value, "List")
	if !isList {
		return []*yaml.Node{node}
	}
	// Two lists with no --- between them are read as one object, which has its keys twice.
	c := converter{limit: kinds.MaxConfigBytes, lines: map[kinds.Path]int{}}
	entries := c.entries("", node)
	at := slices.IndexFunc(entries, func(e entry) bool { return e.key == "items" })
	if c.errs != nil || at < 0 || !slices.Contains(node.Content, entries[at].value) || entries[at].value.Kind != yaml.SequenceNode && !isNull(entries[at].value) {
		return []*yaml.Node{node}
	}
	items := entries[at].value.Content
	// The items of a list such as a PodList do not say what they are.
	versionKey, version := member(node, "apiVersion")
	for _, item := range items {
		if key, _ := member(item, "kind"); key == nil && itemKind != "" && versionKey != nil && item.Kind == yaml.MappingNode {
			text := func(value string) *yaml.Node {
				return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value, Line: item.Line}
			}
			item.Content = append(item.Content, text("kind"), text(itemKind))
			if key, _ := member(item, "apiVersion"); key == nil {
				item.Content = append(item.Content, text("apiVersion"), version)
			}
		}
	}
	return items
}
