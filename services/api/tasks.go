package api

import (
	"context"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

type tasksInput struct {
	Tenant string `query:"tenant"`
	App    string `query:"app"`
	Site   string `query:"site"`
	Node   string `query:"node" doc:"A host name"`
	All    bool   `query:"all" doc:"Add the tasks that ended last"`
	Kept   bool   `query:"kept" doc:"Add the ended tasks whose output their nodes keep"`
}

func (in *tasksInput) excludes(t *state.Task) bool {
	return !matches(in.Tenant, t.App.Tenant) || !matches(in.App, t.App.Name) || !matches(in.Site, t.Node.ID.Site) || !matches(in.Node, t.Node.ID.Host)
}

func (s *Server) listTasks(ctx context.Context, in *tasksInput) ([]schemas.Task, error) {
	in.Tenant = within(ctx, in.Tenant)
	views, err := read(ctx, s, func(st *state.State) ([]schemas.Task, error) {
		chosen := map[string]*state.Task{}
		for id, task := range st.Tasks {
			if !in.excludes(task) {
				chosen[id] = task
			}
		}
		for _, task := range st.Ended {
			if in.All && !in.excludes(task) {
				chosen[task.ID] = task
			}
		}
		if in.Kept {
			for _, node := range st.Nodes {
				for id, task := range node.Kept {
					if !in.excludes(task) {
						chosen[id] = task
					}
				}
			}
		}
		views := make([]schemas.Task, 0, len(chosen))
		for _, task := range state.SortedTasks(chosen) {
			views = append(views, task.View())
		}
		return views, nil
	})
	s.refreshCrashing(ctx, views)
	return views, err
}

// refreshCrashing takes the counts of a crash loop from the node's list, as each further exit makes no event.
func (s *Server) refreshCrashing(ctx context.Context, tasks []schemas.Task) {
	if asOf(ctx) != nil {
		return
	}
	lists := map[schemas.NodeID][]schemas.Container{}
	for i := range tasks {
		task := &tasks[i]
		if task.State != schemas.TaskCrashing {
			continue
		}
		node := schemas.NodeID{Site: task.Site, Host: task.Node}
		if _, fetched := lists[node]; !fetched {
			lists[node] = nil
			stored, err := s.config.Bus.Last(ctx, schemas.StreamLatest, node.LatestSubject(schemas.ReportContainers))
			if err != nil {
				return // the log's own counts will do
			}
			if stored != nil {
				if r, err := report.Decode(schemas.ReportContainers, stored.Data); err == nil {
					lists[node] = r.Containers.Containers
				}
			}
		}
		for _, c := range lists[node] {
			if c.Task == task.ID && !c.Stray && c.Restarts > task.Restarts {
				task.Restarts, task.RuntimeID, task.ExitCode = c.Restarts, c.RuntimeID, c.ExitCode
			}
		}
	}
}

// TaskPath names a task in a route.
type TaskPath struct {
	ID string `path:"id"`
}

func (s *Server) getTask(ctx context.Context, in *TaskPath) (schemas.Task, error) {
	view, err := read(ctx, s, func(st *state.State) (schemas.Task, error) {
		task := st.Tasks[in.ID]
		if i := slices.IndexFunc(st.Ended, func(t *state.Task) bool { return t.ID == in.ID }); i >= 0 {
			task = st.Ended[i]
		}
		for _, node := range st.Nodes {
			if task != nil {
				break
			}
			task = node.Kept[in.ID]
		}
		if task != nil && matches(by(ctx).Tenant, task.App.Tenant) {
			return task.View(), nil
		}
		return schemas.Task{}, intent.Refuse(intent.NotFound, "task %.80q not found; see skerry get tasks -A", in.ID)
	})
	views := []schemas.Task{view}
	s.refreshCrashing(ctx, views)
	return views[0], err
}
