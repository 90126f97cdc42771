package client

import (
	"context"
	"net/http"
	"time"

	"github.com/skerry-edge/skerry/schemas"
)

// ReportFilter chooses the rows of a report. An empty field chooses all.
type ReportFilter struct {
	Tenant string
	// Rows are from Since, and before Until. A day or month counts if any of it is.
	Since, Until time.Time
}

// Reports lists the views that Report reads.
func (c *Client) Reports(ctx context.Context) ([]schemas.ReportView, error) {
	return call[[]schemas.ReportView](ctx, c, get("reports"))
}

// Report reads a view, by its name or an alias.
func (c *Client) Report(ctx context.Context, name string, f ReportFilter) (schemas.ReportRows, error) {
	return call[schemas.ReportRows](ctx, c, get("reports", name).with("tenant", f.Tenant, "since", timestamp(f.Since), "until", timestamp(f.Until)))
}

// GrantReader returns the login to Postgres for BI tools, which it makes at first use.
func (c *Client) GrantReader(ctx context.Context, request schemas.ReaderRequest) (schemas.ReaderLogin, error) {
	return call[schemas.ReaderLogin](ctx, c, send(http.MethodPost, request, "projection", "reader"))
}

// RevokeReader ends that login, and returns it without a password.
func (c *Client) RevokeReader(ctx context.Context) (schemas.ReaderLogin, error) {
	return call[schemas.ReaderLogin](ctx, c, bare(http.MethodDelete, "projection", "reader"))
}
