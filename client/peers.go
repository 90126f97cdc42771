package client

import (
	"context"

	"github.com/skerry-edge/skerry/schemas"
)

// Peers lists the BGP sessions of a site's nodes, or with site empty of all. One between two nodes is listed by both.
func (c *Client) Peers(ctx context.Context, site string) ([]schemas.NodePeer, error) {
	return call[[]schemas.NodePeer](ctx, c, get("peers").with("site", site))
}
