package hub

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/skerry-edge/skerry/internal/core/routing"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/services/gateway/link"
)

// joinPod passes a gateway's stream to a Pod, by its cluster's agent, which gives the verdict. It returns an error only if it could not ask that.
func (h *Hub) joinPod(ctx context.Context, gateway *yamux.Stream, endpoint routing.Endpoint, udp bool) error {
	if h.Clusters == nil {
		return link.ErrAway
	}
	pod := endpoint.Pod
	agent, err := h.Clusters.Dial(ctx, endpoint.Site, relay.PodPath(pod.Group, pod.Name, pod.Port, udp))
	if err != nil {
		return fmt.Errorf("%w: %w", link.ErrAway, err)
	}
	pass := func(to io.Writer, from io.Reader) {
		_, _ = io.Copy(to, from) // each end can tell from what it reads whether that was all
		relay.Abort(gateway)
		_ = agent.SetDeadline(time.Unix(1, 0))
		_ = agent.Close()
	}
	go pass(gateway, agent)
	pass(agent, gateway)
	return nil
}
