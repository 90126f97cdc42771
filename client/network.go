package client

import (
	"context"

	"github.com/skerry-edge/skerry/schemas"
)

// Declared lists a tenant's objects of one kind, or with tenant empty all. plural is as in "networkpolicies", "services" or "trafficmaps".
func (c *Client) Declared(ctx context.Context, plural, tenant string) ([]schemas.Declared, error) {
	return call[[]schemas.Declared](ctx, c, get(plural).with("tenant", tenant))
}

// OneDeclared returns one NetworkPolicy or Service.
func (c *Client) OneDeclared(ctx context.Context, plural, tenant, name string) (schemas.Declared, error) {
	return call[schemas.Declared](ctx, c, get("tenants", tenant, plural, name))
}

// CheckNetwork says whether one end may reach another, and by which rule. It sends no packet between them.
func (c *Client) CheckNetwork(ctx context.Context, q schemas.NetworkQuestion) (schemas.NetworkAnswer, error) {
	return call[schemas.NetworkAnswer](ctx, c, get("network", "check").with("from", q.From, "to", q.To, "port", q.Port, "tenant", q.Tenant, "site", q.Site))
}
