package client

import (
	"context"
	"net/http"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// Nodes lists a site's nodes, or with site empty all.
func (c *Client) Nodes(ctx context.Context, site string) ([]schemas.Node, error) {
	return call[[]schemas.Node](ctx, c, get("nodes").with("site", site))
}

// RemoveNode forgets a node that is out of touch, revoked, or drained and empty, and its key.
func (c *Client) RemoveNode(ctx context.Context, node schemas.NodeID) error {
	_, err := call[schemas.NodeID](ctx, c, bare(http.MethodDelete, "nodes", node.Site, node.Host).keyed())
	return err
}

// Images lists what the nodes of a site, or with site empty of all, hold and are pulling.
func (c *Client) Images(ctx context.Context, site string) ([]schemas.NodeImage, error) {
	return call[[]schemas.NodeImage](ctx, c, get("images").with("site", site))
}

// PullImage asks nodes to fetch an image, and returns at once, with the name under which Images lists it.
func (c *Client) PullImage(ctx context.Context, r schemas.ImageRequest) (schemas.ImageRequest, error) {
	return call[schemas.ImageRequest](ctx, c, send(http.MethodPost, r, "images", "pull"))
}

// ReleaseImage withdraws a PullImage. Nodes keep what they have fetched.
func (c *Client) ReleaseImage(ctx context.Context, r schemas.ImageRequest) (schemas.ImageRequest, error) {
	return call[schemas.ImageRequest](ctx, c, send(http.MethodPost, r, "images", "release").keyed())
}

// Query runs one read-only SQL statement on the report views.
func (c *Client) Query(ctx context.Context, sql string) (schemas.Rows, error) {
	return call[schemas.Rows](ctx, c, send(http.MethodPost, schemas.Query{SQL: sql}, "sql"))
}

// RebuildProjection has Postgres filled afresh from the streams, and waits for that.
func (c *Client) RebuildProjection(ctx context.Context) (schemas.Rebuilt, error) {
	return call[schemas.Rebuilt](ctx, c, bare(http.MethodPost, "projection", "rebuild"))
}

// Status says how the fleet and its centre are doing.
func (c *Client) Status(ctx context.Context) (schemas.Status, error) {
	return call[schemas.Status](ctx, c, get("status"))
}

// HoldSite keeps a site's tasks where they are, for a time from now.
func (c *Client) HoldSite(ctx context.Context, site string, length time.Duration) (schemas.Site, error) {
	return call[schemas.Site](ctx, c, send(http.MethodPut, schemas.Hold{Seconds: int64(length.Seconds())}, "sites", site, "hold"))
}

// ReleaseSite ends a hold.
func (c *Client) ReleaseSite(ctx context.Context, site string) (schemas.Site, error) {
	return call[schemas.Site](ctx, c, bare(http.MethodDelete, "sites", site, "hold"))
}

// EvacuateSite has the tasks of a site's silent nodes replaced now, whatever holds them there.
func (c *Client) EvacuateSite(ctx context.Context, site string) (schemas.Site, error) {
	return call[schemas.Site](ctx, c, bare(http.MethodPost, "sites", site, "evacuate"))
}

// TimeSite gives a site its own timings or, with nil, the fleet's.
func (c *Client) TimeSite(ctx context.Context, site string, timings *schemas.Timings) (schemas.Site, error) {
	if timings == nil {
		return call[schemas.Site](ctx, c, bare(http.MethodDelete, "sites", site, "timings"))
	}
	return call[schemas.Site](ctx, c, send(http.MethodPut, timings, "sites", site, "timings"))
}
