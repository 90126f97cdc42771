package agent

import (
	"context"
	"net/http"
	"time"

	"github.com/skerry-edge/skerry/internal/core/grant"
	"github.com/skerry-edge/skerry/internal/wake"
)

// bindingsTimeout is how long after an agent's first link requests wait for the centre to have bindings made.
const bindingsTimeout, bindingsPoll = 3 * time.Second, 25 * time.Millisecond

// awaitBindings lets requests pass once the cluster honours the admins' binding. Without it, those
// that wait for a cluster's first agent would all be forbidden. It gives up on an account that may bind nothing.
func (a *Agent) awaitBindings(ctx context.Context) {
	defer close(a.bound)
	ctx, cancel := context.WithTimeout(ctx, bindingsTimeout)
	defer cancel()
	for !a.self.TunnelOnly && a.forbidsAdmins(ctx) && wake.Sleep(ctx, bindingsPoll) {
	}
}

func (a *Agent) forbidsAdmins(ctx context.Context) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.config.Cluster.URL.JoinPath(idPath).String(), nil)
	if err != nil {
		return false
	}
	request.Header = http.Header{"Impersonate-User": {grant.Prefix + "agent"}, "Impersonate-Group": {grant.Admins}}
	response, err := a.upstream.RoundTrip(request)
	if err != nil {
		return false
	}
	_ = response.Body.Close()
	return response.StatusCode == http.StatusForbidden
}
