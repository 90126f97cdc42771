package nodelabels_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/atomicfile"
	"github.com/skerry-edge/skerry/internal/kube"
	"github.com/skerry-edge/skerry/internal/manifest"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/kubetest"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/clusters/nodelabels"
)

// cluster has the Nodes node-1 and node-2.
type cluster struct {
	*kubetest.Cluster
	t      *testing.T
	client *kube.Client
}

func newCluster(t *testing.T, name string) cluster {
	t.Helper()
	c := cluster{Cluster: kubetest.Shared(t, kubetest.Options{Name: name, Nodes: 2}), t: t}
	var err error
	c.client, err = kube.Open(c.Kubeconfig)
	require.NoError(t, err)
	return c
}

func (c cluster) nodes() []corev1.Node {
	list, err := kube.Get[corev1.NodeList](context.Background(), c.client, "/api/v1/nodes")
	require.NoError(c.t, err)
	return list.Items
}

// label has each Node's, with - for none.
func (c cluster) label(key string) string {
	var values []string
	for _, node := range c.nodes() {
		value, has := node.Labels[key]
		if !has {
			value = "-"
		}
		values = append(values, value)
	}
	return strings.Join(values, " ")
}

func (c cluster) await(key, want string) {
	c.t.Helper()
	await.True(c.t, key+" is "+want, func() (bool, string) { got := c.label(key); return got == want, got })
}

func (c cluster) versions() (versions []string) {
	for _, node := range c.nodes() {
		versions = append(versions, node.ResourceVersion)
	}
	return versions
}

// startPrometheus scrapes what page holds. It returns its URL by way of a proxy that counts the queries.
func startPrometheus(t *testing.T, page *atomic.Value) (url string, queries *atomic.Int64, process *testhost.Process) {
	t.Helper()
	need.Programs(t, "prometheus")
	exporter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
		_, _ = fmt.Fprintln(w, page.Load())
	}))
	t.Cleanup(exporter.Close)
	dir, address := t.TempDir(), testhost.FreeAddress(t, "127.0.0.1")
	config := fmt.Sprintf("scrape_configs: [{job_name: nodes, scrape_interval: 100ms, static_configs: [{targets: [%q]}]}]", exporter.Listener.Addr())
	require.NoError(t, atomicfile.Write(filepath.Join(dir, "config.yml"), []byte(config)))
	process = testhost.Start(t, exec.Command("prometheus", "--config.file="+filepath.Join(dir, "config.yml"), "--storage.tsdb.path="+filepath.Join(dir, "data"), "--web.listen-address="+address))
	queries = &atomic.Int64{}
	proxy := httptest.NewServer(&httputil.ReverseProxy{ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		queries.Add(1)
		r.Out.URL.Scheme, r.Out.URL.Host = "http", address
	}})
	t.Cleanup(proxy.Close)
	return proxy.URL, queries, process
}

func metricLabel(name, url, spec string) string {
	return fmt.Sprintf("{apiVersion: skerry/v1, kind: MetricLabel, metadata: {name: %s}, spec: {url: %q, interval: 200ms, %s}}", name, url, spec)
}

func TestARealPrometheusLabelsTheNodesOfClusters(t *testing.T) {
	var page atomic.Value
	use := func(east1 string) {
		page.Store(`used{cluster="east",node="node-1"} ` + east1 + "\n" + `used{cluster="east",node="node-2"} NaN` + "\n" +
			`used{cluster="west",node="node-1"} 12` + "\n" + `used{cluster="west",node="192.0.2.7:9100"} 88` + "\n" + `used{node="own"} 50`)
	}
	use("31")
	url, queries, prometheus := startPrometheus(t, &page)
	east, west, c := newCluster(t, "east"), newCluster(t, "west"), servertest.Start(t, servertest.Defaults(t))
	west.Kubectl(t, "patch", "node", "node-2", "--subresource=status", "--type=merge", "-p", `{"status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.7"}]}}`)
	c.Join("a/own")
	first, away := c.Attach("east", east.Kubeconfig), c.Attach("west", west.Kubeconfig)
	awaitMetric := func(name string, check func(schemas.MetricLabel) bool) schemas.MetricLabel {
		t.Helper()
		return await.True(t, name+" is as wanted", func() (bool, schemas.MetricLabel) {
			metrics, _ := c.MetricLabels(t.Context())
			at := slices.IndexFunc(metrics, func(m schemas.MetricLabel) bool { return m.Name == name })
			metrics[at].Manifest = schemas.Manifest{}
			return check(metrics[at]), metrics[at]
		})
	}
	moreRounds := func() {
		enough := queries.Load() + 15
		await.True(t, "more queries are asked", func() (bool, int64) { return queries.Load() >= enough, queries.Load() })
	}

	mem := metricLabel("mem", url, "query: used, step: 5, expireAfter: 1h, clusterFrom: cluster, clusters: {}")
	_, err := c.As(schemas.RoleOperator, "").Apply(t.Context(), servertest.Read(t, mem))
	servertest.Refused(t, err, "only an admin")
	c.Put(mem)
	east.await("mem", "30 -")
	west.await("mem", "10 90")
	metric := awaitMetric("mem", func(m schemas.MetricLabel) bool { return m.Nodes == 4 })
	require.Equal(t, schemas.MetricPartial, metric.State)
	require.Contains(t, metric.Message, "cluster east: node-2 has the value NaN")
	require.Equal(t, schemas.MetricOK, metric.Clusters[1].State)
	require.Regexp(t, `^\d{10} -$`, east.label("monitor-ts"))

	// What rounds to the same is not written or logged, also by an agent that takes over.
	versions, events := east.versions(), len(c.History(client.EventFilter{Type: "metriclabel"}))
	use("29")
	c.Attach("east", east.Kubeconfig)
	first.Stop()
	moreRounds()
	require.Equal(t, versions, east.versions())
	require.Len(t, c.History(client.EventFilter{Type: "metriclabel"}), events)
	use("64")
	east.await("mem", "65 -")

	// The agents ask for this one. Someone else has its label on one Node, and then takes it on another.
	west.Kubectl(t, "label", "node", "node-1", "example.com/load=mine")
	c.Put(metricLabel("load", url, `query: 'used{cluster="west"}', label: example.com/load, timeLabel: load-ts, queryFrom: cluster, clusters: {names: [west]}, expireAfter: 1h`))
	west.await("example.com/load", "mine 88")
	awaitMetric("load", func(m schemas.MetricLabel) bool {
		return m.Nodes == 1 && strings.Contains(m.Message, "someone else has set the label example.com/load on node-1")
	})
	west.Kubectl(t, "label", "node", "node-2", "--overwrite", "example.com/load=theirs")
	west.await("load-ts", "- -")

	// West is away while one is deleted and the other ceases to select it.
	away.Stop()
	_, err = c.Delete(t.Context(), "metriclabels", "", "load")
	require.NoError(t, err)
	c.Put(metricLabel("mem", url, "query: used, clusterFrom: cluster, clusters: {names: [east]}"))
	east.await("mem", "64 -")
	c.Attach("west", west.Kubeconfig)
	west.await("mem", "- -")
	west.await("monitor-ts", "- -")
	require.Equal(t, "mine theirs", west.label("example.com/load"))
	require.Equal(t, "node-1 node-2", west.label("kubernetes.io/hostname"))

	prometheus.Kill()
	east.await("mem", "- -")
	require.Empty(t, east.nodes()[0].Annotations)
	awaitMetric("mem", func(m schemas.MetricLabel) bool { return m.State == schemas.MetricFailing && m.Nodes == 0 })
}

func TestLabelsGoWhenTheCentreIsNoLongerHeard(t *testing.T) {
	east := newCluster(t, "east")
	start := func(forOrders time.Duration) (call func(path, body string), stop func()) {
		ctx, stop := context.WithCancel(t.Context())
		mux := http.NewServeMux()
		nodelabels.StartImpatient(ctx, mux, east.client, servertest.Logger(t), forOrders)
		return func(path, body string) {
			answer := httptest.NewRecorder()
			mux.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/nodelabels/v1/"+path, bytes.NewReader(relay.Encode(json.RawMessage(body)))))
			require.Equal(t, http.StatusOK, answer.Code, answer.Body)
		}, stop
	}
	order := func(label, expiry string) string {
		return fmt.Sprintf(`{"generation": 1, "manifest": {"spec": {"label": %q, "timeLabel": "seen", "step": 1, "interval": "100ms", "expireAfter": %q}}}`, label, expiry)
	}
	call, stop := start(time.Hour)
	label := func(expiry string) {
		call("orders", fmt.Sprintf(`{"metrics": {"brief": %s, "lasting": %s, "role": %s}}`, order("brief", expiry), order("lasting", "1h"), order("node-role.kubernetes.io/x", "1h")))
		for _, name := range []string{"brief", "lasting", "role"} {
			call("round", `{"name": "`+name+`", "generation": 1, "answer": {"samples": [["node-1", "7"]]}}`)
		}
	}
	label("1h")
	require.Equal(t, "7 -|7 -|- -", east.label("brief")+"|"+east.label("lasting")+"|"+east.label("node-role.kubernetes.io/x"))
	label("100ms")
	east.await("brief", "- -")
	require.Equal(t, "7 -", east.label("lasting"))

	stop()
	_, stop = start(0)
	defer stop()
	east.await("lasting", "- -")
	east.await("seen", "- -")
}

func TestAMetricLabelForClustersIsChecked(t *testing.T) {
	for spec, want := range map[string]string{
		"label: node.kubernetes.io/x, clusters: {}": "spec.label: node.kubernetes.io/x is under a domain that Kubernetes keeps",
		"timeLabel: k8s.io/x, clusters: {}":         "spec.timeLabel",
		"queryFrom: cluster":                        "spec.clusters: is required",
		"queryFrom: agent, clusters: {}":            "spec.queryFrom",
	} {
		var set manifest.Set
		set.Read("file", strings.NewReader(metricLabel("mem", "http://prometheus.test", "query: q, "+spec)))
		_, err := set.Manifests()
		require.ErrorContains(t, err, want)
	}
}
