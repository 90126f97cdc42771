package compose

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/yamltext"
	"github.com/skerry-edge/skerry/internal/manifest"
)

// The bounds of one file, and of a project's values once its aliases, includes and extends are written out.
const (
	maxFileBytes = 1 << 20
	maxNodes     = 100_000
	maxTextBytes = manifest.MaxBytes
	maxDepth     = 32
)

const (
	tagText = "!!str"
	tagNull = "!!null"
)

// node is a value in a Compose file, with aliases and merges written out.
type node struct {
	kind  yaml.Kind
	tag   string
	key   string
	text  string
	items []*node

	file  string
	line  int
	field kinds.Path
	scope *scope
	// written is text before its variables were replaced.
	written string
	// names are what an item of a list is known by in the merged model, such as a mount's target.
	names []string
	// base is the service that this one extends.
	base *node
}

// get follows keys, or the names of items. It is nil where there is no such value.
func (n *node) get(keys ...string) *node {
	if n == nil || len(keys) == 0 {
		return n
	}
	for _, item := range slices.Backward(n.items) {
		name, _, _ := strings.Cut(item.text, "=")
		if item.key == keys[0] || n.kind == yaml.SequenceNode && (item.text == keys[0] || name == keys[0] || slices.Contains(item.names, keys[0])) {
			return item.get(keys[1:]...)
		}
	}
	return nil
}

func (n *node) value() string {
	if n == nil || n.tag == tagNull {
		return ""
	}
	return n.text
}

// each has a list's items or a mapping's values, and takes a single value for a list of one.
func (n *node) each() []*node {
	switch {
	case n == nil || n.tag == tagNull:
		return nil
	case n.kind == yaml.ScalarNode:
		return []*node{n}
	}
	return n.items
}

func (n *node) walk(visit func(*node)) {
	if n == nil {
		return
	}
	visit(n)
	for _, item := range n.items {
		item.walk(visit)
	}
}

func (n *node) remove(key string) {
	n.items = slices.DeleteFunc(n.items, func(item *node) bool { return item.key == key })
}

// write gives the tree to compose-go, which must find no variable left in it.
func (n *node) write(to *bytes.Buffer) {
	if n.tag == "!reset" || n.tag == "!override" {
		to.WriteString(n.tag + " ")
	}
	brackets := "[]"
	switch {
	case n.kind == yaml.MappingNode:
		brackets = "{}"
	case n.kind == yaml.SequenceNode:
	case n.tag == tagNull:
		to.WriteString("null")
		return
	case (n.tag == "!!int" || n.tag == "!!bool") && !strings.ContainsAny(n.text, ",[]{}: \n"):
		to.WriteString(n.text)
		return
	case n.tag == "!!float" && strings.HasSuffix(n.text, ".0"):
		to.WriteString(strconv.Quote(strings.TrimSuffix(n.text, ".0")))
		return
	default:
		to.WriteString(strconv.Quote(strings.ReplaceAll(n.text, "$", "$$")))
		return
	}
	to.WriteByte(brackets[0])
	for _, item := range n.items {
		if n.kind == yaml.MappingNode {
			to.WriteString(strconv.Quote(item.key) + ": ")
		}
		item.write(to)
		to.WriteString(",\n ")
	}
	to.WriteByte(brackets[1])
}

// parse returns a file's documents that are not empty.
func (p *project) parse(f file, in *scope) (documents []*node) {
	text, err := manifest.DecodeText(f.name, f.data)
	if err == nil && len(text) > maxFileBytes {
		err = fmt.Errorf("%s: a Compose file may have %d MiB; move large values to files of their own", f.name, maxFileBytes>>20)
	}
	if err != nil {
		p.failf(nil, "%v", err)
		return nil
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(yamltext.FromJSON(text))); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil {
			if !errors.Is(err, io.EOF) {
				p.failf(nil, "%v", yamltext.SyntaxError(f.name, text, err))
			}
			return documents
		}
		top := &node{file: f.name, line: document.Content[0].Line, scope: in}
		if p.fill(top, document.Content[0], 0); top.kind == yaml.MappingNode {
			documents = append(documents, top)
		} else if top.tag != tagNull {
			p.failf(top, "is not a Compose file; begin it with services:")
		}
	}
}

func (p *project) fill(n *node, from *yaml.Node, depth int) {
	if from.Kind == yaml.AliasNode {
		from = from.Alias
	}
	if p.nodes, p.textBytes = p.nodes+1, p.textBytes+len(from.Value); depth > maxDepth || p.nodes > maxNodes || p.textBytes > maxTextBytes {
		if !p.failed {
			p.failf(&node{file: n.file, line: n.line}, "the project is too large or too deep once its aliases are written out; keep it within %d values, and let no anchor hold itself", maxNodes)
		}
		p.nodes = maxNodes
		return
	}
	n.kind, n.tag, n.text, n.written = from.Kind, from.ShortTag(), from.Value, from.Value
	child := func(field kinds.Path, line int, from *yaml.Node) *node {
		item := &node{file: n.file, line: line, field: field, scope: n.scope}
		p.fill(item, from, depth+1)
		return item
	}
	if from.Kind == yaml.SequenceNode {
		for i, item := range from.Content {
			n.items = append(n.items, child(n.field.Index(i), item.Line, item))
		}
		return
	}
	var merged []*node
	lines := map[string]int{}
	for pair := range slices.Chunk(from.Content, 2) {
		key := pair[0]
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if first, twice := lines[key.Value]; twice {
			p.failf(&node{file: n.file, line: key.Line, field: n.field.Field(key.Value)}, "duplicate key, first at line %d; remove one of them", first)
			continue
		}
		if lines[key.Value] = key.Line; key.Tag != "!!merge" {
			item := child(n.field.Field(key.Value), key.Line, pair[1])
			if item.key, n.items = key.Value, append(n.items, item); key.Kind != yaml.ScalarNode {
				p.failf(item, "a key must be plain text; put a value that begins with { or [ in quotes")
			}
			continue
		}
		sources := pair[1:]
		if pair[1].Kind == yaml.SequenceNode {
			sources = pair[1].Content
		}
		for _, source := range sources {
			mapping := child(n.field, key.Line, source)
			if merged = append(merged, mapping.items...); mapping.kind != yaml.MappingNode && !p.failed {
				p.failf(mapping, "<< merges only mappings; let the anchor name one")
			}
		}
	}
	for _, item := range merged {
		if _, own := lines[item.key]; !own {
			lines[item.key], n.items = item.line, append(n.items, item)
		}
	}
}
