package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) balancing() []*cobra.Command {
	var request schemas.Rebalance
	var wait, stop bool
	w := waiter{cli: c}
	command := c.listing(c.remote(&cobra.Command{
		Use: "rebalance [APP]", Short: "Spread tasks evenly again, each started before it is stopped", Args: arguments(0, 1),
		Long: "Spread the tasks of one app, of one tenant with -n, or else of all evenly again, within each app's budget.",
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		if w.centre, request.Tenant = centre, c.namespace; len(args) > 0 {
			request.Tenant, request.App = c.appNamed(args[0])
		}
		limited, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		if stop && request != (schemas.Rebalance{}) {
			return errors.New("--cancel ends every rebalance; give it alone")
		}
		if stop {
			changes, err := centre.CancelRebalance(limited)
			if err != nil {
				return err
			}
			return show(c, changes, func(p *page) { p.linef("the rebalance of %s is cancelled", units.Count(len(changes), "app")) })
		}
		if err := checkTimeout(w.timeout); err != nil {
			return err
		}
		moves, err := centre.Rebalance(limited, request)
		if err == nil {
			err = show(c, moves, func(p *page) { writeRebalance(p, moves, request.DryRun) })
		}
		if err != nil || request.DryRun || !wait {
			return err
		}
		return w.awaitBalance(ctx, request)
	}))
	flags := command.Flags()
	flags.BoolVar(&request.DryRun, "dry-run", false, "show what it would do, and change nothing")
	flags.BoolVar(&stop, "cancel", false, "end every rebalance that is under way")
	flags.BoolVar(&wait, "wait", true, "show progress until the tasks have moved")
	flags.DurationVar(&w.timeout, "timeout", defaultMoveWait, "how long to wait; 0 is without end")
	return []*cobra.Command{command}
}

func writeRebalance(p *page, moves schemas.Moves, dryRun bool) {
	writeMoves(p, moves)
	moved, noun := 0, "task"
	for _, app := range moves.Apps {
		if moved += len(app.Stopped); podsMoved(app) > 0 {
			moved, noun = moved+podsMoved(app), "replica"
		}
	}
	switch {
	case moved == 0:
		p.linef("No task needs to move.")
	case dryRun:
		p.linef("%s would move. Nothing was changed.", units.Count(moved, noun))
	default:
		p.linef("%s will move.", units.Count(moved, noun))
	}
}

func (w *waiter) awaitBalance(ctx context.Context, scope schemas.Rebalance) error {
	return w.poll(ctx, func(ctx context.Context) (bool, error) {
		apps, err := w.centre.Apps(ctx, scope.Tenant)
		if err != nil {
			return false, err
		}
		var moving []string
		for _, app := range slices.DeleteFunc(apps, func(app schemas.App) bool { return !app.Moving || scope.App != "" && app.Name != scope.App }) {
			moving = append(moving, app.Tenant+"/"+app.Name)
		}
		if len(moving) > 0 {
			w.sayNew("moving " + listSome(moving))
		} else if w.said != "" {
			w.sayf("the tasks have moved")
		}
		return len(moving) == 0, nil
	})
}
