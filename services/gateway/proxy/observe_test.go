package proxy_test

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/routing/routingtest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
)

func (g *gateway) scrape() string {
	w := httptest.NewRecorder()
	promhttp.HandlerFor(g.metrics, promhttp.HandlerOpts{}).ServeHTTP(w, request("GET", "/", nil))
	require.Equal(g.t, 200, w.Code, w.Body)
	return w.Body.String()
}

func (g *gateway) awaitMetric(text string) {
	g.t.Helper()
	await.True(g.t, text, func() (bool, string) { all := g.scrape(); return strings.Contains(all, text), all })
}

func TestEachRequestIsLoggedWithoutItsQuery(t *testing.T) {
	t.Parallel()
	g := web(t, "", newTask(t, "home/a", crash), newTask(t, "away/b", nil))
	g.send(request("PUT", "http://web.test/x?secret=1", strings.NewReader("data")))
	line := g.logged(1)[0]
	require.Positive(t, line.DurationMs)
	require.NotZero(t, line.Time)
	require.Equal(t, logLine{
		Time: line.Time, Route: "acme/web", Client: "127.0.0.1", Protocol: "HTTP/1.1", Method: "PUT", Host: "web.test", Path: "/x",
		Status: 200, BytesIn: 4, BytesOut: 5, DurationMs: line.DurationMs, Task: "b", Site: "away", Tries: 2,
	}, line)
}

func TestARoutesMetricsLastAsLongAsItDoes(t *testing.T) {
	t.Parallel()
	g := web(t, "", deadTask(t, "home/a"), newTask(t, "away/b", nil))
	g.post("data")
	g.send(request("GET", "http://other.test/", nil))
	g.route("acme/web", "{hosts: [web.test, www.test], backends: [{app: web}]}")
	for _, line := range []string{
		`requests_total{class="2xx",route="acme/web"} 1`, `request_duration_seconds_bucket{route="acme/web",le="60"} 1`,
		`bytes_total{direction="in",route="acme/web"} 4`, `bytes_total{direction="out",route="acme/web"} 5`, `healthy_endpoints{route="acme/web"} 1`,
		`refusals_total{reason="no_route",route=""} 1`, `access_log_dropped_total 0`,
	} {
		g.awaitMetric("skerry_gateway_" + line + "\n")
	}
	g.tasks("web", newTask(t, "home/c", crash), newTask(t, "away/d", nil))
	g.get("/")
	g.awaitMetric(`skerry_gateway_retries_total{route="acme/web"}`)
	g.update(routingtest.Without(g.config, "acme/web"))
	require.NotContains(t, g.scrape(), "acme/web")
}
