package api

import (
	"context"
	"fmt"
	"io"

	"github.com/danielgtaylor/huma/v2"

	"github.com/skerry-edge/skerry/internal/backup"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/schemas"
)

func (s *Server) joinServer(ctx context.Context, request schemas.ServerJoin) (schemas.ServerJoined, error) {
	servers, err := s.intents.JoinServer(ctx, s.config.Self, request)
	if err != nil {
		return schemas.ServerJoined{}, err
	}
	return schemas.ServerJoined{Authority: s.config.Authority.PEM, Servers: servers}, nil
}

type backupInput struct {
	NoHistory bool `query:"noHistory" doc:"Leave out the records behind the latest snapshot"`
}

func (s *Server) backup(ctx context.Context, in *backupInput) (sender, error) {
	fleet, err := read(ctx, s, func(st *state.State) (string, error) { return st.Fleet.ID, nil })
	if err != nil {
		return nil, err
	}
	if extent, err := s.view.Log().Extent(ctx); err == nil && !in.NoHistory && missing(extent) > 0 {
		return nil, intent.Refuse(intent.Conflict, "the log is damaged, and lacks %d records; skerry backup --no-history begins at the latest snapshot", missing(extent))
	}
	// A backup is needed most when nothing can be written.
	taken := state.Event{Type: schemas.EventFleetBackedUp, EventData: schemas.EventData{Message: "a backup was taken, with the centre's keys"}}
	if err := s.intents.Record(ctx, actor(ctx), taken); err != nil {
		s.config.Log.Warn("a backup is being taken that the audit trail will not show", "by", actor(ctx), "error", err)
	}
	return func(ctx context.Context, w *flushingWriter) error {
		return backup.Source{Log: s.view.Log(), Fleet: fleet, Key: s.config.Authority.PEM}.Take(ctx, w, !in.NoHistory)
	}, nil
}

// upload is a body of any size, which is read as it comes.
type upload struct{ body io.Reader }

// Resolve implements huma.Resolver.
func (u *upload) Resolve(call huma.Context) []error {
	u.body = call.BodyReader()
	return nil
}

func (s *Server) restore(ctx context.Context, in *upload) (schemas.Restored, error) {
	restored, err := s.config.Keeper.Restore(ctx, in.body, actor(ctx))
	if err != nil {
		return restored, intent.Refuse(intent.Invalid, "nothing was restored: %v", err)
	}
	return restored, nil
}

func (s *Server) resume(ctx context.Context, _ *struct{}) (schemas.Resumed, error) {
	return s.intents.Resume(ctx, actor(ctx))
}

func (s *Server) archive(ctx context.Context, _ *struct{}) (schemas.Archived, error) {
	archived, err := s.config.Keeper.Archive(ctx, actor(ctx))
	if err != nil {
		return archived, fmt.Errorf("nothing was archived: %w", err)
	}
	return archived, nil
}
