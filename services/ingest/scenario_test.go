package ingest_test

import (
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/core/state"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/migrations"
	"github.com/skerry-edge/skerry/schemas"
)

// play is two days in the life of acme/web, which wants two replicas, and of rival/db, which wants one and still runs.
func (s *script) play() {
	const web, db = "acme/web", "rival/db"
	s.at("0h", slices.Concat(joins("a/1", 4000, "telecom", "unicom"), joins("a/2", 2000, "unicom"), joins("b/1", 1000, "telecom"))...)
	s.at("6h", s.apply(web, "replicas: 2"))
	s.at("6h", s.place(web, "w1", "a/1", schemas.CauseScale, ""), s.place(web, "w2", "a/2", schemas.CauseScale, ""))
	s.at("6h1m", s.ready("w1"))
	s.at("6h3m", s.ready("w2"))
	s.at("8h", s.apply(db, "isps: [unicom], resources: {cpu: 500m, memory: 256Mi}"))
	s.at("8h", s.place(db, "d1", "a/1", schemas.CauseScale, ""))
	s.at("8h36s", s.ready("d1"))

	// A lapse that moves nothing, and then one that does. The node comes back with what it ran, and with a container that claims to be d1.
	s.at("9h", aboutNode(schemas.EventNodeSilent, "a/2"))
	s.at("9h5s", aboutNode(schemas.EventNodeReady, "a/2"))
	s.at("12h", aboutNode(schemas.EventNodeSilent, "a/2"))
	s.at("12h30s", aboutNode(schemas.EventNodeLost, "a/2"))
	s.at("12h31s", s.place(web, "w3", "b/1", schemas.CauseNodeLost, "w2"))
	s.at("12h1m30s", s.ready("w3"), s.status(schemas.EventTaskEnded, "w2", schemas.TaskLost))
	s.at("13h", aboutNode(schemas.EventNodeReady, "a/2"))
	s.at("13h5s", zombie(schemas.EventZombieFound, "a/2", "c1", "w2"), zombie(schemas.EventZombieFound, "a/2", "c2", "d1"))
	s.at("13h12s", zombie(schemas.EventZombieRemoved, "a/2", "c1", "w2"))

	// An outage over midnight.
	s.at("23h50m", s.status(schemas.EventTaskMissing, "w1", schemas.TaskMissing), s.status(schemas.EventTaskUnready, "w3", schemas.TaskRunning))
	s.at("24h9m", s.status(schemas.EventTaskStarted, "w1", schemas.TaskRunning))
	s.at("24h10m", s.ready("w1"), s.ready("w3"))

	// A drain and an update start the successor first.
	s.at("26h", s.place(web, "w4", "a/2", schemas.CauseDrain, "w1"))
	s.at("26h20s", s.ready("w4"))
	s.at("26h21s", s.decide(schemas.EventTaskStopping, "w1", schemas.CauseDrain), s.end("w1"))
	s.at("27h", s.place(web, "w5", "a/1", schemas.CauseUpdate, "w3"), s.ready("w5"), s.end("w3"))

	// An eviction does not. Then a move is given up.
	s.at("28h", s.decide(schemas.EventTaskStopping, "d1", schemas.CausePreempted))
	s.at("28h10s", s.end("d1"))
	s.at("28h11s", s.place(db, "d2", "a/2", schemas.CausePreempted, "d1"))
	s.at("28h54s", s.ready("d2"))
	s.at("29h", s.place(db, "d3", "a/1", schemas.CauseRebalance, "d2"))
	s.at("29h1m", s.end("d3"))

	s.at("30h", state.Deletion(state.AppKey{Tenant: "acme", Name: "web"}.Object()))
	s.at("30h5s", s.end("w4"), s.end("w5"), aboutNode(schemas.EventNodeLost, "b/1"))
	s.at("31h", s.apply("acme/batch", "job: {}"))
	s.at("32h", state.Event{Type: schemas.EventLeaderElected, EventData: schemas.EventData{Actor: string(state.Webhooks)}})
}

func (s *script) expectOperations() {
	s.t.Helper()
	// web on D0 is wanted from 06:00: 64,800 s. It is down for 60 s at first and 600 s at last, and has one of two for 120 s and 60 s.
	// So 64,140 / 64,800 = 0.989815, and of replicas (64,140 - 180 / 2) / 64,800 = 0.988426.
	// On D1 it is down for 600 s of 21,600: 0.972222. db is down for 36 s of 57,600, and then for 54 s of 86,400: both 0.999375.
	s.expect("SELECT * FROM availability WHERE day <= 'D2' ORDER BY tenant, day",
		"(D0,acme,web,0.989815,0.988426,64800,660,180,1)", "(D1,acme,web,0.972222,0.972222,21600,600,0,0)",
		"(D0,rival,db,0.999375,0.999375,57600,36,0,0)", "(D1,rival,db,0.999375,0.999375,86400,54,0,1)", "(D2,rival,db,1,1,86400,0,0,0)")
	s.expect("SELECT app, availability, abs(wanted_seconds - extract(epoch FROM now() - current_date)) < 0.01 FROM availability WHERE day = current_date", "(db,1,t)")
	s.expect("SELECT started_at::time, app, cause, from_site, from_node, to_site, to_node, state, duration_seconds, from_task, to_task FROM migrations ORDER BY placed_at",
		"(12:00:00,web,node-lost,a,2,b,1,ready,90,w2,w3)", "(02:00:00,web,drain,a,1,a,2,ready,20,w1,w4)",
		"(04:00:00,db,preempted,a,1,a,2,ready,54,d1,d2)", "(05:00:00,db,rebalance,a,2,a,1,abandoned,,d2,d3)")
	s.expect("SELECT found_at::time, site, node, tenant, task, runtime_id, duration_seconds FROM zombies ORDER BY runtime_id", "(13:00:05,a,2,acme,w2,c1,7)", "(13:00:05,a,2,,d1,c2,)")
	s.expect("SELECT found_at::time, site, node, tenant, task, duration_seconds FROM missing_tasks", "(23:50:00,a,1,acme,w1,1140)")
	s.expect("SELECT * FROM capacity ORDER BY site", "(a,2,2,1,6000,500,5500,2147483648,268435456,1879048192,,)", "(b,1,0,0,0,0,0,0,0,0,,)")
	s.expect("SELECT time::time, action, object FROM audit WHERE role NOT IN ('server', 'admin') ORDER BY audit.time",
		"(06:00:00,app.applied,web)", "(08:00:00,app.applied,db)", "(06:00:00,app.deleted,web)", "(07:00:00,app.applied,batch)")
}

// ramp is five-minute periods from 06:05 on. In period k, w1 sends k kbit/s (37,500 k bytes), receives 100 bit/s, and uses
// 30 s of CPU and 1,000 bytes. Its line sends twice that, and receives 150 kbit/s. The door has not named its tenant.
func (s *script) ramp(first, last int64) (periods []schemas.UsagePeriod) {
	for k := first; k <= last; k++ {
		periods = append(periods, schemas.UsagePeriod{
			ID: k, End: s.time("6h5m").UnixMilli() + k*300_000, LengthMillis: 300_000,
			Tasks: []schemas.TaskUsage{{Task: "w1", CPUTimeMillis: 30_000, MemoryBytes: 1000, Traffic: &schemas.Bytes{In: 3750, Out: 37_500 * k}}},
			Lines: []schemas.LineUsage{{ISP: "telecom", Bytes: schemas.Bytes{In: 5_625_000, Out: 75_000 * k}}},
		})
	}
	return periods
}

const usageColumns = "tenant, site, isp, trim_scale(cpu_seconds), trim_scale(memory_byte_seconds), bytes_in, bytes_out, p95_bits, p95_in_bits, peak_bits, intervals"

func (s *script) expectUsage(days, months model) {
	s.t.Helper()
	// D0 now has k = 1 to 120, which sum to 7,260, and 2/5 of the period over midnight: 37,500 * 7,260 + 1,200,000 bytes, and 120 * 30 + 4 s.
	// Of 121 intervals the top 6 are dropped, which leaves k = 114; and so of the month's 122. D1 has 1,800,000 bytes in one interval.
	// d1 asked for unicom. w2 has no network of its own, and its node only that line.
	s.expect("SELECT day, "+usageColumns+" FROM usage WHERE site = 'a' ORDER BY 2, 4, 1",
		"(D0,acme,a,telecom,3604,36120000,450000,273450000,114000,100,120000,121)", "(D1,acme,a,telecom,6,180000,0,1800000,48000,0,48000,1)",
		"(D0,acme,a,unicom,1.5,600,,,,,,)", "(D0,rival,a,unicom,0,0,75000,0,2000,2000,2000,1)")
	s.expect("SELECT month, "+usageColumns+" FROM billing WHERE tenant = 'acme' AND isp = 'telecom'", "(M0,acme,a,telecom,3610,36300000,450000,275250000,114000,100,120000,122)")
	s.expect("SELECT day, trim_scale(cpu_seconds), bytes_out FROM tenant_usage WHERE tenant = 'acme' ORDER BY 1", "(D0,3605.5,273450000)", "(D1,6,1800000)")
	s.expect("SELECT day, app, bytes_in FROM app_usage WHERE app <> 'app' ORDER BY 1, 2", "(D0,db,75000)", "(D0,web,450000)", "(D1,web,0)")
	s.expect("TABLE bandwidth", "(D0,a,telecom,675000000,544500000,228000,150000,228000,240000,120)")
	s.expect("TABLE monthly_bandwidth", "(M0,a,telecom,675000000,544500000,228000,150000,228000,240000,120)")
	s.expect("SELECT day, "+modelColumns+" FROM usage WHERE site > 'b' ORDER BY 1, 2, 3", days.rows()...)
	s.expect("SELECT month, "+modelColumns+" FROM billing WHERE site > 'b' ORDER BY 1, 2, 3", months.rows()...)
}

// downgrade leaves the database as the release without totals had it, and the stream without usage.
func (s *script) downgrade() {
	s.own("DROP SCHEMA report CASCADE; ALTER SCHEMA projection RENAME TO later; CREATE SCHEMA projection; ALTER TABLE later.tasks DROP isp")
	config, err := pgx.ParseConfig(s.Config.Postgres)
	require.NoError(s.t, err)
	provider, err := goose.NewProvider(goose.DialectPostgres, stdlib.OpenDB(*config), migrations.Files, goose.WithTableName("projection.migrations"))
	require.NoError(s.t, err)
	_, err = provider.UpTo(s.t.Context(), 4)
	require.NoError(s.t, err)
	require.NoError(s.t, provider.Close())
	for _, table := range []string{"checkpoints", "events", "apps", "nodes", "tasks", "task_usage", "line_usage"} {
		s.own("INSERT INTO projection." + table + " TABLE later." + table)
	}
	s.own("DROP SCHEMA later CASCADE")
	require.NoError(s.t, s.bus.Purge(s.t.Context(), schemas.StreamUsage, "", 1<<20))
}

func (s *script) rebuild() {
	await.NoError(s.t, "it is rebuilt", func() error { _, err := s.RebuildProjection(s.t.Context()); return err })
	s.awaitUsageRead()
}

func TestReportsMatchAScenarioThroughKillsRepeatsRebuildsAnUpgradeAndExpiry(t *testing.T) {
	t.Parallel()
	s := newScript(t)
	kill := s.startIngest(time.Hour)
	s.awaitRows("SELECT count(*) FROM nodes", "[[0]]")
	s.play()
	s.expectOperations()

	// All usage comes over a week late.
	s.send("a/1", s.ramp(1, 100)...)
	s.send("a/1", schemas.UsagePeriod{ID: 500, End: s.time("24h3m").UnixMilli(), LengthMillis: 300_000, Tasks: []schemas.TaskUsage{
		{Task: "w1", CPUTimeMillis: 10_000, MemoryBytes: 1000, Traffic: &schemas.Bytes{Out: 3_000_000}},
	}}, schemas.UsagePeriod{ID: 501, End: s.time("20h").UnixMilli(), LengthMillis: 300_000, Tasks: []schemas.TaskUsage{
		{Task: "d1", Tenant: "rival", App: "db", Traffic: &schemas.Bytes{In: 75_000}},
	}})
	s.send("a/2", schemas.UsagePeriod{ID: 1, End: s.time("7h").UnixMilli(), LengthMillis: 60_000, Tasks: []schemas.TaskUsage{{Task: "w2", CPUTimeMillis: 1500, MemoryBytes: 10}}})
	// k = 1 to 100 sum to 5,050. Of 101 intervals, the top 5 are dropped.
	s.expect("SELECT day, "+usageColumns+" FROM usage WHERE isp = 'telecom' AND day = 'D0'", "(D0,acme,a,telecom,3004,30120000,375000,190575000,95000,100,100000,101)")

	// More comes for that day, with some that has been counted. The model's periods come twice, while ingest is killed at its work.
	s.send("a/1", s.ramp(91, 120)...)
	days, months, all := invent(s.start.AddDate(0, 0, 1-s.start.Day()))
	for some := range slices.Chunk(all, len(all)/3+1) {
		s.send(some[0].node, some[0].period)
		s.awaitUsageRead()
		for i, one := range some {
			s.send(one.node, one.period)
			s.send(some[i/2].node, some[i/2].period)
		}
		kill()
		kill = s.startIngest(time.Hour)
	}
	s.expectUsage(days, months)

	s.own("UPDATE projection.app_levels SET ready = 0; DELETE FROM projection.moves; UPDATE projection.incidents SET resolved_at = now()")
	s.rebuild()
	s.expectOperations()
	s.expectUsage(days, months)

	acme := &script{fleet: fleet{Centre: s.As(schemas.RoleViewer, "acme"), t: t}}
	for _, view := range []string{"usage", "billing", "tenant_usage", "app_usage", "availability", "migrations", "zombies", "missing_tasks"} {
		acme.expect("SELECT DISTINCT tenant FROM "+view, "(acme)")
		// An error would quote the row that caused it.
		acme.expect("SELECT count(*) FROM "+view+" WHERE tenant <> 'acme' AND tenant::int = 0", "(0)")
	}
	acme.expect("SELECT (SELECT count(*) FROM bandwidth), (SELECT count(*) FROM monthly_bandwidth), (SELECT count(*) FROM capacity)", "(0,0,0)")
	s.askByName(acme.fleet)

	kill()
	s.downgrade()
	kill = s.startIngest(time.Hour)
	s.expectOperations()
	s.expectUsage(days, months)

	// The samples go. A period then comes again, dated to another day, and is read twice.
	kill()
	s.startIngest(time.Second)
	s.expect("SELECT (SELECT count(*) FROM task_usage), (SELECT count(*) FROM line_usage)", "(0,0)")
	again := s.ramp(7, 7)[0]
	again.End += (24 * time.Hour).Milliseconds()
	s.send("a/1", again)
	s.awaitUsageRead()
	_, err := s.Archive(t.Context())
	require.NoError(t, err)
	s.rebuild()
	s.expectOperations()
	s.expectUsage(days, months)
}
