// Package ingresses makes the marked Ingresses of attached clusters, and the apps that run there, backends of the gateways.
//
// An agent works out an offer from what it watches, and connects gateways to the Pods in that and to nothing else.
// The leader waits at each cluster for the offer to change, logs what did, and keeps a Route for each host.
package ingresses

import (
	"context"
	"time"

	"github.com/skerry-edge/skerry/internal/agentcall"
	"github.com/skerry-edge/skerry/internal/core/expose"
	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	// longPoll is how long an agent keeps the centre waiting for news.
	longPoll = 5 * time.Minute
	// gather lets the changes of a burst come together.
	gather = 50 * time.Millisecond
)

// rest follows some work, and is long enough that a large cluster which keeps changing takes only a part of a core.
func rest(ctx context.Context, worked time.Duration) {
	wake.Sleep(ctx, min(max(4*worked, gather), time.Second))
}

var (
	// awaitOffer takes the version that the centre has. If that stands for all of longPoll, the answer has nothing else.
	awaitOffer = agentcall.Method[string, expose.Offer]{Path: "/ingresses/v1/offer", MaxBytes: expose.MaxOfferBytes}
	// setStatuses writes schemas.AnnotationStatus on marked Ingresses, by NAMESPACE/NAME.
	setStatuses = agentcall.Method[map[string]string, struct{}]{Path: "/ingresses/v1/statuses", MaxBytes: 4 << 20}
)
