package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

const defaultSyncWait = 3 * time.Minute

func (c *cli) git() *cobra.Command {
	return group("git", "Work with GitSources", c.gitStatus(), c.gitSync(),
		c.gitSuspend("suspend", "Have a GitSource fetch and change nothing", true), c.gitSuspend("resume", "Let a GitSource go on, and apply its commit again", false))
}

func (c *cli) getGitSources() *cobra.Command {
	return c.listing(c.brief(&cobra.Command{
		Use: "gitsources [NAME]", Aliases: []string{"gitsource"}, Short: "List GitSources, with their commits and errors", Args: arguments(0, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		sources, err := allOrNamed(ctx, c, args, centre.GitSources, centre.GitSource)
		if err != nil {
			return err
		}
		if c.format == formatYAML && len(sources) > 0 {
			var manifests []schemas.Manifest
			for _, source := range sources {
				manifests = append(manifests, source.Manifest)
			}
			return writeManifests(c.out, manifests...)
		}
		header := c.tenantColumn("TENANT", "SOURCE", "STATE", "REF", "COMMIT", "APPLIED", "OBJECTS", "TROUBLE")
		return showTable(c, sources, c.noneOf("gitsources"), header, func(s schemas.GitSource) []string {
			return c.tenantColumn(s.Tenant, s.Name, string(s.State), cmp.Or(gitSpec(s).Ref, "HEAD"),
				orDash(schemas.Commit{ID: s.Commit}.Short()), orDash(sinceApplied(s)), strconv.Itoa(s.Objects), gitTrouble(s))
		})
	}))
}

func gitSpec(source schemas.GitSource) (spec schemas.GitSourceSpec) {
	_ = json.Unmarshal(source.Manifest.Spec, &spec) // the centre encoded it
	return spec
}

func sinceApplied(source schemas.GitSource) string {
	if source.Applied.IsZero() {
		return ""
	}
	return age(source.Applied) + " ago"
}

// gitTrouble is the start of the worst.
func gitTrouble(source schemas.GitSource) string {
	var lines []string
	switch {
	case source.Error != "":
		lines = strings.Split(source.Error, "\n")
	case len(source.Drift) > 0:
		lines = driftLines(source)
	case len(source.Unpruned) > 0:
		return units.Count(len(source.Unpruned), "object") + " no longer in Git"
	case len(source.Warnings) > 0:
		lines = source.Warnings
	default:
		return ""
	}
	if len(lines) > 1 {
		return lines[0] + " (more in skerry git status)"
	}
	return lines[0]
}

func driftLines(source schemas.GitSource) (lines []string) {
	for _, d := range source.Drift {
		lines = append(lines, state.SpokenDrift(d))
	}
	return lines
}

func (c *cli) gitStatus() *cobra.Command {
	return c.tenanted(c.brief(&cobra.Command{
		Use: "status NAME", Short: "Show a GitSource's commit, errors and drift in full", Args: arguments(1, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		tenant, name := c.appNamed(args[0])
		source, err := centre.GitSource(ctx, tenant, name)
		if err != nil {
			return err
		}
		return show(c, source, func(p *page) { describeGitSource(p, source) })
	}))
}

func describeGitSource(p *page, source schemas.GitSource) {
	spec := gitSpec(source)
	p.field("Source", source.Tenant+"/"+source.Name)
	p.field("State", string(source.State))
	p.field("URL", spec.URL)
	p.field("Ref", cmp.Or(spec.Ref, "HEAD"))
	p.field("Path", spec.Path)
	p.field("Commit", strings.TrimSpace(source.Commit+" "+source.Subject))
	p.field("Author", source.Author)
	p.field("Applied", sinceApplied(source))
	p.field("Objects", strconv.Itoa(source.Objects))
	if source.Refused != nil {
		p.field("Refused", source.Refused.ID+" by "+source.Refused.Author)
	}
	list := func(title string, lines []string) {
		if len(lines) > 0 {
			p.heading(title)
		}
		for _, line := range lines {
			p.row("  " + line)
		}
	}
	var unpruned []string
	for _, ref := range source.Unpruned {
		unpruned = append(unpruned, state.Spoken(state.ObjectKey(ref)))
	}
	list("Errors", strings.FieldsFunc(source.Error, func(r rune) bool { return r == '\n' }))
	list("Drift", driftLines(source))
	list("No longer in Git, and not pruned", unpruned)
	list("Warnings", source.Warnings)
}

func (c *cli) gitSync() *cobra.Command {
	var timeout time.Duration
	command := c.tenanted(c.remote(&cobra.Command{
		Use: "sync NAME", Short: "Fetch and apply a GitSource's commit now, undoing any drift", Args: arguments(1, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		if timeout <= 0 {
			return fmt.Errorf("--timeout is %s; give a time such as 5m", timeout)
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		tenant, name := c.appNamed(args[0])
		source, err := centre.SyncGitSource(ctx, tenant, name)
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return fmt.Errorf("the sync has not ended within %s, and goes on; see skerry git status %s/%s", timeout, tenant, name)
		} else if err != nil {
			return err
		}
		err = show(c, source, func(p *page) {
			if source.Error == "" {
				p.linef("gitsource %s/%s is at %s, %q by %s", tenant, name, source.Commit, source.Subject, source.Author)
			}
		})
		switch {
		case source.Refused != nil:
			return fmt.Errorf("commit %s was not applied:\n%s", source.Refused.Short(), source.Error)
		case source.Error != "":
			return errors.New(source.Error)
		}
		for _, warning := range source.Warnings {
			c.sayf("warning: %s", printable(warning))
		}
		return err
	}))
	command.Flags().DurationVar(&timeout, "timeout", defaultSyncWait, "how long to wait")
	return command
}

func (c *cli) gitSuspend(verb, short string, suspend bool) *cobra.Command {
	return c.tenanted(c.brief(&cobra.Command{Use: verb + " NAME", Short: short, Args: arguments(1, 1)},
		func(ctx context.Context, centre *client.Client, args []string) error {
			tenant, name := c.appNamed(args[0])
			change, err := centre.SuspendGitSource(ctx, tenant, name, suspend)
			if err != nil {
				return err
			}
			return c.showChanges([]schemas.Change{change})
		}))
}
