package api

import (
	"context"
	"fmt"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/postgres"
	"github.com/skerry-edge/skerry/schemas"
)

func (s *Server) query(ctx context.Context, in *body[schemas.Query]) (schemas.Rows, error) {
	if s.config.SQL == nil {
		return schemas.Rows{}, fmt.Errorf("%w: %w", postgres.ErrUnavailable, s.config.NoSQL)
	}
	done, err := s.querying.take(ctx)
	if err != nil {
		return schemas.Rows{}, err
	}
	defer done()
	// A server that is cut off from the others may have missed the token's revocation.
	if s.config.Bus.Clustered() {
		if _, err := read(ctx, s, func(*state.State) (bool, error) { return true, ctx.Err() }); err != nil {
			return schemas.Rows{}, err
		}
	}
	var fresh postgres.Checkpoint
	s.view.Read(func(st *state.State) { fresh = postgres.Checkpoint{Log: st.Fleet.Log, Record: st.Seq} })
	return s.config.SQL.Query(ctx, in.Body.SQL, by(ctx).Tenant, fresh)
}

func (s *Server) rebuild(ctx context.Context, _ *struct{}) (schemas.Rebuilt, error) {
	return s.config.Bus.Rebuild(ctx)
}
