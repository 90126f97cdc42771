package placement_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/kubetest"
	"github.com/skerry-edge/skerry/schemas"
)

const namespace = "--namespace=skerry-default"

// fleet is a centre with one simulated node, and the real clusters east and west.
type fleet struct {
	*servertest.Centre
	t          *testing.T
	east, west *kubetest.Cluster
	westAgent  *servertest.ClusterAgent
}

func newFleet(t *testing.T) *fleet {
	f := &fleet{t: t}
	var starting sync.WaitGroup
	for _, cluster := range []**kubetest.Cluster{&f.east, &f.west} {
		starting.Go(func() { *cluster = kubetest.Start(t, kubetest.Options{Controllers: true, Nodes: 2}) })
	}
	if starting.Wait(); f.east == nil || f.west == nil {
		t.SkipNow()
	}
	f.Centre = servertest.Start(t, servertest.Defaults(t))
	f.Join("harbour/n1")
	f.Put("{apiVersion: skerry/v1, kind: Cluster, metadata: {name: east, labels: {region: eu}}, spec: {}}")
	f.Attach("east", f.east.Kubeconfig)
	f.westAgent = f.Attach("west", f.west.Kubeconfig)
	for _, name := range []string{"east", "west"} {
		f.AwaitCluster(name, "is ready", func(c schemas.Cluster) bool {
			return c.State == schemas.ClusterReady && c.Load != nil && c.Load.Nodes == 2
		})
	}
	return f
}

// settled waits until an app is at rest, and returns its shares by cluster.
func (f *fleet) settled(name string, check func(schemas.App, map[string]int) bool) map[string]int {
	f.t.Helper()
	var shares map[string]int
	await.True(f.t, name+" is at rest", func() (bool, string) {
		app, err := f.App(f.t.Context(), schemas.DefaultTenant, name)
		if err != nil || app.Division == nil {
			return false, fmt.Sprint(err)
		}
		shares = map[string]int{}
		for _, share := range app.Division.Shares {
			shares[share.Cluster] = share.Replicas
		}
		done := app.Rollout == schemas.RolloutComplete || app.Rollout == schemas.RolloutRolledBack
		return app.Converged && done && app.Ready == app.Desired && (check == nil || check(app, shares)), fmt.Sprintf("%s %v %+v", app.Rollout, app.Reasons, app.Division)
	})
	return shares
}

// images has that of each of an app's Pods in a cluster.
func (f *fleet) images(cluster *kubetest.Cluster, app string) []string {
	return strings.Fields(cluster.Kubectl(f.t, "get", "pods", namespace, "-l", "skerry/tenant=default,skerry/app="+app, "-o", "jsonpath={.items[*].spec.containers[0].image}"))
}

// awaitPods waits until a cluster has so many of an app's, all with one image.
func (f *fleet) awaitPods(cluster *kubetest.Cluster, app string, count int, image string) {
	f.t.Helper()
	await.True(f.t, fmt.Sprintf("there are %d Pods of %s", count, image), func() (bool, []string) {
		images := f.images(cluster, app)
		return slices.Equal(images, slices.Repeat([]string{image}, count)), images
	})
}

func web(image string) string {
	return `{apiVersion: skerry/v1, kind: App, metadata: {name: web}, spec: {image: ` + image + `, replicas: 6, clusters: {}, progressDeadlineSeconds: 3600,
  resources: {cpu: 500m, memory: 64Mi}, ports: [{name: http, containerPort: 80}]}}`
}

// whole has every field that goes to a Pod.
const whole = `
{apiVersion: skerry/v1, kind: ConfigMap, metadata: {name: settings}, spec: {data: {MODE: fast, empty: ""}}}
---
{apiVersion: skerry/v1, kind: Secret, metadata: {name: keys}, spec: {stringData: {TOKEN: opensesame}}}
---
{apiVersion: skerry/v1, kind: Secret, metadata: {name: pull}, spec: {type: kubernetes.io/dockerconfigjson, stringData: {.dockerconfigjson: '{"auths": {"example.com": {"auth": "YTpi"}}}'}}}
---
{apiVersion: skerry/v1, kind: NetworkPolicy, metadata: {name: ledger}, spec: {podSelector: {matchLabels: {data: eu}},
  ingress: [{from: [{namespaceSelector: {}}], ports: [{port: http}, {port: 1000, endPort: 2000}]}], egress: [{to: [{ipBlock: {cidr: 0.0.0.0/0, except: [10.0.0.0/8]}}]}, {}]}}
---
apiVersion: skerry/v1
kind: App
metadata: {name: ledger, labels: {data: eu}}
spec:
  image: ledger
  replicas: 2
  clusters: {sites: false}
  command: [serve]
  args: [$(PORT_HTTP)]
  workingDir: /srv
  hostname: ledger
  env: {WHERE: $(SKERRY_SITE), EMPTY: ""}
  envFrom: [{configMapRef: {name: settings}}]
  envValueFrom: {TOKEN: {secretKeyRef: {name: keys, key: TOKEN}}}
  resources: {cpu: 100m, memory: 64Mi}
  limits: {memory: 128Mi}
  ports: [{name: http}, {name: dns, containerPort: 53, protocol: UDP, private: true}]
  imagePullSecrets: [{name: pull}]
  securityContext: {runAsUser: 1000, runAsGroup: 1000, runAsNonRoot: true, fsGroup: 5, supplementalGroups: [6], readOnlyRootFilesystem: true,
    allowPrivilegeEscalation: false, capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}}
  readinessProbe: {httpGet: {port: http, path: /ready, scheme: HTTPS, httpHeaders: [{name: A, value: b}]}}
  livenessProbe: {tcpSocket: {port: http}}
  startupProbe: {exec: {command: ["true"]}, failureThreshold: 30}
  lifecycle: {preStop: {sleep: {seconds: 1}}}
  volumes: [{name: conf, configMap: {name: settings}}, {name: keys, secret: {secretName: keys, defaultMode: 0400}},
    {name: none, configMap: {name: none, optional: true}}, {name: tmp, emptyDir: {medium: Memory, sizeLimit: 1Mi}}]
  volumeMounts: [{name: conf, mountPath: /etc/mode, subPath: MODE}, {name: keys, mountPath: /keys}, {name: none, mountPath: /none}, {name: tmp, mountPath: /tmp}]
  initContainers: [{name: migrate, image: migrate, imagePullPolicy: Never}]
  sidecars: [{name: metrics, image: metrics, resources: {cpu: 50m}, readinessProbe: {httpGet: {port: http}}}]
  affinity:
    nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: broken, operator: DoesNotExist}]}]}}
    podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {data: eu}}}}]}
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {data: eu}}}]
  strategy: {rollingUpdate: {maxSurge: 50%, maxUnavailable: 0}}
`

func TestAppsRunOnRealClustersAndLeaveOneThatIsLost(t *testing.T) {
	f := newFleet(t)
	ctx := t.Context()
	_, err := f.SetPolicy(ctx, []schemas.PolicyFile{{Name: "residency.rego", Source: `package skerry.placement
deny contains "its data stays in the EU" if { input.app.labels.data == "eu"; not input.node.labels.region == "eu" }`}})
	require.NoError(t, err)

	t.Log("divided")
	planned, err := f.Plan(ctx, schemas.PlanRequest{Manifests: servertest.Read(t, web("web:1"))})
	require.NoError(t, err)
	require.Len(t, planned.Apps[0].Division.Shares, 3)
	f.Put(web("web:1"))
	shares := f.settled("web", nil)
	require.Len(t, shares, 3)
	tasks, err := f.Tasks(ctx, client.TaskFilter{App: "web"})
	require.NoError(t, err)
	require.Len(t, tasks, shares[""])
	f.awaitPods(f.east, "web", shares["east"], "web:1")
	f.awaitPods(f.west, "web", shares["west"], "web:1")
	require.Equal(t, "http", f.east.Kubectl(t, "get", "service", "web", namespace, "-o", "jsonpath={.spec.ports[0].targetPort}"))

	t.Log("denied by Rego, and admitted as an unprivileged Pod")
	f.east.Kubectl(t, "label", "namespace", "skerry-default", "pod-security.kubernetes.io/enforce=baseline")
	f.Put(whole)
	require.Equal(t, map[string]int{"east": 2}, f.settled("ledger", nil))
	explanation, err := f.Explain(ctx, schemas.DefaultTenant, "ledger")
	require.NoError(t, err)
	require.Contains(t, fmt.Sprint(explanation.Division.Refusals), "cluster west: denied by policy: its data stays in the EU")
	require.Contains(t, f.east.Kubectl(t, "get", "secrets", namespace, "-o", "yaml"), base64.StdEncoding.EncodeToString([]byte("opensesame")))
	require.Empty(t, f.west.Kubectl(t, "get", "secrets", namespace, "-o", "name"))
	require.NotContains(t, f.east.Kubectl(t, "get", "pods", namespace, "-o", "yaml"), "serviceAccountToken")

	t.Log("rolled out, and undone")
	f.Put(web("web:2"))
	shares = f.settled("web", func(app schemas.App, _ map[string]int) bool { return app.Revision == 2 })
	f.awaitPods(f.west, "web", shares["west"], "web:2")
	_, err = f.UndoApp(ctx, schemas.DefaultTenant, "web", 0)
	require.NoError(t, err)
	shares = f.settled("web", func(app schemas.App, _ map[string]int) bool { return app.Revision == 1 })
	f.awaitPods(f.west, "web", shares["west"], "web:1")

	t.Log("moved from a lost cluster, by a new leader")
	planned, err = f.Plan(ctx, schemas.PlanRequest{Without: []string{"cluster/west"}})
	require.NoError(t, err)
	require.Len(t, planned.Apps, 1)
	require.Len(t, planned.Apps[0].Division.Shares, 2)
	f.westAgent.Stop()
	// Only now are the timeouts short, which a busy machine may run into for east too.
	f.Stop()
	f.Config.SilentAfter, f.Config.LostAfter = time.Second, 2*time.Second
	f.Centre = servertest.Start(t, f.Config)
	f.settled("web", func(_ schemas.App, after map[string]int) bool {
		return after[""]+after["east"] == 6 && len(f.images(f.east, "web")) == after["east"]
	})
	f.awaitPods(f.west, "web", shares["west"], "web:1")

	t.Log("cleaned up when it returns, used again after a rebalance, and deleted")
	f.Attach("west", f.west.Kubeconfig)
	f.awaitPods(f.west, "web", 0, "")
	f.Put(strings.Replace(web("web:1"), "clusters: {}", "clusters: {names: [east], sites: false}", 1))
	f.settled("web", func(_ schemas.App, after map[string]int) bool { return after["east"] == 6 })
	f.Put(strings.Replace(web("web:1"), "clusters: {}", "clusters: {sites: false}", 1))
	f.settled("web", nil)
	await.True(t, "no task is left", func() (bool, []schemas.Task) {
		tasks, err := f.Tasks(ctx, client.TaskFilter{App: "web"})
		return err == nil && len(tasks) == 0, tasks
	})
	moves, err := f.Rebalance(ctx, schemas.Rebalance{Tenant: schemas.DefaultTenant, App: "web"})
	require.NoError(t, err)
	require.Len(t, moves.Apps, 1)
	f.settled("web", func(_ schemas.App, after map[string]int) bool { return after["west"] > 0 })
	for _, name := range []string{"web", "ledger"} {
		_, err = f.Delete(ctx, "apps", schemas.DefaultTenant, name)
		require.NoError(t, err)
	}
	for _, cluster := range []*kubetest.Cluster{f.east, f.west} {
		await.True(t, "nothing is left", func() (bool, string) {
			left := cluster.Kubectl(t, "get", "deployments,pods,services,configmaps,secrets,networkpolicies", namespace, "-l", "skerry/app", "-o", "name") +
				cluster.Kubectl(t, "get", "secrets", namespace, "-o", "name")
			return left == "", left
		})
	}
}

func TestAnAppThatSelectsClustersRunsInAFleetWithNone(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	c.Join("harbour/n1")
	require.Len(t, c.Deploy("web", "replicas: 2, clusters: {}"), 2)
}
