package api

import (
	"context"

	"github.com/skerry-edge/skerry/internal/core/plan"
	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

// foresee plans what some events would come to.
func (s *Server) foresee(ctx context.Context, decide func(*state.State) ([]state.Event, error)) (schemas.Moves, error) {
	return onCopy(ctx, s, func(ctx context.Context, fleet plan.Fleet, under *policy.Policy) (moves schemas.Moves, err error) {
		events, err := decide(fleet.State)
		if err != nil {
			return moves, err
		}
		moves.Nodes = []schemas.NodeID{}
		for _, e := range events {
			if e.Node != "" {
				moves.Nodes = append(moves.Nodes, e.NodeID())
			}
		}
		moves.Plan, err = fleet.Run(ctx, under, schemas.PlanRequest{}, events...)
		return moves, err
	})
}

type maintenanceInput struct{ Body schemas.Maintenance }

func (in *maintenanceInput) dryRun() bool { return in.Body.DryRun }

func (s *Server) maintain(ctx context.Context, in *maintenanceInput) (schemas.Moves, error) {
	moves, err := s.foresee(ctx, func(st *state.State) ([]state.Event, error) { return intent.Maintaining(st, in.Body) })
	if err != nil || in.Body.DryRun {
		return moves, err
	}
	return moves, s.intents.Maintain(intent.AnsweringWith(ctx, &moves), actor(ctx), in.Body)
}

type rebalanceInput struct{ Body schemas.Rebalance }

func (in *rebalanceInput) dryRun() bool { return in.Body.DryRun }

func (s *Server) rebalance(ctx context.Context, in *rebalanceInput) (schemas.Moves, error) {
	moves, err := s.foresee(ctx, func(st *state.State) ([]state.Event, error) { return intent.Rebalancing(st, by(ctx), in.Body) })
	if err != nil || in.Body.DryRun {
		return moves, err
	}
	return moves, s.intents.Rebalance(intent.AnsweringWith(ctx, &moves), by(ctx), in.Body)
}

func (s *Server) cancelRebalance(ctx context.Context, _ *struct{}) ([]schemas.Change, error) {
	return s.intents.CancelRebalance(ctx, actor(ctx))
}
