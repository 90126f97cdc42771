package client

import (
	"context"
	"net/http"

	"github.com/skerry-edge/skerry/schemas"
)

// Maintain cordons, drains or uncordons a node or a site. It does not wait for any task.
func (c *Client) Maintain(ctx context.Context, m schemas.Maintenance) (schemas.Moves, error) {
	return call[schemas.Moves](ctx, c, send(http.MethodPost, m, "maintenance"))
}

// CheckRemoveNode returns the error that RemoveNode would, and changes nothing.
func (c *Client) CheckRemoveNode(ctx context.Context, node schemas.NodeID) error {
	_, err := call[schemas.NodeID](ctx, c, bare(http.MethodDelete, "nodes", node.Site, node.Host).with("dryRun", "true"))
	return err
}

// Rebalance has tasks spread evenly. It does not wait for any.
func (c *Client) Rebalance(ctx context.Context, r schemas.Rebalance) (schemas.Moves, error) {
	return call[schemas.Moves](ctx, c, send(http.MethodPost, r, "rebalance"))
}

// CancelRebalance ends every rebalance, and returns the apps that had one.
func (c *Client) CancelRebalance(ctx context.Context) ([]schemas.Change, error) {
	return call[[]schemas.Change](ctx, c, bare(http.MethodDelete, "rebalance"))
}

// Volumes lists a tenant's lasting volumes, or with tenant empty all.
func (c *Client) Volumes(ctx context.Context, tenant string) ([]schemas.Volume, error) {
	return call[[]schemas.Volume](ctx, c, get("volumes").with("tenant", tenant))
}

// DeleteVolume destroys a volume's data. If several nodes have one of that name, it needs node, as SITE/HOST, or all.
func (c *Client) DeleteVolume(ctx context.Context, id schemas.VolumeID, node string, all bool) ([]schemas.Volume, error) {
	return call[[]schemas.Volume](ctx, c, bare(http.MethodDelete, "tenants", id.Tenant, "volumes", id.Name).with("node", node, "all", flag(all)))
}
