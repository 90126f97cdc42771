package policy

import (
	"maps"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

// reads is the parts of the input that some rules can read. Inputs that agree on them get the same answer.
type reads struct {
	app      []appRead
	node     []nodeRead
	manifest bool
}

type appRead struct {
	field string
	rest  ast.Ref
}

type nodeRead struct {
	nodeField
	field, member string
}

// dependencies lists some rules and all that they use.
func dependencies(compiler *ast.Compiler, rules []*ast.Rule) []*ast.Rule {
	rules = slices.Clone(rules)
	for i := 0; i < len(rules); i++ {
		for branch := rules[i]; branch != nil; branch = branch.Else {
			for dependency := range compiler.Graph.Dependencies(branch) {
				if used, ok := dependency.(*ast.Rule); ok && !slices.Contains(rules, used) {
					rules = append(rules, used)
				}
			}
		}
	}
	return rules
}

// inputPaths lists the paths under input that some rules name, without those that lie under
// another. Where a path is computed, it lists the constant part before.
func inputPaths(rules []*ast.Rule) []ast.Ref {
	var paths, shortest []ast.Ref
	for _, rule := range rules {
		ast.WalkRefs(rule, func(ref ast.Ref) bool {
			if ref.HasPrefix(ast.InputRootRef) {
				paths = append(paths, ref.StringPrefix()[1:])
			}
			return false
		})
	}
	slices.SortFunc(paths, func(a, b ast.Ref) int { return a.Compare(b) })
	for _, path := range paths {
		if len(shortest) == 0 || !path.HasPrefix(shortest[len(shortest)-1]) {
			shortest = append(shortest, path)
		}
	}
	return shortest
}

func segment(path ast.Ref, i int) string {
	if i >= len(path) {
		return ""
	}
	name, _ := path[i].Value.(ast.String) // the path is a constant prefix
	return string(name)
}

func readsOf(paths []ast.Ref) reads {
	var r reads
	for _, path := range paths {
		covers := func(i int, name string) bool { return i >= len(path) || segment(path, i) == name }
		r.manifest = r.manifest || covers(0, "manifest")
		for _, name := range slices.Sorted(maps.Keys(appFields)) {
			if covers(0, "app") && covers(1, name) {
				r.app = append(r.app, appRead{field: name, rest: path[min(2, len(path)):]})
			}
		}
		for _, name := range slices.Sorted(maps.Keys(nodeFields)) {
			if covers(0, "node") && covers(1, name) {
				r.node = append(r.node, nodeRead{nodeField: nodeFields[name], field: name, member: segment(path, 2)})
			}
		}
	}
	return r
}

func (r *reads) appKey(app *App) string {
	var key []byte
	for _, read := range r.app {
		if value, err := appFields[read.field](app).Value.Find(read.rest); err == nil {
			key = append(key, value.String()...)
		}
		key = append(key, '\n')
	}
	return string(key)
}

func (r *reads) appendNodeKey(key []byte, node *Node) []byte {
	for _, read := range r.node {
		key = append(read.key(key, node, read.member), '\n')
	}
	return key
}

// input has the fields that can be read, and no others.
func (r *reads) input(app *App, node *Node) ast.Object {
	ofApp, ofNode := ast.NewObject(), ast.NewObject()
	for _, read := range r.app {
		ofApp.Insert(ast.InternedTerm(read.field), appFields[read.field](app))
	}
	input := ast.NewObject(field("app", ast.NewTerm(ofApp)))
	if node == nil {
		return input
	}
	for _, read := range r.node {
		if name := ast.InternedTerm(read.field); ofNode.Get(name) == nil {
			if value := read.term(node); value != nil {
				ofNode.Insert(name, value)
			}
		}
	}
	input.Insert(ast.InternedTerm("node"), ast.NewTerm(ofNode))
	return input
}
