package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

var causes = map[string]string{
	schemas.CauseUpdate:   "of an older revision",
	schemas.CauseNodeLost: "whose node was lost",
	schemas.CauseFailed:   "which could not run as placed",
}

func (c *cli) explain() *cobra.Command {
	return c.tenanted(c.brief(&cobra.Command{
		Use: "explain APP", Short: "Say why an app's tasks are where they are, and why others are pending", Args: arguments(1, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		tenant, name := c.appNamed(args[0])
		explanation, err := centre.Explain(ctx, tenant, name)
		if err != nil {
			return err
		}
		return show(c, explanation, func(p *page) {
			pending := explanation.Pending
			p.linef("%s/%s: %d placed, %d pending", tenant, name, len(explanation.Placed), pending.Count)
			if pending.Count > 0 {
				p.heading(units.Count(pending.Count, "replica") + " pending, until a node fits")
			} else if len(pending.Refusals) > 0 {
				p.heading("No node is allowed")
			}
			for _, refusal := range pending.Refusals {
				p.linef("  %s", refusal)
			}
			for _, task := range explanation.Placed {
				explainTask(p, task)
			}
		})
	}))
}

func explainTask(p *page, task schemas.PlacedTask) {
	why := task.Why
	p.heading(fmt.Sprintf("%s is on %s/%s", task.Task, task.Site, task.Node))
	if task.Replaces != "" {
		p.linef("  it replaces %s, %s", task.Replaces, causes[task.Cause])
	}
	p.linef("  %d of %s passed the filters", why.Feasible, units.Count(why.Nodes, "node"))
	for _, refusal := range why.Refusals {
		p.linef("    refused %s", refusal)
	}
	var scores []string
	for _, name := range slices.Sorted(maps.Keys(why.Scores)) {
		scores = append(scores, fmt.Sprintf("%s %d", name, why.Scores[name]))
	}
	p.linef("  it scored %d, and the best was %d (before weights: %s)", why.Score, why.BestScore, orDash(strings.Join(scores, ", ")))
	choice := "it had the fewest replicas of the nodes near the best score"
	if why.Finalists > 1 {
		choice = fmt.Sprintf("it was drawn from the %d nodes near the best score with the fewest replicas", why.Finalists)
	}
	p.linef("  %s (policy %s, seed %d)", choice, why.Policy, why.Seed)
}
