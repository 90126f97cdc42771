package place

import (
	"fmt"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/schemas"
)

// giveUp goes back to the last revision that worked, unless the app would rather halt or that cannot be had.
func (p *pass) giveUp(app *state.App, failure *schemas.Failure) {
	p.balance.busy = p.balance.busy || app.Rebalancing
	message := fmt.Sprintf("revision %d failed: %s", failure.Revision, failure.Message)
	event, ok := p.rollback(app)
	if !ok {
		p.emit(app, schemas.EventAppHalted, schemas.EventData{Failure: failure, Message: message})
		return
	}
	event.Type, event.Actor, event.Generation, event.Failure = schemas.EventAppRolledBack, string(state.Placement), app.Generation, failure
	event.Reason, event.Message = "", fmt.Sprintf("to revision %d, as %s", event.Revision, message)
	p.events = append(p.events, event)
}

// rollback keeps the app's present number of tasks if its tenant may have so many of the earlier revision, and else takes that one's.
func (p *pass) rollback(app *state.App) (state.Event, bool) {
	stable, auto := app.Numbered(app.Rollout.Stable), app.Spec.Strategy.AutoRollback
	if stable == nil || auto != nil && !*auto || p.State.Lacks(stable) != "" {
		return state.Event{}, false
	}
	for _, keepCount := range []bool{true, false} {
		event, _, err := p.State.Revise(app.Restored(*stable, keepCount))
		if err != nil {
			break
		}
		restored := event.Object.App()
		restored.Succeed(app)
		// It may have been applied with rights that whoever changed the number lacks.
		if keepCount && len(kinds.Beyond(restored.Spec, p.State.Tenants[app.Key.Tenant].Allow)) > 0 {
			continue
		}
		if p.affords(app, restored) {
			return event, true
		}
	}
	return state.Event{}, false
}

// affords reports whether a tenant's quota has room for one app in place of another.
func (p *pass) affords(old, next *state.App) bool {
	quota := p.State.Tenants[old.Key.Tenant].Quota
	if len(quota) == 0 {
		return true
	}
	sum, before, after := p.State.Demands(old.Key.Tenant, func(key state.AppKey) bool { return key == old.Key }), old.Demand(), next.Demand()
	sum.Add(after, 1)
	for name, most := range quota {
		if sum[name] > most && after[name] > before[name] {
			return false
		}
	}
	return true
}
