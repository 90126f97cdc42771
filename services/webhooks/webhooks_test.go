package webhooks_test

import (
	"bufio"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/gittest"
	"github.com/skerry-edge/skerry/internal/testhost/need"
	"github.com/skerry-edge/skerry/schemas"
)

// TestWebhooks has the cases that can share a centre. Each has a tenant of its own. They mostly wait, so all run at once.
func TestWebhooks(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	config.RequestsPerSecond = 100_000
	centre := servertest.Start(t, config)
	var all sync.WaitGroup
	for name, test := range map[string]func(*testing.T, *servertest.Centre){
		"chosen events come signed, in order and without feedback": ordering,
		"a failure is shown, and retried with backoff":             retrying,
		"no redirect is followed, and no answer is waited out":     oddAnswers,
		"endpoints that hang hold up no other":                     hanging,
		"410 and suspend hold events back":                         holding,
		"a Secret is tried at once, and may have several keys":     secrets,
		"a tenant's reaches nothing on this machine":               guarded,
		"the fleet's events take an operator":                      ofFleet,
		"Git declares and prunes them":                             fromGit,
		"the documented receiver verifies them":                    documented,
	} {
		all.Go(func() { t.Run(name, func(t *testing.T) { test(t, centre) }) })
	}
	all.Wait()
}

func ordering(t *testing.T, centre *servertest.Centre) {
	h, other := newHook(t, centre, "order"), newHook(t, centre, "order-other")
	app := func(h *hook, name string) string { return h.object("App", name, "image: x, replicas: 0") }
	centre.Put(app(h, "earlier"))
	text, want := "", []string{}
	for i := range 50 {
		text, want = text+app(h, fmt.Sprint("a", i))+"---\n", append(want, fmt.Sprint("a", i))
	}
	centre.Put(text + app(h, "unwanted") + "---\n" + app(other, "a1") + "---\n" + h.manifest("types: [app.applied], apps: [earlier, "+strings.Join(want, ", ")+"]"))
	got := h.gets(want...)
	require.Equal(t, "application/cloudevents+json", got[0].header.Get("Content-Type"))
	require.Equal(t, centre.History(client.EventFilter{Tenant: h.tenant, App: "a0"})[0], got[0].CloudEvent)
	require.Equal(t, got[49].ID, h.settles(50).LastEvent)

	all := newHook(t, centre, "order-all").apply("types: []")
	all.cause("one")
	all.settles(2)
	all.cause("two")
	all.gets("main", "one", "two")
	require.Len(t, centre.History(client.EventFilter{Tenant: all.tenant}), 4, "with the Secret's")
}

func retrying(t *testing.T, centre *servertest.Centre) {
	h := newHook(t, centre, "retry").apply("")
	h.answerWith(status(http.StatusServiceUnavailable, "Retry-After", "2"))
	h.cause("a", "b")
	failing := h.fails("answers 503 Service Unavailable")
	require.Equal(t, h.attempts(&h.refused, 1)[0].Time, failing.Waiting)
	require.GreaterOrEqual(t, failing.NextTry.Sub(failing.LastErrorTime), 2*time.Second)
	h.await("lags", func(w schemas.Webhook) bool { return w.LagSeconds > 0 })
	h.answerWith(nil)
	first, again := h.attempts(&h.refused, 1)[0], h.gets("a", "b")
	require.GreaterOrEqual(t, again[0].at.Sub(first.at), 2*time.Second)
	require.Equal(t, first.header.Get("webhook-id"), again[0].header.Get("webhook-id"))
	require.NotEqual(t, first.header.Get("webhook-id"), again[1].header.Get("webhook-id"))
	require.NotEqual(t, first.header.Get("webhook-timestamp"), again[0].header.Get("webhook-timestamp"))
	settled := h.settles(2)
	require.Zero(t, settled.LagSeconds+int64(settled.Failures))
	require.Contains(t, settled.LastError, "503")
}

func oddAnswers(t *testing.T, centre *servertest.Centre) {
	h, elsewhere := newHook(t, centre, "odd").apply(""), newHook(t, centre, "odd-other")
	h.answerWith(status(http.StatusTemporaryRedirect, "Location", elsewhere.server.URL))
	h.cause("a")
	h.fails("no redirect is followed")
	h.answerWith(func(w http.ResponseWriter, r *http.Request) {
		for len(h.attempts(&h.refused, 0)) < 3 && r.Context().Err() == nil {
			_, _ = w.Write(make([]byte, 4096))
		}
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
	h.cause("b")
	h.settles(2)
	require.Empty(t, elsewhere.attempts(&elsewhere.accepted, 0))
}

func hanging(t *testing.T, centre *servertest.Centre) {
	stuck := newHook(t, centre, "hang")
	stuck.answerWith(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	var text string
	for i := range 40 {
		text += strings.Replace(stuck.manifest(""), "main", fmt.Sprint("stuck-", i), 1) + "---\n"
	}
	centre.Put(text)
	h := newHook(t, centre, "hang").apply("")
	h.cause("a")
	stuck.attempts(&stuck.refused, 40)
	h.cause("b")
	h.gets("a", "b")
	hooks, err := centre.Webhooks(t.Context(), "hang")
	require.NoError(t, err)
	require.Len(t, hooks, 41)
	for _, hook := range hooks {
		require.Empty(t, hook.LastError, "none has had to time out")
	}
}

func holding(t *testing.T, centre *servertest.Centre) {
	h := newHook(t, centre, "hold").apply("")
	h.answerWith(status(http.StatusGone))
	h.cause("a")
	h.await("has stopped", func(w schemas.Webhook) bool { return w.State == schemas.WebhookStopped })
	h.answerWith(nil)
	h.apply("suspend: true").cause("b")
	h.await("lags", func(w schemas.Webhook) bool { return w.State == schemas.WebhookSuspended && w.LagSeconds > 1 })
	require.Empty(t, h.attempts(&h.accepted, 0))
	h.apply("").gets("a", "b")
	h.settles(2)

	h.apply("suspend: true")
	_, err := centre.Delete(t.Context(), "webhooks", h.tenant, "main")
	require.NoError(t, err)
	h.cause("dropped")
	h.apply("").cause("c")
	h.gets("a", "b", "c")
	h.settles(1)
}

func secrets(t *testing.T, centre *servertest.Centre) {
	h := newHook(t, centre, "keys")
	h.server = httptest.NewTLSServer(h)
	_, err := centre.Delete(t.Context(), "secrets", h.tenant, "hook")
	require.NoError(t, err)
	h.apply("").fails("has no Secret hook")
	h.cause("a")
	h.secret("key", key)
	h.fails("put its certificate in the Webhook's Secret as ca.crt")
	authority, old := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: h.server.Certificate().Raw})), "whsec_"+strings.Repeat("A", 32)
	h.secret("key", old, "ca.crt", authority)
	h.fails("401")
	h.secret("key", old+" "+key+"\n", "ca.crt", authority)
	require.Len(t, strings.Fields(h.gets("a")[0].header.Get("webhook-signature")), 2)
}

// guarded names only a listener of its own.
func guarded(t *testing.T, centre *servertest.Centre) {
	h, deployer := newHook(t, centre, "guard"), centre.As(schemas.RoleDeployer, "guard")
	var reached atomic.Bool
	private := httptest.NewUnstartedServer(h)
	private.Config.ConnState = func(net.Conn, http.ConnState) { reached.Store(true) }
	private.StartTLS()
	defer private.Close()
	_, err := deployer.Apply(t.Context(), servertest.Read(t, h.manifest("")))
	servertest.Refused(t, err, "only an admin may use http://")

	// It keeps an admin's reach only for as long as it keeps the admin's spec.
	h.apply("")
	deployer.Put(h.manifest(""))
	h.cause("a")
	h.gets("a")
	for i, host := range []string{"127.0.0.1", "localhost"} {
		deployer.Put(h.manifest(fmt.Sprintf("url: %q", strings.Replace(private.URL, "127.0.0.1", host, 1))))
		h.cause(fmt.Sprint("b", i))
		require.False(t, h.fails(host+" has no public address").ByAdmin)
	}
	require.False(t, reached.Load())

	var many string
	for i := range 32 {
		many += strings.Replace(h.manifest(fmt.Sprintf("url: %q", private.URL)), "main", fmt.Sprint("h", i), 1) + "---\n"
	}
	_, err = deployer.Apply(t.Context(), servertest.Read(t, many))
	servertest.Refused(t, err, "may give it 32 Webhooks")
	stranger := centre.As(schemas.RoleDeployer, "guard-other")
	_, err = stranger.Webhook(t.Context(), "guard", "main")
	servertest.Refused(t, err, "forbidden")
	listed, err := stranger.Webhooks(t.Context(), "")
	require.NoError(t, err)
	require.Empty(t, listed)
}

func ofFleet(t *testing.T, centre *servertest.Centre) {
	h, deployer := newHook(t, centre, "ops"), centre.As(schemas.RoleDeployer, "ops")
	secured := h.manifest(fmt.Sprintf("scope: fleet, suspend: true, url: %q", strings.Replace(h.server.URL, "http", "https", 1)))
	_, err := deployer.Apply(t.Context(), servertest.Read(t, secured))
	servertest.Refused(t, err, "only an operator may have the events of the whole fleet")
	_, err = centre.As(schemas.RoleOperator, "").Apply(t.Context(), servertest.Read(t, strings.Replace(secured, "main", "second", 1)))
	require.NoError(t, err)

	h.apply("scope: fleet, types: [service, tenant]")
	centre.Put("{apiVersion: skerry/v1, kind: Tenant, metadata: {name: of-none}}")
	centre.Put("{apiVersion: skerry/v1, kind: Service, metadata: {name: of-another, namespace: ops-other}, spec: {selector: {app: a}}}")
	h.gets("of-none", "of-another")
	for _, change := range []string{strings.Replace(secured, "scope: fleet, ", "", 1), h.object("Secret", "hook", "stringData: {key: x}")} {
		_, err = deployer.Apply(t.Context(), servertest.Read(t, change))
		servertest.Refused(t, err, "scope: fleet")
	}
	_, err = deployer.Delete(t.Context(), "webhooks", "ops", "main")
	servertest.Refused(t, err, "only an operator")
}

func fromGit(t *testing.T, centre *servertest.Centre) {
	h, repo := newHook(t, centre, "git"), gittest.New(t)
	repo.Commit(gittest.Files{"hook.yaml": h.manifest(""), "config.yaml": h.object("ConfigMap", "a", "")})
	centre.Put(h.object("GitSource", "main", fmt.Sprintf("url: %q, ref: main, scope: fleet, prune: true, interval: 24h", repo.URL())))
	require.NotNil(t, h.gets("a")[0].Data.Commit)
	repo.Commit(gittest.Files{"hook.yaml": ""})
	_, err := centre.SyncGitSource(t.Context(), h.tenant, "main")
	require.NoError(t, err)
	_, err = centre.Webhook(t.Context(), h.tenant, "main")
	servertest.Refused(t, err, "not found")
}

func documented(t *testing.T, centre *servertest.Centre) {
	const program = "../../examples/js/webhook.js"
	page, _ := os.ReadFile("../../docs/webhooks.md")
	source, _ := os.ReadFile(program)
	_, snippet, _ := strings.Cut(string(page), "```js\n")
	snippet, _, _ = strings.Cut(snippet, "```")
	require.Contains(t, snippet, "timingSafeEqual")
	require.Contains(t, string(source), snippet)

	need.Programs(t, "node")
	receiver := exec.CommandContext(t.Context(), "node", program, "0")
	out, err := receiver.StdoutPipe()
	require.NoError(t, err)
	receiver.Env, receiver.Stderr = append(os.Environ(), "WEBHOOK_KEY="+key), receiver.Stdout
	require.NoError(t, receiver.Start())
	t.Cleanup(func() { _ = receiver.Wait() })
	lines := bufio.NewScanner(out)
	require.True(t, lines.Scan())

	h := newHook(t, centre, "documented")
	h.secret("key", "whsec_"+strings.Repeat("A", 32))
	h.apply(fmt.Sprintf("url: %q", strings.TrimPrefix(lines.Text(), "listening at "))).cause("a")
	h.fails("401")
	h.secret("key", key)
	h.settles(1)
	require.True(t, lines.Scan())
	require.Contains(t, lines.Text(), "skerry.configmap.applied configmap/a")
}

func TestStatusWarnsWhileAWebhookCannotDeliver(t *testing.T) {
	t.Parallel()
	centre := servertest.Start(t, servertest.Defaults(t))
	warnings := func() []string {
		found, err := centre.Status(t.Context())
		require.NoError(t, err)
		return found.Warnings
	}
	failing, gone := newHook(t, centre, "failing").apply(""), newHook(t, centre, "gone").apply("")
	failing.answerWith(status(http.StatusServiceUnavailable))
	gone.answerWith(status(http.StatusGone))
	failing.cause("a")
	gone.cause("a")
	failing.fails("answers 503")
	gone.await("has stopped", func(w schemas.Webhook) bool { return w.State == schemas.WebhookStopped })
	require.Equal(t, []string{"2 Webhooks cannot deliver; see skerry get webhooks -A"}, warnings())
	gone.apply("suspend: true")
	failing.answerWith(nil)
	failing.settles(1)
	require.Empty(t, warnings())
}
