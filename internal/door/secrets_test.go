package door_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

func (i impostor) ask(t *testing.T, prefix, request string) []byte {
	t.Helper()
	reply, err := i.Request(self.Subject(prefix), []byte(request), time.Minute)
	if err != nil {
		t.Fatalf("no answer: %v", err)
	}
	return reply.Data
}

func TestANodeGetsOnlyTheValuesThatItsTasksName(t *testing.T) {
	c := servertest.Start(t, servertest.Defaults(t))
	i := newImpostor(t, c)
	resource, _ := json.Marshal(schemas.Report{Version: schemas.ReportVersion, Stamp: schemas.Stamp{Join: i.join, Boot: 1, Seq: 1}, Resource: &schemas.Resource{
		Runtime: "sim", Arch: "amd64", Capacity: schemas.Resources{CPUMillis: 1000, MemoryBytes: 1 << 30, DiskBytes: 1 << 30},
		Lines: []schemas.Line{{ISP: "isp", Address: "192.0.2.1", BandwidthBits: 1e9}},
	}})
	if reply, err := i.Request(self.ReportSubject(schemas.ReportResource), resource, time.Minute); err != nil || string(reply.Data) != "{}" {
		t.Fatalf("describing the node gave %+v, %v", reply, err)
	}
	c.Put("{apiVersion: skerry/v1, kind: Secret, metadata: {name: db}, spec: {stringData: {used: one, unused: two}}}")
	const app = "{apiVersion: skerry/v1, kind: App, metadata: {name: web}, spec: {image: x, envValueFrom: {A: {secretKeyRef: {name: db, key: used}}}}}"
	c.Put(app)
	var used schemas.SecretValue
	await.True(t, "the node has the task", func() (bool, string) {
		offer, _ := json.Marshal(schemas.Offer{Version: schemas.ReportVersion})
		_ = i.Publish(self.Subject(schemas.SubjectOffer), offer)
		var command schemas.Command
		data := i.ask(t, schemas.SubjectFetch, "")
		_ = json.Unmarshal(data, &command)
		for _, template := range command.Templates {
			used = template.Secrets()[0]
		}
		return used.Key != "", string(data)
	})
	unused := schemas.SecretValue{Secret: "db", Version: used.Version, Key: "unused"}
	request, _ := json.Marshal([]schemas.SecretValue{used, unused, used})
	want, _ := json.Marshal([]schemas.SecretAnswer{{SecretValue: used, Data: []byte("one")}, {SecretValue: unused, Error: "none of this node's tasks uses it"}})
	if got := i.ask(t, schemas.SubjectSecrets, string(request)); string(got) != string(want) {
		t.Errorf("got %s, want %s", got, want)
	}

	key, public, _ := join(t, c, other)
	conn, err := connect(t, c, nats.Nkey(public, key.Sign))
	if err != nil {
		t.Fatal(err)
	}
	inbox, err := conn.SubscribeSync(other.SignalSubject(schemas.SignalInbox) + ".1")
	if err != nil {
		t.Fatal(err)
	}
	for _, node := range []schemas.NodeID{self, other} {
		_ = conn.PublishRequest(node.Subject(schemas.SubjectSecrets), inbox.Subject, request)
	}
	var answers []schemas.SecretAnswer
	reply, err := inbox.NextMsg(time.Minute)
	if err != nil || json.Unmarshal(reply.Data, &answers) != nil || len(answers) == 0 || slices.ContainsFunc(answers, func(a schemas.SecretAnswer) bool { return a.Data != nil }) {
		t.Errorf("another node got %+v, %v", answers, err)
	}
	c.AwaitMetric(`skerry_reports_dropped_total{reason="forbidden"} 1`)

	if got := i.ask(t, schemas.SubjectSecrets, "{"); len(got) > 0 {
		t.Errorf("what is no request got %s", got)
	}
	for asked := 0; len(i.ask(t, schemas.SubjectSecrets, string(request))) > 0; asked++ {
		if asked > 100_000 {
			t.Fatal("a node may ask without limit")
		}
	}
}
