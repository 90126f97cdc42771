package api

import (
	"context"
	"fmt"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/postgres"
	"github.com/skerry-edge/skerry/schemas"
)

func (s *Server) query(ctx context.Context, in *body[schemas.Query]) (schemas.Rows, error) {
	fresh, done, err := s.awaitTurnAtSQL(ctx)
	if err != nil {
		return schemas.Rows{}, err
	}
	defer done()
	return s.config.SQL.Query(ctx, in.Body.SQL, by(ctx).Tenant, fresh)
}

// awaitTurnAtSQL also returns how far Postgres should have come.
func (s *Server) awaitTurnAtSQL(ctx context.Context) (fresh postgres.Checkpoint, done func(), err error) {
	if s.config.SQL == nil {
		return fresh, nil, fmt.Errorf("%w: %w", postgres.ErrUnavailable, s.config.NoSQL)
	}
	if done, err = s.querying.take(ctx); err != nil {
		return fresh, nil, err
	}
	// A server that is cut off from the others may have missed the token's revocation.
	if s.config.Bus.Clustered() {
		if _, err := read(ctx, s, func(*state.State) (bool, error) { return true, ctx.Err() }); err != nil {
			done()
			return fresh, nil, err
		}
	}
	s.view.Read(func(st *state.State) { fresh = postgres.Checkpoint{Log: st.Fleet.Log, Record: st.Seq} })
	return fresh, done, nil
}

func (s *Server) rebuild(ctx context.Context, _ *struct{}) (schemas.Rebuilt, error) {
	return s.config.Bus.Rebuild(ctx)
}
