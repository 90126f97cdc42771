package client

import (
	"context"
	"net/http"

	"github.com/skerry-edge/skerry/schemas"
)

// CreateToken makes a token, which cannot be shown again.
func (c *Client) CreateToken(ctx context.Context, r schemas.TokenRequest) (schemas.Token, error) {
	return call[schemas.Token](ctx, c, send(http.MethodPost, r, "tokens").keyed())
}

// Tokens lists those that the caller may manage, oldest first.
func (c *Client) Tokens(ctx context.Context) ([]schemas.Token, error) {
	return call[[]schemas.Token](ctx, c, get("tokens"))
}

// RevokeToken ends a token, and what it has under way.
func (c *Client) RevokeToken(ctx context.Context, id string) (schemas.Token, error) {
	return call[schemas.Token](ctx, c, bare(http.MethodDelete, "tokens", id))
}

// RevokeNode shuts a node out at once, and revokes the token that it joined with.
func (c *Client) RevokeNode(ctx context.Context, node schemas.NodeID) (schemas.Revoked, error) {
	return call[schemas.Revoked](ctx, c, bare(http.MethodPost, "nodes", node.Site, node.Host, "revoke"))
}

// Identity describes the client's own token.
func (c *Client) Identity(ctx context.Context) (schemas.Identity, error) {
	return call[schemas.Identity](ctx, c, get("identity"))
}

// Tenants lists those that the caller may see, with their use and quotas.
func (c *Client) Tenants(ctx context.Context) ([]schemas.Tenant, error) {
	return call[[]schemas.Tenant](ctx, c, get("tenants"))
}

// Providers lists where people can get an ID token. It needs no token.
func (c *Client) Providers(ctx context.Context) ([]schemas.Provider, error) {
	return call[[]schemas.Provider](ctx, c, request{method: http.MethodGet, outside: schemas.PathSignIn})
}

// SignIn trades an ID token for one of the centre's. It needs no other.
func (c *Client) SignIn(ctx context.Context, signIn schemas.SignIn) (schemas.Token, error) {
	r := send(http.MethodPost, signIn)
	r.outside = schemas.PathSignIn
	return call[schemas.Token](ctx, c, r)
}
