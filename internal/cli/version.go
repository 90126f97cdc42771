package cli

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/settings"
	"github.com/skerry-edge/skerry/internal/version"
)

// glanceTimeout bounds a request whose answer is only a help.
const glanceTimeout = 2 * time.Second

// glance is connected for such a request.
func glance(ctx context.Context, act func(context.Context, *client.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, glanceTimeout)
	defer cancel()
	return connected(ctx, act)
}

type versions struct {
	version.Build
	// Centre is the version of the server that answered, if one did.
	Centre string `json:"centre,omitempty"`
}

func (c *cli) version() *cobra.Command {
	var alone bool
	command := c.local(&cobra.Command{
		Use: "version", Short: "Show this program's version, and the centre's if it is in reach", Args: arguments(0, 0),
	}, func(ctx context.Context, _ []string) error {
		found := versions{Build: version.Current()}
		if !alone {
			err := glance(ctx, func(ctx context.Context, centre *client.Client) error {
				identity, err := centre.Identity(ctx)
				found.Centre = identity.Version
				return err
			})
			if err != nil && !errors.Is(err, settings.ErrNone) {
				defer c.sayf("The centre's version is unknown: %v", err)
			}
		}
		return show(c, found, func(p *page) {
			if p.linef("skerry %s", found.Build); found.Centre != "" {
				p.linef("centre %s", found.Centre)
			}
		})
	})
	command.Flags().BoolVar(&alone, "client", false, "do not ask the centre")
	return command
}
