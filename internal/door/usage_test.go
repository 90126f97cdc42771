package door_test

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
)

func TestANodeReportsOnlyItsOwnUsageAndOnlySoMuch(t *testing.T) {
	config := servertest.Defaults(t)
	config.NATS = servertest.NATS(t)
	c := servertest.Start(t, config)
	c.Join(other.String())
	theirs := c.Deploy("acme/web", "replicas: 1")[0].ID
	i := newImpostor(t, c)
	send := func(data string) (ack schemas.Ack) {
		reply, err := i.Request(self.Subject(schemas.SubjectUsage), []byte(data), time.Minute)
		if err != nil || json.Unmarshal(reply.Data, &ack) != nil {
			t.Fatalf("no answer: %v", err)
		}
		return ack
	}
	_ = i.Publish(other.Subject(schemas.SubjectUsage), []byte("{}"))
	c.AwaitMetric(`skerry_reports_dropped_total{reason="forbidden"} 1`)

	// Its clock says 1970.
	claim := fmt.Sprintf(`{"v":1,"sent":3600000,"fleet":"x","periods":[{"id":1,"end":0,"ms":1000,"tasks":[{"task":%q},{"task":"old","tenant":"acme","app":"web"}]}]}`, theirs)
	if ack := send(strings.Replace(claim, `"ms":1000`, `"ms":-1`, 1)); ack.Error == "" || ack.Retry {
		t.Errorf("a bad report was answered %+v", ack)
	}
	if ack := send(claim); ack.Error != "" {
		t.Fatal(ack)
	}
	b, err := bus.Connect(config.NATS, config.Log)
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	var stored []schemas.UsageReport
	err = b.Read(t.Context(), bus.Source{Stream: schemas.StreamUsage, Filter: self.Subject(schemas.SubjectUsage)}, func(m bus.Message) error {
		usage, err := report.DecodeUsage(m.Data, math.MaxInt)
		stored = append(stored, usage)
		return err
	})
	if err != nil || len(stored) != 1 {
		t.Fatal(stored, err)
	}
	period := stored[0].Periods[0]
	if _, end := period.Times(); time.Since(end).Round(time.Hour) != time.Hour || stored[0].Fleet == "x" || len(period.Tasks) != 1 || period.Tasks[0] != (schemas.TaskUsage{Task: "old"}) {
		t.Errorf("it stored %+v", stored[0])
	}

	for sent := 0; !send(claim).Retry; sent++ {
		if sent == 500 {
			t.Fatal("a flood is not held up")
		}
	}
}
