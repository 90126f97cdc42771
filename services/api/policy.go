package api

import (
	"context"

	"github.com/skerry-edge/skerry/internal/core/policy"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

type policyInput struct {
	Revision string `query:"revision" doc:"A revision or version from the history, in place of the one in force"`
}

func (s *Server) getPolicy(ctx context.Context, in *policyInput) (schemas.Policy, error) {
	history, err := s.policyHistory(ctx, nil)
	if err != nil {
		return schemas.Policy{}, err
	}
	if in.Revision != "" {
		revision, err := intent.Revision(history, in.Revision)
		return revision.Policy, err
	}
	// The version covers the built-in files, which a new release may have changed.
	current := history[len(history)-1].Policy
	current.Version = policy.Stored(ctx, current).Version()
	return current, nil
}

func (s *Server) policyHistory(ctx context.Context, _ *struct{}) ([]schemas.PolicyRevision, error) {
	return read(ctx, s, func(st *state.State) ([]schemas.PolicyRevision, error) { return intent.History(st), nil })
}

func (s *Server) setPolicy(ctx context.Context, in *body[schemas.Policy]) (schemas.Policy, error) {
	return s.intents.SetPolicy(ctx, actor(ctx), in.Body.Files)
}

func (s *Server) rollbackPolicy(ctx context.Context, in *body[schemas.Rollback]) (schemas.Policy, error) {
	return s.intents.Rollback(ctx, actor(ctx), in.Body.To)
}
