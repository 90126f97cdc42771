package dashboard

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/internal/testhost/gittest"
	"github.com/skerry-edge/skerry/internal/testhost/kubetest"
	"github.com/skerry-edge/skerry/schemas"
)

// markup would run, or make an element, wherever it were taken for HTML.
const markup = `"'></textarea><img src=x onerror=alert(1)><script>alert(2)</script>`

// hostile is markup that says where it was put.
func hostile(where string) string { return where + markup }

func quoted(text string) string { return string(must(json.Marshal(text))) }

// hostileFleet has markup wherever the centre accepts it, and returns an admin's token.
func hostileFleet(t *testing.T) (*servertest.Centre, string) {
	config := servertest.Defaults(t)
	config.Gateway.Listen = "127.0.0.1:0"
	c := servertest.Start(t, config)
	node := c.Join("harbour/a")
	c.Join("harbour/denied")
	must(c.SetPolicy(t.Context(), []schemas.PolicyFile{{Name: "rules.rego", Source: fmt.Sprintf(
		"package skerry.placement\n# %s\ndeny contains %s if input.node.name == \"denied\"\nscores[\"own\"] := 50\n", hostile("source"), quoted(hostile("deny")))}}))
	task := c.Deploy("web", "replicas: 1, ports: [{name: http, containerPort: 80}]")[0]
	node.Machine.Print(task.RuntimeID, "\x1b[31m"+hostile("output")+"\x1b[0m\u202e"+strings.Repeat("W", 2000))
	node.Machine.SetFaults("broken", sim.Faults{Pull: hostile("pull")})
	c.Put("{apiVersion: skerry/v1, kind: App, metadata: {name: nightly}, spec: {image: x, job: {backoffLimit: 0}}}")
	job := await.True(t, "the job runs", func() (bool, []schemas.Task) {
		tasks := must(c.Tasks(t.Context(), client.TaskFilter{App: "nightly"}))
		return len(tasks) == 1 && tasks[0].RuntimeID != "", tasks
	})[0]
	node.Machine.Print(job.RuntimeID, hostile("last words"))
	node.Machine.Exit(job.RuntimeID, 3)
	c.Put(fmt.Sprintf(`{apiVersion: skerry/v1, kind: App, metadata: {name: broken}, spec: {image: broken}}
---
{apiVersion: skerry/v1, kind: App, metadata: {name: huge}, spec: {image: x, resources: {cpu: 64}}}
---
{apiVersion: skerry/v1, kind: Route, metadata: {name: web}, spec: {hosts: [web.example.com], backends: [{app: absent}], rules: [{path: {regex: %s}, backends: [{app: web}]}]}}`,
		quoted(hostile("/path"))))

	repo := gittest.New(t)
	repo.Commit(gittest.Files{"app.yaml": "{apiVersion: skerry/v1, kind: App, metadata: {name: fetched}, spec: {image: x}}"})
	// Git's own commands would strip the brackets from an author.
	commit := fmt.Sprintf("tree %s\nauthor author\"' onclick=alert(3) &lt; <img src=x onerror=alert(1)> 1700000000 +0000\ncommitter c <c@example.com> 1700000000 +0000\n\n%s\n",
		repo.Git("rev-parse", "HEAD^{tree}"), hostile("commit"))
	repo.Git("update-ref", "refs/heads/main", repo.Feed(commit, "hash-object", "-t", "commit", "-w", "--literally", "--stdin"))
	c.Put(fmt.Sprintf("{apiVersion: skerry/v1, kind: GitSource, metadata: {name: main}, spec: {url: %q, ref: main}}", repo.URL()))

	cluster := kubetest.Start(t, kubetest.Options{Nodes: 1})
	cluster.Apply(t, `{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}`+deployment("orders", hostile("image"), 1)+
		fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "orders-1"}, "spec": {"nodeName": "node-1", "containers": [{"name": "main", "image": %s}]}}`, quoted(hostile("image"))))
	cluster.SetLog("default", "orders-1", func(ctx context.Context, out io.Writer, _ bool) {
		_, _ = fmt.Fprintln(out, hostile("pod"))
		<-ctx.Done()
	})
	c.Attach("north", cluster.Kubeconfig)
	c.AwaitCluster("north", "is ready", func(cluster schemas.Cluster) bool { return cluster.State == schemas.ClusterReady })
	token := c.Token(schemas.TokenRequest{Role: schemas.RoleAdmin, Name: hostile("token")}).Token
	await.True(t, "admins may use the cluster", func() (bool, string) {
		status, body := c.Plain(http.MethodGet, "/clusters/north/api/v1/namespaces/default/pods/orders-1/log?limitBytes=1&container=none", token, "")
		return status == http.StatusBadRequest, body
	})
	await.True(t, "the commit is applied", func() (bool, []schemas.Task) {
		tasks := must(c.Tasks(t.Context(), client.TaskFilter{App: "fetched"}))
		return len(tasks) > 0, tasks
	})
	return c, token
}

var (
	// text is a string in JSON, and what follows it.
	text = regexp.MustCompile(`"((?:[^"\\]|\\.)*)"(:?)`)
	// spared are times, roles and the states that decide what a page asks for next.
	spared = regexp.MustCompile(`^(\d{4}-\d\d-\d\dT.*|admin|ready|)$`)
)

// tainting stands for a centre that checks no name: it adds markup to every string of its answers, and takes it out of requests.
func tainting(t *testing.T, centre string) (origin string) {
	suffix := strings.Trim(quoted(markup), `"`)
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		FlushInterval: -1, ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		Rewrite: func(r *httputil.ProxyRequest) {
			query := r.In.URL.Query()
			for name := range query {
				query.Set(name, strings.ReplaceAll(query.Get(name), markup, ""))
			}
			r.Out.URL = &url.URL{Scheme: "http", Host: centre, Path: strings.ReplaceAll(r.In.URL.Path, markup, ""), RawQuery: query.Encode()}
			r.Out.Header.Del("Accept-Encoding")
			if r.In.ContentLength > 0 {
				body := bytes.ReplaceAll(must(io.ReadAll(r.In.Body)), []byte(strings.ReplaceAll(markup, `"`, `\"`)), nil)
				r.Out.Body, r.Out.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
			}
		},
		ModifyResponse: func(r *http.Response) error {
			if !strings.Contains(r.Header.Get("Content-Type"), "json") {
				return nil
			}
			body, err := io.ReadAll(r.Body)
			body = text.ReplaceAllFunc(body, func(found []byte) []byte {
				if parts := text.FindSubmatch(found); len(parts[2]) == 0 && !spared.Match(parts[1]) {
					return []byte(`"` + string(parts[1]) + suffix + `"`)
				}
				return found
			})
			r.Header.Del("Content-Length")
			r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), -1
			return err
		},
	})
	t.Cleanup(proxy.Close)
	return proxy.URL
}

// shows checks that a page has some texts as text, that nothing has become an element, and that nothing has pushed it out of shape.
func (b *tab) shows(address string, texts ...string) {
	b.t.Helper()
	b.visit(address, texts...)
	if made := b.eval(`[...document.querySelectorAll("body script, img:not([src$='mark.svg']), [onerror], [onclick], a[href]:not([href^='#/'])")].map((e) => e.outerHTML)`); made != "" {
		b.t.Errorf("%s has %s", address, made)
	}
	if b.eval("document.documentElement.scrollWidth > innerWidth") == "true" {
		b.t.Errorf("%s is wider than the window", address)
	}
	b.lacks("\u202e", "\x1b", "undefined", "NaN", "[object")
}

func TestHostileTextStaysText(t *testing.T) {
	t.Parallel()
	c, token := hostileFleet(t)
	named := url.PathEscape(markup)

	t.Run("wherever the centre accepts it", func(t *testing.T) {
		b := openTab(t, "http://"+c.Config.Listen)
		b.signIn(token)
		b.shows("/fleet", hostile("token"))
		b.shows("/apps/default/broken", hostile("pull"))
		b.shows("/fleet/harbour/a", hostile("pull"))
		b.shows("/apps/default/web?tab=why", hostile("deny"))
		b.shows("/apps/default/web?tab=logs", hostile("output")+"\ufffdWWW")
		b.shows("/apps/default/nightly", "exited with code 3")
		b.shows("/apps/default/nightly?tab=logs", hostile("last words"))
		b.shows("/events?type=task", hostile("pull"))
		b.shows("/events?type=token", hostile("token"))
		b.shows("/apps/default/fetched?tab=events", `author"' onclick=alert(3) &lt; <img src=x onerror=alert(1)>`)
		b.shows("/routes", hostile("/path"))
		b.shows("/clusters/north", hostile("image"), "orders-1")
		b.shows("/clusters/north/default/orders-1", hostile("image"), hostile("pod"))
		b.shows("/policy", "rules.rego")
		b.until(js(`document.querySelector("textarea").value.includes(%s)`, hostile("source")))
		b.shows("/events?site="+url.QueryEscape(markup)+"&q="+url.QueryEscape(markup), markup)
		b.shows("/fleet/"+named, markup)

		// The policy would stop what the code let through.
		if got := b.eval(`(() => { try { document.body.innerHTML = "<b>" } catch (error) { return error.name } })()`); got != "TypeError" {
			t.Errorf("setting innerHTML gives %s", got)
		}
		await.True(t, "the test hears of that violation", func() (bool, []string) {
			b.mu.Lock()
			defer b.mu.Unlock()
			heard := len(b.incidents) == 1 && strings.Contains(b.incidents[0], "TrustedHTML")
			if heard {
				b.incidents = nil
			}
			return heard, b.incidents
		})
	})

	// A request outside the grant would show on the console.
	t.Run("to a tenant whose grant has one namespace", func(t *testing.T) {
		c.Put("{apiVersion: skerry/v1, kind: ClusterGrant, metadata: {name: acme}, spec: {subjects: [{tenant: acme}], clusters: {}, namespaces: [default], clusterRole: cluster-admin}}")
		viewer := c.Token(schemas.TokenRequest{Role: schemas.RoleViewer, Tenant: "acme"}).Token
		await.True(t, "the grant is bound", func() (bool, string) {
			status, body := c.Plain(http.MethodGet, "/clusters/north/api/v1/namespaces/default/pods", viewer, "")
			return status == http.StatusOK, body
		})
		b := openTab(t, "http://"+c.Config.Listen)
		b.signIn(viewer)
		b.shows("/clusters", "north")
		b.shows("/clusters/north", hostile("image"), "orders-1")
		b.lacks("Every namespace", "kube-system", "forbidden")
		b.shows("/clusters/north/default/orders-1", hostile("pod"))
		b.shows("/policy", "Not for your role")
		b.expectFailures()
		b.shows("/clusters/north?namespace=kube-system", "No workloads.", "No Pods.")
		b.until(`document.querySelector("main .notice.warn")`)
	})

	t.Run("in every string of every answer, without the help of the policy", func(t *testing.T) {
		b := openTab(t, tainting(t, c.Config.Listen))
		b.run(page.SetBypassCSP(true), chromedp.EmulateViewport(390, 800))
		b.signIn(token)
		for address, name := range map[string]string{
			"/fleet": "harbour", "/fleet/harbour": "denied", "/fleet/harbour/a": "sim", "/apps": "huge", "/apps/default/web": "running",
			"/apps/default/web?tab=rollout": "harbour", "/apps/default/web?tab=why": "harbour", "/apps/default/huge?tab=why": "harbour",
			"/apps/default/web?tab=logs": "output", "/apps/default/web?tab=events": "task.placed", "/events": "default", "/routes": "web.example.com",
			"/clusters": "north", "/clusters/north" + named: "orders", "/clusters/north/default/orders-1": "pod", "/policy": "rules.rego",
		} {
			b.shows(address, hostile(name))
		}
		b.visit("/fleet/harbour/a")
		b.press("Drain…")
		b.sees("Drain "+hostile("harbour"), "Leave")
		b.visit("/policy")
		b.tabTo("The text of")
		b.run(chromedp.Evaluate(js(`document.activeElement.select(); document.execCommand("insertText", false, %s)`, "package skerry.placement\ndeny contains \"never\" if true"), nil))
		b.press("Show the effect")
		b.shows("/policy", hostile("never"))
	})
}
