package server_test

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"flag"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
	"github.com/skerry-edge/skerry/services/gateway"
)

var newFixture = flag.String("fixture", "", "first store what this build writes, as testdata/NAME.zip")

// asked are the routes whose answers a new fixture gets.
var asked = []string{
	"apps", "tasks", "nodes", "tokens", "tenants", "policy/history", "tenants/acme/apps/web/explanation", "clusters", "propagations", "gitsources",
}

const countApplied = "SELECT count(*) FROM report.audit WHERE action = 'app.applied' AND object NOT LIKE '%abroad'"

const storedSecret = "{apiVersion: skerry/v1, kind: Secret, metadata: {namespace: acme, name: db}, spec: {stringData: {password: stored}}}"

var storedNetwork = []string{
	"{apiVersion: skerry/v1, kind: AddressPool, metadata: {name: p}, spec: {cidr: 172.24.0.0/20}}",
	"{apiVersion: skerry/v1, kind: Service, metadata: {namespace: acme, name: www}, spec: {app: web, ports: [{port: 8080, targetPort: 80}]}}",
	"{apiVersion: skerry/v1, kind: NetworkPolicy, metadata: {namespace: acme, name: web}, spec: {podSelector: {}, ingress: [{ports: [{port: 80}]}]}}",
}

var storedTraffic = []string{
	"{apiVersion: skerry/v1, kind: Route, metadata: {namespace: acme, name: www}, spec: {hosts: [www.test], backends: [{service: www}], failover: {primary: [harbour]}}}",
	"{apiVersion: skerry/v1, kind: TrafficMap, metadata: {name: m}, spec: {clients: [{cidrs: [192.0.2.0/24], sites: [harbour]}]}}",
	"{apiVersion: skerry/v1, kind: DNSZone, metadata: {name: z}, spec: {domain: test, nameservers: [{name: ns.example.net}]}}",
}

var storedWebhook = []string{
	"{apiVersion: skerry/v1, kind: Secret, metadata: {namespace: acme, name: hook}, spec: {stringData: {key: whsec_c3RvcmVkIHN0b3JlZCBzdG9yZWQgc3RvcmVk}}}",
	"{apiVersion: skerry/v1, kind: Webhook, metadata: {namespace: acme, name: hook}, spec: {url: 'https://hooks.invalid', secretRef: {name: hook}, suspend: true}}",
}

// openGateway has it find its config without the centre, if the fixture has one.
func openGateway(t *testing.T, dataDir string) (stored bool) {
	t.Helper()
	token, err := os.ReadFile(filepath.Join(dataDir, "gateway-token"))
	if err != nil {
		return false
	}
	g, err := gateway.Open(gateway.Config{
		Token: string(token), Site: schemas.CentreSite, Name: "g", DataDir: filepath.Join(dataDir, "gateway"), Listen: "127.0.0.1:0", Log: servertest.Logger(t),
	})
	must(t, err)
	defer g.Close()
	must(t, g.Ready(t.Context()))
	return true
}

func answersOf(t *testing.T, c *servertest.Centre, token string, paths []string) map[string]json.RawMessage {
	t.Helper()
	answers := map[string]json.RawMessage{}
	for _, path := range paths {
		status, body := c.Plain(http.MethodGet, "/api/v1/"+path, token, "")
		if answers[path] = json.RawMessage(body); status != http.StatusOK {
			t.Fatalf("%s gives %d %s", path, status, body)
		}
	}
	return answers
}

// holds reports whether later has all that earlier has. It may have further fields and, at the ends of its lists, further items.
func holds(later, earlier json.RawMessage) bool {
	var fields [2]map[string]json.RawMessage
	var items [2][]json.RawMessage
	ok := true
	switch {
	case json.Unmarshal(earlier, &fields[0]) == nil && json.Unmarshal(later, &fields[1]) == nil:
		for name, value := range fields[0] {
			ok = ok && holds(fields[1][name], value)
		}
	case json.Unmarshal(earlier, &items[0]) == nil && json.Unmarshal(later, &items[1]) == nil:
		for i, item := range items[0] {
			ok = ok && i < len(items[1]) && holds(items[1][i], item)
		}
	default:
		ok = string(later) == string(earlier)
	}
	return ok
}

func storeFixture(t *testing.T, name string) {
	t.Helper()
	dir, ctx := t.TempDir(), t.Context()
	config := servertest.Defaults(t)
	config.DataDir, config.Postgres = filepath.Join(dir, "centre"), servertest.Postgres(t)
	config.Gateway.Listen = "127.0.0.1:0"
	c := servertest.Start(t, config)
	n := c.NewNode("harbour/dock-1")
	n.Config.DataDir = filepath.Join(dir, "agent")
	n.Start(t)
	c.Put("{apiVersion: skerry/v1, kind: Tenant, metadata: {name: acme}, spec: {quota: {tasks: 9}}}")
	c.Put(strings.Join(slices.Concat(storedNetwork, storedTraffic), "\n---\n"))
	_, err := c.SetPolicy(ctx, []schemas.PolicyFile{{Name: "p.rego", Source: "package skerry.placement\ndeny contains 1 if input.node.site == \"x\""}})
	must(t, err)
	c.As(schemas.RoleDeployer, "acme").Deploy("acme/web", "replicas: 2, env: {A: b}, resources: {cpu: 100m}, ports: [{name: http, containerPort: 80}]")
	c.Deploy("solo", "whenDisconnected: stop")
	_, err = c.LabelSite(ctx, "harbour", schemas.LabelChange{Set: map[string]string{"region": "north"}})
	must(t, err)
	storeClusters(t, c)
	_, err = c.Apply(client.WithIdempotencyKey(ctx, "stored"), servertest.Read(t, strings.Join(storedWebhook, "\n---\n")))
	must(t, err)
	archive(t, c)
	c.Put(storedSecret)
	c.Deploy("acme/web", "replicas: 2, args: [two], "+usesPassword)
	_, err = c.RevokeToken(ctx, c.Token(schemas.TokenRequest{Role: schemas.RoleOperator, Name: "former"}).ID)
	must(t, err)
	n.Stop()
	// As after a reboot, its lease is from another boot.
	leases := filepath.Join(n.Config.DataDir, "leases.json")
	stored, _ := os.ReadFile(leases)
	must(t, os.WriteFile(leases, regexp.MustCompile(`"boot":"[^"]*"`).ReplaceAll(stored, []byte(`"boot":"earlier"`)), 0o600))
	must(t, os.Rename(backUp(t, c, true), filepath.Join(dir, "backup")))
	awaitSQL(t, c, countApplied, "3")
	c.Stop()
	must(t, exec.Command("pg_dump", "--inserts", "--no-owner", "--no-acl", "-f", filepath.Join(dir, "postgres.sql"), config.Postgres).Run())

	// Offers do not outlast a restart.
	c = servertest.Start(t, c.Config)
	var answers bytes.Buffer
	encoder := json.NewEncoder(&answers)
	encoder.SetEscapeHTML(false)
	must(t, encoder.Encode(answersOf(t, c, c.Server.Admin.Token, asked)))
	c.Stop()
	must(t, os.WriteFile(filepath.Join(dir, "answers.json"), answers.Bytes(), 0o600))
	file, err := os.OpenFile(filepath.Join("testdata", name+".zip"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	must(t, err)
	zipped := zip.NewWriter(file)
	must(t, zipped.AddFS(os.DirFS(dir)))
	must(t, zipped.Close())
	must(t, file.Close())
}

// A fixture is never changed. Its keys and tokens are of no real fleet.
func TestWhatEveryReleaseStoredOpensWhole(t *testing.T) {
	if *newFixture != "" {
		storeFixture(t, *newFixture)
	}
	fixtures, _ := filepath.Glob("testdata/*.zip")
	if len(fixtures) == 0 {
		t.Fatal("there are no fixtures")
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) { openFixture(t, fixture) })
	}
}

func openFixture(t *testing.T, fixture string) {
	t.Helper()
	dir, ctx := t.TempDir(), t.Context()
	zipped, err := zip.OpenReader(fixture)
	must(t, err)
	defer func() { _ = zipped.Close() }()
	must(t, os.CopyFS(dir, zipped))
	var want map[string]json.RawMessage
	stored, _ := os.ReadFile(filepath.Join(dir, "answers.json"))
	must(t, json.Unmarshal(stored, &want))

	config := servertest.Defaults(t)
	config.DataDir, config.Postgres = filepath.Join(dir, "centre"), servertest.Postgres(t)
	conn, err := pgx.Connect(ctx, config.Postgres)
	must(t, err)
	dump, _ := os.ReadFile(filepath.Join(dir, "postgres.sql"))
	_, err = conn.Exec(ctx, regexp.MustCompile(`(?m)^\\.*$`).ReplaceAllString(string(dump), ""))
	must(t, err)
	must(t, conn.Close(ctx))

	routed := openGateway(t, config.DataDir)
	c := servertest.Start(t, config)
	archives, _ := filepath.Glob(filepath.Join(config.DataDir, "archive/*"))
	backup := filepath.Join(dir, "backup")
	// Without its snapshots, the whole log is replayed.
	replayed := servertest.Start(t, restored(t, append(archives, backup)...))
	damage(t, replayed, "SNAPSHOTS", func([]byte) []byte { return nil })
	for _, centre := range []*servertest.Centre{c, servertest.Start(t, restored(t, backup)), servertest.Start(t, replayed.Config)} {
		for path, got := range answersOf(t, centre, c.Server.Admin.Token, slices.Collect(maps.Keys(want))) {
			if !holds(got, want[path]) {
				t.Errorf("%s gave\n%s\nand gives\n%s", path, want[path], got)
			}
		}
		// To find that its values are the same, the centre must open it.
		if bytes.Contains(want["apps"], []byte("secretKeyRef")) && outcome(t, centre, storedSecret) != schemas.OutcomeUnchanged {
			t.Error("the stored secret does not open")
		}
		for _, object := range storedNetwork {
			if bytes.Contains(want["tasks"], []byte("172.24.0.")) && outcome(t, centre, object) != schemas.OutcomeUnchanged {
				t.Errorf("it has lost %s", object)
			}
		}
		if want["clusters"] != nil {
			findClusters(t, centre.With(c.Server.Admin.Token))
		}
		for _, object := range storedWebhook {
			if bytes.Contains(dump, []byte("webhook.applied")) && outcome(t, centre, object) != schemas.OutcomeUnchanged {
				t.Errorf("it has lost %s", object)
			}
		}
		if !routed {
			continue
		}
		for _, object := range storedTraffic {
			if outcome(t, centre, object) != schemas.OutcomeUnchanged {
				t.Errorf("it has lost %s", object)
			}
		}
		if _, gateways := centre.Plain(http.MethodGet, "/api/v1/gateways", c.Server.Admin.Token, ""); !strings.Contains(gateways, schemas.CentreSite) {
			t.Errorf("it has lost its gateway: %s", gateways)
		}
	}
	awaitSQL(t, c, countApplied, "3")
	if want["clusters"] != nil {
		awaitAudited(t, c)
	}

	n := c.NewNode("harbour/dock-1")
	n.Config.DataDir, n.Config.Token, n.Config.Centre = filepath.Join(dir, "agent"), "", c.Server.URL
	c.Stop()
	n.Start(t)
	if alone := n.AwaitRunning(t, 2); !strings.HasPrefix(alone[0].Task, "web-") {
		t.Errorf("without the centre it runs %+v", alone)
	}
	c.Config.Postgres = server.NoPostgres
	servertest.Start(t, c.Config).Deploy("later", "replicas: 1")
	n.AwaitRunning(t, 4)
}
