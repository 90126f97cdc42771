package spec_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

const objects = `
{apiVersion: skerry/v1, kind: Tenant, metadata: {name: acme}, spec: {quota: {tasks: 50}}}
---
{apiVersion: skerry/v1, kind: Secret, metadata: {name: web, namespace: acme}, spec: {stringData: {password: x}}}
---
{apiVersion: skerry/v1, kind: ConfigMap, metadata: {name: web, namespace: acme}, spec: {data: {mode: edge}}}
---
{apiVersion: skerry/v1, kind: Route, metadata: {name: web, namespace: acme}, spec: {hosts: [www.example.com], backends: [{app: web, port: http}]}}
---
{apiVersion: skerry/v1, kind: Service, metadata: {name: web, namespace: acme}, spec: {selector: {app: web}}}
---
{apiVersion: skerry/v1, kind: NetworkPolicy, metadata: {name: web, namespace: acme}, spec: {podSelector: {}, ingress: [{ports: [{port: 80}, {port: http}]}]}}
---
{apiVersion: skerry/v1, kind: Webhook, metadata: {name: web, namespace: acme}, spec: {url: "https://hooks.invalid", secretRef: {name: none}, suspend: true}}
---
{apiVersion: skerry/v1, kind: GitSource, metadata: {name: web, namespace: acme}, spec: {url: "https://git.invalid/a.git", suspend: true}}
---
{apiVersion: skerry/v1, kind: Cluster, metadata: {name: web}}
---
{apiVersion: skerry/v1, kind: App, metadata: {name: huge, namespace: acme}, spec: {image: x, resources: {cpu: 1000, example.com/gpu: 1}}}
---
{apiVersion: skerry/v1, kind: App, metadata: {name: once, namespace: acme}, spec: {image: x, job: {}}}
`

const web = `replicas: 2, whenDisconnected: stop, ports: [{name: http, containerPort: 80}], resources: {cpu: 100m, memory: 64Mi}, strategy: {rollingUpdate: {maxSurge: 1}},
 envFrom: [{secretRef: {name: web}}, {configMapRef: {name: web}}], volumes: [{name: data, emptyDir: {}}], volumeMounts: [{name: data, mountPath: /data}]`

// play puts a fleet through much of what it can do, and returns the ID of a task.
func play(t *testing.T, c *servertest.Centre) string {
	ctx, node := t.Context(), c.Join("harbour/dock.1")
	c.Join("hill/a")
	c.Put(objects)
	c.Deploy("acme/web", web)
	c.Deploy("acme/gone", "everyNode: true")
	containers, _ := node.Machine.List(ctx)
	for _, container := range containers {
		node.Machine.Exit(container.ID, 3)
	}
	node.Machine.Plant("stray")
	await.True(t, "the crash and the stray are known", func() (bool, []schemas.CloudEvent) {
		events := c.History(client.EventFilter{Type: "task.exited,zombie.removed"})
		return slices.ContainsFunc(events, func(e schemas.CloudEvent) bool { return e.Type != events[0].Type }), events
	})
	for _, call := range [][3]string{
		{"PATCH", "nodes/hill/a/labels", `{"set": {"disk": "ssd"}}`},
		{"POST", "images/pull", `{"image": "y"}`},
		{"POST", "tenants/acme/apps/web/pause", ""},
		{"POST", "tenants/acme/apps/web/resume", ""},
		{"DELETE", "tenants/acme/apps/gone", ""},
		{"POST", "maintenance", `{"site": "hill", "availability": "cordoned"}`},
	} {
		status, body := c.Plain(call[0], "/api/v1/"+call[1], c.Server.Admin.Token, call[2])
		require.Equal(t, http.StatusOK, status, body)
	}
	node.Stop()
	node.Start(t)
	task := c.Deploy("acme/web", web+", args: [again]")[0].ID
	logs, err := c.Logs(ctx, schemas.LogsRequest{Task: task})
	require.NoError(t, err)
	_, _ = io.Copy(io.Discard, logs)
	require.NoError(t, logs.Close())

	conn, err := nats.Connect("wss://"+c.Config.Advertise[0]+schemas.PathPrograms, nats.Token(c.Server.Admin.Token), nats.Secure(client.PinnedTLS(c.Server.Admin.Pin)))
	require.NoError(t, err)
	t.Cleanup(conn.Close)
	for _, name := range []string{"huge", "huge", "none"} {
		intent, _ := json.Marshal(schemas.Intent{Key: name, Params: map[string]string{"tenant": "acme", "name": name}, Body: []byte(`{"replicas": 2}`)})
		_, err = conn.Request(schemas.SubjectIntent+".scale-app", intent, time.Minute)
		require.NoError(t, err)
	}
	js, _ := jetstream.New(conn)
	limited, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	consumer, err := js.CreateConsumer(limited, schemas.StreamFeed, jetstream.ConsumerConfig{AckPolicy: jetstream.AckNonePolicy})
	require.NoError(t, err)
	_, err = consumer.Consume(func(jetstream.Msg) {})
	require.NoError(t, err)
	return task
}

func TestRealTrafficFitsTheDocumentsStrictly(t *testing.T) {
	t.Parallel()
	centre, wire := startTapped(t)
	task := play(t, centre)
	t.Run("NATS", func(t *testing.T) { checkMessages(t, centre, wire) })
	t.Run("HTTP", func(t *testing.T) { checkAnswers(t, centre, task) })
}

type reference struct {
	Ref string `json:"$ref"`
}

func (r reference) name() string { return r.Ref[strings.LastIndex(r.Ref, "/")+1:] }

var placeholder = regexp.MustCompile(`\\?\{\w+\\?\}`)

// checkMessages finds each message's channel by the document alone. It must fit just one message of that, and the JSON Schema of the same name.
func checkMessages(t *testing.T, centre *servertest.Centre, wire *tap) {
	c := newChecker(t)
	var document struct {
		Channels map[string]struct {
			Address  string
			Messages map[string]reference
		}
		Operations map[string]struct {
			Channel reference
			Reply   struct{ Channel reference }
		}
	}
	require.NoError(t, json.Unmarshal(c.addServed(centre, "asyncapi.json"), &document))
	var paths []string
	_, list := centre.Plain(http.MethodGet, "/schemas/", "", "")
	require.NoError(t, json.Unmarshal([]byte(list), &paths))
	for _, path := range paths {
		require.Equal(t, kept(t, path[1:]), c.addServed(centre, path[1:]))
	}
	addresses := map[string]*regexp.Regexp{}
	for id, op := range document.Operations {
		addresses[id] = regexp.MustCompile("^" + placeholder.ReplaceAllString(regexp.QuoteMeta(document.Channels[op.Channel.name()].Address), "[^.]+") + "$")
	}
	fit := func(m message) string {
		var channel string
		for id, op := range document.Operations {
			if matches := addresses[id].MatchString(m.subject); matches && m.reply {
				channel = op.Reply.Channel.name()
			} else if matches {
				channel = op.Channel.name()
			}
		}
		var fits []string
		var mistakes []error
		for _, candidate := range document.Channels[channel].Messages {
			if err := c.check("asyncapi.json#/components/messages/"+candidate.name()+"/payload", m.data); err == nil {
				fits = append(fits, candidate.name())
			} else if len(mistakes) < 3 {
				mistakes = append(mistakes, err)
			}
		}
		require.Len(t, fits, 1, "%s on %q: %s: %v", m.subject, channel, m.data, mistakes)
		if name := fits[0]; channel == "feed" {
			require.NoError(t, c.check("schemas/event.json", m.data))
		} else if name != "empty" {
			require.NoError(t, c.check("schemas/"+name+".json", m.data))
		}
		return channel + " " + fits[0]
	}

	wanted := []string{
		"offer offer", "report report", "report-reply ack", "usage usage", "usage-reply ack", "fetch held", "fetch-reply command", "nudge command", "open open-stream",
		"lease empty", "lease-reply leases", "secrets secrets-request", "secrets-reply secrets-answer", "intent intent", "intent-reply intent-reply",
	}
	for _, event := range centre.History(client.EventFilter{}) {
		wanted = append(wanted, "feed "+event.Type)
	}
	seen, checked := map[string]bool{}, 0
	await.True(t, "every kind of message has passed", func() (bool, []string) {
		for _, m := range wire.seen()[checked:] {
			seen[fit(m)], checked = true, checked+1
		}
		wanted = slices.DeleteFunc(wanted, func(kind string) bool { return seen[kind] })
		return len(wanted) == 0, wanted
	})
	require.Greater(t, len(seen), 45)
	t.Logf("%d messages, of the kinds %q", checked, slices.Sorted(maps.Keys(seen)))
}

// checkAnswers asks every route that changes nothing, and some that do.
func checkAnswers(t *testing.T, centre *servertest.Centre, task string) {
	c := newChecker(t)
	var document struct {
		Paths map[string]map[string]struct {
			OperationID string
			Responses   map[string]struct{ Content map[string]json.RawMessage }
		}
	}
	require.NoError(t, json.Unmarshal(c.addServed(centre, "openapi.json"), &document))
	manifest, _ := json.Marshal(servertest.Manifests(t, "acme/new", "replicas: 2"))
	bodies := map[string]string{
		"apply": string(manifest), "plan": fmt.Sprintf(`{"manifests": %s, "explain": true}`, manifest), "scale-app": `{"replicas": "many"}`,
		"create-token": `{"role": "viewer", "tenant": "acme"}`, "get-manifests": `[{"kind": "App", "tenant": "acme", "name": "web"}]`,
		"query": `{"sql": "SELECT 1"}`, "join-node": "{}", "rebalance": `{"dryRun": true}`, "pause-app": "",
	}
	names, succeeded := strings.NewReplacer("{tenant}", "acme", "{name}", "web", "{id}", task), 0
	for path, methods := range document.Paths {
		for method, op := range methods {
			body, asked := bodies[op.OperationID]
			ok := op.Responses["200"].Content
			_, upgrades := op.Responses["101"]
			require.True(t, len(ok) > 0 || upgrades, "%s has no body", op.OperationID)
			if !asked && (method != "get" || ok["application/json"] == nil) {
				continue
			}
			for _, token := range []string{centre.Server.Admin.Token, "wrong"} {
				status, answer := centre.Plain(strings.ToUpper(method), names.Replace(path), token, body)
				response, media := fmt.Sprint(status), "application~1problem+json"
				if status == http.StatusOK {
					media, succeeded = "application~1json", succeeded+1
				} else if op.Responses[response].Content == nil {
					response = "default"
				}
				location := fmt.Sprintf("openapi.json#/paths/%s/%s/responses/%s/content/%s/schema", strings.ReplaceAll(path, "/", "~1"), method, response, media)
				if err := c.check(location, []byte(answer)); err != nil {
					t.Errorf("%s gives %d %.300s: %v", op.OperationID, status, answer, err)
				}
			}
		}
	}
	require.Greater(t, succeeded, 40)
	_, lines := centre.Plain(http.MethodGet, "/api/v1/events", centre.Server.Admin.Token, "")
	for line := range strings.Lines(lines) {
		require.NoError(t, c.check("openapi.json#/paths/~1api~1v1~1events/get/responses/200/content/application~1x-ndjson/x-itemSchema", []byte(line)))
	}
}
