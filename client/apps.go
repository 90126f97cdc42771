package client

import (
	"context"
	"io"
	"net/http"
	"strconv"

	"github.com/skerry-edge/skerry/schemas"
)

// Apply stores manifests, all or none. It does not wait for any task.
func (c *Client) Apply(ctx context.Context, manifests []schemas.Manifest) ([]schemas.Change, error) {
	return c.ApplyWith(ctx, manifests, ApplyOptions{})
}

// ApplyOptions change what ApplyWith does.
type ApplyOptions struct {
	// Prune is a source. Its objects that are not among the manifests are deleted, in the tenants of those.
	Prune string
	// DryRun stores nothing.
	DryRun bool
}

// ApplyWith is Apply with options.
func (c *Client) ApplyWith(ctx context.Context, manifests []schemas.Manifest, o ApplyOptions) ([]schemas.Change, error) {
	return call[[]schemas.Change](ctx, c, send(http.MethodPost, manifests, "apply").with("prune", o.Prune, "dryRun", flag(o.DryRun)))
}

// Manifests returns those of the objects that exist, or with bare set all but their specs. Of a Secret's values it has only the keys.
func (c *Client) Manifests(ctx context.Context, objects []schemas.ObjectRef, bare bool) ([]schemas.Manifest, error) {
	return call[[]schemas.Manifest](ctx, c, send(http.MethodPost, objects, "manifests").with("bare", flag(bare)))
}

// Apps lists a tenant's apps, or with tenant empty all.
func (c *Client) Apps(ctx context.Context, tenant string) ([]schemas.App, error) {
	return call[[]schemas.App](ctx, c, get("apps").with("tenant", tenant))
}

// App returns one app.
func (c *Client) App(ctx context.Context, tenant, name string) (schemas.App, error) {
	return call[schemas.App](ctx, c, get("tenants", tenant, "apps", name))
}

// Scale sets an app's replicas.
func (c *Client) Scale(ctx context.Context, tenant, name string, replicas int) (schemas.Change, error) {
	return call[schemas.Change](ctx, c, send(http.MethodPut, schemas.Scale{Replicas: replicas}, "tenants", tenant, "apps", name, "scale"))
}

// Delete removes an object. plural names its kind, such as "apps". tenant is empty for a kind that has none.
func (c *Client) Delete(ctx context.Context, plural, tenant, name string) (schemas.Change, error) {
	path := []string{"tenants", tenant, plural, name}
	if tenant == "" {
		path = path[2:]
	}
	return call[schemas.Change](ctx, c, bare(http.MethodDelete, path...).keyed())
}

// TaskFilter chooses tasks. An empty field chooses all.
type TaskFilter struct {
	Tenant, App, Site, Node string
	// Ended adds the tasks that ended last.
	Ended bool
}

// Tasks lists tasks by tenant, app and slot.
func (c *Client) Tasks(ctx context.Context, f TaskFilter) ([]schemas.Task, error) {
	return call[[]schemas.Task](ctx, c, get("tasks").with("tenant", f.Tenant, "app", f.App, "site", f.Site, "node", f.Node, "all", flag(f.Ended)))
}

// Task returns one task.
func (c *Client) Task(ctx context.Context, id string) (schemas.Task, error) {
	return call[schemas.Task](ctx, c, get("tasks", id))
}

// Logs opens a task's output, which its node serves.
func (c *Client) Logs(ctx context.Context, r schemas.LogsRequest) (io.ReadCloser, error) {
	return c.open(ctx, get("tasks", r.Task, "logs").with("follow", flag(r.Follow), "tail", strconv.Itoa(r.Tail), "container", r.Container))
}
