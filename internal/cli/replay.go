package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) replay() *cobra.Command {
	var request schemas.ReplayRequest
	var dir string
	command := c.listing(c.remote(&cobra.Command{
		Use: "replay --policy DIR [APP]", Short: "Say which past decisions another policy would have made otherwise", Args: arguments(0, 1),
		Long: "Say which past decisions another policy would have made otherwise, in all tenants unless -n names one.\n" +
			"Each is judged on the fleet as it then was, with load from the usage samples. Nothing is changed.",
	}, func(ctx context.Context, centre *client.Client, args []string) (err error) {
		if dir == "" {
			return errors.New("--policy is missing; name a folder of Rego, or an empty one for the built-in rules alone")
		}
		if len(args) > 0 {
			request.App = args[0]
		}
		if request.Tenant = c.namespace; strings.Contains(request.App, "/") {
			request.Tenant, request.App = c.appNamed(request.App)
		}
		if request.Since != "" {
			request.Since, err = parseMoment("--since", request.Since)
		}
		if request.Until != "" && err == nil {
			request.Until, err = parseMoment("--until", request.Until)
		}
		if err == nil {
			request.Policy.Files, _, err = c.readPolicy(ctx, dir)
		}
		if err != nil {
			return err
		}
		replay, err := centre.Replay(ctx, request)
		if err != nil {
			return err
		}
		if replay.Next != "" {
			c.sayf("warning: the replay reached its limits at %s; for the rest, give --since %s", localTime(replay.Until), replay.Next)
		}
		if replay.Decisions+len(replay.Differences) == 0 {
			c.sayf("warning: nothing was decided then; check the app, the tenant, --since and --until")
		}
		return show(c, replay, func(p *page) { writeReplay(p, replay) })
	}))
	flags := command.Flags()
	flags.StringVar(&dir, "policy", "", "the folder of the other policy")
	flags.StringVar(&request.App, "app", "", "only this app's decisions")
	flags.StringVar(&request.Since, "since", "", "from a time, from so long ago (10m, 2d) or from an event's ID, and not from the log's start")
	flags.StringVar(&request.Until, "until", "", "up to a time, up to so long ago or up to an event's ID")
	return command
}

func writeReplay(p *page, r schemas.Replay) {
	count := map[schemas.DifferenceKind]int{}
	if len(r.Differences) > 0 {
		p.row("TIME", "APP", "TASK", "WENT TO", "WOULD HAVE", "BECAUSE")
	}
	for _, d := range r.Differences {
		count[d.Kind]++
		outcome := map[schemas.DifferenceKind]string{
			schemas.DifferenceMoved: "gone to " + d.ToSite + "/" + d.ToNode, schemas.DifferenceRefused: "been refused",
			schemas.DifferencePlaceable: "been placed on " + d.ToSite + "/" + d.ToNode, schemas.DifferenceUnadmitted: "not been admitted",
		}[d.Kind]
		p.row(d.Time.Local().Format(time.DateTime), d.Tenant+"/"+d.App, orDash(d.Task), orDash(strings.Trim(d.Site+"/"+d.Node, "/")), outcome, d.Rule+": "+d.Reason)
	}
	summary := "no difference"
	if len(r.Differences) > 0 {
		p.row()
		summary = fmt.Sprintf("%d would have gone elsewhere, %d been refused and %d become placeable",
			count[schemas.DifferenceMoved], count[schemas.DifferenceRefused], count[schemas.DifferencePlaceable])
	}
	p.linef("%s from %s to %s, under the policy %s: %s.", units.Count(r.Decisions, "decision"), localTime(r.Since), localTime(r.Until), r.Policy, summary)
	if n := count[schemas.DifferenceUnadmitted]; n > 0 {
		p.linef("%s would not have been admitted.", units.Count(n, "revision"))
	}
	switch load := r.Load; {
	case r.Decisions == 0:
	case load.Sampled == r.Decisions:
		p.linef("Every node's load came from the usage samples.")
	default:
		p.linef("There were no usage samples for %d of them, and for %d only of some nodes. The load of a node without one was taken as unknown: it scores 50, and no rule that reads it applies.",
			load.Unsampled, load.PartlySampled)
	}
	if r.Unreproduced > 0 {
		p.linef("With that load, %s would have gone elsewhere even under the policy of the time. Only what the two policies disagree on is listed.", units.Count(r.Unreproduced, "task"))
	}
}
