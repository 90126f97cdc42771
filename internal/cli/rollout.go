package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

// appWords may stand before an app's name, as they do for kubectl.
var appWords = []string{"app", "apps", "deployment", "deployments", "deploy", "daemonset", "statefulset"}

func (c *cli) rolling() []*cobra.Command {
	var revision int
	undo := c.changing(onApp("undo APP [--to-revision N]", "Go back to the last good revision, or to a given one"),
		func(ctx context.Context, centre *client.Client, args []string) ([]schemas.Change, error) {
			if revision < 0 {
				return nil, fmt.Errorf("--to-revision is %d; give one from skerry rollout history", revision)
			}
			tenant, name := c.rolledApp(args)
			return oneChange(centre.UndoApp(ctx, tenant, name, revision))
		})
	undo.Flags().IntVar(&revision, "to-revision", 0, "a revision from skerry rollout history")
	restart := c.changing(onApp("restart APP", "Replace an app's tasks as an update does, or run a job now"),
		func(ctx context.Context, centre *client.Client, args []string) ([]schemas.Change, error) {
			tenant, name := c.rolledApp(args)
			return oneChange(centre.RestartApp(ctx, tenant, name))
		})
	return []*cobra.Command{group("rollout", "Follow, pause, undo and restart an app's updates", c.rolloutStatus(), c.rolloutHistory(),
		c.pausing(onApp("pause APP", "Hold an app's updates where they are"), (*client.Client).PauseApp, "paused", "is paused already"),
		c.pausing(onApp("resume APP", "Let a paused app's updates go on"), (*client.Client).ResumeApp, "resumed", "is not paused"),
		undo, restart)}
}

// onApp is a command that takes APP, TENANT/APP, deployment/APP or deployment APP.
func onApp(use, short string) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: func(command *cobra.Command, args []string) error {
		if len(args) == 2 && slices.Contains(appWords, args[0]) {
			return nil
		}
		return arguments(1, 1)(command, args)
	}}
}

func (c *cli) rolledApp(args []string) (tenant, name string) {
	arg := args[len(args)-1]
	if word, rest, found := strings.Cut(arg, "/"); found && len(args) == 1 && slices.Contains(appWords, word) {
		arg = rest
	}
	return c.appNamed(arg)
}

func oneChange(change schemas.Change, err error) ([]schemas.Change, error) {
	if err != nil {
		return nil, err
	}
	return []schemas.Change{change}, nil
}

func (c *cli) pausing(command *cobra.Command, act func(*client.Client, context.Context, string, string) (schemas.Change, error), done, already string) *cobra.Command {
	return c.tenanted(c.brief(command, func(ctx context.Context, centre *client.Client, args []string) error {
		tenant, name := c.rolledApp(args)
		change, err := act(centre, ctx, tenant, name)
		if err != nil {
			return err
		}
		if change.Outcome == schemas.OutcomeUnchanged {
			done = already
		}
		return show(c, []schemas.Change{change}, func(p *page) { p.linef("app %s/%s %s", tenant, name, done) })
	}))
}

func (c *cli) rolloutHistory() *cobra.Command {
	return c.tenanted(c.brief(onApp("history APP", "List an app's revisions"), func(ctx context.Context, centre *client.Client, args []string) error {
		tenant, name := c.rolledApp(args)
		revisions, err := centre.Revisions(ctx, tenant, name)
		if err != nil {
			return err
		}
		return showTable(c, revisions, "No revisions.", []string{"REVISION", "AGE", "BY", "CAUSE", "IMAGE", "NOTE"}, func(r schemas.AppRevision) []string {
			var notes []string
			if r.Current {
				notes = append(notes, "current")
			}
			if r.Failure != "" {
				notes = append(notes, "failed: "+r.Failure)
			}
			return []string{strconv.Itoa(r.Revision), age(r.Time), orDash(r.Actor), orDash(r.Cause), r.Image, strings.Join(notes, ", ")}
		})
	}))
}

func (c *cli) rolloutStatus() *cobra.Command {
	var watch bool
	var timeout time.Duration
	command := onApp("status APP", "Wait for an app's latest change, and show how far each site is")
	command.Long = "Wait until an app's latest change is complete, or deferred for sites that cannot take it yet,\n" +
		"and show how far each site is. A paused app that is at rest is not waited for.\n" +
		"The exit status is 1 if the change has failed, or the time is up."
	command.Flags().BoolVarP(&watch, "watch", "w", true, "wait; with --watch=false, show how it stands now")
	command.Flags().DurationVar(&timeout, "timeout", 0, "how long to wait; 0 is without end")
	return c.tenanted(c.remote(command, func(ctx context.Context, centre *client.Client, args []string) error {
		if err := checkTimeout(timeout); err != nil {
			return err
		}
		tenant, name := c.rolledApp(args)
		w := waiter{cli: c, centre: centre, timeout: timeout}
		return w.awaitRollout(ctx, tenant, name, watch)
	}))
}

func (w *waiter) awaitRollout(ctx context.Context, tenant, name string, watch bool) error {
	var rollout schemas.Rollout
	var app schemas.App
	look := func(ctx context.Context) (done bool, err error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		latest, err := w.centre.Rollout(ctx, tenant, name)
		if err != nil {
			return false, err
		}
		// Only a job's run is needed of the app, and whether a pause holds anything back.
		paused := latest.State == schemas.RolloutPaused
		if rollout = latest; app.Name == "" || app.Run != nil || paused {
			app, err = w.centre.App(ctx, tenant, name)
		}
		atRest := paused && app.Converged && app.Revision == rollout.Revision && rollout.Updated == rollout.Desired
		if atRest {
			rollout.Message = "it is at rest, and later changes wait for skerry rollout resume"
		}
		if done = !watch || !underWay(rollout.State) || runHasFailed(app) || atRest; !done {
			w.sayNew(tenant + "/" + name + ": " + summarise(rollout, app.Run))
		}
		return done, err
	}
	done, err := look(ctx)
	if err == nil && !done {
		err = w.poll(ctx, look)
	}
	switch {
	case err != nil && !errors.Is(err, errTimedOut):
		return err
	case rollout.Failure != nil:
		err = errors.Join(err, w.failed(ctx, tenant+"/"+name, rollout.State, rollout.Failure))
	case runHasFailed(app):
		err = w.runFailed(ctx, app)
	}
	return errors.Join(show(w.cli, rollout, func(p *page) { writeRollout(p, rollout, app.Run) }), err)
}

func underWay(state schemas.RolloutState) bool {
	return state == schemas.RolloutProgressing || state == schemas.RolloutPaused || state == schemas.RolloutRollingBack
}

func summarise(r schemas.Rollout, run *schemas.Run) string {
	if run != nil {
		return describeRun(run)
	}
	text := fmt.Sprintf("%s, %d/%d ready on revision %d", r.State, r.Updated, r.Desired, r.Revision)
	if r.Message != "" && (r.Failure == nil || r.Message != r.Failure.Message) {
		text += "; " + r.Message
	}
	return text
}

func writeRollout(p *page, r schemas.Rollout, run *schemas.Run) {
	p.linef("%s/%s: %s", r.Tenant, r.App, summarise(r, run))
	if len(r.Sites) > 0 {
		p.row("SITE", "WAVE", "STATE", "UPDATED", "OUTDATED", "PULLING", "NOTE")
	}
	for _, s := range r.Sites {
		p.row(s.Site, strconv.Itoa(s.Wave), string(s.State), strconv.Itoa(s.Updated), strconv.Itoa(s.Outdated), strconv.Itoa(s.Pulling), s.Message)
	}
}
