package api

import (
	"cmp"
	"context"
	"slices"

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

func (s *Server) maintain(ctx context.Context, in *body[schemas.Maintenance]) (schemas.Moves, error) {
	moves, err := s.foresee(ctx, func(st *state.State) ([]state.Event, error) { return intent.Maintaining(st, in.Body) })
	if err != nil || in.Body.DryRun {
		return moves, err
	}
	return moves, s.intents.Maintain(intent.AnsweringWith(ctx, &moves), actor(ctx), in.Body)
}

func (s *Server) rebalance(ctx context.Context, in *body[schemas.Rebalance]) (schemas.Moves, error) {
	moves, err := s.foresee(ctx, func(st *state.State) ([]state.Event, error) { return intent.Rebalancing(st, by(ctx), in.Body) })
	if err != nil || in.Body.DryRun {
		return moves, err
	}
	return moves, s.intents.Rebalance(intent.AnsweringWith(ctx, &moves), by(ctx), in.Body)
}

func (s *Server) cancelRebalance(ctx context.Context, _ *struct{}) ([]schemas.Change, error) {
	return s.intents.CancelRebalance(ctx, actor(ctx))
}

func volumeView(volume state.Volume, tasks []string) schemas.Volume {
	return schemas.Volume{VolumeID: volume.VolumeID, Site: volume.Node.Site, Node: volume.Node.Host, Created: volume.Created, Tasks: tasks, Deleting: volume.Deleting}
}

func (s *Server) listVolumes(ctx context.Context, in *appsInput) ([]schemas.Volume, error) {
	return read(ctx, s, func(st *state.State) ([]schemas.Volume, error) {
		views := []schemas.Volume{}
		for id, nodes := range st.Volumes {
			for _, volume := range nodes {
				if matches(within(ctx, in.Tenant), id.Tenant) {
					views = append(views, volumeView(volume, st.Users(volume)))
				}
			}
		}
		slices.SortFunc(views, func(a, b schemas.Volume) int {
			return cmp.Or(cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Site, b.Site), cmp.Compare(a.Node, b.Node))
		})
		return views, nil
	})
}

type deleteVolumeInput struct {
	ObjectPath
	Node string `query:"node" doc:"SITE/HOST, if several nodes have one of that name"`
	All  bool   `query:"all" doc:"On every node that has one"`
}

func (s *Server) deleteVolume(ctx context.Context, in *deleteVolumeInput) ([]schemas.Volume, error) {
	return s.intents.DeleteVolume(ctx, actor(ctx), schemas.VolumeID{Tenant: in.Tenant, Name: in.Name}, in.Node, in.All)
}
