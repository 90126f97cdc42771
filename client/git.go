package client

import (
	"context"
	"net/http"

	"github.com/skerry-edge/skerry/schemas"
)

// GitSources lists a tenant's, or with tenant empty all.
func (c *Client) GitSources(ctx context.Context, tenant string) ([]schemas.GitSource, error) {
	return call[[]schemas.GitSource](ctx, c, get("gitsources").with("tenant", tenant))
}

// GitSource returns one.
func (c *Client) GitSource(ctx context.Context, tenant, name string) (schemas.GitSource, error) {
	return call[schemas.GitSource](ctx, c, get("tenants", tenant, "gitsources", name))
}

// SyncGitSource has one fetch and apply its commit now, which also undoes drift. If that fails, the result's Error says why.
func (c *Client) SyncGitSource(ctx context.Context, tenant, name string) (schemas.GitSource, error) {
	return call[schemas.GitSource](ctx, c, bare(http.MethodPost, "tenants", tenant, "gitsources", name, "sync"))
}

// SuspendGitSource has one fetch and change nothing or, with false, go on.
func (c *Client) SuspendGitSource(ctx context.Context, tenant, name string, suspend bool) (schemas.Change, error) {
	verb := "resume"
	if suspend {
		verb = "suspend"
	}
	return call[schemas.Change](ctx, c, bare(http.MethodPost, "tenants", tenant, "gitsources", name, verb))
}
