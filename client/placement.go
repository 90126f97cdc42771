package client

import (
	"context"
	"net/http"

	"github.com/skerry-edge/skerry/schemas"
)

// Explain says why an app's tasks are where they are, and why others are pending.
func (c *Client) Explain(ctx context.Context, tenant, name string) (schemas.Explanation, error) {
	return call[schemas.Explanation](ctx, c, get("tenants", tenant, "apps", name, "explanation"))
}

// ExplainNode is Explain, with the verdict on one node for one more replica.
func (c *Client) ExplainNode(ctx context.Context, tenant, name string, node schemas.NodeID) (schemas.Explanation, error) {
	return call[schemas.Explanation](ctx, c, get("tenants", tenant, "apps", name, "explanation").with("node", node.String()))
}

// Plan says what would happen, and changes nothing.
func (c *Client) Plan(ctx context.Context, r schemas.PlanRequest) (schemas.Plan, error) {
	return call[schemas.Plan](ctx, c, send(http.MethodPost, r, "plan"))
}

// LabelNode changes the operator's labels on a node.
func (c *Client) LabelNode(ctx context.Context, node schemas.NodeID, change schemas.LabelChange) (schemas.Node, error) {
	return call[schemas.Node](ctx, c, send(http.MethodPatch, change, "nodes", node.Site, node.Host, "labels"))
}

// TaintNode changes a node's taints.
func (c *Client) TaintNode(ctx context.Context, node schemas.NodeID, change schemas.TaintChange) (schemas.Node, error) {
	return call[schemas.Node](ctx, c, send(http.MethodPatch, change, "nodes", node.Site, node.Host, "taints"))
}

// LabelSite changes the labels of a site's present and future nodes.
func (c *Client) LabelSite(ctx context.Context, site string, change schemas.LabelChange) (schemas.Site, error) {
	return call[schemas.Site](ctx, c, send(http.MethodPatch, change, "sites", site, "labels"))
}

// Sites lists those with nodes or labels.
func (c *Client) Sites(ctx context.Context) ([]schemas.Site, error) {
	return call[[]schemas.Site](ctx, c, get("sites"))
}

// MetricLabels lists them, with how their queries are doing.
func (c *Client) MetricLabels(ctx context.Context) ([]schemas.MetricLabel, error) {
	return call[[]schemas.MetricLabel](ctx, c, get("metriclabels"))
}
