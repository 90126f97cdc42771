package api

import (
	"context"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/postgres"
	"github.com/skerry-edge/skerry/schemas"
)

func (s *Server) checkup(ctx context.Context, _ *struct{}) (schemas.Checkup, error) {
	found := s.config.Keeper.Checkup()
	if s.config.SQL == nil {
		return found, nil
	}
	var fresh postgres.Checkpoint
	s.view.Read(func(st *state.State) { fresh = postgres.Checkpoint{Log: st.Fleet.Log, Record: st.Seq} })
	behind, err := s.config.SQL.Behind(ctx, fresh)
	if found.Postgres = (schemas.PostgresCheckup{State: schemas.PostgresUp, Behind: behind}); err != nil {
		found.Postgres = schemas.PostgresCheckup{State: schemas.PostgresDown, Reason: err.Error()}
	}
	return found, nil
}
