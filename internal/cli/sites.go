package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

// onSite completes a command that changes a site, and says how that has left it.
func (c *cli) onSite(command *cobra.Command, change func(context.Context, *client.Client, []string) (schemas.Site, error), say func(schemas.Site) string) *cobra.Command {
	if command.Args == nil {
		command.Args = arguments(1, 1)
	}
	return c.brief(command, func(ctx context.Context, centre *client.Client, args []string) error {
		site, err := change(ctx, centre, args)
		if err != nil {
			return err
		}
		return show(c, site, func(p *page) { p.linef("site %s %s", site.Name, say(site)) })
	})
}

func (c *cli) site() *cobra.Command {
	label := c.onSite(&cobra.Command{
		Use: "label SITE KEY=VALUE|KEY-...", Short: "Set or remove the labels of a site's present and future nodes", Args: arguments(2, math.MaxInt),
	}, func(ctx context.Context, centre *client.Client, args []string) (schemas.Site, error) {
		change, err := parseLabels(args[1:])
		if err != nil {
			return schemas.Site{}, err
		}
		site, err := centre.LabelSite(ctx, args[0], change)
		if err == nil && site.Nodes == 0 {
			c.sayf("The site %s has no nodes yet; those that join it will get its labels.", site.Name)
		}
		return site, err
	}, func(site schemas.Site) string {
		if len(site.Labels) == 0 {
			return "has no labels"
		}
		return "has the labels " + pairs(site.Labels)
	})

	var length time.Duration
	hold := c.onSite(&cobra.Command{
		Use: "hold SITE --for 2h", Short: "Keep a site's tasks where they are, whatever its link does",
	}, func(ctx context.Context, centre *client.Client, args []string) (schemas.Site, error) {
		if length == 0 {
			return schemas.Site{}, errors.New("--for is missing; write skerry site hold SITE --for 2h")
		}
		return centre.HoldSite(ctx, args[0], length)
	}, func(site schemas.Site) string { return "is held until " + site.HeldUntil.Local().Format(time.DateTime) })
	hold.Flags().Var((*span)(&length), "for", "how long, from now")

	release := c.onSite(&cobra.Command{Use: "release SITE", Short: "End a site's hold"}, func(ctx context.Context, centre *client.Client, args []string) (schemas.Site, error) {
		return centre.ReleaseSite(ctx, args[0])
	}, func(schemas.Site) string { return "is not held" })

	evacuate := c.onSite(&cobra.Command{
		Use: "evacuate SITE", Short: "Replace the tasks of a site's silent nodes now, despite any hold or grace period",
	}, func(ctx context.Context, centre *client.Client, args []string) (schemas.Site, error) {
		return centre.EvacuateSite(ctx, args[0])
	}, func(site schemas.Site) string {
		return "is being evacuated: the tasks of " + units.Count(site.Nodes-site.Ready, "node") + " are replaced, where their apps allow"
	})
	return group("site", "Label, hold, drain and evacuate sites, and set their timeouts, update windows and mirrors",
		append(c.upkeeping("site"), overwriting(label), hold, release, evacuate, c.siteTimeouts(), c.siteWindow(), c.siteMirror())...)
}

func (c *cli) siteTimeouts() *cobra.Command {
	var given timings
	var reset bool
	command := &cobra.Command{
		Use: "timeouts SITE --lost-after 5m | --reset", Short: "Give a site its own timeouts",
		Long: "Give a site its own timeouts. Those that are not given keep in step, as for skerry server.",
	}
	flags := command.Flags()
	given.addFlags(flags)
	flags.BoolVar(&reset, "reset", false, "go back to the fleet's")
	return c.onSite(command, func(ctx context.Context, centre *client.Client, args []string) (schemas.Site, error) {
		if reset == (flags.Changed("offer-every") || flags.Changed("silent-after") || flags.Changed("lost-after")) {
			return schemas.Site{}, errors.New("give either --reset, or some of --offer-every, --silent-after and --lost-after")
		}
		if given.fit(flags.Changed); reset {
			return centre.TimeSite(ctx, args[0], nil)
		}
		return centre.TimeSite(ctx, args[0], new(schemas.NewTimings(given.offerEvery, given.silentAfter, given.lostAfter)))
	}, func(site schemas.Site) string { return "has " + site.Timings.String() })
}

func (c *cli) siteMirror() *cobra.Command {
	return c.onSite(&cobra.Command{
		Use: "mirror SITE REGISTRY=MIRROR|REGISTRY-", Short: "Set or remove the mirror that a site tries before a registry", Args: arguments(2, 2),
		Example: "  skerry site mirror harbour docker.io=cache.harbour.example:5000\n  skerry site mirror harbour docker.io-",
	}, func(ctx context.Context, centre *client.Client, args []string) (schemas.Site, error) {
		registry, mirror, set := strings.Cut(args[1], "=")
		registry, remove := strings.CutSuffix(registry, "-")
		if set == remove || set && mirror == "" {
			return schemas.Site{}, fmt.Errorf("%.80q is not a change of a mirror; write REGISTRY=MIRROR to set one, or REGISTRY- to remove it", args[1])
		}
		return centre.SetMirror(ctx, args[0], schemas.Mirror{Registry: registry, Mirror: mirror})
	}, func(site schemas.Site) string {
		if len(site.Mirrors) == 0 {
			return "has no mirrors"
		}
		return "has the mirrors " + pairs(site.Mirrors)
	})
}

func (c *cli) getSites() *cobra.Command {
	return c.listing(c.brief(&cobra.Command{
		Use: "sites", Aliases: []string{"site"}, Short: "List sites, and how their links are doing", Args: arguments(0, 0),
	}, func(ctx context.Context, centre *client.Client, _ []string) error {
		sites, err := centre.Sites(ctx)
		if err != nil {
			return err
		}
		header := []string{"SITE", "READY", "RTT", "RECONNECTS", "LABELS", "NOTES", "LAST DISCONNECT"}
		return showTable(c, sites, "No sites. One appears when its first node joins.", header, siteCells)
	}))
}

func siteCells(s schemas.Site) []string {
	trip, reconnects, last := "-", "-", "-"
	if asOf == nil {
		reconnects = strconv.Itoa(s.Reconnects)
	}
	if s.RoundTripMillis > 0 {
		trip = fmt.Sprintf("%.1fms", s.RoundTripMillis)
	}
	if d := s.LastDisconnect; d != nil {
		last = fmt.Sprintf("%s ago, %s: %s", age(d.Time), d.Node, d.Cause)
	}
	var notes []string
	if !s.HeldUntil.IsZero() {
		notes = append(notes, "held for "+s.HeldUntil.Sub(shownTime()).Round(time.Second).String())
	}
	if s.Flapping > 0 {
		notes = append(notes, strconv.Itoa(s.Flapping)+" flapping")
	}
	if s.OwnTimings {
		notes = append(notes, "lost after "+s.Timings.LostAfter().String())
	}
	if s.Window != nil {
		notes = append(notes, "updates "+describeWindow(s.Window))
	}
	if len(s.Mirrors) > 0 {
		notes = append(notes, "mirrors "+pairs(s.Mirrors))
	}
	return []string{s.Name, fmt.Sprintf("%d/%d", s.Ready, s.Nodes), trip, reconnects, orDash(pairs(s.Labels)), orDash(strings.Join(notes, ", ")), last}
}
