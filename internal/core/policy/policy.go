// Package policy compiles and evaluates placement policies, which are Rego.
//
// The built-in rules are in the package skerry.defaults and the operator's in
// skerry.placement. Denials of both count; of two scores or weights with one
// name, the operator's does.
package policy

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/open-policy-agent/opa/v1/ast"
)

const (
	// defaultWeight is that of a score with none of its own. A weight is a percentage.
	defaultWeight = 100
	maxWeight     = 10_000
	// These bound what a policy adds to an event.
	maxDenials     = 4
	maxDenialBytes = 200
	maxScores      = 32
	maxNameBytes   = 63
)

// ErrTimeout says that an evaluation was cut short.
var ErrTimeout = errors.New("a rule ran for more than " + evalTimeout.String())

// Policy is a compiled policy. It is not safe for concurrent use.
type Policy struct {
	version string
	deny    []*rule[[]string]
	scores  []*rule[map[string]float64]
	weights []*rule[map[string]float64]
}

// Verdict is what a policy says of one app on one node.
type Verdict struct {
	// Denials are sorted. If there are any, the node is not scored.
	Denials []string
	// Scores are each from 0 to 100, and Total is their sum by weight.
	Scores map[string]int
	Total  int
}

// Version identifies the policy's source, the built-in files included.
func (p *Policy) Version() string { return p.version }

// Evaluate judges a node for an app. After an error the node is neither allowed nor denied.
func (p *Policy) Evaluate(ctx context.Context, app *App, node *Node) (Verdict, error) {
	input := ast.NewObject(field("app", app.term()), field("node", node.term()))
	var denials []string
	for _, deny := range p.deny {
		messages, err := deny.evaluate(ctx, input)
		if err != nil {
			return Verdict{}, err
		}
		denials = append(denials, messages...)
	}
	if len(denials) > 0 {
		slices.Sort(denials)
		denials = slices.Compact(denials)
		return Verdict{Denials: denials[:min(len(denials), maxDenials)]}, nil
	}

	scores, scoresErr := merged(ctx, p.scores, input)
	weights, weightsErr := merged(ctx, p.weights, input)
	if err := errors.Join(scoresErr, weightsErr); err != nil {
		return Verdict{}, err
	}
	verdict := Verdict{Scores: make(map[string]int, len(scores))}
	for name, score := range scores {
		weight, set := weights[name]
		if !set {
			weight = defaultWeight
		}
		verdict.Scores[name] = within(score, 100)
		verdict.Total += verdict.Scores[name] * within(weight, maxWeight)
	}
	verdict.Total /= defaultWeight
	return verdict, nil
}

func within(n, most float64) int { return int(math.Round(min(max(n, 0), most))) }

func merged(ctx context.Context, rules []*rule[map[string]float64], input ast.Value) (map[string]float64, error) {
	all := map[string]float64{}
	for _, r := range rules {
		numbers, err := r.evaluate(ctx, input)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, numbers)
	}
	return all, nil
}
