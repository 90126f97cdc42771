package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/internal/wake"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	defaultWait = time.Minute
	pollEvery   = 50 * time.Millisecond
	// detailedApps have their tasks looked at in one round, and maxDetails of each one's troubles are told.
	detailedApps = 10
	maxDetails   = 5
	lastLines    = 10
	logsTimeout  = 3 * time.Second
)

// waiter follows changed apps until they have settled, telling what is new on the way.
type waiter struct {
	*cli
	centre  *client.Client
	timeout time.Duration
}

// awaited is one app that has not settled.
type awaited struct {
	schemas.Change
	progress string
	troubles []string
	told     map[string]bool
	// crashing is a task whose output may say why.
	crashing string
	settled  bool
}

func (a *awaited) name() string { return a.Tenant + "/" + a.Name }

func (w *waiter) await(ctx context.Context, changes []schemas.Change) error {
	var apps []*awaited
	for _, change := range changes {
		if change.Kind == schemas.KindApp {
			apps = append(apps, &awaited{Change: change, told: map[string]bool{}})
		}
	}
	limited, cancel := context.WithTimeout(ctx, w.timeout)
	defer cancel()
	var outage error
	for len(apps) > 0 {
		started := time.Now()
		switch err := w.round(limited, apps); {
		case limited.Err() != nil:
		case err != nil && !passing(err):
			return err
		default:
			if err != nil && outage == nil {
				w.sayf("%v; still waiting", err)
			}
			outage = err
		}
		// A large fleet is asked less often.
		apps = slices.DeleteFunc(apps, func(a *awaited) bool { return a.settled })
		if len(apps) > 0 && !wake.Sleep(limited, max(pollEvery, 2*time.Since(started))) {
			return w.timedOut(ctx, apps, outage)
		}
	}
	w.warnOfStranded(limited, changes)
	return nil
}

// warnOfStranded tells of the tasks that the wait left out because their nodes are lost, if it can find them.
func (w *waiter) warnOfStranded(ctx context.Context, changes []schemas.Change) {
	for _, change := range changes[:min(len(changes), detailedApps)] {
		if change.Kind != schemas.KindApp {
			continue
		}
		tasks, _ := w.centre.Tasks(ctx, client.TaskFilter{Tenant: change.Tenant, App: change.Name, Ended: true})
		if tasks = slices.DeleteFunc(tasks, func(t schemas.Task) bool { return t.State != schemas.TaskLost }); len(tasks) == 0 {
			continue
		}
		nodes, _ := w.centre.Nodes(ctx, "")
		for _, node := range nodes {
			if node.State == schemas.NodeLost && slices.ContainsFunc(tasks, func(t schemas.Task) bool { return t.Site == node.Site && t.Node == node.Name }) {
				w.sayf("%s/%s: %s/%s is lost, and may run its tasks as they were until it returns", change.Tenant, change.Name, node.Site, node.Name)
			}
		}
	}
}

// passing reports whether an error may be that of a centre that is restarting.
func passing(err error) bool {
	problem, answered := errors.AsType[*schemas.Problem](err)
	return errors.Is(err, client.ErrUnreachable) || answered && problem.Status >= http.StatusInternalServerError
}

func (w *waiter) round(ctx context.Context, apps []*awaited) error {
	tenant := apps[0].Tenant
	if slices.ContainsFunc(apps, func(a *awaited) bool { return a.Tenant != tenant }) {
		tenant = ""
	}
	listed, err := w.centre.Apps(ctx, tenant)
	if err != nil {
		return err
	}
	current := map[string]schemas.App{}
	for _, app := range listed {
		current[app.Tenant+"/"+app.Name] = app
	}
	for i, a := range apps {
		app, exists := current[a.name()]
		deleted := a.Outcome == schemas.OutcomeDeleted
		if !deleted && !exists {
			return fmt.Errorf("app %s was deleted meanwhile", a.name())
		}
		if !deleted && app.Revision != a.Revision {
			return fmt.Errorf("app %s was changed meanwhile, to revision %d", a.name(), app.Revision)
		}
		var tasks []schemas.Task
		if deleted || i < detailedApps && !app.Converged {
			if tasks, err = w.centre.Tasks(ctx, client.TaskFilter{Tenant: a.Tenant, App: a.Name}); err != nil {
				return err
			}
		}
		if deleted {
			a.settled = exists || len(tasks) == 0
			w.tell(a, units.Count(len(tasks), "task")+" left", nil)
			continue
		}
		a.settled = app.Converged
		w.tell(a, progress(app), a.troublesOf(app, tasks))
	}
	return nil
}

func progress(app schemas.App) string {
	text := fmt.Sprintf("%d/%d ready", app.Updated, app.Desired)
	if app.Retiring > 0 {
		text += fmt.Sprintf(", %d old", app.Retiring)
	}
	if app.Pending > 0 {
		text += fmt.Sprintf(", %d pending", app.Pending)
	}
	return text
}

func (a *awaited) troublesOf(app schemas.App, tasks []schemas.Task) []string {
	troubles := slices.Clone(app.Reasons)
	for _, task := range tasks {
		if task.State == schemas.TaskCrashing {
			a.crashing = task.ID
		}
		trouble := fmt.Sprintf("%s on %s/%s is %s", task.ID, task.Site, task.Node, task.State)
		switch task.State {
		case schemas.TaskCrashing, schemas.TaskBlocked:
			troubles = append(troubles, trouble+": "+task.Message)
		case schemas.TaskPulling, schemas.TaskLost, schemas.TaskSuspended:
			troubles = append(troubles, trouble)
		default:
		}
	}
	return troubles[:min(len(troubles), maxDetails)]
}

func (w *waiter) tell(a *awaited, progress string, troubles []string) {
	if progress != a.progress {
		w.sayf("%s: %s", a.name(), progress)
	}
	for _, trouble := range troubles {
		if !a.told[trouble] {
			w.sayf("%s: %s", a.name(), printable(trouble))
		}
		a.told[trouble] = true
	}
	a.progress, a.troubles = progress, troubles
}

func (w *waiter) timedOut(ctx context.Context, apps []*awaited, outage error) error {
	lines := []string{fmt.Sprintf("timed out after %s; the change is stored, and Skerry keeps trying", w.timeout)}
	if outage != nil {
		lines = append(lines, "  "+outage.Error())
	}
	for _, a := range apps[:min(len(apps), detailedApps)] {
		lines = append(lines, "  "+a.name()+": "+orDash(a.progress))
		for _, trouble := range a.troubles {
			lines = append(lines, "    "+printable(trouble))
		}
		lines = append(lines, w.lastOutput(ctx, a.crashing)...)
	}
	if more := len(apps) - detailedApps; more > 0 {
		lines = append(lines, "  and "+units.Count(more, "more app"))
	}
	return errors.New(strings.Join(lines, "\n"))
}

// lastOutput is a task's last lines, if they can be had quickly.
func (w *waiter) lastOutput(ctx context.Context, task string) []string {
	ctx, cancel := context.WithTimeout(ctx, logsTimeout)
	defer cancel()
	output, err := w.centre.Logs(ctx, schemas.LogsRequest{Task: task, Tail: lastLines})
	if err != nil {
		return nil
	}
	defer func() { _ = output.Close() }()
	var lines []string
	for scanner := bufio.NewScanner(output); scanner.Scan() && len(lines) < lastLines; {
		lines = append(lines, fmt.Sprintf("      %.300s", printable(scanner.Text())))
	}
	if len(lines) == 0 {
		return nil
	}
	return append([]string{"    the last output of " + task + ":"}, lines...)
}
