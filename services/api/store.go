package api

import (
	"context"

	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

// store seals a batch's secrets, resolves its tags, and applies it.
func (s *Server) store(ctx context.Context, batch intent.Batch) ([]schemas.Change, error) {
	return s.intents.Apply(ctx, by(ctx), batch)
}
