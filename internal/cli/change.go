package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/schemas"
)

// changer makes a change, and returns what of it was made even if it then failed.
type changer func(ctx context.Context, centre *client.Client, args []string) ([]schemas.Change, error)

// changing completes a command that changes objects, prints the outcomes, and can wait for the tasks.
func (c *cli) changing(command *cobra.Command, change changer) *cobra.Command {
	w := waiter{cli: c}
	var wait bool
	command.Flags().BoolVar(&wait, "wait", false, "show progress until every task is ready and the old ones have ended")
	command.Flags().DurationVar(&w.timeout, "timeout", defaultWait, "how long --wait waits")
	return c.tenanted(c.remote(command, func(ctx context.Context, centre *client.Client, args []string) error {
		if w.timeout <= 0 {
			return fmt.Errorf("--timeout is %s; give a time such as 5m", w.timeout)
		}
		limited, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		changes, err := change(limited, centre, args)
		if len(changes) > 0 || err == nil {
			err = errors.Join(err, c.showChanges(changes))
		}
		if err != nil || !wait || c.dryRun {
			return err
		}
		w.centre = centre
		return w.await(ctx, changes)
	}))
}

func nameOf(change schemas.Change) string {
	return strings.ToLower(change.Kind) + " " + strings.TrimPrefix(change.Tenant+"/"+change.Name, "/")
}

func (c *cli) showChanges(changes []schemas.Change) error {
	return show(c, changes, func(p *page) {
		for _, change := range changes {
			line := nameOf(change) + " " + string(change.Outcome)
			if change.Revision > 1 && change.Outcome != schemas.OutcomeUnchanged {
				line += fmt.Sprintf(" (revision %d)", change.Revision)
			}
			if change.Because != "" {
				line += ", because of " + change.Because
			}
			if c.dryRun {
				line += " (dry run)"
			}
			p.row(line)
		}
	})
}

func (c *cli) scale() *cobra.Command {
	const unset = math.MinInt
	var replicas int
	command := c.changing(&cobra.Command{
		Use: "scale APP --replicas N", Short: "Set an app's number of replicas", Args: arguments(1, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) ([]schemas.Change, error) {
		if replicas == unset {
			return nil, errors.New("--replicas is missing; write skerry scale APP --replicas N")
		}
		tenant, name := c.appNamed(args[0])
		return oneChange(centre.Scale(ctx, tenant, name, replicas))
	})
	command.Flags().IntVar(&replicas, "replicas", 0, "the number of replicas")
	replicas = unset
	return command
}

func (c *cli) delete() *cobra.Command {
	var paths []string
	command := c.changing(&cobra.Command{
		Use: "delete KIND NAME... | -f FILE", Short: "Delete apps, and stop their tasks; or objects of another kind", Args: cobra.ArbitraryArgs,
	}, func(ctx context.Context, centre *client.Client, args []string) ([]schemas.Change, error) {
		targets, err := c.toDelete(args, paths)
		if err != nil {
			return nil, err
		}
		changes := []schemas.Change{}
		for _, target := range targets {
			kind, _ := kinds.Lookup(target.Kind)
			change, err := centre.Delete(ctx, kind.Plural, target.Metadata.Namespace, target.Metadata.Name)
			if err != nil {
				return changes, err
			}
			changes = append(changes, change)
		}
		return changes, nil
	})
	command.Flags().StringArrayVarP(&paths, "filename", "f", nil, fileHelp)
	command.AddCommand(c.deleteVolume())
	return command
}

func (c *cli) toDelete(args, paths []string) ([]schemas.Manifest, error) {
	if len(paths) > 0 && len(args) == 0 {
		manifests, err := readManifests(new(c.manifests()), paths)
		// What an app or a Route uses cannot go before it.
		uses := func(m schemas.Manifest) bool { return m.Kind == schemas.KindApp || m.Kind == schemas.KindRoute }
		others := slices.DeleteFunc(slices.Clone(manifests), uses)
		return append(slices.DeleteFunc(manifests, func(m schemas.Manifest) bool { return !uses(m) }), others...), err
	}
	if len(paths) > 0 || len(args) < 2 {
		return nil, errors.New("write skerry delete app APP, or skerry delete -f FILE")
	}
	kind, known := kinds.Lookup(args[0])
	if !known {
		return nil, fmt.Errorf("%q is not a kind that can be deleted; write skerry delete app APP", args[0])
	}
	var targets []schemas.Manifest
	for _, arg := range args[1:] {
		tenant, name := c.appNamed(arg)
		if !kind.Tenanted {
			tenant, name = "", arg
		}
		targets = append(targets, schemas.Manifest{Kind: kind.Name, Metadata: schemas.Metadata{Namespace: tenant, Name: name}})
	}
	return targets, nil
}
