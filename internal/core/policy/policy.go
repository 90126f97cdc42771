// Package policy compiles and evaluates policies, which are Rego and its data.
//
// The built-in rules are in the package skerry.defaults and the operator's in
// skerry.placement. Messages of both count; of two scores or weights with one
// name, the operator's does. The package skerry.admission refuses apps.
package policy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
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

// Policy is a compiled policy. It is not safe for concurrent use.
type Policy struct {
	version string
	// Warnings are likely mistakes that do not keep it from being used.
	Warnings []string
	// broken, if set, is the answer to everything.
	broken error

	// rules has every deny first. reads is what any of them reads.
	rules     []*rule
	reads     reads
	admission []*rule

	verdicts map[[2]string]*Verdict
	scratch  []byte
	// slow is the time that slow evaluations have taken in this round.
	slow time.Duration
}

// Verdict is what a policy says of one app on one node. It is shared, and must not be changed.
type Verdict struct {
	// With Err set, the node is neither allowed nor denied.
	Err error
	// Denial has the messages of deny. If there are any, the node is not scored.
	Denial string
	// Overload says why the node is a last resort.
	Overload string
	// Scores are each from 0 to 100, and Total is their sum by weight.
	Scores map[string]int
	Total  int
}

// Version identifies the policy's source, the built-in files included.
func (p *Policy) Version() string { return p.version }

// Renew starts a round of evaluations, with the whole of the time that slow rules may take.
func (p *Policy) Renew() { p.slow = 0 }

// ReadsLabel reports whether a rule names one of a node's labels.
func (p *Policy) ReadsLabel(key string) bool {
	return slices.ContainsFunc(p.reads.node, func(r nodeRead) bool { return r.field == "labels" && r.member == key })
}

// Class is the same for two apps if the policy cannot tell them apart.
func (p *Policy) Class(app *App) string {
	if app.policy != p {
		app.policy, app.class, app.keys = p, p.reads.appKey(app), nil
	}
	return app.class
}

// Evaluate judges a node for an app.
func (p *Policy) Evaluate(ctx context.Context, app *App, node *Node) *Verdict {
	if node.policy != p {
		p.scratch = p.reads.appendNodeKey(p.scratch[:0], node)
		node.policy, node.class = p, string(p.scratch)
	}
	key := [2]string{p.Class(app), node.class}
	verdict := p.verdicts[key]
	if verdict != nil {
		return verdict
	}
	if verdict = p.judge(ctx, app, node); !Slow(verdict.Err) {
		if p.verdicts == nil || len(p.verdicts) == maxRemembered {
			p.verdicts = map[[2]string]*Verdict{}
		}
		p.verdicts[key] = verdict
	}
	return verdict
}

func (p *Policy) judge(ctx context.Context, app *App, node *Node) *Verdict {
	if p.broken != nil {
		return &Verdict{Err: p.broken}
	}
	for _, r := range p.rules[len(app.keys):] {
		app.keys = append(app.keys, r.reads.appKey(app))
	}
	var denials, overloads []string
	scored, weighed := map[string]float64{}, map[string]float64{}
	for i, r := range p.rules {
		if r.kind != deny && len(denials) > 0 {
			break
		}
		switch found := p.evaluate(ctx, i, app, node); {
		case found.err != nil:
			return &Verdict{Err: found.err}
		case r.kind == deny:
			denials = append(denials, found.messages...)
		case r.kind == overloaded:
			overloads = append(overloads, found.messages...)
		case r.kind == scores:
			maps.Copy(scored, found.numbers)
		default:
			maps.Copy(weighed, found.numbers)
		}
	}
	if len(denials) > 0 {
		return &Verdict{Denial: sentence(denials)}
	}
	if len(scored) > maxScores {
		return &Verdict{Err: fmt.Errorf("it gives %d scores; keep to %d", len(scored), maxScores)}
	}
	verdict := &Verdict{Overload: sentence(overloads), Scores: make(map[string]int, len(scored))}
	for name, score := range scored {
		weight, set := weighed[name]
		if !set {
			weight = defaultWeight
		}
		verdict.Scores[name] = within(score, 100)
		verdict.Total += verdict.Scores[name] * within(weight, maxWeight)
	}
	verdict.Total /= defaultWeight
	return verdict
}

// sentence joins the first few messages. It is empty only if there are none.
func sentence(messages []string) string {
	if len(messages) == 0 {
		return ""
	}
	slices.Sort(messages)
	messages = slices.Compact(messages)
	return cmp.Or(strings.Join(messages[:min(len(messages), maxDenials)], "; "), "no reason is given")
}

func within(n, most float64) int { return int(math.Round(min(max(n, 0), most))) }
