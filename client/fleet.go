package client

import (
	"context"
	"net/http"

	"github.com/skerry-edge/skerry/schemas"
)

// Nodes lists a site's nodes, or with site empty all.
func (c *Client) Nodes(ctx context.Context, site string) ([]schemas.Node, error) {
	return call[[]schemas.Node](ctx, c, get("nodes").with("site", site))
}

// RemoveNode forgets a node that is out of touch, and its key.
func (c *Client) RemoveNode(ctx context.Context, node schemas.NodeID) error {
	_, err := call[schemas.NodeID](ctx, c, request{method: http.MethodDelete, path: []string{"nodes", node.Site, node.Host}})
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
	return call[schemas.ImageRequest](ctx, c, send(http.MethodPost, r, "images", "release"))
}

// CreateToken makes a token, which cannot be shown again.
func (c *Client) CreateToken(ctx context.Context, r schemas.TokenRequest) (schemas.Token, error) {
	return call[schemas.Token](ctx, c, send(http.MethodPost, r, "tokens"))
}

// Query runs one read-only SQL statement on the report views.
func (c *Client) Query(ctx context.Context, sql string) (schemas.Rows, error) {
	return call[schemas.Rows](ctx, c, send(http.MethodPost, schemas.Query{SQL: sql}, "sql"))
}

// RebuildProjection has Postgres filled afresh from the streams, and waits for that.
func (c *Client) RebuildProjection(ctx context.Context) (schemas.Rebuilt, error) {
	return call[schemas.Rebuilt](ctx, c, request{method: http.MethodPost, path: []string{"projection", "rebuild"}})
}
