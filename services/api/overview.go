package api

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// overview answers the dashboard, a page at a time.
type overview struct {
	*Server
	census  shared[census]
	allApps shared[[]schemas.App]
	// Each search of the feed takes one of the consumers that all its readers need.
	searching turns
}

func (s *Server) overviewRoutes(viewer, operator section) {
	o := &overview{Server: s}
	route(operator, "overview-fleet", "GET /overview", "Sum up the fleet, with a page of its sites; it may be seconds old", o.fleet)
	route(operator, "overview-nodes", "GET /overview/nodes", "List a page of nodes; it may be seconds old", o.nodes)
	route(viewer, "overview-apps", "GET /overview/apps", "Sum up the apps, with a page of them; it may be seconds old", o.apps)
	route(viewer, "overview-tasks", "GET /overview/tasks", "List a page of tasks, with those that are not ready first", o.tasks)
	route(viewer, "overview-events", "GET /overview/events", "List the latest events, newest first", o.timeline)
}

// PageInput chooses some of a list.
type PageInput struct {
	Text   string `query:"q" maxLength:"200" doc:"Only those with this in a name or a state"`
	Offset int    `query:"offset" minimum:"0" doc:"Past the end, it counts as 0"`
	Limit  int    `query:"limit" minimum:"1" maximum:"500" default:"50"`
}

// pageOf takes those whose text has the filter's.
func pageOf[T any](in PageInput, all []T, text func(*T) string) schemas.Slice[T] {
	wanted := strings.ToLower(strings.TrimSpace(in.Text))
	page := schemas.Slice[T]{Offset: in.Offset, Items: []T{}}
	for i := range all {
		if wanted != "" && !strings.Contains(strings.ToLower(text(&all[i])), wanted) {
			continue
		}
		if page.Total++; page.Total > in.Offset && len(page.Items) < in.Limit {
			page.Items = append(page.Items, all[i])
		}
	}
	if in.Offset > 0 && in.Offset >= page.Total {
		in.Offset = 0
		return pageOf(in, all, text)
	}
	return page
}

// firstIf orders those of which something is true before the others.
func firstIf(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func unsettled(app schemas.App) bool { return !app.Converged || app.Failure != nil }

func (o *overview) describeApps(ctx context.Context) ([]schemas.App, error) {
	return read(ctx, o.Server, func(st *state.State) (apps []schemas.App, _ error) {
		for _, key := range slices.SortedFunc(maps.Keys(st.Apps), state.AppKey.Compare) {
			if app := st.LiveApp(key); app != nil {
				view := workload.Describe(st, app, now(ctx))
				view.Manifest.Spec = []byte("{}")
				apps = append(apps, view)
			}
		}
		slices.SortStableFunc(apps, func(a, b schemas.App) int { return firstIf(unsettled(a), unsettled(b)) })
		return apps, nil
	})
}

func (o *overview) apps(ctx context.Context, in *PageInput) (sum schemas.AppsOverview, err error) {
	apps, err := o.allApps.get(ctx, o.describeApps)
	apps = those(apps, func(app *schemas.App) bool { return matches(by(ctx).Tenant, app.Tenant) })
	for _, app := range apps {
		sum.All, sum.Desired, sum.Ready, sum.Pending = sum.All+1, sum.Desired+app.Desired, sum.Ready+min(app.Ready, app.Desired), sum.Pending+app.Pending
		if unsettled(app) {
			sum.Unsettled++
		}
	}
	sum.Apps = pageOf(*in, apps, func(app *schemas.App) string { return app.Tenant + "/" + app.Name + " " + app.Image })
	return sum, err
}

type taskPageInput struct {
	PageInput
	Tenant string `query:"tenant"`
	App    string `query:"app" doc:"With tenant"`
	Site   string `query:"site"`
	Node   string `query:"node" doc:"A host name, with site"`
	Kept   bool   `query:"kept" doc:"Add, last, the ended tasks whose output their nodes keep"`
}

// among has all the tasks that may be wanted, without a look at the whole fleet's where that will do.
func (in *taskPageInput) among(st *state.State) map[string]*state.Task {
	if app := st.Apps[state.AppKey{Tenant: in.Tenant, Name: in.App}]; app != nil {
		return app.Tasks
	}
	if node := st.Nodes[schemas.NodeID{Site: in.Site, Host: in.Node}]; node != nil {
		return node.Tasks
	}
	return st.Tasks
}

// keptTasks have ended, and come newest first.
func keptTasks(st *state.State, filter tasksInput) (tasks []*state.Task) {
	for _, node := range st.Nodes {
		for id, task := range node.Kept {
			if st.Tasks[id] == nil && !filter.excludes(task) {
				tasks = append(tasks, task)
			}
		}
	}
	slices.SortFunc(tasks, func(a, b *state.Task) int { return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.ID, b.ID)) })
	return tasks
}

func (o *overview) tasks(ctx context.Context, in *taskPageInput) (schemas.Slice[schemas.Task], error) {
	in.Tenant = within(ctx, in.Tenant)
	filter := tasksInput{Tenant: in.Tenant, App: in.App, Site: in.Site, Node: in.Node}
	page, err := read(ctx, o.Server, func(st *state.State) (schemas.Slice[schemas.Task], error) {
		var tasks []*state.Task
		for _, task := range in.among(st) {
			if !filter.excludes(task) {
				tasks = append(tasks, task)
			}
		}
		slices.SortFunc(tasks, func(a, b *state.Task) int {
			return cmp.Or(firstIf(!a.Status.Ready, !b.Status.Ready), a.App.Compare(b.App), a.Node.ID.Compare(b.Node.ID), cmp.Compare(a.ID, b.ID))
		})
		if in.Kept {
			tasks = append(tasks, keptTasks(st, filter)...)
		}
		chosen := pageOf(in.PageInput, tasks, func(task **state.Task) string {
			view := (*task).View()
			return view.ID + " " + view.Tenant + "/" + view.App + " " + view.Site + "/" + view.Node + " " + string(view.State)
		})
		page := schemas.Slice[schemas.Task]{Total: chosen.Total, Offset: chosen.Offset, Items: []schemas.Task{}}
		for _, task := range chosen.Items {
			page.Items = append(page.Items, task.View())
		}
		return page, nil
	})
	o.refreshCrashing(ctx, page.Items)
	return page, err
}
