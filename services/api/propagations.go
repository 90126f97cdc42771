package api

import (
	"context"

	"github.com/skerry-edge/skerry/internal/core/propagate"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

func (s *Server) propagationRoutes(operator section) {
	route(operator, "list-propagations", "GET /propagations", "List Propagations, and how each stands in each cluster", s.listPropagations)
	route(operator, "get-propagation", "GET /propagations/{name}", "Get a Propagation, and how it stands in each cluster", s.getPropagation)
}

func (s *Server) listPropagations(ctx context.Context, _ *struct{}) ([]schemas.Propagation, error) {
	return read(ctx, s, func(st *state.State) ([]schemas.Propagation, error) {
		views := []schemas.Propagation{}
		for _, name := range propagate.Names(st) {
			view, _ := propagate.Describe(st, name)
			views = append(views, view)
		}
		return views, nil
	})
}

func (s *Server) getPropagation(ctx context.Context, in *namePath) (schemas.Propagation, error) {
	return read(ctx, s, func(st *state.State) (schemas.Propagation, error) {
		view, known := propagate.Describe(st, in.Name)
		if !known {
			return view, intent.Refuse(intent.NotFound, "propagation %.80q not found; see skerry get propagations", in.Name)
		}
		return view, nil
	})
}
