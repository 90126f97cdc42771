package client

import (
	"context"
	"net/http"

	"github.com/skerry-edge/skerry/schemas"
)

// Rollout says how far an app is with its latest change.
func (c *Client) Rollout(ctx context.Context, tenant, name string) (schemas.Rollout, error) {
	return call[schemas.Rollout](ctx, c, get("tenants", tenant, "apps", name, "rollout"))
}

// Revisions lists an app's history, oldest first.
func (c *Client) Revisions(ctx context.Context, tenant, name string) ([]schemas.AppRevision, error) {
	return call[[]schemas.AppRevision](ctx, c, get("tenants", tenant, "apps", name, "revisions"))
}

// PauseApp holds an app's updates where they are.
func (c *Client) PauseApp(ctx context.Context, tenant, name string) (schemas.Change, error) {
	return call[schemas.Change](ctx, c, bare(http.MethodPost, "tenants", tenant, "apps", name, "pause"))
}

// ResumeApp ends a pause.
func (c *Client) ResumeApp(ctx context.Context, tenant, name string) (schemas.Change, error) {
	return call[schemas.Change](ctx, c, bare(http.MethodPost, "tenants", tenant, "apps", name, "resume"))
}

// RestartApp replaces an app's tasks as an update does, or runs a job now.
func (c *Client) RestartApp(ctx context.Context, tenant, name string) (schemas.Change, error) {
	return call[schemas.Change](ctx, c, bare(http.MethodPost, "tenants", tenant, "apps", name, "restart").keyed())
}

// UndoApp goes back to a revision or, with 0, to the last good one before this.
func (c *Client) UndoApp(ctx context.Context, tenant, name string, revision int) (schemas.Change, error) {
	return call[schemas.Change](ctx, c, send(http.MethodPost, schemas.Undo{Revision: revision}, "tenants", tenant, "apps", name, "undo").keyed())
}

// SetWindow says when updates may restart a site's tasks: with nil, at any time.
func (c *Client) SetWindow(ctx context.Context, site string, window *schemas.Window) (schemas.Site, error) {
	if window == nil {
		return call[schemas.Site](ctx, c, bare(http.MethodDelete, "sites", site, "window"))
	}
	return call[schemas.Site](ctx, c, send(http.MethodPut, window, "sites", site, "window"))
}

// SetMirror sets or removes a site's mirror of one registry.
func (c *Client) SetMirror(ctx context.Context, site string, mirror schemas.Mirror) (schemas.Site, error) {
	return call[schemas.Site](ctx, c, send(http.MethodPut, mirror, "sites", site, "mirror"))
}
