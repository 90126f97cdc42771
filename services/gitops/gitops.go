// Package gitops turns the commits of GitSources into intents. It runs beside each API; one leads, and the others stand by.
package gitops

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/intent"
	"github.com/skerry-edge/skerry/internal/keyring"
)

// Centre is what the service needs of the API beside it.
type Centre interface {
	// Serving is closed once the log has been read.
	Serving() <-chan struct{}
	Intents() *intent.Writer
}

// Config is what the service needs.
type Config struct {
	Bus *bus.Bus
	// View is kept running by the caller.
	View      *eventlog.View
	Keys      *keyring.Ring
	Authority *identity.Authority
	// Dir is a folder of its own, for what can be fetched again.
	Dir string
	Log *slog.Logger
}

// Service does nothing until Run.
type Service struct{ Config }

// New returns one that has not started.
func New(config Config) *Service { return &Service{config} }

// Register adds the route of webhooks.
func (s *Service) Register(_ *http.ServeMux) {}

// Run serves until ctx ends.
func (s *Service) Run(ctx context.Context, _ Centre) error {
	<-ctx.Done()
	return ctx.Err()
}
