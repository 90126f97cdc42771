package programs_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func (p *program) intend(operation, intent string) (reply schemas.IntentReply) {
	p.t.Helper()
	require.NoError(p.t, json.Unmarshal([]byte(p.request(schemas.SubjectIntent+"."+operation, intent)), &reply))
	return reply
}

func TestAnIntentIsTheRequestOfTheHTTPAPI(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	p := connect(t, c, schemas.RoleDeployer, "acme")
	const apply = `{"key": "one", "body": "{apiVersion: skerry/v1, kind: App, metadata: {name: web}, spec: {image: a}}"}`
	first := p.intend("apply", apply)
	require.JSONEq(t, `[{"kind": "App", "tenant": "acme", "name": "web", "outcome": "created", "revision": 1}]`, string(first.Body))
	require.Equal(t, http.StatusOK, p.intend("apply", `{"body": {"apiVersion": "skerry/v1", "kind": "App", "metadata": {"name": "web"}, "spec": {"image": "b"}}}`).Status)
	first.Replayed = true
	require.Equal(t, first, p.intend("apply", apply))
	require.Equal(t, "b", must(c.App(p.ctx, "acme", "web"))(t).Image)
	applied := c.History(client.EventFilter{Type: "app.applied"})
	require.Len(t, applied, 2)
	require.Equal(t, "deployer:"+p.token.ID, applied[0].Data.Actor)

	// A key holds across the two ways in, and may come in a header.
	keyed := client.WithIdempotencyKey(p.ctx, "two")
	require.False(t, p.intend("scale-app", `{"key": "two", "params": {"name": "web"}, "body": { "replicas" : 3 }}`).Replayed)
	must(c.With(p.token.Token).Scale(keyed, "acme", "web", 3))(t)
	require.True(t, client.Replayed(keyed))
	for _, header := range []string{"Idempotency-Key", "Nats-Msg-Id"} {
		m := &nats.Msg{Subject: "skerry.intent.scale-app", Header: nats.Header{header: {"two"}}, Data: []byte(`{"params": {"name": "web"}, "body": {"replicas": 3}}`)}
		require.Contains(t, string(must(p.conn.RequestMsgWithContext(p.ctx, m))(t).Data), `"replayed":true`)
	}
	warned := p.intend("apply", `{"params": {"dryRun": "true"}, "body": "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {hostPID: true, containers: [{image: x}]}}"}`)
	require.Contains(t, strings.Join(warned.Warnings, ""), "hostPID")
	large := fmt.Sprintf(`{"body": "{apiVersion: skerry/v1, kind: App, metadata: {name: large}, spec: {image: a}}\n#%s"}`, strings.Repeat("x", 2<<20))
	require.Equal(t, http.StatusOK, connect(t, c, schemas.RoleOperator, "").intend("apply", large).Status)

	viewer := connect(t, c, schemas.RoleViewer, "acme")
	for _, refused := range []struct {
		by                *program
		operation, intent string
		status            int
		detail            string
	}{
		{viewer, "apply", apply, 403, "takes the role deployer"},
		{p, "scale-app", `{"params": {"tenant": "other", "name": "web"}, "body": {"replicas": 1}}`, 403, "the token is for the tenant acme"},
		{p, "create-token", `{"body": {"role": "admin"}}`, 403, "takes the role operator"},
		{p, "scale-app", `{"key": "two", "params": {"name": "web"}, "body": {"replicas": 4}}`, 422, "for another request"},
		{p, "scale-app", `{"params": {"name": "web"}, "body": {"replicas": "many"}}`, 422, "body.replicas"},
		{p, "restart-app", `{"params": {"name": "../../../tokens"}}`, 404, "not found in tenant"},
		{p, "restart-app", ``, 400, "params.name: is required"},
		{p, "restart-app", `{"params": {"name": "web", "app": "web"}}`, 400, "params.app: is not known"},
		{p, "restart-app", `{"idempotencyKey": "x", "params": {"name": "web"}}`, 400, `unknown field "idempotencyKey"`},
		{p, "restart-app", `{"key": "a\nb", "params": {"name": "web"}}`, 400, "is not an idempotency key"},
		{p, "apply", `kind: App`, 400, "this is not an intent"},
		{p, "backup", `{}`, 404, "use one of: apply, "},
	} {
		reply := refused.by.intend(refused.operation, refused.intent)
		if assert.Equal(t, refused.status, reply.Status, refused) {
			assert.Contains(t, reply.Problem.Detail, refused.detail)
		}
	}
}

func freeAddress(t *testing.T) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer func() { _ = listener.Close() }()
	return listener.Addr().String()
}

func TestThreeServersShareConsumersAndKeys(t *testing.T) {
	t.Parallel()
	servers, configs, urls := make([]*servertest.Centre, 3), make([]server.Config, 3), make([]string, 3)
	for i := range configs {
		configs[i] = servertest.Defaults(t)
		configs[i].Listen, configs[i].ClusterListen = freeAddress(t), freeAddress(t)
		urls[i] = "wss://" + configs[i].Listen + schemas.PathPrograms
	}
	servers[0] = servertest.Start(t, configs[0])
	join := servers[0].Token(schemas.TokenRequest{Role: schemas.RoleServer, Uses: 2}).Token
	var starting sync.WaitGroup
	for i := 1; i < len(servers); i++ {
		configs[i].Join = join
		starting.Go(func() { servers[i] = servertest.Start(t, configs[i]) })
	}
	starting.Wait()
	c := servers[0]
	await.NoError(t, "the three take changes", func() error {
		_, err := c.Apply(t.Context(), servertest.Manifests(t, "acme/web", "replicas: 0"))
		return err
	})
	token := c.Token(schemas.TokenRequest{Role: schemas.RoleDeployer, Tenant: "acme"})

	var racing sync.WaitGroup
	replies := make([]schemas.IntentReply, 9)
	for i := range replies {
		p := must(dial(t, urls[i%3], token))(t)
		racing.Go(func() {
			for replies[i].Status == 0 || replies[i].Status == http.StatusServiceUnavailable {
				replies[i] = p.intend("restart-app", `{"key": "once", "params": {"name": "web"}}`)
			}
		})
	}
	racing.Wait()
	for _, reply := range replies {
		require.JSONEq(t, `{"kind": "App", "tenant": "acme", "name": "web", "outcome": "configured", "revision": 2}`, string(reply.Body))
	}
	require.Equal(t, 2, must(c.App(t.Context(), "acme", "web"))(t).Revision)

	configure(c, "shop", "a", "b")
	viewer := c.Token(schemas.TokenRequest{Role: schemas.RoleViewer, Tenant: "shop"})
	p := must(dial(t, urls[2]+","+urls[1], viewer, nats.DontRandomize()))(t)
	require.NoError(t, p.expect(p.durable("billing"), "shop/a")[0].DoubleAck(p.ctx))
	other := must(dial(t, urls[1], viewer))(t)
	require.NoError(t, other.expect(must(other.Consumer(p.ctx, schemas.StreamFeed, "billing"))(t), "shop/b")[0].DoubleAck(p.ctx))

	live := must(p.ordered(jetstream.OrderedConsumerConfig{}).Messages())(t)
	defer live.Stop()
	for _, name := range []string{"a", "b", "c"} {
		if name == "c" {
			servers[2].Stop()
			configure(c, "shop", name)
		}
		require.Equal(t, "shop/"+name, nameIn(t, must(live.Next(jetstream.NextContext(p.ctx)))(t)))
	}
}
