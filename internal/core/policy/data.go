package policy

import (
	"fmt"
	"math"
	"path"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"go.yaml.in/yaml/v3"

	"github.com/skerry-edge/skerry/internal/core/yamltext"
)

// maxDataValues bounds one data file once its aliases are expanded.
const maxDataValues = 200_000

// addData merges a file into data as OPA does: under the names of its folders, and not its own.
func addData(data ast.Object, name, text string) error {
	for root, err := range yamltext.Documents(name, []byte(text)) {
		if err != nil {
			return err
		}
		r := dataReader{name: name}
		value, err := r.value(root)
		if err != nil {
			return err
		}
		for folder := path.Dir(name); folder != "." && folder != "/"; folder = path.Dir(folder) {
			value = ast.ObjectTerm(field(path.Base(folder), value))
		}
		top, ok := value.Value.(ast.Object)
		if !ok {
			return r.failf(root, "data must be a mapping; put this under a name, as in {\"sites\": ...}")
		}
		if clash := merge(data, top); clash != "" {
			return r.failf(root, "data%s is also set by another file; keep one of them", clash)
		}
	}
	return nil
}

// merge returns the path of a value that both objects set, or "".
func merge(into, from ast.Object) string {
	for _, key := range from.Keys() {
		old, next := into.Get(key), from.Get(key)
		if old == nil {
			into.Insert(key, next)
			continue
		}
		oldObject, oldOK := old.Value.(ast.Object)
		nextObject, nextOK := next.Value.(ast.Object)
		at := "." + strings.Trim(key.String(), `"`)
		if !oldOK || !nextOK {
			return at
		}
		if clash := merge(oldObject, nextObject); clash != "" {
			return at + clash
		}
	}
	return ""
}

type dataReader struct {
	name          string
	values, depth int
}

func (r *dataReader) failf(at *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", r.name, at.Line, fmt.Sprintf(format, args...))
}

func (r *dataReader) value(node *yaml.Node) (*ast.Term, error) {
	const maxDepth = 100
	r.values, r.depth = r.values+1, r.depth+1
	defer func() { r.depth-- }()
	switch tag := node.ShortTag(); {
	case r.values > maxDataValues || r.depth > maxDepth:
		return nil, r.failf(node, "the data is too large or too deep; keep it within %d values and %d levels", maxDataValues, maxDepth)
	case node.Kind == yaml.AliasNode:
		return r.value(node.Alias)
	case node.Kind == yaml.MappingNode:
		return r.mapping(node)
	case node.Kind == yaml.SequenceNode:
		items := make([]*ast.Term, len(node.Content))
		for i, item := range node.Content {
			var err error
			if items[i], err = r.value(item); err != nil {
				return nil, err
			}
		}
		return ast.ArrayTerm(items...), nil
	case tag == "!!null":
		return ast.NullTerm(), nil
	case tag == "!!bool":
		return ast.BooleanTerm(strings.EqualFold(node.Value, "true")), nil
	case tag == "!!int" || tag == "!!float":
		return r.number(node)
	}
	return ast.StringTerm(node.Value), nil
}

func (r *dataReader) number(node *yaml.Node) (*ast.Term, error) {
	var whole int
	var n float64
	if digits := strings.TrimLeft(node.Value, "+-"); len(digits) > 1 && digits[0] == '0' && digits[1] >= '0' && digits[1] <= '9' {
		return nil, r.failf(node, "%.40s may be octal, decimal or text; drop the leading zero, or put it in quotes", node.Value)
	}
	if node.ShortTag() == "!!int" && node.Decode(&whole) == nil {
		return ast.IntNumberTerm(whole), nil
	}
	if node.Decode(&n) != nil || math.IsNaN(n) || math.IsInf(n, 0) {
		return nil, r.failf(node, "%.40s is not a number that Rego can use; write a finite one, or put it in quotes", node.Value)
	}
	return ast.FloatNumberTerm(n), nil
}

func (r *dataReader) mapping(node *yaml.Node) (*ast.Term, error) {
	entries, merged := ast.NewObject(), []*ast.Term{}
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		value, err := r.value(node.Content[i+1])
		switch {
		case err != nil:
			return nil, err
		case key.Kind != yaml.ScalarNode:
			return nil, r.failf(key, "a key must be text; put it in quotes")
		case key.ShortTag() == "!!merge":
			if list, ok := value.Value.(*ast.Array); ok {
				list.Foreach(func(item *ast.Term) { merged = append(merged, item) })
			} else {
				merged = append(merged, value)
			}
		case entries.Get(ast.StringTerm(key.Value)) != nil:
			return nil, r.failf(key, "%.80q is given twice; remove the duplicate key", key.Value)
		default:
			entries.Insert(ast.StringTerm(key.Value), value)
		}
	}
	for _, term := range merged {
		from, ok := term.Value.(ast.Object)
		if !ok {
			return nil, r.failf(node, "<< merges only mappings; give it an alias of one")
		}
		from.Foreach(func(key, value *ast.Term) {
			if entries.Get(key) == nil {
				entries.Insert(key, value)
			}
		})
	}
	return ast.NewTerm(entries), nil
}
