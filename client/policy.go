package client

import (
	"context"
	"net/http"

	"github.com/skerry-edge/skerry/schemas"
)

func policyOf(files []schemas.PolicyFile) schemas.Policy {
	return schemas.Policy{Files: append([]schemas.PolicyFile{}, files...)}
}

// Policy returns the operator's files that are in force.
func (c *Client) Policy(ctx context.Context) (schemas.Policy, error) { return c.PolicyAt(ctx, "") }

// PolicyAt returns the files of a revision or version in the history.
func (c *Client) PolicyAt(ctx context.Context, revision string) (schemas.Policy, error) {
	return call[schemas.Policy](ctx, c, get("policy").with("revision", revision))
}

// SetPolicy replaces the operator's files, if they compile.
func (c *Client) SetPolicy(ctx context.Context, files []schemas.PolicyFile) (schemas.Policy, error) {
	return call[schemas.Policy](ctx, c, send(http.MethodPut, policyOf(files), "policy"))
}

// DiffPolicy says which running tasks, and which apps, other files would refuse. It changes nothing.
func (c *Client) DiffPolicy(ctx context.Context, files []schemas.PolicyFile) (schemas.PolicyDiff, error) {
	return call[schemas.PolicyDiff](ctx, c, send(http.MethodPost, policyOf(files), "policy", "diff"))
}

// PolicyHistory lists the latest revisions, oldest first. The last is in force.
func (c *Client) PolicyHistory(ctx context.Context) ([]schemas.PolicyRevision, error) {
	return call[[]schemas.PolicyRevision](ctx, c, get("policy", "history"))
}

// RollbackPolicy applies a revision or version again or, if that is empty, the one before this.
func (c *Client) RollbackPolicy(ctx context.Context, to string) (schemas.Policy, error) {
	return call[schemas.Policy](ctx, c, send(http.MethodPost, schemas.Rollback{To: to}, "policy", "rollback").keyed())
}
