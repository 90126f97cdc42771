package server_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/gittest"
	"github.com/skerry-edge/skerry/internal/testhost/kubetest"
	"github.com/skerry-edge/skerry/schemas"
)

const storedForClusters = `{apiVersion: skerry/v1, kind: Cluster, metadata: {name: north, labels: {tier: large}}, spec: {tenants: [acme], ingressTenant: acme}}
---
{apiVersion: skerry/v1, kind: ClusterGrant, metadata: {name: g}, spec: {subjects: [{tenant: acme}], clusters: {}, namespaces: [default], clusterRole: view}}
---
{apiVersion: skerry/v1, kind: Propagation, metadata: {name: p}, spec: {clusters: {}, leastLoaded: 1, objects: [{apiVersion: v1, kind: Namespace, metadata: {name: shop}}]}}`

const storedIngress = `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: shop, annotations: {skerry/global: "true"}},
  spec: {rules: [{host: shop.test, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: shop, port: {number: 80}}}}]}}]}}`

// storeClusters gives a centre one of each thing that clusters and Git put in its log and in Postgres.
func storeClusters(t *testing.T, c *servertest.Centre) {
	t.Helper()
	ctx, cluster := t.Context(), kubetest.Start(t, kubetest.Options{Controllers: true, Nodes: 1})
	c.Put(storedForClusters)
	defer c.Attach("north", cluster.Kubeconfig).Stop()
	cluster.Apply(t, storedIngress)
	c.Deploy("acme/abroad", "replicas: 2, clusters: {sites: false}, whenDisconnected: keep")
	await.True(t, "the Propagation is applied and the Ingress is a Route", func() (bool, schemas.Propagation) {
		sent, _ := c.Propagation(ctx, "p")
		routes, _ := c.Routes(ctx, "acme")
		return len(sent.Clusters) == 1 && sent.Clusters[0].State == schemas.DeliveryApplied && len(routes) == 2, sent
	})
	if status, body := c.Plain(http.MethodGet, "/clusters/north/api/v1/namespaces/shop", c.Server.Admin.Token, ""); status != http.StatusOK {
		t.Fatal(status, body)
	}
	awaitAudited(t, c)

	repo := gittest.New(t)
	commit := repo.Commit(gittest.Files{"c.yaml": "{apiVersion: skerry/v1, kind: ConfigMap, metadata: {name: from-git}, spec: {data: {a: b}}}"})
	c.Put(fmt.Sprintf("{apiVersion: skerry/v1, kind: GitSource, metadata: {namespace: acme, name: main}, spec: {url: %q, prune: true}}", repo.URL()))
	await.True(t, "the commit is applied", func() (bool, schemas.GitSource) {
		source, _ := c.GitSource(ctx, "acme", "main")
		return source.Commit == commit, source
	})
	// The repository will be gone.
	_, err := c.SuspendGitSource(ctx, "acme", "main", true)
	must(t, err)
}

func awaitAudited(t *testing.T, c *servertest.Centre) {
	t.Helper()
	awaitSQL(t, c, "SELECT count(*) FROM report.cluster_requests WHERE object = 'shop' AND status = 200", "1")
}

// findClusters looks for what a fixture's answers do not have.
func findClusters(t *testing.T, c *servertest.Centre) {
	t.Helper()
	for object := range strings.SplitSeq(storedForClusters, "\n---\n") {
		if outcome(t, c, object) != schemas.OutcomeUnchanged {
			t.Errorf("it has lost %s", object)
		}
	}
	routes, err := c.Routes(t.Context(), "acme")
	if !slices.ContainsFunc(routes, func(route schemas.Route) bool { return strings.HasPrefix(route.Name, "ingress-shop") }) {
		t.Errorf("it has lost the Route of an Ingress: %+v, %v", routes, err)
	}
}
