// Package place decides which tasks start and stop, and on which nodes.
//
// Nodes are filtered in Go and then by the policy's deny, and scored by the
// policy. Of those close to the best score, the ones with the fewest replicas of
// the app are finalists, and one of them is drawn with its score as its weight.
package place

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/units"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// Judge is a policy.
type Judge interface {
	Evaluate(ctx context.Context, app *policy.App, node *policy.Node) (policy.Verdict, error)
	Version() string
}

// Heard is a node's latest offer, and when it came.
type Heard struct {
	Offer schemas.Offer
	At    time.Time
}

// Input is all that a decision depends on. The same input gives the same events.
type Input struct {
	State  *state.State
	Offers map[schemas.NodeID]Heard
	Policy Judge
	Seed   uint32
}

// Decide returns the events that the given apps need next; none once they are
// converged. Apps go by turn, and then those that have waited longest. ctx only cuts a policy short.
func Decide(ctx context.Context, in Input, keys []state.AppKey) []state.Event {
	var apps []*state.App
	for _, key := range keys {
		if app := in.State.Apps[key]; app != nil {
			apps = append(apps, app)
		}
	}
	slices.SortFunc(apps, func(a, b *state.App) int {
		return cmp.Or(cmp.Compare(turn(a), turn(b)), cmp.Compare(a.Generation, b.Generation), a.Key.Compare(b.Key))
	})
	// The log's position keeps the IDs of tasks apart even if a seed comes twice.
	p := &pass{Input: in, random: rand.New(rand.NewPCG(uint64(in.Seed), in.State.Seq))} // a draw must be repeatable
	for _, app := range apps {
		p.decide(ctx, app)
	}
	return p.events
}

// turn puts first the apps that lost a task, so that room freed for a successor goes
// to it, and last those that the policy is too slow for, so that they hold up no other.
func turn(app *state.App) int {
	switch {
	case policyTimedOut(app):
		return 2
	case len(app.Vacated) == 0:
		return 1
	}
	return 0
}

// pass is one call of Decide.
type pass struct {
	Input
	random *rand.Rand
	// fleet is built when first needed: most passes only stop tasks.
	fleet fleet
	// policySlow fails the rest of the pass at once, as each evaluation may take as long.
	policySlow bool
	events     []state.Event
}

func (p *pass) decide(ctx context.Context, app *state.App) {
	job := newJob(p, app)
	reach, excluded := job.reach(ctx)
	plan := workload.For(app, reach)
	for _, stop := range plan.Stops {
		p.stop(app, stop)
	}
	if app.Deleted {
		return
	}
	if app.Counted != app.Generation || app.Desired != plan.Desired {
		p.emit(app, schemas.EventAppCounted, schemas.EventData{Desired: &plan.Desired, Message: "wants " + units.Count(plan.Desired, "task")})
	}

	pending := job.startAll(ctx, plan.Starts)
	// An update that has emptied a slot and cannot fill it must not empty the next.
	emptied := slices.ContainsFunc(plan.Starts, func(s workload.Start) bool { return s.Cause == schemas.CauseUpdate || s.Cause == schemas.CauseFailed })
	if pending.Count == len(plan.Starts) && len(plan.Updates) > 0 && !emptied {
		if stuck := job.updateOne(ctx, plan.Updates); pending.Count == 0 {
			pending = stuck
		}
	}
	if excluded != nil {
		pending.Refusals = excluded
	}
	if !reflect.DeepEqual(pending, app.Pending) {
		p.emit(app, schemas.EventAppPending, schemas.EventData{Pending: &pending, Message: pendingMessage(pending)})
	}
}

func (p *pass) emit(app *state.App, kind schemas.EventType, data schemas.EventData) {
	data.Actor, data.Tenant, data.App = string(state.Placement), app.Key.Tenant, app.Key.Name
	p.events = append(p.events, state.Event{Type: kind, EventData: data, Generation: app.Generation})
}

var stopMessages = map[string]string{
	schemas.CauseScale:    "the app wants fewer tasks here",
	schemas.CauseUpdate:   "a newer revision takes over",
	schemas.CauseMakeRoom: "making room for a newer revision",
	schemas.CauseNodeLost: "its node is lost",
	schemas.CauseSurplus:  "the task that it was to replace is back",
	schemas.CauseDeleted:  "the app was deleted",
}

func (p *pass) stop(app *state.App, stop workload.Stop) {
	node := stop.Task.Node.ID
	p.emit(app, schemas.EventTaskStopping, schemas.EventData{
		Site: node.Site, Node: node.Host, Task: stop.Task.ID, Reason: stop.Cause, Message: stopMessages[stop.Cause],
	})
}

func pendingMessage(pending schemas.Pending) string {
	message := units.Count(pending.Count, "replica") + " pending"
	if pending.Count == 0 {
		message = "nothing is pending"
		if len(pending.Refusals) > 0 {
			message = "no node is allowed"
		}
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
