package labeller_test

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
)

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := atomicfile.Write(path, []byte(text)); err != nil {
		t.Fatal(err)
	}
}

// Every exporter reads this machine's memory. So that the nodes differ, each also reads an amount to add from a file.
func TestLabelsFromARealPrometheusSteerPlacementAndExpire(t *testing.T) {
	exporter := "node_exporter"
	if _, err := exec.LookPath(exporter); err != nil {
		exporter = "prometheus-node-exporter"
	}
	need.Programs(t, "prometheus", exporter)
	c, dir := servertest.Start(t, servertest.Defaults(t)), t.TempDir()
	var targets []string
	for _, host := range []string{"roomy", "full"} {
		c.Join("a/" + host)
		address := freeAddress(t)
		if err := os.Mkdir(filepath.Join(dir, host), 0o700); err != nil {
			t.Fatal(err)
		}
		testhost.Start(t, exec.Command(exporter, "--web.listen-address="+address, "--collector.disable-defaults", "--collector.meminfo",
			"--collector.textfile", "--collector.textfile.directory="+filepath.Join(dir, host)))
		targets = append(targets, fmt.Sprintf("{targets: [%q], labels: {node: %s}}", address, host))
	}
	use := func(host string, percent int) {
		write(t, filepath.Join(dir, host, "use.prom"), fmt.Sprintf("in_use %d\n", percent))
	}
	use("roomy", 30)
	use("full", 90)
	address := freeAddress(t)
	write(t, filepath.Join(dir, "prometheus.yml"), "scrape_configs: [{job_name: nodes, scrape_interval: 200ms, static_configs: ["+strings.Join(targets, ", ")+"]}]")
	prometheus := testhost.Start(t, exec.Command("prometheus", "--config.file="+filepath.Join(dir, "prometheus.yml"),
		"--storage.tsdb.path="+filepath.Join(dir, "data"), "--web.listen-address="+address))

	example, err := os.ReadFile("../../examples/metriclabel.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var set manifest.Set
	set.Read("example", strings.NewReader(strings.NewReplacer("127.0.0.1:9090", address, "interval: 1m", "interval: 200ms").Replace(string(example))))
	manifests, err := set.Manifests()
	if err != nil {
		t.Fatal(err)
	}
	metric, app := manifests[0], manifests[1]
	apply := func(m schemas.Manifest) {
		t.Helper()
		if _, err := c.Apply(t.Context(), []schemas.Manifest{m}); err != nil {
			t.Fatal(err)
		}
	}
	// The nodes come in the order full, roomy.
	awaitLabels := func(what string, ok func(full, roomy map[string]string) bool) {
		t.Helper()
		await.True(t, what, func() (bool, []schemas.Node) {
			nodes, _ := c.Nodes(t.Context(), "")
			return len(nodes) == 2 && ok(nodes[0].Labels, nodes[1].Labels), nodes
		})
	}
	apply(metric)
	awaitLabels("the example's query has labelled a node with its memory and the time", func(_, roomy map[string]string) bool {
		percent, _ := strconv.Atoi(roomy["monitor-mem"])
		seconds, _ := strconv.ParseInt(roomy["monitor-ts"], 10, 64)
		return percent > 0 && percent <= 100 && time.Since(time.Unix(seconds, 0)).Abs() < time.Hour
	})

	metric.Spec = []byte(`{"url": "http://` + address + `", "interval": "200ms", "expireAfter": "1h", "query": "in_use + 0 * node_memory_MemTotal_bytes"}`)
	apply(metric)
	awaitLabels("the nodes differ", func(full, roomy map[string]string) bool {
		return full["monitor-mem"] == "90" && roomy["monitor-mem"] == "30"
	})
	apply(app)
	placed := func(count int) []schemas.PlacedTask {
		return await.True(t, "the replicas are placed", func() (bool, []schemas.PlacedTask) {
			explanation, _ := c.Explain(t.Context(), schemas.DefaultTenant, app.Metadata.Name)
			return len(explanation.Placed) == count, explanation.Placed
		})
	}
	if tasks := placed(4); slices.ContainsFunc(tasks, func(task schemas.PlacedTask) bool { return task.Node != "roomy" }) {
		t.Errorf("the tasks are %+v", tasks)
	}

	// Prometheus's own count of queries shows that several more were asked, and only the change made an event.
	measured := func() int { return len(c.History(client.EventFilter{Type: "metriclabel"})) }
	before := measured()
	awaitQueries(t, address, 5)
	use("full", 85)
	awaitLabels("a value changes", func(full, _ map[string]string) bool { return full["monitor-mem"] == "85" })
	if after := measured(); after != before+1 {
		t.Errorf("there were %d events, and are %d", before, after)
	}

	metric.Spec = []byte(strings.Replace(string(metric.Spec), `"1h"`, `"400ms"`, 1))
	apply(metric)
	awaitLabels("they are measured afresh", func(full, _ map[string]string) bool { return full["monitor-mem"] == "85" })
	prometheus.Kill()
	awaitLabels("the labels have expired", func(full, roomy map[string]string) bool {
		return full["monitor-mem"]+roomy["monitor-mem"]+roomy["monitor-ts"] == ""
	})
	if _, err := c.Scale(t.Context(), schemas.DefaultTenant, app.Metadata.Name, 5); err != nil {
		t.Fatal(err)
	}
	metrics, _ := c.MetricLabels(t.Context())
	if last := placed(5)[4]; last.Node != "full" || !strings.Contains(strings.Join(last.Why.Notes, ""), "the MetricLabel monitor-mem is failing: query Prometheus") ||
		metrics[0].State != schemas.MetricFailing {
		t.Errorf("with Prometheus down, the task is %+v and the metric %+v", last, metrics)
	}
}

// awaitQueries waits until Prometheus has answered so many more.
func awaitQueries(t *testing.T, address string, more int) {
	t.Helper()
	pattern, first := regexp.MustCompile(`prometheus_http_requests_total\{code="200",handler="/api/v1/query"\} (\d+)`), 0
	await.True(t, "more queries were asked", func() (bool, int) {
		response, err := http.Get("http://" + address + "/metrics")
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = response.Body.Close() }()
		page, _ := io.ReadAll(response.Body)
		count, _ := strconv.Atoi(string(pattern.FindSubmatch(page)[1]))
		first = cmp.Or(first, count)
		return count >= first+more, count
	})
}
