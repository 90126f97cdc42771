package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) projection() *cobra.Command {
	return group("projection", "Maintain what is in Postgres", c.remote(&cobra.Command{
		Use: "rebuild", Short: "Fill Postgres afresh from the log and the reports that NATS retains", Args: arguments(0, 0),
	}, func(ctx context.Context, centre *client.Client, _ []string) error {
		rebuilt, err := centre.RebuildProjection(ctx)
		if err != nil {
			return err
		}
		return show(c, rebuilt, func(p *page) {
			p.linef("rebuilt from %s and %s", units.Count(rebuilt.Events, "event"), units.Count(rebuilt.Reports, "report"))
		})
	}), c.reader())
}

func (c *cli) reader() *cobra.Command {
	var request schemas.ReaderRequest
	var revoke bool
	command := c.brief(&cobra.Command{
		Use: "reader", Short: "Print a Postgres URL for BI tools, which can read only the report views", Args: arguments(0, 0),
		Long: "Print the URL of a Postgres role that can read the report views, of all tenants, and no table. It is made at first use.\n" +
			"The host is as the centre reaches it: a private Postgres listens only on the centre's own machine.",
		Example: `  psql "$(skerry projection reader)" -c "TABLE capacity"`,
	}, func(ctx context.Context, centre *client.Client, _ []string) error {
		if revoke {
			login, err := centre.RevokeReader(ctx)
			if err != nil {
				return err
			}
			return show(c, login, func(p *page) { p.linef("%s can neither sign in nor read", login.User) })
		}
		login, err := centre.GrantReader(ctx, request)
		if err != nil {
			return err
		}
		return show(c, login, func(p *page) { p.row(login.URL) })
	})
	command.Flags().BoolVar(&request.Rotate, "rotate", false, "give it a new password")
	command.Flags().BoolVar(&revoke, "revoke", false, "take away its password and its rights")
	command.MarkFlagsMutuallyExclusive("rotate", "revoke")
	return command
}
