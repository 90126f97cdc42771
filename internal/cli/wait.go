package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	defaultWait = time.Minute
	// detailedApps have their tasks looked at in one round, and maxDetails of each one's troubles are told.
	detailedApps = 10
	maxDetails   = 5
	lastLines    = 10
	logsTimeout  = 3 * time.Second
)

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
	if len(apps) == 0 {
		return nil
	}
	err := w.poll(ctx, func(ctx context.Context) (bool, error) {
		err := w.round(ctx, apps)
		apps = slices.DeleteFunc(apps, func(a *awaited) bool { return a.settled })
		return len(apps) == 0, err
	})
	if errors.Is(err, errTimedOut) {
		return w.timedOut(ctx, apps, err)
	}
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, logsTimeout)
		defer cancel()
		w.warnOfStranded(ctx, changes)
	}
	return err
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
		if !deleted && app.Failure != nil && app.Failure.Revision == a.Revision {
			return w.failed(ctx, a.name(), app.Rollout, app.Failure)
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
		// A job with a schedule is converged between runs, so only a run that was waited for counts against it.
		waited := a.progress != "" || !app.Converged
		w.tell(a, progress(app), a.troublesOf(app, tasks))
		switch a.settled = app.Converged; {
		case waited && runHasFailed(app):
			return w.runFailed(ctx, app)
		case a.settled:
		case app.Rollout == schemas.RolloutDeferred:
			a.settled = true
			w.sayf("%s: the rest is deferred, and follows by itself; skerry rollout status %[1]s says why", a.name())
		}
	}
	return nil
}

// failed is the error for a revision that was given up.
func (w *waiter) failed(ctx context.Context, app string, state schemas.RolloutState, failure *schemas.Failure) error {
	outcome := "was rolled back"
	switch state {
	case schemas.RolloutRollingBack:
		outcome = "is being rolled back"
	case schemas.RolloutHalted:
		outcome = "has halted"
	default:
	}
	first := fmt.Sprintf("revision %d of %s failed, and %s: %s", failure.Revision, app, outcome, printable(failure.Message))
	return errors.New(strings.Join(append([]string{first}, w.lastOutput(ctx, failure.Task)...), "\n"))
}

func runHasFailed(app schemas.App) bool { return app.Run != nil && app.Run.State == schemas.RunFailed }

func (w *waiter) runFailed(ctx context.Context, app schemas.App) error {
	var last schemas.Task
	tasks, _ := w.centre.Tasks(ctx, client.TaskFilter{Tenant: app.Tenant, App: app.Name, Ended: true}) // the run's failure is what matters
	for _, task := range tasks {
		if task.State == schemas.TaskFailed && !task.Ended.Before(app.Run.Started) && task.Ended.After(last.Ended) {
			last = task
		}
	}
	first := fmt.Sprintf("run %d of %s/%s failed: %s", app.Run.Number, app.Tenant, app.Name, printable(app.Run.Message))
	return errors.New(strings.Join(append([]string{first}, w.lastOutput(ctx, last.ID)...), "\n"))
}

func progress(app schemas.App) string {
	text := fmt.Sprintf("%d/%d ready", app.Updated, app.Desired)
	if app.Run != nil {
		text = describeRun(app.Run)
	}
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
	if app.Rollout == schemas.RolloutPaused && !app.Converged {
		troubles = slices.Insert(troubles, 0, "it is paused until skerry rollout resume "+a.name())
	}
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

func (w *waiter) timedOut(ctx context.Context, apps []*awaited, err error) error {
	lines := []string{err.Error()}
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
	if task == "" {
		return nil
	}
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
