package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const resumeWait = 500 * time.Millisecond

func (c *cli) events() *cobra.Command {
	var filter client.EventFilter
	var since, until string
	command := c.listing(c.remote(&cobra.Command{
		Use: "events [APP]", Short: "Show what has happened, oldest first", Args: arguments(0, 1),
		Long: "Show what has happened in the last seven days, oldest first, in all tenants unless -n names one.\n" +
			"With -o json, each line is a CloudEvent. Older events are in SQL, as report.events.",
	}, func(ctx context.Context, centre *client.Client, args []string) (err error) {
		if len(args) > 0 {
			filter.App = args[0]
		}
		if filter.Tenant = c.namespace; strings.Contains(filter.App, "/") {
			filter.Tenant, filter.App = c.appNamed(filter.App)
		}
		filter.Site, filter.Node = splitNode(filter.Site, filter.Node)
		if filter.Since, err = parseTime("--since", since); err != nil {
			return err
		}
		if filter.Until, err = parseTime("--until", until); err != nil {
			return err
		}
		return c.printEvents(ctx, centre, filter)
	}))
	flags := command.Flags()
	flags.StringVar(&filter.App, "app", "", "only this app's")
	flags.StringVar(&filter.Site, "site", "", "only this site's")
	flags.StringVar(&filter.Node, "node", "", "only this node's: HOST or SITE/HOST")
	flags.StringVar(&filter.Type, "type", "", "only a type such as task.placed, or a subject such as node")
	flags.StringVar(&since, "since", "", "from a time (RFC 3339), or from so long ago (10m)")
	flags.StringVar(&until, "until", "", "up to a time (RFC 3339), or up to so long ago (10m)")
	flags.BoolVarP(&filter.Follow, "follow", "f", false, "go on with new events, also across a restart of the centre")
	return command
}

func (c *cli) printEvents(ctx context.Context, centre *client.Client, filter client.EventFilter) error {
	for resuming := false; ; {
		var failure error
		for event, err := range centre.Events(ctx, filter) {
			if failure = err; err == nil {
				if err := c.printEvent(event); err != nil {
					return err
				}
				filter.After, resuming = event.Bookmark(), false
			}
		}
		if failure == nil && filter.After == "" && c.format != formatJSON {
			c.sayf("No events match.")
		}
		if !filter.Follow || filter.After == "" || !passing(failure) || ctx.Err() != nil {
			return failure
		}
		if !resuming {
			c.sayf("%v; trying again", failure)
		}
		resuming = true
		wake.Sleep(ctx, resumeWait)
	}
}

func (c *cli) printEvent(event schemas.CloudEvent) error {
	if c.format == formatJSON {
		return json.NewEncoder(c.out).Encode(event)
	}
	cells := eventCells(event)
	_, err := fmt.Fprintln(c.out, strings.TrimSpace(printable(fmt.Sprintf("%s  %-16s  %-32s  %s", cells[0], cells[1], cells[2], cells[3]))))
	return err
}

func eventCells(event schemas.CloudEvent) []string {
	d := event.Data
	var about string
	switch node := d.NodeID().String(); {
	case d.Task != "":
		about = d.Task + " on " + node
	case d.App != "":
		about = d.Tenant + "/" + d.App
	case d.Node != "":
		about = node
	default:
		about = cmp.Or(d.Site, d.Name, d.Cluster, "fleet")
	}
	return []string{event.Time.Local().Format(time.DateTime), strings.TrimPrefix(event.Type, schemas.CloudEventPrefix), about, cmp.Or(d.Message, d.Reason)}
}
