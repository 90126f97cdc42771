package policy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"

	"github.com/skerry-edge/skerry/internal/core/report"
)

const (
	evalTimeout = time.Second
	// maxRemembered bounds the results kept for one rule.
	maxRemembered = 50_000
)

// rule is one of deny, scores and weights in one package. It runs once for each
// distinct value of the parts of the input that it can read.
type rule[T any] struct {
	name    string
	query   rego.PreparedEvalQuery
	reads   []ast.Ref
	convert func(json.RawMessage) (T, error)
	results map[string]result[T]
}

type result[T any] struct {
	value T
	err   error
}

func (r *rule[T]) evaluate(ctx context.Context, input ast.Value) (T, error) {
	var key strings.Builder
	for _, path := range r.reads {
		if value, err := input.Find(path); err == nil {
			key.WriteString(value.String())
		}
		key.WriteByte('\n')
	}
	known, ok := r.results[key.String()]
	if !ok {
		known.value, known.err = r.run(ctx, input)
		if errors.Is(known.err, ErrTimeout) {
			return known.value, known.err
		}
		if len(r.results) == maxRemembered {
			clear(r.results)
		}
		r.results[key.String()] = known
	}
	return known.value, known.err
}

func (r *rule[T]) run(ctx context.Context, input ast.Value) (value T, err error) {
	ctx, cancel := context.WithTimeout(ctx, evalTimeout)
	defer cancel()
	results, err := r.query.Eval(ctx, rego.EvalParsedInput(input))
	switch {
	case err != nil && ctx.Err() != nil:
		return value, ErrTimeout
	case err != nil:
		return value, errors.New(report.Text(err.Error(), 2*maxDenialBytes))
	case len(results) == 0:
		return value, nil
	}
	encoded, err := json.Marshal(results[0].Expressions[0].Value)
	if err == nil {
		value, err = r.convert(encoded)
	}
	if err != nil {
		return value, fmt.Errorf("%s %w", r.name, err)
	}
	return value, nil
}

var (
	errNotMessages = errors.New(`must be a set of messages; write deny contains "the reason" if { ... }`)
	errNotNumbers  = fmt.Errorf(`must map up to %d short names to numbers; write scores["name"] := 50`, maxScores)
)

func toMessages(encoded json.RawMessage) ([]string, error) {
	var members []json.RawMessage
	if json.Unmarshal(encoded, &members) != nil {
		return nil, errNotMessages
	}
	messages := make([]string, len(members))
	for i, member := range members {
		if json.Unmarshal(member, &messages[i]) != nil {
			messages[i] = string(member)
		}
		messages[i] = report.Text(messages[i], maxDenialBytes)
	}
	return messages, nil
}

func toNumbers(encoded json.RawMessage) (map[string]float64, error) {
	var numbers map[string]float64
	if json.Unmarshal(encoded, &numbers) != nil || len(numbers) > maxScores {
		return nil, errNotNumbers
	}
	for name := range numbers {
		if name != report.Text(name, maxNameBytes) {
			return nil, errNotNumbers
		}
	}
	return numbers, nil
}

// inputPaths lists the parts of the input that some rules, and all that they
// use, can read. Where a path is computed, it lists the constant part before.
func inputPaths(compiler *ast.Compiler, rules []*ast.Rule) []ast.Ref {
	var paths []ast.Ref
	for i := 0; i < len(rules); i++ {
		ast.WalkRefs(rules[i], func(ref ast.Ref) bool {
			if ref.HasPrefix(ast.InputRootRef) {
				paths = append(paths, ref.StringPrefix()[1:])
			}
			return false
		})
		for branch := rules[i]; branch != nil; branch = branch.Else {
			for dependency := range compiler.Graph.Dependencies(branch) {
				if used, ok := dependency.(*ast.Rule); ok && !slices.Contains(rules, used) {
					rules = append(rules, used)
				}
			}
		}
	}
	slices.SortFunc(paths, func(a, b ast.Ref) int { return a.Compare(b) })
	var shortest []ast.Ref
	for _, path := range paths {
		if len(shortest) == 0 || !path.HasPrefix(shortest[len(shortest)-1]) {
			shortest = append(shortest, path)
		}
	}
	return shortest
}
