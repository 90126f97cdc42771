package client

import (
	"context"
	"io"
	"net/http"

	"github.com/skerry-edge/skerry/schemas"
)

// Backup opens a backup of all that the centre has acknowledged, with its keys. Without history, it begins at the latest snapshot.
func (c *Client) Backup(ctx context.Context, history bool) (io.ReadCloser, error) {
	return c.open(ctx, get("backup").with("noHistory", flag(!history)))
}

// Restore has the centre check a backup, and then start again with that in place of its log.
func (c *Client) Restore(ctx context.Context, backup io.Reader) (schemas.Restored, error) {
	r := bare(http.MethodPost, "restore")
	r.upload = io.NopCloser(backup)
	return call[schemas.Restored](ctx, c, r)
}

// Resume has nodes follow a log that was restored.
func (c *Client) Resume(ctx context.Context) (schemas.Resumed, error) {
	return call[schemas.Resumed](ctx, c, bare(http.MethodPost, "restore", "resume"))
}

// Archive takes a snapshot, and moves the log behind it into a file on the server.
func (c *Client) Archive(ctx context.Context) (schemas.Archived, error) {
	return call[schemas.Archived](ctx, c, bare(http.MethodPost, "log", "archive"))
}
