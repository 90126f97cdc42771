package nodelabels

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/skerry-edge/skerry/internal/kube"
)

// StartImpatient is Start for an agent that waits only so long for orders, and no longer than it must for a round.
func StartImpatient(ctx context.Context, mux *http.ServeMux, client *kube.Client, log *slog.Logger, forOrders time.Duration) {
	start(ctx, mux, client, log, patience{forOrders: forOrders, lookEvery: 10 * time.Millisecond})
}
