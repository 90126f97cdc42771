package policy

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"
	"github.com/open-policy-agent/opa/v1/types"
	"github.com/open-policy-agent/opa/v1/util"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/policies"
	"github.com/skerry-edge/skerry/schemas"
)

// Limits on the operator's files. They are one event, in which escaping may make them six times as long.
const (
	MaxFiles       = 100
	MaxSourceBytes = 128 << 10
)

const maxFileNameBytes = 200

// packages are in rising order of precedence.
var packages = []string{"data.skerry.defaults", "data.skerry.placement"}

// Compile builds a policy from the built-in files and the operator's. Its error has a line for each mistake.
func Compile(ctx context.Context, files []schemas.PolicyFile) (*Policy, error) {
	sources, err := withBuiltIn(files)
	if err != nil {
		return nil, err
	}
	allowed := capabilities()
	modules, hash := map[string]*ast.Module{}, sha256.New()
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		_, _ = fmt.Fprintf(hash, "%q%q", name, sources[name])
		modules[name], err = ast.ParseModuleWithOpts(name, sources[name], ast.ParserOptions{Capabilities: allowed})
		errs = append(errs, located(name, err))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if err := checkPackages(files, modules); err != nil {
		return nil, err
	}

	inputSchema := ast.NewSchemaSet()
	inputSchema.Put(ast.SchemaRootRef, util.MustUnmarshalJSON(policies.InputSchema))
	compiler := ast.NewCompiler().WithCapabilities(allowed).WithSchemas(inputSchema)
	if compiler.Compile(modules); compiler.Failed() {
		return nil, located("policy", compiler.Errors)
	}
	p := &Policy{version: fmt.Sprintf("%.6x", hash.Sum(nil))}
	var denyErr, scoresErr, weightsErr error
	p.deny, denyErr = prepare(ctx, compiler, "deny", toMessages)
	p.scores, scoresErr = prepare(ctx, compiler, "scores", toNumbers)
	p.weights, weightsErr = prepare(ctx, compiler, "weights", toNumbers)
	if err := errors.Join(denyErr, scoresErr, weightsErr); err != nil {
		return nil, err
	}
	return p, nil
}

// BuiltIn returns the files that ship with Skerry.
func BuiltIn() []schemas.PolicyFile {
	var files []schemas.PolicyFile
	entries, _ := policies.BuiltIn.ReadDir(".") // embedded files can always be read
	for _, entry := range entries {
		source, _ := policies.BuiltIn.ReadFile(entry.Name())
		files = append(files, schemas.PolicyFile{Name: entry.Name(), Source: string(source)})
	}
	return files
}

func withBuiltIn(files []schemas.PolicyFile) (map[string]string, error) {
	sources, size := map[string]string{}, 0
	for _, file := range files {
		_, twice := sources[file.Name]
		switch {
		case !strings.HasSuffix(strings.ToLower(file.Name), ".rego") || file.Name != report.Text(file.Name, maxFileNameBytes):
			return nil, fmt.Errorf("%.80q is not the name of a policy file; use up to %d printable characters, ending in .rego", file.Name, maxFileNameBytes)
		case twice:
			return nil, fmt.Errorf("%s is given twice; give each file its own name", file.Name)
		case !utf8.ValidString(file.Source) || strings.ContainsRune(file.Source, 0):
			return nil, fmt.Errorf("%s is not text; save it as UTF-8", file.Name)
		}
		sources[file.Name], size = file.Source, size+len(file.Source)
	}
	if len(files) > MaxFiles || size > MaxSourceBytes {
		return nil, fmt.Errorf("the policy has %d files and %d bytes; keep it within %d files and %d KiB", len(files), size, MaxFiles, MaxSourceBytes>>10)
	}
	for _, file := range BuiltIn() {
		if _, overridden := sources[file.Name]; !overridden {
			sources[file.Name] = file.Source
		}
	}
	return sources, nil
}

// checkPackages catches a mistyped package, whose rules would silently never run. Other packages may hold helpers.
func checkPackages(files []schemas.PolicyFile, modules map[string]*ast.Module) error {
	for _, file := range files {
		if slices.Contains(packages, modules[file.Name].Package.Path.String()) {
			return nil
		}
	}
	if len(files) == 0 {
		return nil
	}
	declared := modules[files[0].Name].Package
	return fmt.Errorf("%s:%d: nothing evaluates %s; write package skerry.placement", files[0].Name, declared.Location.Row, declared)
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

// prepare returns the rule of the given name from each package that has one.
func prepare[T any](ctx context.Context, compiler *ast.Compiler, name string, convert func(json.RawMessage) (T, error)) ([]*rule[T], error) {
	var rules []*rule[T]
	for _, pkg := range packages {
		ref := ast.MustParseRef(pkg + "." + name)
		definitions := compiler.GetRulesWithPrefix(ref)
		if len(definitions) == 0 {
			continue
		}
		at := definitions[0].Location
		if _, err := convert(sampleOf(compiler.TypeEnv.GetByRef(ref))); err != nil {
			return nil, fmt.Errorf("%s:%d: %s %w", at.File, at.Row, name, err)
		}
		query, err := rego.New(rego.Compiler(compiler), rego.Query(ref.String()), rego.StrictBuiltinErrors(true)).PrepareForEval(ctx)
		if err != nil {
			return nil, located(at.File, err)
		}
		rules = append(rules, &rule[T]{
			name: name, query: query, reads: inputPaths(compiler, definitions), convert: convert, results: map[string]result[T]{},
		})
	}
	return rules, nil
}

// sampleOf is a value of the shape that the compiler found a rule to have, or null if it cannot tell.
func sampleOf(shape types.Type) json.RawMessage {
	switch shape := shape.(type) {
	case *types.Set, *types.Array:
		return json.RawMessage(`[]`)
	case *types.Object:
		members := map[int]json.RawMessage{}
		for i, property := range shape.StaticProperties() {
			members[i] = sampleOf(property.Value)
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

// located words OPA's errors as FILE:LINE: problem, with OPA's own details below.
func located(file string, err error) error {
	if err == nil {
		return nil
	}
	list, ok := errors.AsType[ast.Errors](err)
	if single, isSingle := errors.AsType[*ast.Error](err); isSingle && !ok {
		list, ok = ast.Errors{single}, true
	}
	if !ok {
		return fmt.Errorf("%s: %w", file, err)
	}
	var lines []string
	for _, e := range list {
		where := file + ":1"
		if e.Location != nil && e.Location.File != "" {
			where = fmt.Sprintf("%s:%d", e.Location.File, max(e.Location.Row, 1))
		}
		lines = append(lines, where+": "+e.Message)
		if e.Details != nil {
			for _, detail := range e.Details.Lines() {
				lines = append(lines, fmt.Sprintf("    %.300s", detail))
			}
		}
	}
	return errors.New(strings.Join(lines, "\n"))
}
