// Package nodelabels has MetricLabels label the nodes of attached clusters.
package nodelabels

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/eventlog"
	"github.com/skerry-edge/skerry/internal/kube"
	"github.com/skerry-edge/skerry/internal/relay"
)

// Start adds its routes to a cluster agent's, and works until ctx ends.
func Start(_ context.Context, _ *http.ServeMux, _ *kube.Client, _ *slog.Logger) {}

// Centre is the other end.
type Centre struct {
	View  *eventlog.View
	Reach relay.Clusters
	Log   *slog.Logger
}

// Lead runs for one term of the leader of package clusters.
func (c Centre) Lead(ctx context.Context, _ func(context.Context, func(*state.State) []state.Event) error) error {
	<-ctx.Done()
	return ctx.Err()
}
