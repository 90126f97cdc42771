package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) image() *cobra.Command {
	var site string
	ask := func(use, short, outcome string, request func(*client.Client, context.Context, schemas.ImageRequest) (schemas.ImageRequest, error)) *cobra.Command {
		return c.brief(&cobra.Command{Use: use, Short: short, Args: arguments(1, 1)}, func(ctx context.Context, centre *client.Client, args []string) error {
			stored, err := request(centre, ctx, schemas.ImageRequest{Image: args[0], Site: site})
			if err != nil {
				return err
			}
			return show(c, stored, func(p *page) { p.linef(outcome, stored.Image) })
		})
	}
	list := c.brief(&cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "Show which node holds what, with progress and errors", Args: arguments(0, 0),
	}, func(ctx context.Context, centre *client.Client, _ []string) error {
		images, err := centre.Images(ctx, site)
		if err != nil {
			return err
		}
		return showTable(c, images, "No node holds an image.", []string{"SITE", "NODE", "IMAGE", "STATE", "SIZE", "ERROR"}, imageCells)
	})
	parent := group("image", "Pull images ahead of need", list,
		ask("pull IMAGE", "Have nodes fetch an image now, and those that join later too", "pulling %s; skerry image ls shows the progress", (*client.Client).PullImage),
		ask("release IMAGE", "Stop asking nodes to fetch an image", "%s is no longer asked for; nodes keep what they have", (*client.Client).ReleaseImage))
	parent.PersistentFlags().StringVar(&site, "site", "", "only this site's nodes")
	return parent
}

func imageCells(i schemas.NodeImage) []string {
	size := "-"
	if i.State == schemas.ImagePulling && i.TotalBytes > 0 {
		size = fmt.Sprintf("%s of %s", units.Bytes(i.DoneBytes), units.Bytes(i.TotalBytes))
	} else if i.SizeBytes > 0 {
		size = units.Bytes(i.SizeBytes)
	}
	return []string{i.Site, i.Node, i.Image, string(i.State), size, i.Error}
}
