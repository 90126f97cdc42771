package ingest_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/health"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
)

const deployed = "../../deploy/"

func TestTheAlertRulesPassTheirOwnTests(t *testing.T) {
	t.Parallel()
	need.Programs(t, "promtool")
	for _, args := range [][]string{{"check", "config", "prometheus.yml"}, {"test", "rules", "alerts_test.yml"}} {
		command := exec.Command("promtool", args...)
		command.Dir = deployed + "prometheus"
		output, err := command.CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	tests := readDeployed(t, "prometheus/alerts_test.yml")
	for _, alert := range regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(readDeployed(t, "prometheus/alerts.yml"), -1) {
		require.Contains(t, tests, "- alertname: "+alert[1]+"\n")
	}
}

func readDeployed(t *testing.T, name string) string {
	data, err := os.ReadFile(deployed + name)
	require.NoError(t, err)
	return string(data)
}

// startPrometheus runs one with the example's config, and returns what waits for a query to have an answer.
func startPrometheus(t *testing.T, centre, agent string) (awaitAnswer func(query string)) {
	dir, address := t.TempDir(), testhost.FreeAddress(t, "127.0.0.1")
	rules, err := filepath.Abs(deployed + "prometheus/alerts.yml")
	require.NoError(t, err)
	config := strings.NewReplacer("127.0.0.1:7400", centre, "127.0.0.1:7401", agent, "15s", "500ms", "alerts.yml", rules).Replace(readDeployed(t, "prometheus/prometheus.yml"))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yml"), []byte(config), 0o600))
	testhost.Start(t, exec.Command("prometheus", "--config.file="+filepath.Join(dir, "config.yml"), "--storage.tsdb.path="+filepath.Join(dir, "data"), "--web.listen-address="+address))
	return func(query string) {
		await.True(t, "Prometheus has an answer to "+query, func() (bool, string) {
			response, err := http.PostForm("http://"+address+"/api/v1/query", url.Values{"query": {query}})
			if err != nil {
				return false, err.Error()
			}
			defer func() { _ = response.Body.Close() }()
			var answer struct {
				Error string
				Data  struct{ Result []json.RawMessage }
			}
			err = json.NewDecoder(response.Body).Decode(&answer)
			return len(answer.Data.Result) > 0, fmt.Sprint(answer.Error, err)
		})
	}
}

func TestEveryQueryOfTheDashboardAndEveryMetricOfTheAlertsHasAnAnswer(t *testing.T) {
	t.Parallel()
	need.Programs(t, "prometheus")
	ctx, config := t.Context(), servertest.Defaults(t)
	config.Postgres, config.UsageEvery, config.Gateway.Listen = servertest.Postgres(t), time.Second, "127.0.0.1:0"
	f := fleet{Centre: servertest.Start(t, config), t: t}
	n, metrics := f.NewNode("a/1"), health.NewRegistry()
	moved := new(atomic.Int64)
	n.Config.Metrics, n.Config.OpenRuntime = metrics, func(runtimes.Owner) (runtimes.Runtime, error) { return counted{n.Machine, moved}, nil }
	n.Start(t)
	agent := httptest.NewServer(promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	t.Cleanup(agent.Close)
	awaitAnswer := startPrometheus(t, f.Config.Listen, agent.Listener.Addr().String())

	task := f.Deploy("acme/web", "ports: [{name: http, containerPort: 80}]")[0]
	f.Put("{apiVersion: skerry/v1, kind: Route, metadata: {namespace: acme, name: www}, spec: {hosts: [www.test], backends: [{app: web, port: http}]}}")
	moved.Store(1000)
	f.awaitRows("SELECT tenant, isp, bytes_out > 0 FROM usage LIMIT 1", `[["acme","default",true]]`)
	n.Machine.Plant("nobody")
	f.awaitRows("SELECT task, tenant, duration_seconds >= 0 FROM zombies", `[["nobody",null,true]]`)
	n.Machine.Vanish(task.RuntimeID)
	f.awaitRows("SELECT app, duration_seconds >= 0 FROM missing_tasks", `[["web",true]]`)
	f.Join("b/1")
	status, answer := f.Plain(http.MethodPost, "/api/v1/maintenance", f.Server.Admin.Token, `{"site": "a", "availability": "`+string(schemas.Draining)+`"}`)
	require.Equal(t, http.StatusOK, status, answer)
	f.awaitRows("SELECT cause, from_site, to_site, state FROM migrations", `[["drain","a","b","ready"]]`)

	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr, RawSQL string }
		}
		Templating struct {
			List []struct{ Type, Query string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(readDeployed(t, "grafana/skerry.json")), &dashboard))
	var promQL, sql []string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			if target.Expr != "" {
				promQL = append(promQL, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
			} else {
				sql = append(sql, target.RawSQL)
			}
		}
	}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			sql = append(sql, variable.Query)
		}
	}
	metricsOfAlerts := regexp.MustCompile(`skerry_\w+|up\{.*?\}`).FindAllString(readDeployed(t, "prometheus/alerts.yml"), -1)
	require.Greater(t, min(len(promQL), len(sql), len(metricsOfAlerts)), 8)

	// The macros are as Grafana writes them out.
	login, err := f.GrantReader(ctx, schemas.ReaderRequest{})
	require.NoError(t, err)
	conn, err := pgx.Connect(ctx, login.URL)
	require.NoError(t, err)
	defer func() { _ = conn.Close(ctx) }()
	from, to := time.Now().Add(-time.Hour).Format("'"+time.RFC3339+"'"), time.Now().Add(time.Hour).Format("'"+time.RFC3339+"'")
	for _, query := range sql {
		for _, tenant := range []string{"'*'", "'acme'"} {
			expanded := regexp.MustCompile(`\$__timeFilter\((\w+)\)`).ReplaceAllString(query, "$1 BETWEEN "+from+" AND "+to)
			expanded = strings.NewReplacer("$__timeFrom()", from, "$__timeTo()", to, "${tenant:sqlstring}", tenant).Replace(expanded)
			await.True(t, "there are rows for "+expanded, func() (bool, int64) {
				done, err := conn.Exec(ctx, expanded)
				require.NoError(t, err, expanded)
				return done.RowsAffected() > 0, done.RowsAffected()
			})
		}
	}
	for _, query := range append(promQL, metricsOfAlerts...) {
		awaitAnswer(query)
	}
}
