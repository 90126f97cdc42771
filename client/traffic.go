package client

import (
	"context"
	"net/http"

	"github.com/skerry-edge/skerry/schemas"
)

// Routes lists a tenant's, or with tenant empty all.
func (c *Client) Routes(ctx context.Context, tenant string) ([]schemas.Route, error) {
	return call[[]schemas.Route](ctx, c, get("routes").with("tenant", tenant))
}

// Route returns one.
func (c *Client) Route(ctx context.Context, tenant, name string) (schemas.Route, error) {
	return call[schemas.Route](ctx, c, get("tenants", tenant, "routes", name))
}

// ExplainRequest says where one would go, and why. It sends none.
func (c *Client) ExplainRequest(ctx context.Context, q schemas.TrafficQuestion) (schemas.TrafficAnswer, error) {
	query := []string{"url", q.URL, "from", q.From, "method", q.Method, "site", q.Site}
	for _, header := range q.Headers {
		query = append(query, "header", header)
	}
	return call[schemas.TrafficAnswer](ctx, c, get("traffic", "explanation").with(query...))
}

// Gateways lists those that have joined, and the xDS clients that are connected.
func (c *Client) Gateways(ctx context.Context) ([]schemas.Gateway, error) {
	return call[[]schemas.Gateway](ctx, c, get("gateways"))
}

// RemoveGateway forgets one that is not connected.
func (c *Client) RemoveGateway(ctx context.Context, site, name string) (schemas.GatewayInfo, error) {
	return call[schemas.GatewayInfo](ctx, c, bare(http.MethodDelete, "gateways", site, name))
}
