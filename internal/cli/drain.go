package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

const defaultMoveWait = 10 * time.Minute

// upkeep is one run of a command that takes a node, or a whole site, out of service or puts it back.
type upkeep struct {
	waiter
	// Its Node is empty for a site.
	schemas.Maintenance
	force, wait bool
}

// upkeeping has the commands for a NODE, which also take --site, or those for a SITE.
func (c *cli) upkeeping(of string) []*cobra.Command {
	command := func(name, short string, act func(*upkeep, context.Context) error) (*cobra.Command, *upkeep) {
		u := &upkeep{waiter: waiter{cli: c}}
		command := &cobra.Command{Use: name + " SITE", Short: fmt.Sprintf(short, of), Args: arguments(1, 1)}
		if of == "node" {
			command.Use, command.Args = name+" NODE | --site SITE", arguments(0, 1)
			command.Flags().StringVar(&u.Site, "site", "", "all of this site's nodes or, with NODE, the site that it is in")
		}
		command.Flags().BoolVar(&u.DryRun, "dry-run", false, "show what it would do, and change nothing")
		return c.remote(command, func(ctx context.Context, centre *client.Client, args []string) error {
			if u.centre = centre; of == "site" {
				u.Site, args = args[0], nil
			}
			if err := errors.Join(checkTimeout(u.timeout), u.aim(ctx, args)); err != nil {
				return err
			}
			return act(u, ctx)
		}), u
	}
	cordon, _ := command("cordon", "Give a %s no new tasks", func(u *upkeep, ctx context.Context) error { return u.mark(ctx, schemas.Cordoned, "cordoned") })
	uncordon, _ := command("uncordon", "Let a %s take tasks again, and end its drain", func(u *upkeep, ctx context.Context) error { return u.mark(ctx, "", "uncordoned") })

	drain, u := command("drain", "Cordon a %s and move its tasks, each started before it is stopped", (*upkeep).drain)
	drain.Flags().BoolVar(&u.force, "force", false, "also stop the tasks that cannot move; volumes keep their data")
	drain.Flags().BoolVar(&u.wait, "wait", true, "show progress until the tasks have moved")
	drain.Flags().DurationVar(&u.timeout, "timeout", defaultMoveWait, "how long to wait; 0 is without end")

	remove, u := command("remove", "Drain a %s if it is in touch, then forget it and revoke its access", (*upkeep).remove)
	remove.Flags().BoolVar(&u.force, "force", false, "even if it holds volumes, or tasks that cannot move")
	remove.Flags().DurationVar(&u.timeout, "timeout", defaultMoveWait, "how long to wait for the drain; 0 is without end")
	return []*cobra.Command{cordon, uncordon, drain, remove}
}

// aim takes the node from the arguments, if they name one.
func (u *upkeep) aim(ctx context.Context, args []string) error {
	if len(args) == 0 && u.Site == "" {
		return errors.New("name a node, as HOST or SITE/HOST, or all of a site's with --site SITE")
	}
	if len(args) == 0 {
		return nil
	}
	name := args[0]
	if site, host := splitNode(u.Site, name); u.Site != "" && site != u.Site {
		return fmt.Errorf("%s is not in the site %s; leave out --site", name, u.Site)
	} else if site != "" {
		name = site + "/" + host
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	id, err := nodeNamed(ctx, u.centre, name)
	u.Site, u.Node = id.Site, id.Host
	return err
}

func (u *upkeep) target() string {
	if u.Node == "" {
		return "site " + u.Site
	}
	return "node " + u.Site + "/" + u.Node
}

func (u *upkeep) set(ctx context.Context, availability schemas.Availability, dryRun bool) (schemas.Moves, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return u.centre.Maintain(ctx, schemas.Maintenance{Site: u.Site, Node: u.Node, Availability: availability, DryRun: dryRun})
}

// outcome words what was done, or what would be.
func (u *upkeep) outcome(done string) string {
	if u.DryRun {
		return u.target() + " would be " + done + "; nothing was changed"
	}
	return u.target() + " " + done
}

func (u *upkeep) mark(ctx context.Context, availability schemas.Availability, done string) error {
	moves, err := u.set(ctx, availability, u.DryRun)
	if err != nil {
		return err
	}
	return show(u.cli, moves, func(p *page) {
		writeMoves(p, moves)
		p.row(u.outcome(done))
	})
}

func (u *upkeep) drain(ctx context.Context) error {
	availability := schemas.Draining
	if u.force {
		availability = schemas.Emptying
	}
	if u.DryRun {
		return u.mark(ctx, availability, "drained")
	}
	if !u.wait {
		return u.mark(ctx, availability, "is being drained")
	}
	moves, err := u.set(ctx, availability, false)
	if err == nil {
		err = show(u.cli, moves, func(p *page) { writeMoves(p, moves) })
	}
	if err != nil {
		return err
	}
	left, err := u.awaitMoves(ctx, moves)
	if err != nil {
		return err
	}
	stuck := slices.DeleteFunc(slices.Clone(left), func(task schemas.Task) bool {
		return !u.force && slices.Contains([]string{workload.StaysLocal, workload.StaysVolume, workload.StaysJob}, strandedCause(moves, task))
	})
	if len(stuck) > 0 {
		return fmt.Errorf("%s still has %s that could not move: %s; it stays cordoned, and they move once they can; see skerry explain, or stop them with --force",
			u.target(), units.Count(len(stuck), "task"), listTasks(stuck))
	}
	if len(left) > 0 {
		u.sayf("%s is drained, but for %s; --force stops what cannot move", u.target(), listTasks(left))
	} else {
		u.sayf("%s is drained", u.target())
	}
	return nil
}

// awaitMoves returns the tasks that stay, once nothing more can move and what was stopped has ended.
func (u *upkeep) awaitMoves(ctx context.Context, moves schemas.Moves) (left []schemas.Task, err error) {
	concerned := map[string]bool{}
	for _, app := range moves.Apps {
		concerned[app.Tenant+"/"+app.Name] = true
	}
	err = u.poll(ctx, func(ctx context.Context) (bool, error) {
		// The apps are read first, so that a task which is stopped between the two reads is seen as stopping.
		apps, err := u.centre.Apps(ctx, "")
		if err != nil {
			return false, err
		}
		tasks, err := u.centre.Tasks(ctx, client.TaskFilter{Site: u.Site, Node: u.Node})
		if err != nil {
			return false, err
		}
		left = slices.DeleteFunc(tasks, func(task schemas.Task) bool { return task.State == schemas.TaskLost })
		for _, task := range left {
			concerned[task.Tenant+"/"+task.App] = true
		}
		u.sayNew(u.target() + ": " + units.Count(len(left), "task") + " left")
		return !slices.ContainsFunc(apps, func(app schemas.App) bool { return app.Moving && concerned[app.Tenant+"/"+app.Name] }) &&
			!slices.ContainsFunc(left, func(task schemas.Task) bool { return task.State == schemas.TaskStopping }), nil
	})
	if errors.Is(err, errTimedOut) {
		err = fmt.Errorf("%w\n  %s still has: %s", err, u.target(), orDash(listTasks(left)))
	}
	return left, err
}

// strandedCause is why a task's app was expected to stay on its node, if it was.
func strandedCause(moves schemas.Moves, task schemas.Task) string {
	for _, app := range moves.Apps {
		if app.Tenant != task.Tenant || app.Name != task.App {
			continue
		}
		if i := slices.IndexFunc(app.Stranded, func(t schemas.PlannedTask) bool { return t.Site == task.Site && t.Node == task.Node }); i >= 0 {
			return app.Stranded[i].Cause
		}
	}
	return ""
}

func listTasks(tasks []schemas.Task) string {
	names := make([]string, len(tasks))
	for i, task := range tasks {
		names[i] = task.Tenant + "/" + task.ID
	}
	return listSome(names)
}

func listSome(names []string) string {
	if len(names) > maxDetails {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxDetails], ", "), len(names)-maxDetails)
	}
	return strings.Join(names, ", ")
}

func writeMoves(p *page, moves schemas.Moves) {
	for _, app := range moves.Apps {
		if len(app.Placed)+len(app.Stopped)+len(app.Stranded)+len(changedShares(app)) > 0 {
			p.linef("%s/%s:", app.Tenant, app.Name)
			writeAppSteps(p, app, "keep")
		}
	}
	if moves.Unfinished {
		p.linef("More tasks move after these.")
	}
}
