package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

// asOf is the moment that --at names, or nil for the present. Every age in the output counts up to it.
var asOf *schemas.Moment

func shownTime() time.Time {
	if asOf != nil {
		return asOf.Time
	}
	return time.Now()
}

// dated adds --at to a command or, if it has subcommands, to those.
func (c *cli) dated(command *cobra.Command) *cobra.Command {
	var at string
	command.PersistentFlags().StringVar(&at, "at", "", "as it was at a time (2030-01-31T14:00:00Z, or local), so long ago (10m, 2d), or after the event with an ID")
	leaves := command.Commands()
	if len(leaves) == 0 {
		leaves = []*cobra.Command{command}
	}
	for _, leaf := range leaves {
		run := leaf.RunE
		leaf.RunE = func(leaf *cobra.Command, args []string) error {
			if !leaf.Flags().Changed("at") {
				return run(leaf, args)
			}
			ctx, err := goBack(leaf.Context(), at)
			if err != nil {
				return err
			}
			leaf.SetContext(ctx)
			if err = run(leaf, args); err == nil && (c.format == "" || c.format == formatText) {
				c.sayMoment()
			}
			return err
		}
	}
	return command
}

// goBack sets asOf, and returns the context for requests about that moment.
func goBack(ctx context.Context, at string) (context.Context, error) {
	moment, err := parseMoment("--at", at)
	if err != nil {
		return nil, err
	}
	ctx = client.At(ctx, moment)
	return ctx, briefly(ctx, func(ctx context.Context, centre *client.Client) error {
		history, err := centre.Past(ctx)
		asOf = history.At
		return err
	})
}

func (c *cli) sayMoment() {
	if when := localTime(asOf.Time); asOf.Record == 0 {
		c.sayf("As of %s, before the fleet was made.", when)
	} else {
		c.sayf("As of %s. The log has no load, links or further restarts of a crash loop.", when)
	}
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime + " MST") }

// happened reports whether an event is no later than asOf.
func happened(event schemas.CloudEvent) bool {
	position, _ := schemas.ParsePosition(event.ID) // the centre wrote it
	return asOf == nil || position.Record <= asOf.Record
}
