package client

import (
	"context"

	"github.com/skerry-edge/skerry/schemas"
)

// Configs lists a tenant's ConfigMaps or Secrets, or with tenant empty all. plural is "configmaps" or "secrets".
func (c *Client) Configs(ctx context.Context, plural, tenant string) ([]schemas.Config, error) {
	return call[[]schemas.Config](ctx, c, get(plural).with("tenant", tenant))
}

// Config returns one ConfigMap or Secret.
func (c *Client) Config(ctx context.Context, plural, tenant, name string) (schemas.Config, error) {
	return call[schemas.Config](ctx, c, get("tenants", tenant, plural, name))
}
