package programs_test

import (
	"context"
	"encoding/json"
	"fmt"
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

const patience = time.Minute

// program is a connection by the unmodified client library.
type program struct {
	jetstream.JetStream
	t     *testing.T
	ctx   context.Context
	conn  *nats.Conn
	token schemas.Token
	// told has the errors that the server sent.
	told chan error
}

func dial(t *testing.T, urls string, token schemas.Token, options ...nats.Option) (*program, error) {
	config, err := client.ParseToken(token.Token)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	p := &program{t: t, ctx: ctx, token: token, told: make(chan error, 1000)}
	p.conn, err = nats.Connect(urls, append([]nats.Option{
		nats.Token(token.Token), nats.Secure(client.PinnedTLS(config.Pin)), nats.Timeout(patience), nats.ReconnectWait(10 * time.Millisecond), nats.MaxReconnects(-1),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { p.told <- err }),
	}, options...)...)
	if err != nil {
		return nil, err
	}
	t.Cleanup(p.conn.Close)
	p.JetStream, err = jetstream.New(p.conn)
	return p, err
}

func address(c *servertest.Centre) string { return "wss://" + c.Config.Listen + schemas.PathPrograms }

func connect(t *testing.T, c *servertest.Centre, role, tenant string) *program {
	return must(dial(t, address(c), c.Token(schemas.TokenRequest{Role: role, Tenant: tenant})))(t)
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

// configure makes an event of a tenant's for each name.
func configure(c *servertest.Centre, tenant string, names ...string) {
	var text strings.Builder
	for _, name := range names {
		fmt.Fprintf(&text, "---\n{apiVersion: skerry/v1, kind: ConfigMap, metadata: {namespace: %s, name: %s}, spec: {data: {a: b}}}\n", tenant, name)
	}
	c.Put(text.String())
}

func nameIn(t *testing.T, m jetstream.Msg) string {
	var event schemas.CloudEvent
	require.NoError(t, json.Unmarshal(m.Data(), &event))
	require.Equal(t, "skerry.feed."+event.Data.Tenant+".configmap.applied", m.Subject())
	return event.Data.Tenant + "/" + event.Data.Name
}

// expect reads the next events, which must be these.
func (p *program) expect(consumer jetstream.Consumer, names ...string) (messages []jetstream.Msg) {
	p.t.Helper()
	var got []string
	for m := range must(consumer.Fetch(len(names), jetstream.FetchMaxWait(patience)))(p.t).Messages() {
		messages, got = append(messages, m), append(got, nameIn(p.t, m))
	}
	require.Equal(p.t, names, got)
	return messages
}

func (p *program) ordered(config jetstream.OrderedConsumerConfig) jetstream.Consumer {
	p.t.Helper()
	return must(p.OrderedConsumer(p.ctx, schemas.StreamFeed, config))(p.t)
}

func (p *program) durable(name string) jetstream.Consumer {
	p.t.Helper()
	return must(p.CreateOrUpdateConsumer(p.ctx, schemas.StreamFeed, jetstream.ConsumerConfig{Durable: name}))(p.t)
}

func (p *program) consumers() (names []string) {
	list := must(p.Stream(p.ctx, schemas.StreamFeed))(p.t).ListConsumers(p.ctx)
	for info := range list.Info() {
		names = append(names, info.Name)
	}
	require.NoError(p.t, list.Err())
	return names
}

func (p *program) request(subject, data string) string {
	p.t.Helper()
	return string(must(p.conn.RequestWithContext(p.ctx, subject, []byte(data)))(p.t).Data)
}

func (p *program) awaitError(want string) {
	p.t.Helper()
	select {
	case err := <-p.told:
		require.ErrorContains(p.t, err, want)
	case <-p.ctx.Done():
		p.t.Fatal("the server never said " + want)
	}
}

// onOneCentre runs cases side by side, each with a tenant of its own.
func onOneCentre(t *testing.T, c *servertest.Centre, cases map[string]func(t *testing.T, tenant string)) {
	count := 0
	for name, run := range cases {
		count++
		tenant := fmt.Sprint("t", count)
		configure(c, tenant+"-other", "hidden")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, tenant)
		})
	}
}

func TestAProgramFollowsItsTenantsEvents(t *testing.T) {
	t.Parallel()
	c := servertest.Start(t, servertest.Defaults(t))
	onOneCentre(t, c, map[string]func(*testing.T, string){
		"from the start, a sequence, a time or now": func(t *testing.T, own string) {
			p := connect(t, c, schemas.RoleViewer, own)
			configure(c, own, "a")
			configure(c, own+"-other", "between")
			configure(c, own, "b", "c")
			all := p.expect(p.ordered(jetstream.OrderedConsumerConfig{}), own+"/a", own+"/b", own+"/c")
			second := must(all[1].Metadata())(t)
			p.expect(p.ordered(jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: second.Sequence.Stream}), own+"/b", own+"/c")
			p.expect(p.ordered(jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: &second.Timestamp}), own+"/b", own+"/c")
			live := must(p.ordered(jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverLastPolicy}).Messages())(t)
			defer live.Stop()
			require.Equal(t, own+"/c", nameIn(t, must(live.Next(jetstream.NextContext(p.ctx)))(t)))
			fresh := must(p.CreateConsumer(p.ctx, schemas.StreamFeed, jetstream.ConsumerConfig{DeliverPolicy: jetstream.DeliverNewPolicy}))(t)
			configure(c, own, "d")
			require.Equal(t, own+"/d", nameIn(t, must(live.Next(jetstream.NextContext(p.ctx)))(t)))
			p.expect(fresh, own+"/d")

			info := must(p.Stream(p.ctx, schemas.StreamFeed))(t).CachedInfo()
			require.EqualValues(t, 4, info.State.Msgs)
			require.NotContains(t, p.request("$JS.API.STREAM.INFO.FEED", `{"subjects_filter": ">"}`), "other")
		},
		"under any filter": func(t *testing.T, own string) {
			p := connect(t, c, schemas.RoleViewer, own)
			configure(c, own, "a")
			for _, filters := range [][]string{{">"}, {"skerry.>"}, {"*.*.*.>"}, {"skerry.feed.*.configmap.*"}, {"skerry.feed." + own + ".app.>", "skerry.feed.*.configmap.>"}} {
				p.expect(p.ordered(jetstream.OrderedConsumerConfig{FilterSubjects: filters}), own+"/a")
			}
			for _, filters := range [][]string{{"skerry.feed." + own + "-other.>"}, {"skerry.feed._fleet.>"}, {"skerry.events.>"}, {"skerry.feed.*"}, {"skerry.feed." + own + ".>", "skerry.feed.x.>"}} {
				_, err := p.OrderedConsumer(p.ctx, schemas.StreamFeed, jetstream.OrderedConsumerConfig{FilterSubjects: filters})
				require.ErrorContains(t, err, "use skerry.feed."+own+".>", filters)
			}
		},
		"or every tenant's, as an operator": func(t *testing.T, own string) {
			p := connect(t, c, schemas.RoleOperator, "")
			configure(c, own, "a")
			p.expect(p.ordered(jetstream.OrderedConsumerConfig{FilterSubjects: []string{"skerry.feed." + own + ".>", "skerry.feed." + own + "-other.>"}}), own+"-other/hidden", own+"/a")
			require.Equal(t, "skerry.feed._fleet.fleet.created", must(p.ordered(jetstream.OrderedConsumerConfig{}).Next())(t).Subject())
		},
		"with a durable consumer that no other tenant meets": func(t *testing.T, own string) {
			p, other := connect(t, c, schemas.RoleViewer, own), connect(t, c, schemas.RoleViewer, own+"-other")
			configure(c, own, "a", "b", "c")
			messages := p.expect(p.durable("billing"), own+"/a", own+"/b")
			require.Equal(t, "billing", must(messages[0].Metadata())(t).Consumer)
			require.NoError(t, messages[0].DoubleAck(p.ctx))
			require.ErrorIs(t, other.DeleteConsumer(p.ctx, schemas.StreamFeed, "billing"), jetstream.ErrConsumerNotFound)
			_, err := other.Consumer(p.ctx, schemas.StreamFeed, "program_"+own+"_billing")
			require.ErrorIs(t, err, jetstream.ErrConsumerNotFound)
			require.Empty(t, other.consumers())
			other.expect(other.durable("billing"), own+"-other/hidden")
			must(p.conn.RequestWithContext(p.ctx, messages[1].Reply(), []byte("-NAK")))(t)
			p.conn.Close()

			p = connect(t, c, schemas.RoleDeployer, own)
			again := must(p.Consumer(p.ctx, schemas.StreamFeed, "billing"))(t)
			require.Equal(t, 7*24*time.Hour, again.CachedInfo().Config.InactiveThreshold)
			p.expect(again, own+"/b", own+"/c")
			require.Equal(t, []string{"billing"}, p.consumers())
			require.NoError(t, p.DeleteConsumer(p.ctx, schemas.StreamFeed, "billing"))
			require.Equal(t, []string{"billing"}, other.consumers())
		},
		"pulling by bytes": func(t *testing.T, own string) {
			p := connect(t, c, schemas.RoleViewer, own)
			var names []string
			for i := range 900 {
				names = append(names, fmt.Sprint("n", i))
			}
			configure(c, own, names...)
			messages := must(p.durable("small").Messages(jetstream.PullMaxBytes(4000), jetstream.PullExpiry(2*patience)))(t)
			defer messages.Stop()
			for _, name := range names {
				require.Equal(t, own+"/"+name, nameIn(t, must(messages.Next(jetstream.NextContext(p.ctx)))(t)))
			}
		},
		"by the library's older interface, at the root": func(t *testing.T, own string) {
			p := must(dial(t, "wss://"+c.Config.Listen, c.Token(schemas.TokenRequest{Role: schemas.RoleViewer, Tenant: own})))(t)
			configure(c, own, "a")
			pull := must(must(p.conn.JetStream(nats.MaxWait(patience)))(t).PullSubscribe("skerry.feed."+own+".>", "old"))(t)
			require.NoError(t, must(pull.Fetch(1))(t)[0].AckSync())
		},
		"with only so many consumers": func(t *testing.T, own string) {
			p, second := connect(t, c, schemas.RoleViewer, own), connect(t, c, schemas.RoleViewer, own)
			kept := must(second.CreateConsumer(p.ctx, schemas.StreamFeed, jetstream.ConsumerConfig{Name: "kept", InactiveThreshold: time.Hour, MaxAckPending: -1}))(t)
			require.Equal(t, 5*time.Minute, kept.CachedInfo().Config.InactiveThreshold)
			require.Equal(t, 10_000, kept.CachedInfo().Config.MaxAckPending)
			for range 63 {
				p.ordered(jetstream.OrderedConsumerConfig{})
			}
			_, err := second.CreateConsumer(p.ctx, schemas.StreamFeed, jetstream.ConsumerConfig{Durable: "more"})
			require.ErrorIs(t, err, jetstream.ErrMaximumConsumersLimit)
			connect(t, c, schemas.RoleViewer, own+"-other").durable("more")
			p.conn.Close()
			await.True(t, "the ordered ones have gone", func() (bool, []string) {
				names := second.consumers()
				return len(names) == 1, names
			})
		},
		"with only so many connections": func(t *testing.T, own string) {
			token := c.Token(schemas.TokenRequest{Role: schemas.RoleViewer, Tenant: own})
			var last *program
			for range 64 {
				last = must(dial(t, address(c), token))(t)
			}
			_, err := dial(t, address(c), token)
			require.ErrorContains(t, err, "maximum connections")
			last.conn.Close()
			await.NoError(t, "there is room", func() error {
				_, err := dial(t, address(c), token)
				return err
			})
		},
		"until its token is revoked or expires": func(t *testing.T, own string) {
			p := connect(t, c, schemas.RoleViewer, own)
			must(c.RevokeToken(p.ctx, p.token.ID))(t)
			p.awaitError("revoked")
			await.True(t, "it gives up", func() (bool, nats.Status) { return p.conn.IsClosed(), p.conn.Status() })
			for _, token := range []schemas.Token{p.token, c.Token(schemas.TokenRequest{Role: schemas.RoleNode})} {
				_, err := dial(t, address(c), token)
				require.ErrorIs(t, err, nats.ErrAuthorization)
			}
			_, err := dial(t, address(c), p.token, nats.Token(""))
			require.ErrorIs(t, err, nats.ErrAuthorization)
			await.NoError(t, "a short token signs in", func() (err error) {
				p, err = dial(t, address(c), c.Token(schemas.TokenRequest{Role: schemas.RoleViewer, Tenant: own, ExpiresInSeconds: 1}))
				return err
			})
			p.awaitError("expired")
		},
	})
}

func TestNothingElseOfTheCentresNATSIsInReach(t *testing.T) {
	t.Parallel()
	config := servertest.Defaults(t)
	config.NATS = servertest.NATS(t)
	c := servertest.Start(t, config)
	inside := must(nats.Connect(config.NATS))(t)
	t.Cleanup(inside.Close)
	overheard := must(inside.SubscribeSync("elsewhere.>"))(t)
	require.NoError(t, inside.Flush())
	configure(c, "acme", "a", "b")

	for _, p := range []*program{connect(t, c, schemas.RoleDeployer, "acme"), connect(t, c, schemas.RoleAdmin, "")} {
		for _, call := range []string{
			"STREAM.INFO.EVENTS", "STREAM.PURGE.FEED", "STREAM.DELETE.FEED", "STREAM.UPDATE.FEED", "STREAM.CREATE.X", "STREAM.MSG.GET.FEED", "DIRECT.GET.FEED",
			"STREAM.SNAPSHOT.FEED", "CONSUMER.CREATE.EVENTS.x", "CONSUMER.DURABLE.CREATE.KEYS.x", "CONSUMER.MSG.NEXT.EVENTS.x", "CONSUMER.PAUSE.FEED.x",
		} {
			require.Contains(t, p.request("$JS.API."+call, "{}"), "is not served", call)
		}
		for settings, want := range map[string]string{
			`"deliver_subject": "elsewhere.push"`: "push consumers are not served", `"sample_freq": "100"`: "not served", `"pause_until": "2999-01-01T00:00:00Z"`: "not served",
			`"durable_name": "y"`: "more than one name", `"ack_wait": 1`: "must be from", `"filter_subject": "skerry.feed.> x"`: "the filter", `"ack_policy": 7`: "not a request",
		} {
			require.Contains(t, p.request("$JS.API.CONSUMER.CREATE.FEED.x", `{"stream_name": "EVENTS", "config": {`+settings+`}}`), want, settings)
		}
		require.Contains(t, p.request("$JS.API.CONSUMER.CREATE.FEED.x", `{"stream_name": "EVENTS", "config": {}}`), `"stream_name":"FEED"`)
		require.Contains(t, p.request("$JS.API.CONSUMER.CREATE.FEED.*", "{}"), "is not a consumer's name")

		for _, subject := range []string{"skerry.events.intents", "skerry.feed.acme.app.applied", "elsewhere.plain", "$SYS.REQ.SERVER.PING", "$JS.ACK.FEED.x.1.1.1.1"} {
			_, err := p.conn.RequestWithContext(p.ctx, subject, nil)
			require.ErrorIs(t, err, nats.ErrNoResponders)
			p.awaitError(`Violation for Publish to "` + subject)
		}
		for _, subject := range []string{">", "skerry.feed.>", "$JS.>"} {
			must(p.conn.SubscribeSync(subject))(t)
			p.awaitError("Violation for Subscription")
		}

		// A reply subject only names one of the connection's own inboxes.
		own := must(p.conn.SubscribeSync("elsewhere.reply"))(t)
		next := func(subject, data string) *nats.Msg {
			require.NoError(t, p.conn.PublishRequest(subject, own.Subject, []byte(data)))
			return must(own.NextMsgWithContext(p.ctx))(t)
		}
		p.durable("d")
		event := next("$JS.API.CONSUMER.MSG.NEXT.FEED.d", "1")
		require.Equal(t, "application/cloudevents+json", event.Header.Get("Content-Type"))
		require.Empty(t, next(event.Reply, "+ACK").Data)
		require.Contains(t, string(next("$JS.API.CONSUMER.INFO.FEED.d", "").Data), `"name":"d"`)
		require.Equal(t, "409", next("$JS.API.CONSUMER.MSG.NEXT.FEED.d", `{"batch": 10001}`).Header.Get("Status"))
		require.Equal(t, "400", next("$JS.API.CONSUMER.MSG.NEXT.FEED.d", `{"batch": 1, "idle_heartbeat": 1}`).Header.Get("Status"))
		require.NoError(t, p.conn.PublishRequest(event.Reply, own.Subject, []byte("+NXT")))
		p.awaitError("Violation for Publish")
	}
	require.NoError(t, inside.Flush())
	pending, _, err := overheard.Pending()
	require.NoError(t, err)
	require.Zero(t, pending)
}
