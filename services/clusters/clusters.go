// Package clusters keeps attached clusters as the log wants them. It runs beside each API; one leads, and the others stand by.
package clusters

import (
	"context"
	"log/slog"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/keyring"
	"github.com/skerry-edge/skerry/internal/relay"
)

// Record appends what decide makes of the state, as the leader. It may be called at once from many goroutines. After an error the term is over.
type Record = func(ctx context.Context, decide func(*state.State) []state.Event) error

// Config is what the service needs.
type Config struct {
	Bus *bus.Bus
	// View is kept running by the caller.
	View  *eventlog.View
	Keys  *keyring.Ring
	Reach relay.Clusters
	// Also are further loops that run while this process leads.
	Also []func(context.Context, Record) error
	Log  *slog.Logger
}

// Run serves until ctx ends.
func Run(ctx context.Context, _ Config) error {
	<-ctx.Done()
	return ctx.Err()
}
