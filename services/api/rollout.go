package api

import (
	"context"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/core/workload"
	"github.com/skerry-edge/skerry/schemas"
)

func (s *Server) getRollout(ctx context.Context, in *ObjectPath) (schemas.Rollout, error) {
	return readApp(ctx, s, in.app(), func(st *state.State, app *state.App) schemas.Rollout { return workload.Rollout(st, app, now(ctx)) })
}

func (s *Server) listRevisions(ctx context.Context, in *ObjectPath) ([]schemas.AppRevision, error) {
	return readApp(ctx, s, in.app(), func(_ *state.State, app *state.App) []schemas.AppRevision { return workload.History(app) })
}

func (s *Server) pause(ctx context.Context, in *ObjectPath) (schemas.Change, error) {
	return s.intents.Pause(ctx, by(ctx), in.app(), true)
}

func (s *Server) unpause(ctx context.Context, in *ObjectPath) (schemas.Change, error) {
	return s.intents.Pause(ctx, by(ctx), in.app(), false)
}

func (s *Server) restart(ctx context.Context, in *ObjectPath) (schemas.Change, error) {
	return s.intents.Restart(ctx, by(ctx), in.app())
}

type undoInput struct {
	ObjectPath
	Body schemas.Undo
}

func (s *Server) undo(ctx context.Context, in *undoInput) (schemas.Change, error) {
	return s.intents.Undo(ctx, by(ctx), in.app(), in.Body.Revision)
}
