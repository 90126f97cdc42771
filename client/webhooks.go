package client

import (
	"context"

	"github.com/skerry-edge/skerry/schemas"
)

// Webhooks lists a tenant's, or with tenant empty all.
func (c *Client) Webhooks(ctx context.Context, tenant string) ([]schemas.Webhook, error) {
	return call[[]schemas.Webhook](ctx, c, get("webhooks").with("tenant", tenant))
}

// Webhook returns one.
func (c *Client) Webhook(ctx context.Context, tenant, name string) (schemas.Webhook, error) {
	return call[schemas.Webhook](ctx, c, get("tenants", tenant, "webhooks", name))
}
