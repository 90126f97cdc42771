package client

import (
	"context"
	"net/http"

	"github.com/skerry-edge/skerry/schemas"
)

// Clusters lists the attached ones. A deployer or viewer gets those that it may reach or run apps on, without their agents.
func (c *Client) Clusters(ctx context.Context) ([]schemas.Cluster, error) {
	return call[[]schemas.Cluster](ctx, c, get("clusters"))
}

// ClusterAccess says how the caller reaches a cluster's Kubernetes API, and as whom.
func (c *Client) ClusterAccess(ctx context.Context, name string) (schemas.ClusterAccess, error) {
	return call[schemas.ClusterAccess](ctx, c, get("clusters", name, "access"))
}

// SwitchCluster gives a name to the cluster with a UID or, if that is empty, to the next other that connects. No agent may be connected.
func (c *Client) SwitchCluster(ctx context.Context, name, uid string) (schemas.Cluster, error) {
	return call[schemas.Cluster](ctx, c, send(http.MethodPost, schemas.ClusterSwitch{UID: uid}, "clusters", name, "switch"))
}
