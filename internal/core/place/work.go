package place

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// work is that on one app in one pass. It is a job for each template that the app's new tasks have.
type work struct {
	*pass
	app     *state.App
	current *job
}

// job ends the one before, unless that is for the same template.
func (w *work) job(revision *state.Revision) *job {
	if w.current == nil || w.current.revision != revision {
		w.end()
		w.current = w.newJob(w.app, revision)
	}
	return w.current
}

func (w *work) end() {
	if w.current != nil {
		w.current.end()
	}
}

func (p *pass) world() workload.World {
	return workload.World{State: p.State, Now: p.Now, Awake: p.awake}
}

func (p *pass) decide(app *state.App) {
	w := work{pass: p, app: app}
	defer w.end()
	if app.Spec.Autoscale != nil && !app.Deleted && p.autoscale(app) {
		p.balance.busy = p.balance.busy || app.Rebalancing
		return
	}
	reach, excluded := w.job(app.Revision).reach()
	plan := workload.For(p.world(), app, reach)
	switch {
	case plan.Run != nil:
		p.emit(app, plan.Run.Type, schemas.EventData{Message: plan.Run.Message})
		return
	case plan.Failure != nil:
		p.giveUp(app, plan.Failure)
		return
	case plan.RolledOut:
		p.emit(app, schemas.EventAppRolledOut, schemas.EventData{Revision: app.Revision.Number, Message: fmt.Sprintf("revision %d", app.Revision.Number)})
	}
	if !plan.Again.IsZero() {
		p.due[app.Key] = plan.Again
	}
	for _, stop := range plan.Stops {
		p.stop(stop)
	}
	if app.Deleted {
		return
	}
	if app.Counted != app.Generation || app.Desired != plan.Desired {
		p.emit(app, schemas.EventAppCounted, schemas.EventData{Desired: new(plan.Desired), Message: "wants " + units.Count(plan.Desired, "task")})
	}
	for _, task := range plan.Pulls {
		p.emit(app, schemas.EventTaskPullingAhead, schemas.EventData{
			Site: task.Node.ID.Site, Node: task.Node.ID.Host, Task: task.ID, Revision: app.Revision.Number, Image: app.Revision.At(task.Node.ID.Site).Template.Image,
		})
	}
	if witness := p.Witness[app.Key]; witness != nil {
		witness(w.current.candidates())
	}

	pending := w.carryOut(&plan)
	if excluded != nil {
		pending.Refusals = excluded
	}
	if len(pending.Refusals) > 0 {
		pending.Notes, pending.Policy = w.current.metricNotes(), p.Policy.Version()
	}
	if pending.Count+len(pending.Refusals)+app.Pending.Count+len(app.Pending.Refusals) > 0 && !reflect.DeepEqual(pending, app.Pending) {
		p.emit(app, schemas.EventAppPending, schemas.EventData{Pending: new(pending), Message: pendingMessage(pending)})
	}
}

// carryOut places what it can of a plan, and returns what has to wait.
func (w *work) carryOut(plan *workload.Plan) schemas.Pending {
	starts, overQuota := w.current.withinQuota(plan.Starts)
	pending := w.startAll(starts)
	for _, retry := range plan.Retries {
		w.job(retry.Revision).retry(retry)
	}
	if pending.Count == len(starts) && len(plan.Moves) > 0 {
		if stuck := w.moveAll(plan); pending.Count == 0 {
			pending = stuck
		}
	}
	if w.app.Rebalancing {
		plan.Busy = plan.Busy || pending.Count < len(starts)
		w.rebalance(plan)
	} else if len(plan.Settled) > 0 && len(plan.Starts)+len(plan.Moves) == 0 {
		w.bringBack(plan)
	}
	pending.Count, pending.Waiting = pending.Count+plan.Withheld, pending.Waiting+plan.Withheld
	if over := len(plan.Starts) - len(starts); over > 0 {
		pending.Count, pending.Refusals = pending.Count+over, append(pending.Refusals, schemas.Refusal{Reason: overQuota})
	}
	return pending
}

// startAll places what fits, makes room where it may, and returns what has to wait.
func (w *work) startAll(starts []workload.Start) schemas.Pending {
	var pending schemas.Pending
	if len(starts) == 0 {
		return pending
	}
	if w.app.Spec.Replicas != nil {
		w.recent = &state.App{Key: w.app.Key, Spec: w.app.Spec, Revision: w.app.Revision}
	}
	type place struct {
		workload.Group
		*state.Revision
	}
	// A tier that is full for one replica may have a seat for another.
	type seated struct {
		place
		seats uint32
	}
	// told has the places whose refusals are counted, and full those where no room can be made either.
	why, told, full := map[*state.Revision]refusals{}, map[place]bool{}, map[seated]bool{}
	var order []*job
	for _, start := range starts {
		j := w.job(start.Revision)
		group, obstacle := j.home(start)
		at := place{group, start.Revision}
		asked := seated{at, j.aim(start)}
		if obstacle != "" || full[asked] {
			if pending.Count++; obstacle != "" && len(pending.Refusals) < maxRefusals {
				pending.Refusals = append(pending.Refusals, schemas.Refusal{Reason: obstacle})
			}
			continue
		}
		s := j.surveyNear(group, start)
		if len(s.feasible) > 0 {
			j.start(&s, start)
			continue
		}
		if why[at.Revision] == nil {
			why[at.Revision], order = refusals{}, append(order, j)
		}
		if pending.Count++; !told[at] {
			s.addRefusals(why[at.Revision])
			if told[at] = true; group != start.Group && len(pending.Refusals) < maxRefusals/2 {
				pending.Refusals = append(pending.Refusals, schemas.Refusal{Reason: fmt.Sprintf("replica %d must be with its volume, on %s", start.Slot, group)})
			}
		}
		if full[asked] = !j.claim(group); !full[asked] {
			pending.Waiting++
		}
	}
	for _, j := range order {
		pending.Refusals = append(pending.Refusals, j.summary(why[j.revision])...)
	}
	pending.Refusals = slices.Compact(pending.Refusals[:min(len(pending.Refusals), 2*maxRefusals)])
	return pending
}
