package client

import (
	"context"

	"github.com/skerry-edge/skerry/schemas"
)

// Propagations lists them, with those that are deleted but still in some cluster.
func (c *Client) Propagations(ctx context.Context) ([]schemas.Propagation, error) {
	return call[[]schemas.Propagation](ctx, c, get("propagations"))
}

// Propagation says how one stands in each cluster.
func (c *Client) Propagation(ctx context.Context, name string) (schemas.Propagation, error) {
	return call[schemas.Propagation](ctx, c, get("propagations", name))
}
