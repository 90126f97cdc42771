package api_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/backup"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

var pastPaths = []string{
	"apps", "tasks?all=true", "nodes", "sites", "routes", "volumes", "tenants", "configmaps", "secrets", "services", "networkpolicies", "clusters", "policy/history",
	"tenants/acme/apps/web", "tenants/acme/apps/web/explanation", "tenants/acme/apps/web/rollout", "tenants/acme/apps/web/revisions", "tenants/acme/apps/huge/explanation",
}

var noGateway = regexp.MustCompile(`,?"there is no gateway[^"]*"`)

// instant is what every path answered at a time.
type instant struct {
	name    string
	time    time.Time
	record  uint64
	answers map[string]string
}

// ask drops what the log does not hold from an answer about the present. One about the past is left as it is.
func ask(c *servertest.Centre, path, at string) string {
	if at != "" {
		path += map[bool]string{true: "&", false: "?"}[strings.Contains(path, "?")] + "at=" + url.QueryEscape(at)
	}
	status, body := c.Plain(http.MethodGet, "/api/v1/"+path, c.Server.Admin.Token, "")
	if at == "" {
		body = noGateway.ReplaceAllString(body, "")
		body = strings.ReplaceAll(body, `"troubles":[],`, "")
	}
	var list []map[string]json.RawMessage
	if status != http.StatusOK {
		return fmt.Sprint(status)
	} else if json.Unmarshal([]byte(body), &list) != nil {
		return body
	}
	for i := 0; at == "" && i < len(list); i++ {
		for _, live := range map[string][]string{"nodes": {"load"}, "sites": {"roundTripMillis", "lastDisconnect"}}[path] {
			delete(list[i], live)
		}
		if path == "sites" {
			list[i]["reconnects"] = json.RawMessage("0")
		}
	}
	encoded, _ := json.Marshal(list)
	return string(encoded)
}

// capture reads everything live, at a time when the log stood still.
func capture(t *testing.T, c *servertest.Centre, name string) instant {
	last := func() uint64 {
		history, err := c.Past(client.At(t.Context(), time.Now().Add(time.Second).Format(time.RFC3339Nano)))
		if err != nil {
			t.Fatal(err)
		}
		return history.At.Record
	}
	return await.True(t, "the log stands still", func() (bool, instant) {
		now := instant{name: name, record: last(), time: time.Now(), answers: map[string]string{}}
		for _, path := range pastPaths {
			now.answers[path] = ask(c, path, "")
		}
		// A record that was dated earlier may still be on its way to the disk. One more change comes after it.
		c.Token(schemas.TokenRequest{Role: schemas.RoleNode})
		return last() == now.record+1, now
	})
}

func TestThePastIsWhatWasReadThenAcrossARestartAnArchiveAndARestore(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	config.RequestsPerSecond = 10_000
	c := servertest.Start(t, config)
	var instants []instant
	step := func(name string, do func()) {
		do()
		instants = append(instants, capture(t, c, name))
	}
	check := func(when string, instants []instant) {
		t.Helper()
		for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(len(instants)) {
			then := instants[i]
			for path, want := range then.answers {
				for _, at := range []string{then.time.In(time.FixedZone("", 19800)).Format(time.RFC3339Nano), fmt.Sprint(then.record, "-0")} {
					if got := ask(c, path, at); got != want {
						t.Fatalf("%s, %s at %q (%s):\n got %s\nwant %s", when, path, then.name, at, got, want)
					}
				}
			}
		}
	}
	must := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	const web = "ports: [{name: http}], replicas: "
	step("an empty fleet", func() {})
	step("two nodes", func() { c.Join("a/1"); c.Join("b/1") })
	step("an app", func() { c.Deploy("acme/web", web+"3") })
	step("objects", func() {
		c.Put(`{apiVersion: skerry/v1, kind: Route, metadata: {namespace: acme, name: www}, spec: {hosts: [www.test], backends: [{app: web, port: http}]}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: acme, name: c}, data: {a: b}}
---
{apiVersion: v1, kind: Secret, metadata: {namespace: acme, name: s}, stringData: {a: hunter2}}`)
	})
	step("an update", func() { c.Deploy("acme/web", web+"2, args: [new]") })
	step("a pending app", func() {
		must(c.Apply(t.Context(), servertest.Manifests(t, "acme/huge", "resources: {cpu: 999}")))
		must(c.Explain(t.Context(), "acme", "huge"))
	})
	step("a label", func() { must(c.LabelSite(t.Context(), "a", schemas.LabelChange{Set: map[string]string{"k": "v"}})) })
	check("at first", instants)
	archived := len(instants)

	c.Stop()
	c = servertest.Start(t, c.Config)
	check("after a restart", instants)
	file, err := c.Archive(t.Context())
	must(nil, err)
	step("an archive", func() {})
	step("a deletion", func() { must(c.Delete(t.Context(), "apps", "acme", "huge")) })
	step("no replicas", func() { c.Deploy("acme/web", web+"0, args: [new]") })
	check("after an archive", instants[archived:])
	for _, at := range []string{instants[2].time.Format(time.RFC3339Nano), fmt.Sprint(instants[2].record, "-0")} {
		_, err = c.Apps(client.At(t.Context(), at), "")
		servertest.Refused(t, err, "the log has been archived, and now begins at")
	}
	history, err := c.Past(t.Context())
	must(nil, err)
	must(c.Apps(client.At(t.Context(), history.From.Format(time.RFC3339Nano)), ""))
	c.Stop()
	c = servertest.Start(t, c.Config)
	check("after an archive and a restart", instants[archived:])

	// The archive brings the rest back.
	taken, err := c.Backup(t.Context(), true)
	must(nil, err)
	data, err := io.ReadAll(taken)
	saved := filepath.Join(t.TempDir(), "backup")
	must(nil, errors.Join(err, taken.Close(), os.WriteFile(saved, data, 0o600)))
	config.DataDir = t.TempDir()
	must(server.RestoreInto(config.DataDir, func(w io.Writer) error { return backup.Merge(w, []string{saved, file.File}) }))
	c = servertest.Start(t, config)
	check("after a restore", instants)
}

func TestThePastTakesPresentRightsAndRefusesWhatItCannotKnow(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	c.Join("a/1")
	c.Deploy("acme/web", "env: {PASSWORD: hunter2}")
	theirs := c.Deploy("other/db", "replicas: 1")
	const cluster = "{apiVersion: skerry/v1, kind: Cluster, metadata: {name: north}, spec: {tenants: [%s]}}"
	c.Put(fmt.Sprintf(cluster, "acme"))
	revoked := c.Token(schemas.TokenRequest{Role: schemas.RoleViewer, Tenant: "acme"})
	at := time.Now().UTC().Format(time.RFC3339Nano)
	then, viewer := client.At(t.Context(), at), c.As(schemas.RoleViewer, "acme")
	if clusters, err := viewer.Clusters(then); len(clusters) != 1 {
		t.Errorf("its cluster is missing: %v", err)
	}
	c.Put(fmt.Sprintf(cluster, "other"))
	if _, err := c.RevokeToken(t.Context(), revoked.ID); err != nil {
		t.Fatal(err)
	}

	apps, err := viewer.Apps(then, "")
	if err != nil || len(apps) != 1 || apps[0].Name != "web" || strings.Contains(string(apps[0].Manifest.Spec), "hunter2") {
		t.Errorf("a later token of a viewer sees %+v, %v", apps, err)
	}
	if clusters, err := viewer.Clusters(then); len(clusters) > 0 || err != nil {
		t.Errorf("a cluster that it may no longer use shows: %v, %v", clusters, err)
	}
	if before, err := c.Apps(client.At(t.Context(), "2001-01-01T00:00:00Z"), ""); len(before) > 0 || err != nil {
		t.Errorf("before the fleet there were %v, %v", before, err)
	}
	for want, err := range map[string]error{
		"unauthorized":                second(c.With(revoked.Token).Apps(then, "")),
		"is for the tenant acme":      second(viewer.Explain(then, "other", "db")),
		"not found":                   second(viewer.Task(then, theirs[0].ID)),
		"takes the role operator":     second(viewer.Nodes(then, "")),
		"forbidden":                   second(viewer.Replay(t.Context(), schemas.ReplayRequest{Tenant: "acme"})),
		"/status knows only the pres": second(c.Status(then)),
		"/scale knows only the pres":  second(c.Scale(then, "acme", "web", 9)),
		"is in the future":            second(c.Apps(client.At(t.Context(), time.Now().Add(time.Hour).Format(time.RFC3339)), "")),
		"no event has the ID":         second(c.Apps(client.At(t.Context(), "999999-0"), "")),
		"write a time such as":        second(c.Apps(client.At(t.Context(), "noon"), "")),
		"as of 2001-01-01T00:00:00Z":  second(c.App(client.At(t.Context(), "2001-01-01T00:00:00Z"), "acme", "web")),
	} {
		servertest.Refused(t, err, want)
	}
}

func second[T any](_ T, err error) error { return err }

func TestAReplayReadsUsageWithoutPostgresAndChangesNothing(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	config.UsageEvery = time.Second
	c := servertest.Start(t, config)
	a := c.Join("a/1")
	c.Join("b/1")
	burner := c.Deploy("burner", "nodeSelector: {skerry/site: a}")[0]
	a.Machine.SetUse(burner.RuntimeID, sim.Use{CPUMillis: 24_000})
	replay := func(rules string, request schemas.ReplayRequest) schemas.Replay {
		request.Policy.Files = []schemas.PolicyFile{{Name: "p.rego", Source: "package skerry.placement\n" + rules}}
		result, err := c.Replay(t.Context(), request)
		if err != nil {
			t.Fatal(err)
		}
		return result
	}
	// Tasks are placed on a/1 until one finds a sample of the burner.
	tries := 0
	await.True(t, "a task is refused for its node's load", func() (bool, schemas.Replay) {
		tries++
		name := fmt.Sprint("try-", tries)
		task := c.Deploy("acme/"+name, "nodeSelector: {skerry/site: a}")[0]
		result := replay(`deny contains "busy" if input.node.load.cpuPercent > 50`, schemas.ReplayRequest{Tenant: "acme", App: name})
		return len(result.Differences) == 1 && result.Differences[0].Task == task.ID && result.Load.Unsampled == 0, result
	})

	since := time.Now().Format(time.RFC3339Nano)
	var inB []string
	for _, task := range c.Deploy("web", "replicas: 5") {
		if task.Site == "b" {
			inB = append(inB, task.ID)
		}
	}
	until := time.Now().Format(time.RFC3339Nano)
	c.Deploy("later", "nodeSelector: {skerry/site: b}")
	before := c.History(client.EventFilter{})
	if same := replay("", schemas.ReplayRequest{}); len(same.Differences) > 0 || same.Decisions != 1+tries+5+1 {
		t.Errorf("under its own policy: %+v", same)
	}
	const denyB = `deny contains "closed" if input.node.site == "b"`
	window := replay(denyB, schemas.ReplayRequest{Since: since, Until: until})
	var listed []string
	for _, d := range window.Differences {
		listed = append(listed, d.Task)
	}
	if slices.Sort(listed); len(inB) == 0 || !slices.Equal(listed, slices.Sorted(slices.Values(inB))) || window.Decisions != 5 {
		t.Fatalf("in b were %v, and it found %+v", inB, window)
	}
	for _, edge := range []string{window.Differences[0].Event, window.Differences[0].Time.Format(time.RFC3339Nano)} {
		if just := replay(denyB, schemas.ReplayRequest{Since: edge, Until: edge}); !reflect.DeepEqual(just.Differences, window.Differences) {
			t.Errorf("from %s to itself: %+v", edge, just)
		}
	}
	servertest.Refused(t, second(c.Replay(t.Context(), schemas.ReplayRequest{Since: until, Until: since})), "swap them")
	if after := c.History(client.EventFilter{}); len(after) != len(before) {
		t.Errorf("a replay made events: %+v", after[len(before):])
	}
}
