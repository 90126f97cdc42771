package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

// explainedTasks are shown of an app, unless all are asked for.
const explainedTasks = 3

var causes = map[string]string{
	schemas.CauseUpdate:    "of an older revision",
	schemas.CauseMakeRoom:  "of an older revision, which stopped first to make room",
	schemas.CauseDrain:     "whose node is drained",
	schemas.CauseEmptied:   "which a forced drain stopped",
	schemas.CauseRebalance: "which moves to even the spread, or to an earlier tier",
	schemas.CauseNodeLost:  "whose node was lost",
	schemas.CauseFailed:    "which could not run as placed",
	schemas.CauseUnfit:     "which kept failing on its node",
	schemas.CauseTainted:   "which a taint evicted",
	schemas.CausePreempted: "which was evicted for an app of higher priority",
}

func (c *cli) explain() *cobra.Command {
	var node string
	var all bool
	command := c.tenanted(c.brief(&cobra.Command{
		Use: "explain APP|TASK", Short: "Say why an app's tasks are where they are, and why others are pending", Args: arguments(1, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		explanation, err := c.explanationOf(ctx, centre, args[0], node)
		if err != nil {
			return err
		}
		return show(c, explanation, func(p *page) {
			if explanation.Node != nil {
				if writeVerdict(p, explanation.Node, "another replica"); explanation.LoadUnknown {
					p.linef("  its load at that time is not in the log, and counts as unknown")
				}
			} else {
				writeExplanation(p, explanation, all)
			}
		})
	}))
	command.Flags().StringVar(&node, "node", "", "say instead whether this node would take another replica: HOST or SITE/HOST")
	command.Flags().BoolVar(&all, "all", false, fmt.Sprintf("show every task, and not just %d", explainedTasks))
	return command
}

func (c *cli) explanationOf(ctx context.Context, centre *client.Client, arg, node string) (schemas.Explanation, error) {
	explain := centre.Explain
	if node != "" {
		id, err := nodeNamed(ctx, centre, node)
		if err != nil {
			return schemas.Explanation{}, err
		}
		explain = func(ctx context.Context, tenant, name string) (schemas.Explanation, error) {
			return centre.ExplainNode(ctx, tenant, name, id)
		}
	}
	tenant, name := c.appNamed(arg)
	explanation, err := explain(ctx, tenant, name)
	if statusOf(err) != http.StatusNotFound {
		return explanation, err
	}
	task, taskErr := centre.Task(ctx, name)
	if taskErr != nil {
		return explanation, err
	}
	if explanation, err = explain(ctx, task.Tenant, task.App); err != nil {
		return explanation, err
	}
	explanation.Placed = slices.DeleteFunc(explanation.Placed, func(t schemas.PlacedTask) bool { return t.Task != task.ID })
	explanation.Pending, explanation.Nearest, explanation.Division = schemas.Pending{}, nil, nil
	if len(explanation.Placed) == 0 {
		return explanation, fmt.Errorf("task %s is %s; skerry describe task %[1]s says why", task.ID, task.State)
	}
	return explanation, nil
}

func writeExplanation(p *page, e schemas.Explanation, all bool) {
	pending := e.Pending
	if e.Division != nil {
		explainDivision(p, e)
	} else {
		p.linef("%s/%s: %d placed, %d pending", e.Tenant, e.App, len(e.Placed), pending.Count)
	}
	if pending.Count > 0 {
		p.heading(fmt.Sprintf("%s pending, until a node fits (policy %s)", units.Count(pending.Count, "replica"), pending.Policy))
	} else if len(pending.Refusals) > 0 {
		p.heading(fmt.Sprintf("No node is allowed (policy %s)", pending.Policy))
	}
	if pending.Waiting > 0 {
		p.linef("  room is set aside for %d, once the tasks that hold it have stopped", pending.Waiting)
	}
	writeRefusals(p, pending.Refusals, e.Nearest)
	for _, note := range pending.Notes {
		p.linef("  %s", note)
	}
	shown := e.Placed
	if !all {
		shown = shown[:min(len(shown), explainedTasks)]
	}
	for _, task := range shown {
		explainTask(p, task)
	}
	if more := len(e.Placed) - len(shown); more > 0 {
		p.row()
		p.linef("For the other %d, add --all or name a task.", more)
	}
}

func writeRefusals(p *page, refusals []schemas.Refusal, nearest *schemas.Candidate) {
	for _, refusal := range refusals {
		p.linef("  %s", refusal)
	}
	if nearest != nil {
		p.linef("  the nearest miss is %s/%s:", nearest.Site, nearest.Node)
		writeReasons(p, nearest, "    ")
	}
}

func writeReasons(p *page, c *schemas.Candidate, indent string) {
	for i, reason := range c.Reasons {
		p.linef("%s%s", indent, reason)
		if i < len(c.Remedies) {
			p.linef("%s  to fit: %s", indent, c.Remedies[i])
		}
	}
}

func writeVerdict(p *page, c *schemas.Candidate, what string) {
	if !c.Feasible {
		p.linef("%s/%s cannot take %s:", c.Site, c.Node, what)
		writeReasons(p, c, "  ")
		return
	}
	p.linef("%s/%s can take %s, and scores %d (before weights: %s)", c.Site, c.Node, what, c.Score, listScores(c.Scores))
	if c.LastResort != "" {
		p.linef("  it is a last resort: %s", c.LastResort)
	}
}

func listScores(scores map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(scores)) {
		parts = append(parts, fmt.Sprintf("%s %d", name, scores[name]))
	}
	return orDash(strings.Join(parts, ", "))
}

func explainTask(p *page, task schemas.PlacedTask) {
	why := task.Why
	p.heading(fmt.Sprintf("%s is on %s/%s", task.Task, task.Site, task.Node))
	if task.Replaces != "" {
		p.linef("  it replaces %s, %s", task.Replaces, cmp.Or(causes[task.Cause], "for the cause "+task.Cause))
	}
	p.linef("  %d of %s passed the filters", why.Feasible, units.Count(why.Nodes, "node"))
	for _, refusal := range why.Refusals {
		p.linef("    refused %s", refusal)
	}
	if why.Avoided > 0 {
		p.linef("    kept %d as a last resort, for being overloaded or failing", why.Avoided)
	}
	p.linef("  it scored %d, and the best was %d (before weights: %s)", why.Score, why.BestScore, listScores(why.Scores))
	choice := "it had the fewest replicas of the nodes near the best score"
	if why.Finalists == 0 {
		choice = "its node was not drawn"
	} else if why.Finalists > 1 {
		choice = fmt.Sprintf("it was drawn from the %d nodes near the best score with the fewest replicas", why.Finalists)
	}
	p.linef("  %s (policy %s, seed %d)", choice, why.Policy, why.Seed)
	for _, note := range why.Notes {
		p.linef("  %s", note)
	}
}
