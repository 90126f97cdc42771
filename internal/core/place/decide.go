package place

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	maxExpected = 100_000
	// maxNap is the longest time between two calls of Decide that is not taken for an outage, or a step of the clock.
	maxNap = 20 * time.Second
)

// Decide returns the events that the given apps need next; none once they are converged.
// It adds the apps that are due, and those with room set aside, which must keep it. ctx only cuts a policy short.
func (p *Placer) Decide(ctx context.Context, in Input, keys []state.AppKey) []state.Event {
	if in.Now.Sub(p.decided).Abs() > maxNap {
		p.awake = in.Now
	}
	p.decided = in.Now
	var apps []*state.App
	add := func(key state.AppKey) {
		if app := in.State.Apps[key]; app != nil {
			apps = append(apps, app)
		} else {
			delete(p.lulls, key)
		}
		delete(p.due, key)
	}
	for _, key := range keys {
		add(key)
	}
	for key, at := range p.due {
		if !at.After(in.Now) {
			add(key)
		}
	}
	if len(apps) == 0 {
		return nil
	}
	for key := range in.State.Pending {
		if in.State.Apps[key].Pending.Waiting > 0 {
			add(key)
		}
	}
	for key := range in.State.Rebalancing {
		add(key)
	}
	slices.SortFunc(apps, func(a, b *state.App) int {
		if order := cmp.Or(cmp.Compare(b.Spec.Priority, a.Spec.Priority), turn(a)-turn(b), cmp.Compare(a.Generation, b.Generation)); order != 0 {
			return order
		}
		return a.Key.Compare(b.Key)
	})
	apps = slices.Compact(apps)
	pass, expected := p.newPass(ctx, in), 0
	for _, app := range apps {
		expected += max(0, app.Desired-len(app.Tasks)-app.Pending.Count)
	}
	// Events are large, and growing a list of thousands costs more than deciding them.
	pass.events = slices.Grow(pass.events, min(expected, maxExpected))
	for _, app := range apps {
		pass.decide(app)
	}
	pass.endRebalance()
	return pass.events
}

// turn orders the apps of one priority. First come those that lost a task; then
// those that others may want to be near; last those that the policy is too slow for.
func turn(app *state.App) int {
	failedWith := func(err error) bool {
		return slices.ContainsFunc(app.Pending.Refusals, func(r schemas.Refusal) bool {
			return strings.HasPrefix(r.Reason, policyFailure) && strings.HasPrefix(r.Reason[len(policyFailure):], err.Error())
		})
	}
	switch near := &app.Revision.Template.Affinity.PodAffinity; {
	case failedWith(policy.ErrTimeout):
		return 4
	case failedWith(policy.ErrBusy):
		return 3
	case len(app.Vacated) > 0:
		return 0
	case len(near.Required)+len(near.Preferred) > 0:
		return 2
	}
	return 1
}

// pass is one call of Decide.
type pass struct {
	*Placer
	Input
	ctx    context.Context
	random *rand.Rand
	events []state.Event

	// refreshed is set once the index is level with the state. Most passes only stop tasks, and need none.
	refreshed bool
	// lowest is the least priority of any app, once known.
	lowest *int
	// demands has, for tenants with a quota, what their apps count for with those placed so far.
	demands map[string]kinds.Amounts

	// made has the nodes on which the pass has made volumes.
	made    map[madeVolume]schemas.NodeID
	balance balance
	// claimed has the blocks of addresses that it has given to nodes.
	claimed map[state.BlockID]bool
	// counted is the tiers of the last app that had any.
	counted *tiers

	scratch, finalists []*cell
}

func (p *Placer) newPass(ctx context.Context, in Input) *pass {
	in.Policy.Renew()
	// The log's position keeps the IDs of tasks apart even if a seed comes twice.
	return &pass{Placer: p, Input: in, ctx: ctx, random: rand.New(rand.NewPCG(uint64(in.Seed), in.State.Seq))}
}

func (p *pass) index() {
	if !p.refreshed {
		p.refresh(p.Input)
		p.readSupplies()
		p.refreshed = true
	}
}

func (p *pass) emit(app *state.App, kind schemas.EventType, data schemas.EventData) {
	data.Actor, data.Tenant, data.App = string(state.Placement), app.Key.Tenant, app.Key.Name
	p.events = append(p.events, state.Event{Type: kind, EventData: data, Generation: app.Generation})
}

var stopMessages = map[string]string{
	schemas.CauseScale:     "the app wants fewer tasks here",
	schemas.CauseUpdate:    "a newer revision takes over",
	schemas.CauseMakeRoom:  "making room for a newer revision",
	schemas.CauseNodeLost:  "its node is lost",
	schemas.CauseSurplus:   "the task that it was to replace is back",
	schemas.CauseDeleted:   "the app was deleted",
	schemas.CauseUnfit:     "it keeps failing on this node, and is tried on another",
	schemas.CauseDrain:     "its node is drained",
	schemas.CauseEmptied:   "its node is being emptied, and it cannot move",
	schemas.CauseRebalance: "it has moved, to even the spread or to an earlier tier",
	schemas.CauseJob:       "its run is over",
}

func (p *pass) stop(stop workload.Stop) {
	data := schemas.EventData{Reason: stop.Cause, Message: stopMessages[stop.Cause]}
	if stop.Taint != nil {
		data.Message = "its node has the taint " + stop.Taint.String()
	}
	p.emitStop(stop.Task, data)
}

func (p *pass) emitStop(task *state.Task, data schemas.EventData) *state.Event {
	data.Site, data.Node, data.Task = task.Node.ID.Site, task.Node.ID.Host, task.ID
	p.emit(p.State.Apps[task.App], schemas.EventTaskStopping, data)
	return &p.events[len(p.events)-1]
}

func pendingMessage(pending schemas.Pending) string {
	message := units.Count(pending.Count, "replica") + " pending"
	switch {
	case pending.Waiting > 0:
		message += fmt.Sprintf(", %d until other tasks have stopped", pending.Waiting)
	case pending.Count > 0:
	case len(pending.Refusals) > 0:
		message = "no node is allowed"
	default:
		message = "nothing is pending"
	}
	for i, refusal := range pending.Refusals {
		separator := ";"
		if i == 0 {
			separator = ":"
		}
		message += fmt.Sprintf("%s %s", separator, refusal)
	}
	return message
}

const (
	idAlphabet = "0123456789abcdefghjkmnpqrstvwxyz"
	idLength   = 10
)

// taskID is the app's name and a random suffix, short enough to be a host name.
func (p *pass) taskID(app string) string {
	id := append([]byte(app[:min(len(app), schemas.MaxNameLength-idLength-1)]), '-')
	for bits, i := p.random.Uint64(), 0; i < idLength; bits, i = bits>>5, i+1 {
		id = append(id, idAlphabet[bits&31])
	}
	return string(id)
}
