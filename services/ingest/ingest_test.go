package ingest_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/bus"
	"github.com/skerry-edge/skerry/internal/core/observe"
	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/internal/testhost/await"
	"github.com/skerry-edge/skerry/schemas"
)

type fleet struct {
	*servertest.Centre
	t   *testing.T
	bus *bus.Bus
}

func start(t *testing.T, postgres string) fleet {
	t.Helper()
	config := servertest.Defaults(t)
	config.NATS, config.Postgres = servertest.NATS(t), postgres
	return startWith(t, config)
}

func startWith(t *testing.T, config server.Config) fleet {
	t.Helper()
	b, err := bus.Connect(config.NATS, config.Log)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return fleet{Centre: servertest.Start(t, config), t: t, bus: b}
}

// own runs SQL as the database's owner.
func (f fleet) own(sql string) {
	f.t.Helper()
	conn, err := pgx.Connect(f.t.Context(), f.Config.Postgres)
	if err == nil {
		defer func() { _ = conn.Close(f.t.Context()) }()
		_, err = conn.Exec(f.t.Context(), sql)
	}
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f fleet) rows(sql string) string {
	rows, err := f.Query(f.t.Context(), sql)
	if err != nil {
		return err.Error()
	}
	encoded, _ := json.Marshal(rows.Rows)
	return string(encoded)
}

func (f fleet) awaitRows(sql, want string) {
	f.t.Helper()
	await.True(f.t, sql+" gives "+want, func() (bool, string) { got := f.rows(sql); return got == want, got })
}

func (f fleet) dump() string {
	var all []string
	for _, view := range []string{"events", "apps", "nodes", "tasks", "offers", "updates", "containers", "images"} {
		rows := f.rows("SELECT v::text FROM report." + view + " v ORDER BY 1")
		if !strings.HasPrefix(rows, "[[") {
			f.t.Fatalf("report.%s gives %s", view, rows)
		}
		all = append(all, rows)
	}
	return strings.Join(all, "\n")
}

// awaitLevel waits until Postgres has all that the streams have.
func (f fleet) awaitLevel() {
	f.t.Helper()
	conn, err := pgx.Connect(f.t.Context(), f.Config.Postgres)
	if err != nil {
		f.t.Fatal(err)
	}
	defer func() { _ = conn.Close(f.t.Context()) }()
	for _, name := range []string{schemas.StreamReports, schemas.StreamEvents} {
		await.True(f.t, "Postgres has all of "+name, func() (bool, uint64) {
			var position uint64
			_ = conn.QueryRow(f.t.Context(), "SELECT position FROM projection.checkpoints WHERE stream = $1", name).Scan(&position)
			stream, err := f.bus.Stream(f.t.Context(), name)
			return err == nil && stream.CachedInfo().State.LastSeq == position, position
		})
	}
}

func TestRowsAreTheSameAfterCrashesRepeatsAndARebuild(t *testing.T) {
	f := start(t, servertest.Postgres(t))
	n := f.Join("a/1")
	for round := range 5 {
		f.Deploy("web", fmt.Sprintf(`replicas: %d, env: {PASSWORD: "hunter2'; --"}`, 3-round%2))
		f.own("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'skerry'")
	}
	f.Deploy("gone", "replicas: 1")
	if _, err := f.Delete(t.Context(), "apps", "default", "gone"); err != nil {
		t.Fatal(err)
	}
	f.awaitRows("SELECT app, state, count(*) FROM report.tasks GROUP BY 1, 2 ORDER BY 1, 2", `[["gone","stopped",1],["web","running",3],["web","stopped",2]]`)
	f.awaitRows("SELECT count(*) FROM report.containers", "[[3]]")
	f.awaitRows("SELECT image FROM report.images", `[["x:latest"]]`)
	f.awaitRows("SELECT count(*) FROM report.events", fmt.Sprintf("[[%d]]", len(f.History(client.EventFilter{}))))
	n.Stop()
	f.AwaitMetric("skerry_agent_connections 0")
	f.awaitLevel()
	gone := time.Now()
	await.True(t, "a probe has passed the door, behind the last offer", func() (bool, *bus.Message) {
		probe, _ := f.bus.Last(t.Context(), schemas.StreamOffers, bus.SubjectProbeEcho)
		return probe != nil && probe.Time.After(gone.Add(observe.ProbeEvery)), probe
	})
	offer, err := f.bus.Last(t.Context(), schemas.StreamOffers, n.Config.Node.Subject(schemas.SubjectOffer))
	if err != nil {
		t.Fatal(err)
	}
	f.awaitRows("SELECT received_at = '"+offer.Time.Format("2006-01-02T15:04:05.999999999Z07:00")+"' FROM report.offers", "[[true]]")
	before := f.dump()
	if strings.Contains(before, "hunter2") {
		t.Error("a variable's value is in SQL")
	}

	// A report that comes twice counts once, and one that cannot be read stalls nothing.
	subject := n.Config.Node.ReportSubject(schemas.ReportUpdate)
	reports, err := f.bus.Stream(t.Context(), schemas.StreamReports)
	if err != nil {
		t.Fatal(err)
	}
	last, err := reports.GetLastMsgForSubject(t.Context(), subject)
	if err != nil {
		t.Fatal(err)
	}
	for _, data := range [][]byte{[]byte("\x00"), last.Data} {
		if _, err := f.bus.JS.Publish(t.Context(), subject, data); err != nil {
			t.Fatal(err)
		}
	}
	f.AwaitMetric("skerry_reconciler_reports_dropped_total 1")
	if f.awaitLevel(); f.dump() != before {
		t.Errorf("the rows were\n%s\nand are\n%s", before, f.dump())
	}

	f.own("UPDATE projection.tasks SET state = 'wrong'; DELETE FROM projection.updates; INSERT INTO projection.apps SELECT 'x', 'x', '', 1, 1, 1, 1, now(), '{}'")
	if _, err := f.RebuildProjection(t.Context()); err != nil || f.dump() != before {
		t.Errorf("the rebuild gave %v; the rows were\n%s\nand are\n%s", err, before, f.dump())
	}
	f.own("DROP SCHEMA projection, report CASCADE")
	f.awaitRows("SELECT count(*) FROM report.offers", "[[1]]")
	if f.awaitLevel(); f.dump() != before {
		t.Errorf("the rows were\n%s\nand are\n%s", before, f.dump())
	}
}

func TestADatabaseOfAnotherLogIsRebuilt(t *testing.T) {
	database := servertest.Postgres(t)
	first := start(t, database)
	first.Deploy("old", "replicas: 0")
	first.awaitRows("SELECT app FROM report.apps", `[["old"]]`)
	first.Stop()
	second := start(t, database)
	second.Deploy("new", "replicas: 0")
	second.awaitRows("SELECT app FROM report.apps", `[["new"]]`)
}

func TestSQLOnlyReadsAndOnlyTheReportViews(t *testing.T) {
	f := start(t, servertest.Postgres(t))
	f.Deploy("web", "replicas: 0")
	for sql, want := range map[string]string{
		"SELECT app, NULL, 1.5, ARRAY[1] FROM apps; -- a note; more": `[["web",null,1.5,[1]]]`,
		"DELETE FROM report.apps":                                    "read-only",
		"WITH d AS (DELETE FROM report.apps RETURNING 1) TABLE d":    "read-only",
		"SELECT 1 INTO copy":                                         "read-only",
		"SET default_transaction_read_only = off":                    "read-only",
		"SELECT set_config('role', 'skerry', false)":                 "read-only",
		"SELECT pg_terminate_backend(pg_backend_pid())":              "read-only",
		"COMMIT; DROP VIEW report.apps":                              "multiple commands",
		"SELECT * FROM projection.reader":                            "permission denied",
		"SELECT rolpassword FROM pg_authid":                          "permission denied",
		"SELECT nope FROM report.apps":                               `column "nope" does not exist (at character 8)`,
		"SELECT generate_series(0, 100000)":                          "add LIMIT",
		" ;":                                                         "the statement is empty",
	} {
		if got := f.rows(sql); !strings.Contains(got, want) {
			t.Errorf("%s: got %.200s, want %s", sql, got, want)
		}
	}
	f.awaitRows("SELECT count(*) FROM report.apps", "[[1]]")
}

func TestAnOwnerThatIsNoSuperuserWillDo(t *testing.T) {
	admin := fleet{Centre: &servertest.Centre{}, t: t}
	admin.Config.Postgres = servertest.Postgres(t)
	_, address, _ := strings.Cut(admin.Config.Postgres, "@")
	for owner, reader := range map[string]string{"createrole": "skerry_reader_", "nocreaterole": "nocreaterole"} {
		admin.own(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD 'p' %[1]s", owner))
		admin.own(fmt.Sprintf("CREATE DATABASE %s OWNER %[1]s", owner))
		f := start(t, "postgres://"+owner+":p@"+strings.Replace(address, "/postgres", "/"+owner, 1))
		f.Deploy("web", "replicas: 0")
		f.awaitRows("SELECT app, starts_with(current_user, '"+reader+"') FROM report.apps", `[["web",true]]`)
		if got := f.rows("DELETE FROM projection.apps"); !strings.Contains(got, "read-only") {
			t.Errorf("%s: got %s", owner, got)
		}
	}
}

func TestTheFeedHasEachEventOnceOnItsTenantsSubject(t *testing.T) {
	f := start(t, "off")
	f.Join("a/1")
	f.Deploy("web", "env: {PASSWORD: hunter2}")
	check := func() (ids []string) {
		f.History(client.EventFilter{})
		err := f.bus.Read(t.Context(), bus.Source{Stream: schemas.StreamFeed}, func(m bus.Message) error {
			var event schemas.CloudEvent
			err := json.Unmarshal(m.Data, &event)
			kind := schemas.EventType(strings.TrimPrefix(event.Type, schemas.CloudEventPrefix))
			if event.SpecVersion != "1.0" || m.Subject != schemas.FeedSubject(event.Data.Tenant, kind) || slices.Contains(ids, event.ID) ||
				strings.Contains(string(m.Data), "hunter2") || strings.Contains(string(m.Data), "hash") {
				t.Errorf("%s has %s", m.Subject, m.Data)
			}
			ids = append(ids, event.ID)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		return ids
	}
	before := check()
	f.Stop()
	f.Centre = servertest.Start(t, f.Config)
	f.Deploy("web", "replicas: 0")
	check()

	if err := f.bus.JS.DeleteStream(t.Context(), schemas.StreamFeed); err != nil {
		t.Fatal(err)
	}
	f.Deploy("later", "replicas: 0")
	await.True(t, "the feed is whole again", func() (bool, string) {
		end, err := f.bus.FeedEnd(t.Context())
		return err == nil && end.Seq > uint64(len(before)), fmt.Sprint(end, err)
	})
	if after := check(); !slices.Equal(after[:len(before)], before) {
		t.Errorf("the events were %v, and are %v", before, after)
	}
}
