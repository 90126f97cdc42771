package ingest_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/skerry-edge/skerry/internal/runtimes"
	"github.com/skerry-edge/skerry/internal/runtimes/sim"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

// counted has containers that have each received so many bytes, sent twice as many, and spent a millisecond on each.
type counted struct {
	*sim.Runtime
	bytes *atomic.Int64
}

func (c counted) Usage(ctx context.Context, id string) (runtimes.Usage, error) {
	usage, err := c.Runtime.Usage(ctx, id)
	if err != nil {
		return usage, err
	}
	n := c.bytes.Load()
	return runtimes.Usage{At: usage.At, Started: time.Unix(1, 0), CPU: time.Duration(n) * time.Millisecond, MemoryBytes: 1000, Link: id, InBytes: n, OutBytes: 2 * n}, nil
}

func (f fleet) awaitUsageRead() {
	f.t.Helper()
	stream, err := f.bus.Stream(f.t.Context(), schemas.StreamUsage)
	if err != nil {
		f.t.Fatal(err)
	}
	f.own(fmt.Sprintf(`DO $$ BEGIN FOR i IN 1..1200 LOOP
		IF (SELECT position FROM projection.checkpoints WHERE stream = 'USAGE') >= %d THEN RETURN; END IF; PERFORM pg_sleep(0.05);
		END LOOP; RAISE 'usage is not read'; END $$`, stream.CachedInfo().State.LastSeq))
}

func TestUsageCountsOnceThroughACutARepeatAndARebuild(t *testing.T) {
	config := servertest.Defaults(t)
	config.NATS, config.Postgres, config.UsageEvery = servertest.NATS(t), servertest.Postgres(t), time.Second
	f := startWith(t, config)
	n, moved := f.NewNode("a/1"), new(atomic.Int64)
	n.Config.OpenRuntime = func(runtimes.Owner) (runtimes.Runtime, error) { return counted{n.Machine, moved}, nil }
	n.Start(t)
	task := f.Deploy("acme/web", "replicas: 1")[0].ID
	const sums = "SELECT tenant, app, task, site, node, sum(bytes_in), sum(bytes_out), sum(cpu_seconds)::float FROM report.task_usage GROUP BY 1, 2, 3, 4, 5"
	total := func(n int) string { return fmt.Sprintf(`[["acme","web",%q,"a","1",%d,%d,%d]]`, task, n, 2*n, n/1000) }
	moved.Store(1000)
	f.awaitRows(sums, total(1000))

	f.Stop()
	moved.Store(3000)
	spool := filepath.Join(n.Config.DataDir, "usage")
	await.True(t, "periods are spooled", func() (bool, []os.DirEntry) { files, _ := os.ReadDir(spool); return len(files) > 1, files })
	n.Stop()
	moved.Store(4000)
	kept := t.TempDir()
	if err := os.CopyFS(kept, os.DirFS(spool)); err != nil {
		t.Fatal(err)
	}
	f.Centre = servertest.Start(t, f.Config)
	n.Start(t)
	f.awaitRows(sums, total(4000))

	// The spool is sent again, as if no answer had come. Then the task's last stretch is read as it goes.
	n.Stop()
	if err := os.CopyFS(spool, os.DirFS(kept)); err != nil {
		t.Fatal(err)
	}
	n.Start(t)
	await.True(t, "the spool is sent", func() (bool, []os.DirEntry) { files, _ := os.ReadDir(spool); return len(files) == 0, files })
	moved.Store(5000)
	f.Deploy("acme/web", "replicas: 0")
	f.awaitRows(sums, total(5000))
	n.Stop()
	f.AwaitMetric("skerry_agent_connections 0")
	f.awaitUsageRead()
	f.awaitRows(sums, total(5000))
	f.awaitRows("SELECT bool_and(memory_bytes <= 1100), max(memory_bytes) > 900 FROM report.task_usage", "[[true,true]]")
	f.awaitRows(`SELECT count(*) > 2, bool_and(abs(extract(epoch FROM gap)) < 0.01) FROM
		(SELECT period_start - lag(period_end) OVER (ORDER BY period_end) gap FROM report.line_usage WHERE isp = 'default') g`, "[[true,true]]")

	const counts = "SELECT (SELECT count(*) > 0 FROM task_usage), (SELECT count(*) > 0 FROM line_usage)"
	fleet{Centre: f.As(schemas.RoleViewer, "acme"), t: t}.awaitRows(counts, "[[true,false]]")
	fleet{Centre: f.As(schemas.RoleViewer, "rival"), t: t}.awaitRows(counts, "[[false,false]]")

	const dump = "SELECT v::text FROM report.task_usage v UNION ALL SELECT v::text FROM report.line_usage v ORDER BY 1"
	before := f.rows(dump)
	f.own("UPDATE projection.task_usage SET bytes_in = 1; DELETE FROM projection.line_usage")
	if _, err := f.RebuildProjection(t.Context()); err != nil {
		t.Fatal(err)
	}
	f.awaitRows(dump, before)
	f.own("DROP SCHEMA projection, report CASCADE")
	f.awaitRows(dump, before)
}

func TestUsageOfATaskThatTheDoorHasForgottenFindsItsOwnerAndExpires(t *testing.T) {
	f := start(t, servertest.Postgres(t))
	n := f.NewNode("a/1")
	n.Config.Simulated = true
	n.Start(t)
	task := f.Deploy("acme/web", "replicas: 1")[0].ID
	f.Deploy("acme/web", "replicas: 0")
	var self struct{ Data struct{ Fleet string } }
	if stored, err := os.ReadFile(filepath.Join(n.Config.DataDir, "node.json")); err != nil || json.Unmarshal(stored, &self) != nil {
		t.Fatal(err)
	}
	store := func(host, fleet string, id, cpu int64, task string) {
		data, _ := json.Marshal(schemas.UsageReport{Version: 1, Fleet: fleet, Periods: []schemas.UsagePeriod{
			{ID: id, End: time.Now().Add(-72 * time.Hour).UnixMilli(), LengthMillis: 1000, Tasks: []schemas.TaskUsage{{Task: task, CPUTimeMillis: cpu}}},
		}})
		if _, err := f.bus.JS.Publish(t.Context(), schemas.NodeID{Site: "a", Host: host}.Subject(schemas.SubjectUsage), data); err != nil {
			t.Fatal(err)
		}
	}
	store("1", self.Data.Fleet, 1, 2000, task)
	store("1", self.Data.Fleet, 1, 3000, task)
	store("2", self.Data.Fleet, 2, 4000, task)
	store("1", "another", 3, 5000, task)
	store("1", self.Data.Fleet, 4, 6000, "invented")
	f.awaitUsageRead()
	const all = "SELECT tenant, app, node, bytes_in, cpu_seconds::float FROM report.task_usage"
	f.awaitRows(all, `[["acme","web","1",null,2]]`)
	f.awaitRows("SELECT count(*) FROM report.line_usage", "[[0]]")

	// A restore leaves the stream, from which an empty database gets the rows.
	backup, err := f.Backup(t.Context(), true)
	if err != nil {
		t.Fatal(err)
	}
	data, _ := io.ReadAll(backup) // what is cut short is refused
	if _, err := f.Restore(t.Context(), bytes.NewReader(data)); errors.Join(err, backup.Close()) != nil {
		t.Fatal(err)
	}
	f.awaitRows("SELECT count(*) FROM report.events WHERE type = 'fleet.restored'", "[[1]]")
	f.own("DROP SCHEMA projection, report CASCADE")
	f.awaitRows(all, `[["acme","web","1",null,2]]`)

	// Rows outlast their messages, also through a rebuild, but not the history.
	if err := f.bus.Purge(t.Context(), schemas.StreamUsage, "", 99); err != nil {
		t.Fatal(err)
	}
	if _, err := f.RebuildProjection(t.Context()); err != nil {
		t.Fatal(err)
	}
	f.awaitRows(all, `[["acme","web","1",null,2]]`)
	f.Stop()
	f.Config.History = time.Second
	f.Centre = servertest.Start(t, f.Config)
	f.awaitRows("SELECT count(*) FROM report.task_usage", "[[0]]")
}
