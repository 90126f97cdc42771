package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/skerry-edge/skerry/internal/core/kinds"
)

const (
	maxDepth = 100
	// pathCost bytes of a field's path count as one of the object, as each path is kept for its line.
	pathCost = 32
)

// freeForm converts a value that has no type to fit, such as an object in a Propagation. It may be a
// Secret's, so no error quotes it.
func (c *converter) freeForm(path kinds.Path, node *yaml.Node, depth int) json.RawMessage {
	c.spent += len(path) / pathCost
	if node = resolve(node); !c.afford(path, node) {
		return null
	}
	if depth > maxDepth {
		c.spent = costFactor*c.limit + 1 // it may hold itself many times over
		c.fail(path[:min(len(path), 200)], fmt.Sprintf("is nested more than %d deep", maxDepth), "flatten it, or remove the alias by which it holds itself")
		return null
	}
	var encoded []byte
	switch node.Kind {
	case yaml.MappingNode:
		for _, entry := range c.entries(path, node) {
			encoded = append(append(append(appendQuoted(encoded, entry.key), ':'), c.freeForm(entry.path, entry.value, depth+1)...), ',')
		}
		return fmt.Appendf(nil, "{%s}", bytes.TrimSuffix(encoded, []byte(",")))
	case yaml.SequenceNode:
		for i := 0; i < len(node.Content) && !c.tooLarge(); i++ {
			c.lines[path.Index(i)] = node.Content[i].Line
			encoded = append(append(encoded, c.freeForm(path.Index(i), node.Content[i], depth+1)...), ',')
		}
		return fmt.Appendf(nil, "[%s]", bytes.TrimSuffix(encoded, []byte(",")))
	}
	if encoded = scalar(node); encoded == nil {
		c.fail(path, "is a value that JSON cannot hold", "write it as text, in quotes and with no tag")
		return null
	}
	return encoded
}

// scalar reads a number as kubectl does, so that 0644 is octal. It is nil for one with no form in JSON.
func scalar(node *yaml.Node) []byte {
	var truth bool
	var whole int64
	var number float64
	switch tag := node.ShortTag(); {
	case tag == "!!null":
		return null
	case tag == "!!str", tag == "!!timestamp", tag == "!!merge":
		return appendQuoted(nil, node.Value)
	case tag == "!!bool" && node.Decode(&truth) == nil:
		return strconv.AppendBool(nil, truth)
	case tag == "!!int" && node.Decode(&whole) == nil:
		return strconv.AppendInt(nil, whole, 10)
	case (tag == "!!int" || tag == "!!float") && node.Decode(&number) == nil:
		encoded, _ := json.Marshal(number) // nothing comes of .inf or .nan
		return encoded
	}
	return nil
}
