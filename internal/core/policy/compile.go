package policy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"
	"github.com/open-policy-agent/opa/v1/storage"
	"github.com/open-policy-agent/opa/v1/storage/inmem"
	"github.com/open-policy-agent/opa/v1/types"
	"github.com/open-policy-agent/opa/v1/util"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/policies"
	"github.com/skerry-edge/skerry/schemas"
)

const admissionPackage = "data.skerry.admission"

// placementPackages are in rising order of precedence.
var placementPackages = []string{"data.skerry.defaults", "data.skerry.placement"}

func evaluated(module *ast.Module) bool {
	name := module.Package.Path.String()
	return name == admissionPackage || slices.Contains(placementPackages, name)
}

// Stored compiles a policy that was accepted earlier. One that no longer compiles allows
// nothing, as placing without the operator's rules could break them.
func Stored(ctx context.Context, stored schemas.Policy) *Policy {
	p, err := Compile(ctx, stored.Files)
	if err != nil {
		return &Policy{version: stored.Version, broken: fmt.Errorf("it does not compile with this release: %s", report.Text(err.Error(), report.MaxTextBytes))}
	}
	return p
}

// Compile builds a policy from the built-in files and the operator's. Its error has a line for each mistake.
func Compile(ctx context.Context, files []schemas.PolicyFile) (*Policy, error) {
	allowed := capabilities()
	s, err := parse(slices.DeleteFunc(slices.Clone(files), func(f schemas.PolicyFile) bool { return IsTest(f.Name) }), allowed)
	if err != nil {
		return nil, err
	}
	if err := checkPackages(files, s.modules); err != nil {
		return nil, err
	}
	b := builder{store: storeOf(s.data)}
	inputSchema := ast.NewSchemaSet()
	inputSchema.Put(ast.SchemaRootRef, util.MustUnmarshalJSON(policies.InputSchema))
	// The first round finds mistakes, which the copies in the second would repeat.
	for round := range 2 {
		b.compiler = ast.NewCompiler().WithCapabilities(allowed).WithSchemas(inputSchema).WithPathConflictsCheck(inData(s.data))
		if round > 0 {
			b.splitSets(s.modules)
		}
		if b.compiler.Compile(s.modules); b.compiler.Failed() {
			return nil, located("policy", b.compiler.Errors)
		}
	}

	p := &Policy{version: s.version, Warnings: warnings(b.compiler, s.data)}
	for _, k := range []*kind{deny, overloaded, scores, weights} {
		for _, pkg := range placementPackages {
			p.rules = append(p.rules, b.prepare(ctx, pkg, k, "manifest")...)
		}
	}
	p.admission = b.prepare(ctx, admissionPackage, deny, "node")
	var used []*ast.Rule
	for _, r := range p.rules {
		used = append(used, r.used...)
	}
	p.reads = readsOf(inputPaths(used))
	if len(b.errs) > 0 {
		return nil, errors.Join(b.errs...)
	}
	return p, nil
}

func storeOf(data ast.Object) storage.Store { return inmem.NewFromASTObject(data) }

func inData(data ast.Object) func([]string) (bool, error) {
	return func(path []string) (bool, error) {
		var ref ast.Ref
		for _, name := range path {
			ref = append(ref, ast.StringTerm(name))
		}
		_, err := data.Find(ref)
		return err == nil, nil
	}
}

// checkPackages catches a mistyped package, whose rules would silently never run. Others than skerry's may hold helpers.
func checkPackages(files []schemas.PolicyFile, modules map[string]*ast.Module) error {
	var stray *ast.Package
	anyEvaluated := false
	for _, file := range files {
		module := modules[file.Name]
		switch {
		case module == nil:
		case evaluated(module):
			anyEvaluated = true
		case segment(module.Package.Path, 1) == "skerry" && slices.ContainsFunc(module.Rules, asked):
			return strayPackage(module.Package)
		case stray == nil:
			stray = module.Package
		}
	}
	if stray != nil && !anyEvaluated {
		return strayPackage(stray)
	}
	return nil
}

func ruleName(rule *ast.Rule) string { return rule.Head.Ref()[0].String() }

func asked(rule *ast.Rule) bool {
	return slices.Contains([]string{deny.name, overloaded.name, scores.name, weights.name}, ruleName(rule))
}

func strayPackage(declared *ast.Package) error {
	return fmt.Errorf("%s:%d: nothing evaluates %s; write package skerry.placement or skerry.admission", declared.Location.File, declared.Location.Row, declared)
}

// warnings finds references to data that nothing provides. A rule that needs it is silently never true.
func warnings(compiler *ast.Compiler, data ast.Object) []string {
	var found []string
	for _, name := range slices.Sorted(maps.Keys(compiler.Modules)) {
		for _, rule := range compiler.Modules[name].Rules {
			ast.WalkTerms(rule, func(term *ast.Term) bool {
				ref, ok := term.Value.(ast.Ref)
				if !ok || !ref.HasPrefix(ast.DefaultRootRef) || len(ref.StringPrefix()) < 2 || data.Get(ref[1]) != nil || compiler.RuleTree.Find(ref[:2]) != nil {
					return false
				}
				warning := fmt.Sprintf("%s:%d: no file provides %s, so what needs it is never true; add it to a data file", name, rule.Location.Row, ref[:2])
				if !slices.Contains(found, warning) {
					found = append(found, warning)
				}
				return false
			})
		}
	}
	return found
}

// capabilities leaves out the built-in functions that reach outside, that could
// answer differently next time, or that one call of can outlast the timeout.
func capabilities() *ast.Capabilities {
	refused := []string{"http.", "time.now_ns", "rand.", "uuid.", "opa.", "rego.parse", "crypto.", "io.jwt.", "providers.", "graphql.",
		"json.match_schema", "json.verify_schema", "bits.lsh", "net.cidr_expand", "strings.render_template", "graph.reachable_paths"}
	allowed := ast.CapabilitiesForThisVersion()
	allowed.AllowNet = []string{}
	allowed.Builtins = slices.DeleteFunc(slices.Clone(allowed.Builtins), func(builtin *ast.Builtin) bool {
		return builtin.Nondeterministic || slices.ContainsFunc(refused, func(prefix string) bool { return strings.HasPrefix(builtin.Name, prefix) })
	})
	return allowed
}

// builder cuts a policy into rules.
type builder struct {
	compiler *ast.Compiler
	store    storage.Store
	// copies has, for each set, the rules that splitSets made of its definitions.
	copies map[string][]string
	errs   []error
}

// splitSets gives each definition of a set a copy with a name of its own, so that
// one that reads the site does not run again because another reads the load.
func (b *builder) splitSets(modules map[string]*ast.Module) {
	b.copies = map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		module := modules[name]
		for _, rule := range module.Rules {
			if !evaluated(module) || !asked(rule) || rule.Head.RuleKind() != ast.MultiValue || len(rule.Head.Ref()) != 1 {
				continue
			}
			pkg := module.Package.Path.String()
			set := pkg + "." + ruleName(rule)
			part, copied := fmt.Sprintf("__%s_%d", ruleName(rule), len(b.copies[set])), rule.Copy()
			copied.Head.Name, copied.Head.Reference = ast.Var(part), ast.Ref{ast.VarTerm(part).SetLocation(rule.Location)}
			module.Rules, b.copies[set] = append(module.Rules, copied), append(b.copies[set], pkg+"."+part)
		}
	}
}

// prepare returns the parts of one rule of one package. It must not read the part of the input that it lacks.
func (b *builder) prepare(ctx context.Context, pkg string, k *kind, lacks string) []*rule {
	whole := pkg + "." + k.name
	ref := ast.MustParseRef(whole)
	definitions := b.compiler.GetRulesWithPrefix(ref)
	if len(definitions) == 0 {
		return nil
	}
	if err := k.convert(sampleOf(b.compiler.TypeEnv.GetByRef(ref))).err; err != nil {
		b.errs = append(b.errs, fmt.Errorf("%s: %w", place(definitions), err))
		return nil
	}

	parts, keyed := map[string][]*ast.Rule{}, 0
	for _, part := range b.copies[whole] {
		parts[part] = b.compiler.GetRulesExact(ast.MustParseRef(part))
	}
	for _, definition := range definitions {
		if head := definition.Head.Ref(); !k.isSet && len(head) == 2 && segment(head, 1) != "" {
			query := fmt.Sprintf("{%s: value | value := %s[%[1]s]}", head[1], whole)
			parts[query], keyed = append(parts[query], definition), keyed+1
		}
	}
	if len(b.copies[whole])+keyed != len(definitions) {
		parts = map[string][]*ast.Rule{whole: definitions}
	}

	var rules []*rule
	for _, query := range slices.Sorted(maps.Keys(parts)) {
		r := &rule{kind: k, where: place(parts[query]), used: dependencies(b.compiler, parts[query]), results: map[string]result{}}
		paths := inputPaths(r.used)
		if slices.ContainsFunc(paths, func(path ast.Ref) bool { return segment(path, 0) == lacks }) {
			b.errs = append(b.errs, fmt.Errorf("%s: %s has no input.%s; see skerry policy schema", r.where, strings.TrimPrefix(pkg, "data."), lacks))
		}
		var err error
		r.query, err = rego.New(rego.Compiler(b.compiler), rego.Store(b.store), rego.Query(query), rego.StrictBuiltinErrors(true)).PrepareForEval(ctx)
		if err != nil {
			b.errs = append(b.errs, located(parts[query][0].Location.File, err))
		}
		r.reads, rules = readsOf(paths), append(rules, r)
	}
	return rules
}

// place is the file and line of the first of some definitions.
func place(definitions []*ast.Rule) string {
	at := slices.MinFunc(definitions, func(a, b *ast.Rule) int { return a.Location.Compare(b.Location) }).Location
	return fmt.Sprintf("%s:%d", at.File, at.Row)
}

// sampleOf is a value of the shape that the compiler found a rule to have, or null if it cannot tell.
func sampleOf(shape types.Type) json.RawMessage {
	switch shape := shape.(type) {
	case *types.Set, *types.Array:
		return json.RawMessage(`[]`)
	case *types.Object:
		members := map[string]json.RawMessage{}
		for _, property := range shape.StaticProperties() {
			members[fmt.Sprint(property.Key)] = sampleOf(property.Value)
		}
		sample, _ := json.Marshal(members) // each has just been encoded
		return sample
	case types.Number:
		return json.RawMessage(`0`)
	case types.String, types.Boolean:
		return json.RawMessage(`""`)
	}
	return json.RawMessage(`null`)
}
