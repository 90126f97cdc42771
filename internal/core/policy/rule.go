package policy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/rego"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	evalTimeout = time.Second
	// Evaluations that take longer than slowEval may take slowBudget together, in one round.
	slowEval   = 20 * time.Millisecond
	slowBudget = 2 * time.Second
	// A timeout stands for its input for retryTimeoutAfter, so that it does not hold up every round.
	retryTimeoutAfter = 15 * time.Second
	// maxRemembered bounds the results kept for one rule.
	maxRemembered = 100_000
)

// The errors of a policy that is too slow. They may pass, unlike any other.
var (
	ErrTimeout = errors.New("a rule ran for more than " + evalTimeout.String())
	ErrBusy    = errors.New("its slow rules have used up their " + slowBudget.String() + " for this round, and go on in the next")
)

// Slow reports whether an evaluation failed for lack of time.
func Slow(err error) bool { return errors.Is(err, ErrTimeout) || errors.Is(err, ErrBusy) }

// rule is the least part of a policy that can be evaluated by itself: one definition of a
// set, or one key of an object. It runs once for each distinct value of what it reads.
type rule struct {
	kind  *kind
	where string
	query rego.PreparedEvalQuery
	// used has its definitions and all that they use.
	used    []*ast.Rule
	reads   reads
	results map[string]result
}

// result has the members of a set or of an object.
type result struct {
	messages []string
	numbers  map[string]float64
	err      error
	// until is set if the result is not for good.
	until time.Time
}

// clock only cuts slow rules short, and so plays no part in a decision that is made.
var clock = time.Now //nolint:forbidigo // see above

func (p *Policy) evaluate(ctx context.Context, i int, app *App, node *Node) result {
	r := p.rules[i]
	p.scratch = r.reads.appendNodeKey(append(p.scratch[:0], app.keys[i]...), node)
	known, ok := r.results[string(p.scratch)]
	if ok && (known.until.IsZero() || clock().Before(known.until)) {
		return known
	}
	known = p.run(ctx, r, r.reads.input(app, node))
	if !errors.Is(known.err, ErrBusy) {
		if len(r.results) == maxRemembered {
			clear(r.results)
		}
		r.results[string(p.scratch)] = known
	}
	return known
}

func (p *Policy) run(ctx context.Context, r *rule, input ast.Value) result {
	if p.slow >= slowBudget {
		return result{err: ErrBusy}
	}
	limited, cancel := context.WithTimeout(ctx, evalTimeout)
	defer cancel()
	started := clock()
	found, err := r.query.Eval(limited, rego.EvalParsedInput(input))
	if took := clock().Sub(started); took > slowEval {
		p.slow += took
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return result{err: ErrBusy}
	case err != nil && limited.Err() != nil:
		return result{err: fmt.Errorf("%w (%s)", ErrTimeout, r.where), until: clock().Add(retryTimeoutAfter)}
	case err != nil:
		return result{err: errors.New(report.Text(err.Error(), 2*maxDenialBytes))}
	case len(found) == 0:
		return result{}
	}
	encoded, _ := json.Marshal(found[0].Expressions[0].Value) // OPA has made it from JSON's types
	converted := r.kind.convert(encoded)
	if converted.err != nil {
		converted.err = fmt.Errorf("%s: %w", r.where, converted.err)
	}
	return converted
}

// kind is a rule that Skerry asks for.
type kind struct {
	name string
	// isSet is true of a set of messages, and false of an object of numbers.
	isSet bool
}

var (
	deny       = &kind{name: "deny", isSet: true}
	overloaded = &kind{name: "overloaded", isSet: true}
	scores     = &kind{name: "scores"}
	weights    = &kind{name: "weights"}
)

var preferenceScores = []string{schemas.ScoreNodeAffinity, schemas.ScorePodAffinity, schemas.ScoreSpread, schemas.ScoreTaints}

func (k *kind) convert(encoded json.RawMessage) (r result) {
	if k.isSet {
		var members []json.RawMessage
		if json.Unmarshal(encoded, &members) != nil {
			return result{err: fmt.Errorf(`%s must be a set of messages; write %[1]s contains "the reason" if { ... }`, k.name)}
		}
		for _, member := range members {
			var message string
			if json.Unmarshal(member, &message) != nil {
				message = string(member)
			}
			r.messages = append(r.messages, report.Text(message, maxDenialBytes))
		}
		return r
	}
	malformed := json.Unmarshal(encoded, &r.numbers) != nil || len(r.numbers) > maxScores
	for name := range r.numbers {
		if malformed = malformed || name != report.Text(name, maxNameBytes); slices.Contains(preferenceScores, name) {
			return result{err: fmt.Errorf("%s has the name %s, which is that of a score from the app's own preferences; choose another", k.name, name)}
		}
	}
	if malformed {
		return result{err: fmt.Errorf(`%s must map up to %d short names to numbers; write %[1]s["name"] := 50`, k.name, maxScores)}
	}
	return r
}
