package api

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/kinds"
	"github.com/skerry-edge/skerry/internal/core/place"
	"github.com/skerry-edge/skerry/internal/core/plan"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	// planTimeout bounds the work on one copy of the fleet, and maxCopies how many there are at once.
	planTimeout = 30 * time.Second
	maxCopies   = 2
	// maxCandidates bounds the verdicts in one plan.
	maxCandidates = 200_000
)

// onCopy answers from a copy of the fleet as it is now, under the policy in force. It holds up nothing else.
func onCopy[T any](ctx context.Context, s *Server, answer func(context.Context, plan.Fleet, *policy.Policy) (T, error)) (result T, err error) {
	done, err := s.copying.take(ctx)
	if err != nil {
		return result, err
	}
	defer done()
	select {
	case s.copies <- struct{}{}:
		defer func() { <-s.copies }()
	case <-ctx.Done():
		return result, ctx.Err()
	}
	stored, err := s.lastOfEach(ctx, bus.Source{Stream: schemas.StreamOffers})
	if err != nil {
		return result, err
	}
	fleet := plan.Fleet{Offers: make(map[schemas.NodeID]place.Heard, len(stored)), Now: time.Now().UTC(), Discreet: by(ctx).Tenant != ""}
	for id, m := range stored {
		if offer, err := report.DecodeOffer(m.Data); err == nil {
			fleet.Offers[id] = place.Heard{Offer: offer, At: m.Time}
		}
	}
	if fleet.State, err = read(ctx, s, func(st *state.State) (*state.State, error) { return st.Clone(), nil }); err != nil {
		return result, err
	}
	fleet.Loads = s.clusterLoads(fleet.State)
	ctx, cancel := context.WithTimeout(ctx, planTimeout)
	defer cancel()
	return answer(ctx, fleet, policy.Stored(ctx, fleet.State.Policy))
}

// clusterLoads has those that agents report, of the clusters that can take apps.
func (s *Server) clusterLoads(st *state.State) map[string]*schemas.ClusterLoad {
	loads := map[string]*schemas.ClusterLoad{}
	for name := range st.Clusters {
		for _, agent := range s.config.Tunnels.Agents(name) {
			if agent.Load != nil && agent.Trouble == "" && !agent.TunnelOnly {
				loads[name] = agent.Load
			}
		}
	}
	return loads
}

func (s *Server) plan(ctx context.Context, in *body[schemas.PlanRequest]) (schemas.Plan, error) {
	request := in.Body
	if len(request.Manifests) > manifest.MaxObjects {
		return schemas.Plan{}, intent.Refuse(intent.Invalid, "there are more than %d manifests; plan them in parts", manifest.MaxObjects)
	}
	for i, m := range request.Manifests {
		var err error
		if request.Manifests[i], err = kinds.Admit(m); err != nil {
			return schemas.Plan{}, intent.Refuse(intent.Invalid, "%s %.80q: %v", m.Kind, m.Metadata.Name, err)
		}
	}
	if by(ctx).Tenant != "" && (request.Policy != nil || len(request.Without) > 0) {
		return schemas.Plan{}, intent.Refuse(intent.Forbidden, "forbidden: --policy and --without take the role operator")
	}
	if err := intent.Permit(by(ctx), request.Manifests); err != nil {
		return schemas.Plan{}, err
	}
	var err error
	if request.Manifests, err = s.sealForShow(ctx, request.Manifests); err != nil {
		return schemas.Plan{}, err
	}
	return onCopy(ctx, s, func(ctx context.Context, fleet plan.Fleet, under *policy.Policy) (planned schemas.Plan, err error) {
		if _, _, err := intent.Weigh(fleet.State, by(ctx), intent.Batch{Manifests: request.Manifests}); err != nil {
			return planned, err
		}
		if verdicts := len(request.Manifests) * len(fleet.State.Nodes); request.Explain && verdicts > maxCandidates {
			err = fmt.Errorf("--explain would list %d verdicts; plan fewer apps at a time, to keep within %d", verdicts, maxCandidates)
		} else if request.Policy != nil {
			under, err = policy.Compile(ctx, request.Policy.Files)
		}
		if err == nil {
			planned, err = fleet.Run(ctx, under, request)
		}
		if err != nil {
			return planned, intent.Refuse(intent.Invalid, "%v", err)
		}
		planned.Apps = slices.DeleteFunc(planned.Apps, func(app schemas.PlannedApp) bool { return !matches(by(ctx).Tenant, app.Tenant) })
		return planned, nil
	})
}

func (s *Server) diffPolicy(ctx context.Context, in *body[schemas.Policy]) (schemas.PolicyDiff, error) {
	next, err := policy.Compile(ctx, in.Body.Files)
	if err != nil {
		return schemas.PolicyDiff{}, intent.Refuse(intent.Invalid, "%v", err)
	}
	return onCopy(ctx, s, func(ctx context.Context, fleet plan.Fleet, current *policy.Policy) (schemas.PolicyDiff, error) {
		diff := fleet.Diff(ctx, current, next)
		if ctx.Err() != nil {
			return diff, errors.New("the policies took more than " + planTimeout.String() + " for the fleet's tasks; have the rules read less of each node")
		}
		return diff, nil
	})
}

type explainInput struct {
	ObjectPath
	Node string `query:"node" doc:"SITE/HOST, to add the verdict on that node"`
}

// explain reads the reasons as they were recorded. Only the nearest miss and a node's verdict are worked out now.
func (s *Server) explain(ctx context.Context, in *explainInput) (schemas.Explanation, error) {
	if asOf(ctx) == nil {
		s.awaitDecision(ctx, in.app())
	}
	explanation, err := readApp(ctx, s, in.app(), func(_ *state.State, app *state.App) schemas.Explanation {
		explanation := schemas.Explanation{Tenant: in.Tenant, App: in.Name, Placed: []schemas.PlacedTask{}, Pending: app.Pending, Division: workload.Shares(app)}
		for _, task := range state.SortedTasks(app.Tasks) {
			if !task.Stopping() && !task.Orphan {
				explanation.Placed = append(explanation.Placed, schemas.PlacedTask{
					Task: task.ID, Site: task.Node.ID.Site, Node: task.Node.ID.Host, Cause: task.Cause, Placement: *task.Placement,
				})
			}
		}
		return explanation
	})
	missed := len(explanation.Pending.Refusals) > 0 && explanation.Pending.Waiting < max(explanation.Pending.Count, 1)
	if err != nil || !missed && in.Node == "" {
		return explanation, err
	}
	return onFleet(ctx, s, func(ctx context.Context, fleet plan.Fleet, under *policy.Policy) (schemas.Explanation, error) {
		app := fleet.State.LiveApp(in.app())
		if app == nil {
			return explanation, intent.Missing(fleet.State, by(ctx), in.app().Object())
		}
		placer, input := fleet.Placer(under)
		if missed {
			explanation.Nearest = placer.Nearest(ctx, input, app)
		}
		if in.Node != "" {
			explanation.LoadUnknown = asOf(ctx) != nil
			id, _ := schemas.ParseNodeID(in.Node) // what does not parse is not found
			if explanation.Node = placer.Verdict(ctx, input, app, id); explanation.Node == nil {
				return explanation, intent.Refuse(intent.NotFound, "node %.130q is not in the fleet, or has not described itself; see skerry get nodes", in.Node)
			}
		}
		return explanation, nil
	})
}

// awaitDecision gives placement a moment with an app that was only just applied.
func (s *Server) awaitDecision(ctx context.Context, key state.AppKey) {
	ctx, cancel := context.WithTimeout(ctx, catchUpWait)
	defer cancel()
	_ = s.view.Until(ctx, func(st *state.State) bool {
		app := st.LiveApp(key)
		return app == nil || app.Counted == app.Generation && !app.Undivided() && len(app.Tasks)+app.Pending.Count >= app.Desired
	})
}
