package keeper

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/bundle"
	"github.com/skerry-edge/skerry/internal/kube"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// A real API server has no metrics of its own, and cannot be made to forget its history on cue.
func TestTheSurveyPagesListsAgainAfterALostWatchAndPrefersMetrics(t *testing.T) {
	t.Parallel()
	node := func(name, spec string) string {
		return fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {%s}, "status": {"allocatable": {"cpu": "4", "memory": "1Gi"}, "conditions": [{"type": "Ready", "status": "True"}]}}`, name, spec)
	}
	pod := func(name, on string) string {
		return fmt.Sprintf(`{"metadata": {"name": %q}, "spec": {"nodeName": %q, "containers": [{"resources": {"requests": {"cpu": "1"}}}]}}`, name, on)
	}
	var expired atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, pods := `{}`, r.URL.Path == "/api/v1/pods"
		switch query := r.URL.Query(); {
		case query.Has("watch") && pods && !expired.Swap(true):
			answer = `{"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "code": 410}}`
		case query.Has("watch"):
			<-r.Context().Done()
		case r.URL.Path == "/api/v1/nodes":
			answer = `{"items": [` + node("measured", "") + "," + node("new", "") + "," + node("cordoned", `"unschedulable": true`) + "," + node("tainted", `"taints": [{"effect": "NoSchedule"}]`) + `]}`
		case pods && !query.Has("continue"):
			answer = `{"metadata": {"continue": "more"}, "items": [` + pod("a", "measured") + "," + pod("b", "cordoned") + `]}`
		case pods && expired.Load():
			answer = `{"items": [` + pod("c", "new") + `]}`
		case r.URL.Path == "/apis/metrics.k8s.io/v1beta1/nodes":
			answer = `{"items": [{"metadata": {"name": "measured"}, "usage": {"cpu": "3000000000n", "memory": "512Mi"}}]}`
		}
		_, _ = io.WriteString(w, answer)
	}))
	t.Cleanup(server.Close)
	address, err := url.Parse(server.URL)
	require.NoError(t, err)
	s := startSurvey(t.Context(), &Keeper{client: &kube.Client{HTTP: server.Client(), URL: address}, log: slog.New(slog.DiscardHandler), pace: quick}, func() {})
	want := schemas.ClusterLoad{
		Nodes: 2, Pods: 2, Capacity: schemas.Resources{CPUMillis: 8000, MemoryBytes: 2 << 30}, Requested: schemas.Resources{CPUMillis: 2000},
		CPUPercent: 50, MemoryPercent: 25, Measured: true,
	}
	await.True(t, "the load is summed", func() (bool, *schemas.ClusterLoad) {
		load := s.load.Load()
		return load != nil && *load == want, load
	})
}

func TestAWatchThatLagsDoesNotPassOffAnOldTemplateAsReady(t *testing.T) {
	key := name{"default", "web"}
	old := deployment{uid: "a", generation: 1, Deployment: bundle.Deployment{Namespace: "default", Name: "web", Observed: true, Updated: 2, Ready: 2}}
	applied := old
	applied.generation, applied.Observed = 2, false
	s := &survey{deployments: map[name]deployment{key: old}}
	require.False(t, s.status(applied).Observed)
	delete(s.deployments, key)
	require.Zero(t, s.status(old).Ready, "one that is deleted has none ready")
}
