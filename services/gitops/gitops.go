// Package gitops turns the commits of GitSources into intents. It runs beside each API; one leads, and the others stand by.
//
// The leader has a follower for each source, which keeps only what can be fetched again. A commit,
// what it prunes and the source's status are one record of the API's writer, so they cannot come apart.
package gitops

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/keyring"
	"github.com/skerry-edge/skerry/schemas"
)

// Centre is what the service needs of the API beside it.
type Centre interface {
	// Serving is closed once the log has been read.
	Serving() <-chan struct{}
	Intents() *intent.Writer
	// StoreCommit applies a batch that has a Sync.
	StoreCommit(ctx context.Context, batch intent.Batch) error
	// AsStored seals Secrets, and gives one whose values are stored already the version that it has.
	AsStored(ctx context.Context, manifests []schemas.Manifest) ([]schemas.Manifest, error)
}

// Config is what the service needs.
type Config struct {
	Bus *bus.Bus
	// View is kept running by the caller.
	View *eventlog.View
	Keys *keyring.Ring
	// Dir is a folder of its own, for what can be fetched again.
	Dir string
	Log *slog.Logger
}

// Service does nothing until Run.
type Service struct {
	Config
	serving atomic.Bool
	hooks   hookLimits
}

// New returns one that has not started.
func New(config Config) *Service { return &Service{Config: config} }

// Run serves until ctx ends.
func (s *Service) Run(ctx context.Context, centre Centre) error {
	select {
	case <-centre.Serving():
		s.serving.Store(true)
	case <-ctx.Done():
		return ctx.Err()
	}
	// A fleet that has no source is spared an election at each start.
	if err := s.View.Until(ctx, func(st *state.State) bool { return len(st.Git.Sources) > 0 }); err != nil {
		return ctx.Err()
	}
	return eventlog.Lead(ctx, s.View, state.GitOps, func(ctx context.Context, _ *eventlog.Term) error { return s.lead(ctx, centre) })
}

// secretOf returns the version of a source's Secret, which is empty if it names none or there is none.
func secretOf(st *state.State, source *state.Source) (sealed schemas.Sealed) {
	if object := st.Objects[source.Secret()]; object != nil {
		sealed = state.SealedIn(object.Manifest)
	}
	return sealed
}
