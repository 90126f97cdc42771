package api

import (
	"context"
	"fmt"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/postgres"
	"github.com/skerry-edge/skerry/schemas"
)

func (s *Server) createToken(ctx context.Context, in *body[schemas.TokenRequest]) (schemas.Token, error) {
	token := identity.Token{URLs: s.config.URLs, Pin: s.config.Pin, Secret: identity.NewSecret(), Site: in.Body.Site}
	stored, err := s.intents.AddToken(ctx, actor(ctx), token.Secret, in.Body)
	return schemas.Token{ID: stored.ID, Role: stored.Role, Site: stored.Site, Token: token.String()}, err
}

func (s *Server) query(ctx context.Context, in *body[schemas.Query]) (schemas.Rows, error) {
	if s.config.SQL == nil {
		return schemas.Rows{}, fmt.Errorf("%w: %w", postgres.ErrUnavailable, s.config.NoSQL)
	}
	var fresh postgres.Checkpoint
	s.view.Read(func(st *state.State) { fresh = postgres.Checkpoint{Log: st.Fleet.Log, Record: st.Seq} })
	return s.config.SQL.Query(ctx, in.Body.SQL, fresh)
}

func (s *Server) rebuild(ctx context.Context, _ *struct{}) (schemas.Rebuilt, error) {
	return s.config.Bus.Rebuild(ctx)
}
