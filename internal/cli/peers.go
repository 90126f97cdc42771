package cli

import (
	"cmp"
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

func (c *cli) getPeers() *cobra.Command {
	var site string
	command := c.listing(c.brief(&cobra.Command{
		Use: "peers", Aliases: []string{"peer"}, Short: "List each node's BGP sessions, with other nodes and with routers", Args: arguments(0, 0),
	}, func(ctx context.Context, centre *client.Client, _ []string) error {
		peers, err := centre.Peers(ctx, site)
		if err != nil {
			return err
		}
		none := "No BGP sessions. A node has one with each other routed node of its site, and with each --router of its agent."
		return showTable(c, peers, none, []string{"SITE", "NODE", "PEER", "ADDRESS", "STATE", "SINCE", "ACCEPTED", "REFUSED", "TROUBLE"}, peerCells)
	}))
	command.Flags().StringVar(&site, "site", "", "only this site's")
	return command
}

func peerCells(p schemas.NodePeer) []string {
	state := string(p.State)
	if p.Stale {
		state += " (stale)"
	}
	return []string{p.Site, p.Node, cmp.Or(p.Host, "(router)"), p.Address, state, age(p.Since), strconv.Itoa(p.Accepted), strconv.Itoa(p.Refused), p.Trouble}
}
