package policy

import (
	"context"
	"fmt"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/tester"
	"github.com/open-policy-agent/opa/v1/topdown"

	"github.com/skerry-edge/skerry/schemas"
)

// TestResult is the outcome of one rule whose name starts with test_.
type TestResult struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Name    string `json:"name"`
	Passed  bool   `json:"passed"`
	Skipped bool   `json:"skipped,omitempty"`
	// Problem is its error or the line of it that was not true, and Output what it printed.
	Problem string `json:"problem,omitempty"`
	Output  string `json:"output,omitempty"`
}

// Test runs the tests among some files, against the others and the built-in ones.
func Test(ctx context.Context, files []schemas.PolicyFile) ([]TestResult, error) {
	allowed := capabilities()
	s, err := parse(files, allowed)
	if err != nil {
		return nil, err
	}
	outcomes, err := tester.NewRunner().
		SetCompiler(ast.NewCompiler().WithCapabilities(allowed).WithEnablePrintStatements(true)).
		SetStore(storeOf(s.data)).SetModules(s.modules).SetTimeout(5*evalTimeout).
		RaiseBuiltinErrors(true).CapturePrintOutput(true).EnableTracing(true).RunTests(ctx, nil)
	if err != nil {
		return nil, located("policy", err)
	}
	results := []TestResult{}
	for outcome := range outcomes {
		result := TestResult{
			File: outcome.Location.File, Line: outcome.Location.Row, Name: outcome.Name,
			Passed: outcome.Pass(), Skipped: outcome.Skip, Output: string(outcome.Output),
		}
		if outcome.Error != nil {
			result.Problem = outcome.Error.Error()
		} else if outcome.Fail {
			result.Problem = lastFailure(outcome)
		}
		results = append(results, result)
	}
	return results, nil
}

func lastFailure(outcome *tester.Result) string {
	problem := "it is not true"
	for _, event := range outcome.Trace {
		if at := event.Location; event.Op == topdown.FailOp && at != nil && at.File == outcome.Location.File && at.Row >= outcome.Location.Row {
			problem = fmt.Sprintf("line %d is not true: %.200s", at.Row, strings.Join(strings.Fields(string(at.Text)), " "))
		}
	}
	return problem
}
