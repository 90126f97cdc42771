package client

import (
	"context"

	"github.com/skerry-edge/skerry/schemas"
)

// Checkup asks one server about its disk, its limits and its Postgres.
func (c *Client) Checkup(ctx context.Context) (schemas.Checkup, error) {
	return call[schemas.Checkup](ctx, c, get("checkup"))
}
