package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) policy() *cobra.Command {
	apply := c.brief(&cobra.Command{
		Use: "apply DIR", Short: "Replace the operator's Rego files with those in a folder", Args: arguments(1, 1),
		Long: "Replace the operator's Rego files with those in a folder; an empty folder removes them all.\n" +
			"The built-in files stay, unless one has the same name. Running tasks do not move.",
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		files, err := manifest.ReadPolicy(args[0])
		if err != nil {
			return err
		}
		applied, err := centre.SetPolicy(ctx, files)
		if err != nil {
			return err
		}
		return show(c, applied, func(p *page) {
			p.linef("policy %s is in force: the built-in rules and %s", applied.Version, units.Count(len(applied.Files), "file"))
		})
	})
	get := c.brief(&cobra.Command{
		Use: "show", Short: "Print the Rego that is in force", Args: arguments(0, 0),
	}, func(ctx context.Context, centre *client.Client, _ []string) error {
		current, err := centre.Policy(ctx)
		if err != nil {
			return err
		}
		return show(c, current, func(p *page) {
			p.linef("# policy %s", current.Version)
			for _, file := range current.Files {
				printSource(p, file.Name, file.Source)
			}
			for _, file := range policy.BuiltIn() {
				if !slices.ContainsFunc(current.Files, func(own schemas.PolicyFile) bool { return own.Name == file.Name }) {
					printSource(p, file.Name+" (built in)", file.Source)
				}
			}
		})
	})
	return group("policy", "Set and show the placement policy", apply, get)
}

func printSource(p *page, title, source string) {
	p.heading("# " + title)
	for line := range strings.Lines(source) {
		p.row(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    "))
	}
}

func (c *cli) node() *cobra.Command {
	return group("node", "Manage nodes", c.brief(&cobra.Command{
		Use: "remove NODE", Short: "Forget a node that is out of touch, revoke its key, and replace its tasks", Args: arguments(1, 1),
	}, func(ctx context.Context, centre *client.Client, args []string) error {
		nodes, err := onlyNode(ctx, centre, "", args[0])
		if err != nil {
			return err
		}
		id := schemas.NodeID{Site: nodes[0].Site, Host: nodes[0].Name}
		if err := centre.RemoveNode(ctx, id); err != nil {
			return err
		}
		return show(c, id, func(p *page) { p.linef("node %s removed", id) })
	}))
}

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
