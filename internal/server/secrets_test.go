package server_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/keyring"
	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

const (
	password     = "correct-horse-battery-staple"
	usesPassword = "envValueFrom: {PASSWORD: {secretKeyRef: {name: db, key: password}}}"
)

func secret(name, key, value string) string {
	return fmt.Sprintf("{apiVersion: skerry/v1, kind: Secret, metadata: {name: %s}, spec: {stringData: {%s: %q}}}", name, key, value)
}

// watched is a simulated machine that notes what its tasks were started with.
type watched struct {
	*sim.Runtime
	variables sync.Map
}

func (w *watched) Start(ctx context.Context, task runtimes.Task) (string, error) {
	supplies, err := task.Supplies(ctx)
	if err != nil {
		return "", err
	}
	main := task.Template.Main()
	for name, value := range main.Env {
		w.variables.Store(name+"="+value, true)
	}
	for name, value := range main.SecretEnv {
		w.variables.Store(name+"="+string(supplies.Secrets[value]), true)
	}
	return w.Runtime.Start(ctx, task)
}

// boot starts a node's agent on an empty machine.
func boot(t *testing.T, n *servertest.Node) *watched {
	w := &watched{Runtime: sim.New()}
	n.Machine, n.Config.OpenRuntime = w.Runtime, func(runtimes.Owner) (runtimes.Runtime, error) { return w, nil }
	n.Start(t)
	return w
}

func (w *watched) await(t *testing.T, variable string) {
	t.Helper()
	await.True(t, fmt.Sprintf("a task has %.60s", variable), func() (bool, string) { _, ok := w.variables.Load(variable); return ok, "" })
}

// reveals looks for a value as it is, in hex, and in base64 from any offset.
func reveals(data []byte, value string) bool {
	forms := []string{value, hex.EncodeToString([]byte(value))}
	for skip := range 3 {
		rest := value[skip:]
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(rest[:len(rest)/3*3])))
	}
	return slices.ContainsFunc(forms, func(form string) bool { return bytes.Contains(data, []byte(form)) })
}

func filesRevealing(t *testing.T, dir, value string) (paths []string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if data, _ := os.ReadFile(path); reveals(data, value) {
				paths = append(paths, path)
			}
		}
		return nil
	}))
	return paths
}

func unzipped(t *testing.T, path string) []byte {
	t.Helper()
	zipped, err := os.ReadFile(path)
	must(t, err)
	reader, err := gzip.NewReader(bytes.NewReader(zipped))
	must(t, err)
	data, err := io.ReadAll(reader)
	must(t, err)
	return data
}

func outcome(t *testing.T, c *servertest.Centre, text string) schemas.Outcome {
	t.Helper()
	changes, err := c.Apply(t.Context(), servertest.Read(t, text))
	must(t, err)
	return changes[0].Outcome
}

func TestASecretReachesItsOwnNodeAndCanBeFoundNowhere(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	log, err := os.Create(filepath.Join(config.DataDir, "server.log"))
	must(t, err)
	defer func() { _ = log.Close() }()
	config.Postgres, config.Log = servertest.Postgres(t), slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	c := servertest.Start(t, config)
	own, other := c.NewNode("a/1"), c.Join("b/1")
	machine := boot(t, own)
	const setting = "a-setting-for-deployers"
	c.Put(strings.Replace(secret("db", "password", password), "name: db", `name: db, annotations: {kubectl.kubernetes.io/last-applied-configuration: `+password+`}`, 1))
	c.Put("{apiVersion: skerry/v1, kind: ConfigMap, metadata: {name: site}, spec: {data: {MODE: " + setting + "}}}")
	const spec = usesPassword + ", nodeSelector: {skerry/site: a}, envFrom: [{configMapRef: {name: site}}], sidecars: [{name: s, image: x, env: {A: " + setting + "}}]"
	before := c.Deploy("web", spec)
	c.Deploy("plain", "nodeSelector: {skerry/site: b}")
	machine.await(t, "PASSWORD="+password)
	machine.await(t, "MODE="+setting)
	if got := outcome(t, c, secret("db", "password", password)); got != schemas.OutcomeUnchanged {
		t.Errorf("the same values are %s", got)
	}
	if got := outcome(t, c, secret("db", "password", password+"-2")); got != schemas.OutcomeConfigured {
		t.Errorf("other values are %s", got)
	}
	machine.await(t, "PASSWORD="+password+"-2")
	if after := c.Deploy("web", spec); after[0].ID == before[0].ID || after[0].Revision != 2 {
		t.Errorf("the task was %+v, and is %+v", before, after)
	}

	if info, err := os.Stat(filepath.Join(own.Config.DataDir, "secrets.json")); err != nil || info.Mode() != 0o600 {
		t.Errorf("the node's secrets are %v, %v", info, err)
	}
	if stored, _ := filepath.Glob(filepath.Join(other.Config.DataDir, "secrets*")); len(stored) > 0 {
		t.Errorf("a node whose tasks have no secrets has %v", stored)
	}
	open := map[string]string{}
	viewer := c.Token(schemas.TokenRequest{Role: schemas.RoleViewer, Tenant: "default"}).Token
	for _, path := range []string{"secrets", "tenants/default/secrets/db", "configmaps", "tenants/default/configmaps/site", "tasks?all=true", "events"} {
		status, body := c.Plain(http.MethodGet, "/api/v1/"+path, viewer, "")
		if open[path] = body; status != http.StatusOK || strings.Contains(body, `"box"`) {
			t.Errorf("%s gives %d %s", path, status, body)
		}
	}
	_, open["metrics"] = c.Plain(http.MethodGet, "/metrics", "", "")
	await.True(t, "Postgres has the change", func() (bool, string) {
		open["Postgres"] = dumpPostgres(t, config.Postgres)
		return strings.Count(open["Postgres"], "secret.applied") == 2, open["Postgres"]
	})
	for where, text := range open {
		if reveals([]byte(text), password) || reveals([]byte(text), setting) {
			t.Errorf("a value is in %s: %s", where, text)
		}
	}

	for _, path := range []string{"secrets", "apps", "tenants/default/apps/web/revisions", "tenants/default/apps/web/explanation"} {
		if status, body := c.Plain(http.MethodGet, "/api/v1/"+path, c.Server.Admin.Token, ""); status != http.StatusOK || reveals([]byte(body), password) || strings.Contains(body, `"box"`) {
			t.Errorf("%s gives %d %s", path, status, body)
		}
	}
	planned, err := c.Plan(t.Context(), schemas.PlanRequest{Explain: true, Manifests: slices.Concat(servertest.Read(t, secret("db", "password", password+"-3")), servertest.Manifests(t, "web", spec))})
	if encoded, _ := json.Marshal(planned); err != nil || reveals(encoded, password) {
		t.Errorf("the plan is %s, %v", encoded, err)
	}
	planned, err = c.Plan(t.Context(), schemas.PlanRequest{Manifests: slices.Concat(servertest.Read(t, secret("db", "password", password+"-2")), servertest.Manifests(t, "web", spec))})
	if err != nil || slices.ContainsFunc(planned.Apps, func(app schemas.PlannedApp) bool { return len(app.Placed) > 0 }) {
		t.Errorf("for the same values, the plan is %+v, %v", planned, err)
	}
	if reveals(unzipped(t, backUp(t, c, true)), password) {
		t.Error("the value is in a backup")
	}
	if archived := unzipped(t, archive(t, c).File); reveals(archived, password) || bytes.Contains(archived, []byte("keys/")) {
		t.Error("the value or a key is in an archive")
	}
	c.Stop()
	if found := slices.Concat(filesRevealing(t, config.DataDir, password), filesRevealing(t, own.Config.DataDir, password)); len(found) > 0 {
		t.Errorf("the value is in %v", found)
	}
	if len(filesRevealing(t, own.Config.DataDir, setting)) == 0 {
		t.Error("the search does not even find a ConfigMap's value")
	}
}

// dumpPostgres has every row of every table.
func dumpPostgres(t *testing.T, url string) (dump string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer func() { _ = conn.Close(t.Context()) }()
	rows, _ := conn.Query(t.Context(), "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r' AND relnamespace = 'projection'::regnamespace")
	tables, err := pgx.CollectRows(rows, pgx.RowTo[string])
	must(t, err)
	for _, table := range tables {
		var text string
		must(t, conn.QueryRow(t.Context(), "SELECT coalesce(string_agg(r::text, ' '), '') FROM "+table+" r").Scan(&text))
		dump += text
	}
	return dump
}

func TestSecretsOutlastRestartsOutagesAndARestore(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	config.KeyLife = 6 * time.Second
	c := servertest.Start(t, config)
	n := c.NewNode("a/1")
	boot(t, n)
	c.Put(secret("db", "password", "an earlier one"))
	_, err := c.Apply(t.Context(), servertest.Manifests(t, "other", usesPassword+", nodeSelector: {skerry/site: b}"))
	must(t, err)
	c.Put(secret("db", "password", password))
	c.Deploy("web", usesPassword)
	renewals := func() int { return len(c.History(client.EventFilter{Type: string(schemas.EventNodeRenewed)})) }
	before := renewals()
	await.True(t, "the node's key is renewed", func() (bool, int) { return renewals() > before, before })
	archived := archive(t, c)
	file := backUp(t, c, true)
	c.Stop()
	n.Stop()
	boot(t, n).await(t, "PASSWORD="+password)
	n.Stop()

	c.Config.KeyLife = 0
	for _, config := range []server.Config{c.Config, restored(t, file, archived.File)} {
		c = servertest.Start(t, config)
		if got := outcome(t, c, secret("db", "password", password)); got != schemas.OutcomeUnchanged {
			t.Errorf("the same values are %s", got)
		}
		_, _ = c.Resume(t.Context()) // only one of them was restored
		machine := boot(t, c.NewNode("b/1"))
		machine.await(t, "PASSWORD="+password)
		_, err := c.UndoApp(t.Context(), "default", "other", 1)
		must(t, err)
		machine.await(t, "PASSWORD=an earlier one")
	}
}

func TestASalvageKeepsTheKeysAndALostOneIsMadeUpFor(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	c.Put(secret("kept", "password", password))
	c.Put(secret("db", "password", password))
	c.Deploy("marker", "replicas: 0")
	_, err := c.Delete(t.Context(), "secrets", "default", "db")
	must(t, err)
	await.True(t, "a backup has one key", func() (bool, int) {
		keys := bytes.Count(unzipped(t, backUp(t, c, true)), []byte("keys/"))
		return keys == 1, keys
	})
	damage(t, c, "EVENTS", func(data []byte) []byte { return bytes.Replace(data, []byte("marker"), []byte("m4rker"), 1) })
	c.Config.Salvage = true
	c = servertest.Start(t, c.Config)
	for name, want := range map[string]schemas.Outcome{"kept": schemas.OutcomeUnchanged, "db": schemas.OutcomeConfigured} {
		if got := outcome(t, c, secret(name, "password", password)); got != want {
			t.Errorf("applied again, %s is %s", name, got)
		}
	}
}

// keysOn returns what reads the stored keys, by version.
func keysOn(t *testing.T, url string) func() map[string][]byte {
	b, err := bus.Connect(url, servertest.Logger(t))
	must(t, err)
	t.Cleanup(b.Close)
	return func() map[string][]byte {
		keys := map[string][]byte{}
		must(t, new(keyring.Cursor).Read(t.Context(), b, func(version string, wrapped []byte) { keys[version] = wrapped }))
		return keys
	}
}

func TestAKeyIsStoredOnlyForAChangeAndGoesWithItsSecret(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	config.NATS = servertest.NATS(t)
	c, keys := servertest.Start(t, config), keysOn(t, config.NATS)
	awaitKeys := func(count int) {
		t.Helper()
		await.True(t, fmt.Sprint("the keys are ", count), func() (bool, int) { return len(keys()) == count, len(keys()) })
	}
	n := c.Join("a/1")
	for query, text := range map[string]string{
		"?dryRun=true": secret("db", "password", password),
		"":             "{apiVersion: skerry/v1, kind: Secret, metadata: {name: db}, spec: {sealed: {version: a, keys: [password]}}}",
	} {
		if status, body := c.Plain(http.MethodPost, "/api/v1/apply"+query, c.Server.Admin.Token, text); (status == http.StatusOK) != (query != "") || len(keys()) > 0 {
			t.Errorf("%s gave %d %s, and the keys %v", text, status, body, keys())
		}
	}
	_, err := c.Apply(t.Context(), slices.Concat(servertest.Read(t, secret("db", "misnamed", password)), servertest.Manifests(t, "web", usesPassword)))
	servertest.Refused(t, err, "password")
	awaitKeys(0)

	c.Put(secret("kept", "password", password))
	c.Put(secret("db", "password", "replaced before any use"))
	c.Put(secret("db", "password", password))
	c.Deploy("web", usesPassword)
	awaitKeys(2)
	c.Put(secret("db", "password", password+"-2"))
	c.Deploy("web", usesPassword)
	_, err = c.Delete(t.Context(), "apps", "default", "web")
	must(t, err)
	await.True(t, "the tasks have ended, and the node has forgotten their secrets", func() (bool, []string) {
		tasks, _ := c.Tasks(t.Context(), client.TaskFilter{})
		stored, _ := filepath.Glob(filepath.Join(n.Config.DataDir, "secrets*"))
		return len(tasks)+len(stored) == 0, stored
	})
	_, err = c.Delete(t.Context(), "secrets", "default", "db")
	must(t, err)
	awaitKeys(1)
	if got := outcome(t, c, secret("kept", "password", password)); got != schemas.OutcomeUnchanged {
		t.Errorf("the other secret is %s", got)
	}
}

func TestSecretsThatRaceOnTwoServersKeepTheirKeys(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	config.NATS = servertest.NATS(t)
	first, keys := servertest.Start(t, config), keysOn(t, config.NATS)
	config.DataDir, config.Join = t.TempDir(), first.Token(schemas.TokenRequest{Role: schemas.RoleServer}).Token
	centres := []*servertest.Centre{first, servertest.Start(t, config)}
	var applying sync.WaitGroup
	for i := range 4 {
		manifests := servertest.Read(t, secret("db", "password", fmt.Sprint(password, i/2)))
		applying.Go(func() {
			for range 15 {
				if _, err := centres[i%2].Apply(t.Context(), manifests); err != nil {
					t.Error(err)
				}
			}
		})
	}
	applying.Wait()
	await.True(t, "one key is left", func() (bool, int) { return len(keys()) == 1, len(keys()) })
	machine := boot(t, first.NewNode("a/1"))
	first.Deploy("web", usesPassword)
	_, zero := machine.variables.Load("PASSWORD=" + password + "0")
	if _, one := machine.variables.Load("PASSWORD=" + password + "1"); zero == one {
		t.Error("the task has neither value")
	}
}

func TestMoreSecretsThanOneAnswerHoldsAllArrive(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	machine := boot(t, c.NewNode("a/1"))
	var sources, variables []string
	for i := range 5 {
		value := strings.Repeat(fmt.Sprint(i), schemas.MaxConfigBytes)
		c.Put(secret(fmt.Sprint("large.", i), fmt.Sprint("V", i), value))
		sources, variables = append(sources, fmt.Sprintf("{secretRef: {name: large.%d}}", i)), append(variables, fmt.Sprint("V", i, "=", value))
	}
	c.Deploy("web", "envFrom: ["+strings.Join(sources, ",")+"]")
	for _, variable := range variables {
		machine.await(t, variable)
	}
}
