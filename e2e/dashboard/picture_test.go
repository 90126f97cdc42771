package dashboard

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/kubetest"
	"github.com/skerry-edge/skerry/schemas"
)

var (
	pictures = flag.String("pictures", "", "a folder for a screenshot of each page: light, dark and narrow")
	linger   = flag.Bool("linger", false, "with -pictures, take none, but keep the fleet up for a browser of your own")
)

var sceneSites = []struct {
	name        string
	nodes, busy int
}{
	{"aberdeen", 6, 4}, {"antwerp", 9, 14}, {"bergen", 5, 3}, {"bilbao", 4, 1}, {"cork", 3, 2}, {"gdansk", 7, 9},
	{"genoa", 6, 14}, {"hamburg", 10, 17}, {"lisbon", 5, 5}, {"marseille", 8, 7}, {"rotterdam", 11, 16}, {"tallinn", 4, 0},
}

const scenePolicy = `package skerry.placement

deny contains "eu data stays in the eu" if {
	input.app.labels.residency == "eu"
	input.node.site in {"aberdeen", "bergen"}
}

scores["tariff"] := 100 if input.node.labels.tariff == "flat"

weights["tariff"] := 15
`

const sceneRoutes = `
{apiVersion: skerry/v1, kind: Route, metadata: {name: storefront, namespace: shop}, spec: {hosts: [shop.example.com, www.example.com],
  rules: [{path: {prefix: /checkout}, backends: [{app: checkout}]}], backends: [{app: storefront}]}}
---
{apiVersion: skerry/v1, kind: Route, metadata: {name: cache, namespace: video}, spec: {hosts: ["*.cdn.example.com"], backends: [{app: cache}]}}
---
{apiVersion: skerry/v1, kind: Route, metadata: {name: docs, namespace: shop}, spec: {hosts: [docs.example.com], backends: [{app: docs}]}}`

func deployment(name, image string, replicas int) string {
	return fmt.Sprintf(`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": %q}, "spec": {"replicas": %d, "selector": {"matchLabels": {"app": %[1]q}},
		"template": {"metadata": {"labels": {"app": %[1]q}}, "spec": {"containers": [{"name": "main", "image": %[3]q, "resources": {"requests": {"cpu": "600m", "memory": "700Mi"}}}]}}}}`, name, replicas, image)
}

// stage makes a dozen sites with uneven load, a silent and a lost node, a rollout, a pending app and a cluster.
func stage(t *testing.T) (c *servertest.Centre, token string) {
	config := servertest.Defaults(t)
	config.OfferEvery, config.Gateway.Listen = time.Second, "127.0.0.1:0"
	c, nodes := servertest.Start(t, config), map[string]*servertest.Node{}
	token = c.Token(schemas.TokenRequest{Role: schemas.RoleAdmin, Name: "on-call"}).Token
	for i, site := range sceneSites {
		for n := 1; n <= site.nodes; n++ {
			name := fmt.Sprintf("%s/edge-%02d", site.name, n)
			node := c.NewNode(name)
			node.Config.Simulated, node.Config.Labels = true, map[string]string{"tariff": []string{"flat", "metered"}[i%2], "disk": []string{"hdd", "nvme", "nvme"}[n%3]}
			node.Machine.SetFaults("registry.example.com/storefront:4.2.0", sim.Faults{Readiness: i > 4})
			node.Start(t)
			nodes[name] = node
		}
	}
	for name := range nodes {
		c.AwaitNode(name, schemas.NodeReady)
	}
	must(c.SetPolicy(t.Context(), []schemas.PolicyFile{{Name: "residency.rego", Source: scenePolicy}}))
	put := func(id, image, spec string) {
		tenant, name, _ := strings.Cut(id, "/")
		c.Put(fmt.Sprintf("{apiVersion: skerry/v1, kind: App, metadata: {namespace: %s, name: %s, labels: {residency: %s}}, spec: {image: 'registry.example.com/%s', %s}}",
			tenant, name, map[bool]string{true: "eu", false: "any"}[tenant == "shop" && name != "storefront" || tenant == "ml"], image, spec))
	}
	var overrides []string
	for _, site := range sceneSites {
		overrides = append(overrides, fmt.Sprintf("{sites: [%s], replicas: %d}", site.name, site.busy))
	}
	const http = "ports: [{name: http, containerPort: 80}], "
	storefront := http + "perSite: 3, resources: {cpu: 2, memory: 6Gi}, readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}, " +
		"progressDeadlineSeconds: 3600, strategy: {waves: [{sites: [aberdeen, antwerp]}, {sites: [bergen, bilbao, cork]}, {sites: [gdansk, genoa]}]}"
	put("video/transcoder", "transcoder:2.8.1", "perSite: 1, resources: {cpu: 9, memory: 14Gi}, overrides: ["+strings.Join(overrides, ", ")+"]")
	put("platform/telemetry", "telemetry:0.19", "everyNode: true, resources: {cpu: 500m, memory: 1Gi}")
	put("video/cache", "cache:7.5", http+"perSite: 3, resources: {cpu: 3, memory: 56Gi}")
	put("shop/storefront", "storefront:4.1.3", storefront)
	put("shop/checkout", "checkout:1.12.0", http+"replicas: 14, nodeSelector: {disk: nvme}, resources: {cpu: 4, memory: 20Gi}")
	put("platform/resolver", "resolver:1.11", "perSite: 2, resources: {cpu: 250m, memory: 512Mi}")
	await.True(t, "the apps have converged", func() (bool, []schemas.App) {
		apps := must(c.Apps(t.Context(), ""))
		return !slices.ContainsFunc(apps, func(app schemas.App) bool { return !app.Converged }), apps
	})
	c.Put(sceneRoutes)
	cluster := kubetest.Start(t, kubetest.Options{Controllers: true, Nodes: 3})
	cluster.Apply(t, deployment("orders", "registry.example.com/orders:3.4", 4)+deployment("search", "registry.example.com/search:8.15", 3)+deployment("mailer", "registry.example.com/absent:1.0", 1))
	c.Put("{apiVersion: skerry/v1, kind: Cluster, metadata: {name: frankfurt, labels: {region: eu-central}}, spec: {}}")
	c.Attach("frankfurt", cluster.Kubeconfig)

	for name, lostAfter := range map[string]time.Duration{"lisbon/edge-04": 6 * time.Second, "gdansk/edge-06": time.Hour} {
		site, _, _ := strings.Cut(name, "/")
		must(c.TimeSite(t.Context(), site, &schemas.Timings{OfferEveryMillis: 1000, SilentAfterMillis: 5000, LostAfterMillis: lostAfter.Milliseconds()}))
		nodes[name].Stop()
	}
	c.AwaitNode("lisbon/edge-04", schemas.NodeLost)
	c.AwaitNode("gdansk/edge-06", schemas.NodeSilent)
	must(c.Maintain(t.Context(), schemas.Maintenance{Site: "marseille", Node: "edge-08", Availability: schemas.Cordoned}))
	put("ml/inference", "inference:0.7.2", "replicas: 8, nodeSelector: {disk: nvme}, resources: {cpu: 29, memory: 96Gi}")
	put("shop/storefront", "storefront:4.2.0", storefront)
	await.True(t, "the rollout is in its third wave", func() (bool, schemas.App) {
		app := must(c.App(t.Context(), "shop", "storefront"))
		return app.Updated >= 15, app
	})
	for _, task := range must(c.Tasks(t.Context(), client.TaskFilter{App: "checkout"})) {
		for i := range 40 {
			nodes[task.Site+"/"+task.Node].Machine.Print(task.RuntimeID, fmt.Sprintf("%s INFO POST /checkout/%d status=201 took=%dms", time.Now().Format(time.RFC3339), 48210+7*i, 12+i*37%90))
		}
	}
	return c, token
}

func TestPictures(t *testing.T) {
	if *pictures == "" {
		t.Skip("make dashboard-pictures takes them")
	}
	c, token := stage(t)
	origin := "http://" + c.Config.Listen
	if *linger {
		fmt.Printf("%s/#token=%s\n", origin, token)
		<-t.Context().Done()
	}
	if err := os.MkdirAll(*pictures, 0o750); err != nil {
		t.Fatal(err)
	}
	b := openTab(t, origin)
	b.signIn(token)
	for _, look := range []struct {
		name, scheme string
		width        int64
	}{{"light", "light", 1440}, {"dark", "dark", 1440}, {"narrow", "light", 390}} {
		b.prefer(look.scheme)
		b.run(chromedp.EmulateViewport(look.width, 968))
		for _, page := range [][2]string{
			{"fleet", "/fleet"}, {"site", "/fleet/lisbon"}, {"node", "/fleet/genoa/edge-02"}, {"apps", "/apps"}, {"tasks", "/apps/shop/storefront"},
			{"rollout", "/apps/shop/storefront?tab=rollout"}, {"why-here", "/apps/shop/checkout?tab=why"}, {"why-pending", "/apps/ml/inference?tab=why"},
			{"logs", "/apps/shop/checkout?tab=logs"}, {"routes", "/routes"}, {"clusters", "/clusters"}, {"cluster", "/clusters/frankfurt"},
			{"events", "/events"}, {"policy", "/policy"},
		} {
			b.visit(page[1])
			b.until(`document.querySelector(".log")?.textContent ?? true`)
			var image []byte
			b.run(chromedp.CaptureScreenshot(&image))
			if err := os.WriteFile(filepath.Join(*pictures, page[0]+"-"+look.name+".png"), image, 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
}
