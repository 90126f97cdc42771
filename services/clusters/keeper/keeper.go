// Package keeper is the part of a cluster agent that applies bundles, and measures its cluster.
package keeper

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/skerry-edge/skerry/internal/kube"
	"github.com/skerry-edge/skerry/schemas"
)

// Keeper does nothing until the centre calls on it.
type Keeper struct{}

// Start adds its routes to an agent's, and works until ctx ends. Its own objects are kept in namespace.
func Start(_ context.Context, _ *http.ServeMux, _ *kube.Client, _ string, _ *slog.Logger) *Keeper {
	return &Keeper{}
}

// Load is nil unless this is the agent that the centre calls on.
func (k *Keeper) Load() *schemas.ClusterLoad { return nil }
