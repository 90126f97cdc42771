// Package replay goes through a log, and finds the placements that another policy would have made otherwise.
//
// Each decision is judged on the state that it really met. What would have come of a different one is not followed.
package replay

import (
	"context"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/core/place"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

// Config is what to replay.
type Config struct {
	Policy *policy.Policy
	// After is the last record whose decisions are left out.
	After uint64
	// Tenant and App, if set, leave out those of others.
	Tenant, App string
	Usage       Usage
}

// Replay follows one state.
type Replay struct {
	// Result has what the steps so far have found.
	Result schemas.Replay

	config  Config
	retrial *place.Retrial
	loads   loads
	parts   state.Parts
	// inForce is the policy of record policySeq, and former the one before it.
	inForce, former *policy.Policy
	policySeq       uint64
	// open has the replicas that are listed as placeable and have had no task since, and refused the revision last listed as unadmitted.
	open    map[replica]bool
	refused map[life]int
}

// life tells an app from a later one of the same name.
type life struct {
	state.AppKey
	created time.Time
}

func lifeOf(s *state.State, app *state.App) life {
	return life{app.Key, s.Objects[app.Key.Object()].Created}
}

type replica struct {
	app   life
	group workload.Group
	slot  int
}

// New returns one that must take its first step between two changes.
func New(config Config) *Replay {
	return &Replay{
		Result: schemas.Replay{Policy: config.Policy.Version(), Differences: []schemas.Difference{}},
		config: config, retrial: place.NewRetrial(), loads: loads{usage: config.Usage}, parts: state.Parts{},
		open: map[replica]bool{}, refused: map[life]int{},
	}
}

func (r *Replay) wanted(app state.AppKey) bool {
	return (r.config.Tenant == "" || r.config.Tenant == app.Tenant) && (r.config.App == "" || r.config.App == app.Name)
}

// Step applies the next entry, and judges its decisions. If it fails, Result is as before and there can be no further step.
func (r *Replay) Step(ctx context.Context, s *state.State, entry state.Entry) error {
	events := r.parts.Commit(entry)
	if entry.Seq <= r.config.After {
		s.Apply(entry)
		return nil
	}
	before := r.Result
	findings, err := r.judgePlacements(ctx, s, events)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(events, func(a state.Applied) bool { return a.Event.Policy != nil }) {
		r.policyOf(ctx, s, "") // a decision that is under way still follows it
	}
	applied := s.Apply(entry)
	for _, f := range findings {
		if task := s.Tasks[f.Applied.Event.Task]; task != nil {
			r.notePlaced(s, task, f)
		}
	}
	if err = r.judgeRest(ctx, s, applied); err != nil {
		r.Result = before
	}
	return err
}

// policyOf returns the policy in force, unless a decision names the one before.
func (r *Replay) policyOf(ctx context.Context, s *state.State, version string) *policy.Policy {
	if r.inForce == nil || r.policySeq != s.PolicySeq {
		r.former, r.inForce, r.policySeq = r.inForce, policy.Stored(ctx, s.Policy), s.PolicySeq
	}
	if r.former != nil && r.former.Version() == version {
		return r.former
	}
	return r.inForce
}

func (r *Replay) hearing(ctx context.Context, s *state.State, at time.Time, version string) (place.Hearing, error) {
	return place.Hearing{State: s, Now: at, Own: r.policyOf(ctx, s, version), Other: r.config.Policy}, r.loads.tell(ctx, r.retrial, s, at)
}

func (r *Replay) judgePlacements(ctx context.Context, s *state.State, events []state.Applied) ([]place.Finding, error) {
	first := slices.IndexFunc(events, func(a state.Applied) bool {
		return a.Event.Type == schemas.EventTaskPlaced && a.Event.Placement != nil && r.wanted(a.Event.AppKey())
	})
	if first < 0 {
		return nil, nil
	}
	h, err := r.hearing(ctx, s, events[first].Time, events[first].Event.Placement.Why.Policy)
	if err != nil {
		return nil, err
	}
	return r.retrial.Placements(ctx, h, events, r.wanted)
}

func (r *Replay) notePlaced(s *state.State, task *state.Task, f place.Finding) {
	app := s.Apps[task.App]
	delete(r.open, replica{lifeOf(s, app), workload.GroupOf(app, task.Node.ID), task.Placement.Slot})
	if r.count(); !f.Reproduced {
		r.Result.Unreproduced++
	}
	if f.Task = task.ID; f.Kind != "" {
		r.add(f.Applied, f.Difference)
	}
}

func (r *Replay) count() {
	r.Result.Decisions++
	switch load := &r.Result.Load; {
	case r.loads.sampled == 0:
		load.Unsampled++
	case r.loads.unsampled > 0:
		load.PartlySampled++
	default:
		load.Sampled++
	}
}

func (r *Replay) add(a state.Applied, d schemas.Difference) {
	d.Event, d.Time, d.Tenant, d.App = a.Position.String(), a.Time, a.Event.Tenant, a.Event.App
	r.Result.Differences = append(r.Result.Differences, d)
}

// judgeRest looks, on the state after a record, at the apps that it admits, counts or leaves pending.
func (r *Replay) judgeRest(ctx context.Context, s *state.State, applied []state.Applied) error {
	judged := map[*state.App]bool{}
	for _, a := range applied {
		e := a.Event
		app := s.LiveApp(e.AppKey())
		switch {
		case app == nil || !r.wanted(app.Key) || judged[app]:
		case e.Type == schemas.EventAppApplied:
			r.judgeAdmission(ctx, s, a, app)
		case e.Type == schemas.EventAppPending && len(e.Pending.Refusals) > 0, e.Type == schemas.EventAppCounted && app.Spec.Replicas == nil:
			judged[app] = true
			if err := r.judgeLack(ctx, s, a, app); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func (r *Replay) judgeAdmission(ctx context.Context, s *state.State, a state.Applied, app *state.App) {
	manifest := *app.Version().Manifest
	if r.refused[lifeOf(s, app)] == app.Revision.Number {
		return
	}
	if reason := r.config.Policy.Admit(ctx, manifest); reason != "" && r.policyOf(ctx, s, "").Admit(ctx, manifest) == "" {
		r.refused[lifeOf(s, app)] = app.Revision.Number
		r.add(a, schemas.Difference{Kind: schemas.DifferenceUnadmitted, Rule: "admission", Reason: reason})
	}
}

func (r *Replay) judgeLack(ctx context.Context, s *state.State, a state.Applied, app *state.App) error {
	h, err := r.hearing(ctx, s, a.Time, app.Pending.Policy)
	if err != nil {
		return err
	}
	openings, err := r.retrial.Openings(ctx, h, app)
	if len(app.Pending.Refusals)+len(openings) > 0 {
		r.count()
	}
	for _, o := range openings {
		if key := (replica{lifeOf(s, app), o.Group, o.Slot}); !r.open[key] {
			r.open[key] = true
			r.add(a, o.Difference)
		}
	}
	return err
}
