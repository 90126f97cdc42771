package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/schemas"
)

// target is what APP|TASK names, as of the last look.
type target struct {
	// app is nil for a task. An app's tasks include the ended ones whose output is kept.
	app   *schemas.App
	tasks []schemas.Task
}

// statusOf is that of the centre's answer, or 0 if it gave none.
func statusOf(err error) int {
	if problem, ok := errors.AsType[*schemas.Problem](err); ok {
		return problem.Status
	}
	return 0
}

// shutOut reports whether the token may not do something, which trying again will not change.
func shutOut(err error) bool {
	return statusOf(err) == http.StatusUnauthorized || statusOf(err) == http.StatusForbidden
}

func (c *cli) targetNamed(ctx context.Context, centre *client.Client, arg string) (target, error) {
	tenant, name := c.appNamed(arg)
	found, err := target{app: &schemas.App{Tenant: tenant, Name: name}}.refreshed(ctx, centre)
	if statusOf(err) != http.StatusNotFound {
		return found, err
	}
	found, taskErr := target{tasks: []schemas.Task{{ID: name}}}.refreshed(ctx, centre)
	if statusOf(taskErr) == http.StatusNotFound {
		return found, err
	}
	return found, taskErr
}

func (t target) refreshed(ctx context.Context, centre *client.Client) (target, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if t.app == nil {
		task, err := centre.Task(ctx, t.tasks[0].ID)
		return target{tasks: []schemas.Task{task}}, err
	}
	// The app comes first, so that a job which it calls finished has all its tasks in the list.
	app, err := centre.App(ctx, t.app.Tenant, t.app.Name)
	if err != nil {
		return t, err
	}
	tasks, err := centre.KeptTasks(ctx, app.Tenant, app.Name)
	return target{app: &app, tasks: tasks}, err
}

func hasEnded(task schemas.Task) bool { return !task.Ended.IsZero() }

// withOutput has the tasks that skerry logs shows: the ended ones only of a job, or for want of others.
func (t target) withOutput() []schemas.Task {
	tasks := slices.DeleteFunc(slices.Clone(t.tasks), hasEnded)
	if len(tasks) > 0 && (t.app == nil || t.app.Run == nil) {
		return tasks
	}
	return slices.SortedStableFunc(slices.Values(t.tasks), func(a, b schemas.Task) int { return a.Created.Compare(b.Created) })
}

// pick chooses a task to reach into: the former one while it is as good as any, and else the first that is ready, or runs.
func (t target) pick(former string) (schemas.Task, error) {
	if t.app == nil && hasEnded(t.tasks[0]) {
		return schemas.Task{}, fmt.Errorf("task %s has ended; see skerry get tasks", t.tasks[0].ID)
	}
	var best schemas.Task
	rank := func(task schemas.Task) int {
		running := task.State == schemas.TaskRunning
		return slices.Index([]bool{running && task.Ready, running, task.ID != "", true}, true)
	}
	for _, task := range t.tasks {
		if !hasEnded(task) && (rank(task) < rank(best) || rank(task) == rank(best) && task.ID == former) {
			best = task
		}
	}
	if best.ID == "" {
		return best, t.noTasks()
	}
	return best, nil
}

func (t target) noTasks() error {
	return fmt.Errorf("app %s/%s has no tasks; skerry explain says why", t.app.Tenant, t.app.Name)
}
