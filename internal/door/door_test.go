package door_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/identity"
	"github.com/skerry-edge/skerry/internal/relay"
	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

var self, other = schemas.NodeID{Site: "a", Host: "self"}, schemas.NodeID{Site: "a", Host: "other"}

type dialled struct{ net.Conn }

func (d dialled) InProcessConn() (net.Conn, error) { return d.Conn, nil }

func connect(t *testing.T, c *servertest.Centre, options ...nats.Option) (*nats.Conn, error) {
	t.Helper()
	socket, err := relay.Dial(t.Context(), http.DefaultClient, "http://"+c.Config.Listen+schemas.PathNATS)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := nats.Connect("", append(options, nats.InProcessServer(dialled{socket}), nats.NoReconnect(), nats.Timeout(time.Minute),
		nats.CustomInboxPrefix(self.SignalSubject(schemas.SignalInbox)), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))...)
	t.Cleanup(conn.Close)
	return conn, err
}

// impostor is a node that has joined, and says what the test likes.
type impostor struct {
	*nats.Conn
	key    nkeys.KeyPair
	public string
	join   uint64
}

func join(t *testing.T, c *servertest.Centre, id schemas.NodeID) (nkeys.KeyPair, string, schemas.JoinResponse) {
	t.Helper()
	key, _ := nkeys.CreateUser()
	public, _ := key.PublicKey()
	token, _ := identity.ParseToken(c.JoinToken("a"))
	request, _ := json.Marshal(schemas.JoinRequest{Secret: token.Secret, Node: id, Key: public})
	var joined schemas.JoinResponse
	if status, body := c.Plain(http.MethodPost, schemas.PathJoin, "", string(request)); status != http.StatusOK || json.Unmarshal([]byte(body), &joined) != nil {
		t.Fatalf("joining gave %d %s", status, body)
	}
	return key, public, joined
}

func newImpostor(t *testing.T, c *servertest.Centre) impostor {
	t.Helper()
	key, public, joined := join(t, c, self)
	conn, err := connect(t, c, nats.Nkey(public, key.Sign))
	if err != nil {
		t.Fatal(err)
	}
	return impostor{Conn: conn, key: key, public: public, join: joined.Join}
}

func (i impostor) report(t *testing.T, data string) schemas.Ack {
	t.Helper()
	var ack schemas.Ack
	reply, err := i.Request(self.ReportSubject(schemas.ReportImages), []byte(data), time.Minute)
	if err != nil || json.Unmarshal(reply.Data, &ack) != nil {
		t.Fatalf("no answer: %v", err)
	}
	return ack
}

func TestOnlyAJoinedNodesKeySignsIn(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	joined := newImpostor(t, c)
	stranger, _ := nkeys.CreateUser()
	public, _ := stranger.PublicKey()
	for name, option := range map[string]nats.Option{
		"nothing": nats.Name("x"), "an unknown key": nats.Nkey(public, stranger.Sign),
		"a known key without its secret": nats.Nkey(joined.public, stranger.Sign), "an admin's token": nats.Token(c.Server.Admin.Token),
	} {
		if _, err := connect(t, c, option); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if err := c.RemoveNode(t.Context(), self); err != nil {
		t.Fatal(err)
	}
	await.True(t, "the removed node is turned out", func() (bool, nats.Status) { return joined.IsClosed(), joined.Status() })
	if _, err := connect(t, c, nats.Nkey(joined.public, joined.key.Sign)); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("a removed node: got %v", err)
	}
}

func TestANodeSpeaksAndHearsOnlyAsItself(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	c.Join(other.String())
	i := newImpostor(t, c)
	forbidden := []string{
		other.Subject(schemas.SubjectOffer), other.ReportSubject(schemas.ReportUpdate), other.Subject(schemas.SubjectFetch),
		other.SignalSubject(schemas.SignalOpen), self.Subject(schemas.SubjectCommand), "skerry.events.intents", "$JS.API.STREAM.DELETE.EVENTS",
	}
	for _, subject := range forbidden {
		_ = i.Publish(subject, []byte(`{"v":1}`))
	}
	c.AwaitMetric(fmt.Sprintf(`skerry_reports_dropped_total{reason="forbidden"} %d`, len(forbidden)))

	heard := make(chan *nats.Msg, 100)
	for _, subject := range []string{">", "skerry.node.*.*.>", other.Subject(schemas.SubjectNode) + ".>"} {
		_, _ = i.ChanSubscribe(subject, heard)
	}
	// An answer is not steered to another subject, here that of its own offers, where it would count as malformed.
	_ = i.PublishRequest(self.ReportSubject(schemas.ReportImages), self.Subject(schemas.SubjectOffer), []byte("x"))
	c.AwaitMetric(`skerry_reports_dropped_total{reason="malformed"} 1`)
	c.Deploy("web", "replicas: 1")
	if err := i.Flush(); err != nil || len(heard) > 0 {
		t.Errorf("it heard %d messages; %v", len(heard), err)
	}
	c.AwaitMetric(`skerry_reports_dropped_total{reason="malformed"} 1`)
}

func TestBadReportsAreCountedAndStallNothing(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	c.Join(other.String())
	i := newImpostor(t, c)
	valid := fmt.Sprintf(`{"v":1,"stamp":{"join":%d,"seq":1},"images":{"images":[{"image":"x:1","state":"present"}]}}`, i.join)
	for _, data := range []string{"{", strings.Replace(valid, `"join":`, `"join":9`, 1), valid + strings.Repeat(" ", report.MaxBytes)} {
		if ack := i.report(t, data); ack.Error == "" || ack.Retry {
			t.Errorf("%.40q was answered %+v", data, ack)
		}
	}
	for range 1000 {
		_ = i.Publish(self.Subject(schemas.SubjectOffer), []byte(`{"v":1,"cpu":-1}`))
	}
	c.Deploy("web", "replicas: 1")
	c.AwaitMetric(`skerry_reports_dropped_total{reason="malformed"} 1002`)
	c.AwaitMetric(`skerry_reports_dropped_total{reason="oversized"} 1`)
	if ack := i.report(t, valid); ack != (schemas.Ack{}) {
		t.Errorf("a valid report was answered %+v", ack)
	}
}

func TestNodesThatShareAConnectionEachProveTheirOwnKey(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	first := newImpostor(t, c)
	second, secondPublic, _ := join(t, c, schemas.NodeID{Site: "a", Host: "second"})
	signIn := func(keys ...nkeys.KeyPair) error {
		_, err := connect(t, c, nats.Nkey(first.public+","+secondPublic, func(nonce []byte) (all []byte, _ error) {
			for _, key := range keys {
				signature, _ := key.Sign(nonce)
				all = append(all, signature...)
			}
			return all, nil
		}))
		return err
	}
	for _, keys := range [][]nkeys.KeyPair{{first.key}, {first.key, first.key}, {second, first.key}} {
		if err := signIn(keys...); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("with %d wrong signatures, got %v", len(keys), err)
		}
	}
	if err := signIn(first.key, second); err != nil {
		t.Error(err)
	}
}

func TestANodeThatReportsTooMuchIsSlowedAndNoOtherIs(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	c.Join(other.String())
	i := newImpostor(t, c)
	var ack schemas.Ack
	for seq := 1; seq < 100_000 && ack.Error == ""; seq++ {
		ack = i.report(t, fmt.Sprintf(`{"v":1,"stamp":{"join":%d,"seq":%d},"images":{"images":[]}}`, i.join, seq))
	}
	if !ack.Retry || ack.Error != "this node reports too much" {
		t.Errorf("the flood ends with %+v", ack)
	}
	go func() {
		for i.Publish(self.Subject(schemas.SubjectOffer), []byte(`{"v":1}`)) == nil {
		}
	}()
	if tasks := c.Deploy("web", "replicas: 2"); tasks[0].Node != other.Host {
		t.Errorf("the tasks are %+v", tasks)
	}
}

func TestANodesClockDecidesNothingAndALateBacklogDoesNotBringItBack(t *testing.T) {
	config := servertest.Defaults(t)
	config.SilentAfter, config.LostAfter = 4*time.Second, 4*time.Second
	c := servertest.Start(t, config)
	n := c.Join(self.String())
	task := c.Deploy("web", "whenDisconnected: keep")[0]
	n.Stop()
	var stored struct {
		Data struct {
			Seed       string
			Join, Boot uint64
		}
	}
	if data, _ := os.ReadFile(filepath.Join(n.Config.DataDir, "node.json")); json.Unmarshal(data, &stored) != nil {
		t.Fatalf("the node's file is %s", data)
	}
	key, _ := nkeys.FromSeed([]byte(stored.Data.Seed))
	public, _ := key.PublicKey()
	conn, err := connect(t, c, nats.Nkey(public, key.Sign))
	if err != nil {
		t.Fatal(err)
	}
	for _, u := range []struct {
		seq   int
		step  time.Duration
		state schemas.TaskState
	}{{2, -24 * time.Hour, schemas.TaskRestarting}, {1, 24 * time.Hour, schemas.TaskRunning}} {
		update := fmt.Sprintf(`{"v":1,"stamp":{"join":%d,"boot":%d,"seq":%d},"update":{"tasks":[{"task":%q,"time":%q,"state":%q,"restarts":1,"exitCode":1}]}}`,
			stored.Data.Join, stored.Data.Boot+1, u.seq, task.ID, time.Now().Add(u.step).Format(time.RFC3339), u.state)
		if reply, err := conn.Request(self.ReportSubject(schemas.ReportUpdate), []byte(update), time.Minute); err != nil || string(reply.Data) != "{}" {
			t.Fatal(reply, err)
		}
	}
	c.AwaitNode(self.String(), schemas.NodeLost)
	await.True(t, "what is held up on its connection can no longer arrive", func() (bool, nats.Status) { return conn.IsClosed(), conn.Status() })
	var kinds []string
	for _, event := range c.History(client.EventFilter{Node: self.Host}) {
		kinds = append(kinds, strings.TrimPrefix(event.Type, schemas.CloudEventPrefix))
	}
	if got := strings.Join(kinds, " "); !strings.HasSuffix(got, "task.ready task.exited node.lost") {
		t.Errorf("the events are %s", got)
	}
}

func TestAnOutdatedCommandIsNeverTakenForALogThatHasLostRecords(t *testing.T) {
	config := servertest.Defaults(t)
	config.NATS, config.Services = servertest.NATS(t), []string{server.API}
	c := servertest.Start(t, config)
	i := newImpostor(t, c)
	store, err := nats.Connect(config.NATS)
	if err != nil {
		t.Fatal(err)
	}
	defer store.Close()
	status, err := c.Status(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	// With no placement to put it right, the stream is as a replica that is behind would have it.
	for _, step := range []struct {
		stored, held uint64
		sent         bool
	}{{i.join - 1, i.join, false}, {i.join - 1, i.join - 1, true}, {i.join, i.join + 100, true}} {
		command, _ := json.Marshal(schemas.Command{Log: status.Log.Name, Revision: step.stored})
		if _, err := store.Request(self.Subject(schemas.SubjectCommand), command, time.Minute); err != nil {
			t.Fatal(err)
		}
		held, _ := json.Marshal(schemas.Held{Log: status.Log.Name, Revision: step.held})
		if reply, err := i.Request(self.Subject(schemas.SubjectFetch), held, time.Minute); err != nil || len(reply.Data) > 0 != step.sent {
			t.Errorf("%+v: got %+v, %v", step, reply, err)
		}
	}
}
