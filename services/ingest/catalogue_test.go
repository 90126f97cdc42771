package ingest_test

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/client"
	"github.com/skerry-edge/skerry/internal/postgres"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
)

// askByName reads the scenario as skerry report does.
func (s *script) askByName(acme fleet) {
	type filter = client.ReportFilter
	for _, c := range []struct {
		who    fleet
		name   string
		filter filter
		want   string
	}{
		{s.fleet, "usage", filter{Tenant: "acme"}, "usage 3"},
		{s.fleet, "Report.Usage", filter{Tenant: "acme", Since: s.time("30h")}, "usage 1"},
		{s.fleet, "usage", filter{Tenant: "acme", Until: s.time("24h")}, "usage 2"},
		{s.fleet, "billing", filter{Tenant: "rival", Since: s.time("1h"), Until: s.time("2h")}, "billing 1"},
		{s.fleet, "migration", filter{Since: s.time("26h"), Until: s.time("29h")}, "migrations 2"},
		{s.fleet, "missing-tasks", filter{}, "missing_tasks 1"},
		{s.fleet, "bandwidth", filter{}, "bandwidth 1"},
		{s.fleet, "bandwidth", filter{Tenant: "rival"}, "usage 1"},
		{s.fleet, "uptime", filter{Tenant: "nextval"}, "availability 0"},
		{s.fleet, "capacity", filter{Tenant: "acme"}, "has no column for the tenant"},
		{s.fleet, "usage", filter{Tenant: "a' OR ''='"}, "tenant: "},
		{s.fleet, "usage; TABLE apps", filter{}, "use one of: usage, billing"},
		{s.fleet, "usage", filter{Since: s.start, Until: s.start.Add(-time.Hour)}, "until is not after since"},
		{acme, "bandwidth", filter{}, "usage 3"},
		{acme, "zombies", filter{Tenant: "acme"}, "zombies 1"},
		{acme, "capacity", filter{}, "capacity 0"},
		{acme, "usage", filter{Tenant: "rival"}, "forbidden"},
	} {
		if report, err := c.who.Report(s.t.Context(), c.name, c.filter); err != nil {
			require.ErrorContains(s.t, err, c.want)
		} else {
			require.Equal(s.t, c.want, fmt.Sprint(report.View.Name, " ", len(report.Rows.Rows)), "%s %+v", c.name, c.filter)
		}
	}
}

const listColumns = `
SELECT relname::text, attname::text, obj_description(c.oid) IS NOT NULL AND col_description(c.oid, attnum) IS NOT NULL AND reloptions = '{security_barrier=true}'
FROM pg_class c JOIN pg_attribute ON attrelid = c.oid WHERE relnamespace = 'report'::regnamespace ORDER BY relname, attnum`

func TestEveryViewIsCommentedDocumentedAndAReport(t *testing.T) {
	t.Parallel()
	f := start(t, servertest.Postgres(t))
	rows, err := f.Query(t.Context(), listColumns)
	require.NoError(t, err)
	columns := map[string][]string{}
	for _, row := range rows.Rows {
		var view, column string
		require.NoError(t, json.Unmarshal(row[0], &view))
		require.NoError(t, json.Unmarshal(row[1], &column))
		require.Equal(t, "true", string(row[2]), "report.%s or its column %s lacks a comment or the barrier", view, column)
		columns[view] = append(columns[view], column)
	}
	page, err := os.ReadFile("../../docs/sql.md")
	require.NoError(t, err)
	reports, err := f.Reports(t.Context())
	require.NoError(t, err)
	require.Len(t, reports, len(columns))
	for _, view := range reports {
		require.Contains(t, regexp.MustCompile("(?m)^\\| `"+view.Name+"` \\|.*").FindString(string(page)), "`"+strings.Join(columns[view.Name], ", ")+"`", "docs/sql.md on %s", view.Name)
		filter := client.ReportFilter{Since: time.Unix(0, 0), Until: time.Now()}
		if view.Tenanted {
			filter.Tenant = "acme"
		}
		for _, name := range append(view.Aliases, view.Name) {
			report, err := f.Report(t.Context(), name, client.ReportFilter{})
			require.NoError(t, err)
			require.Equal(t, columns[view.Name], report.Columns, name)
		}
		_, err := f.Report(t.Context(), view.Name, filter)
		require.NoError(t, err)
	}
	for _, example := range regexp.MustCompile(`skerry sql "([^"]+)"`).FindAllStringSubmatch(string(page), -1) {
		_, err := f.Query(t.Context(), example[1])
		require.NoError(t, err, example[1])
	}
}

func TestABIToolSignsInAndReadsOnlyTheViews(t *testing.T) {
	t.Parallel()
	admin := fleet{Centre: &servertest.Centre{}, t: t}
	admin.Config.Postgres = servertest.Postgres(t)
	_, address, _ := strings.Cut(admin.Config.Postgres, "@")
	external := func(owner string) string {
		admin.own(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD 'p' %[1]s", owner))
		admin.own(fmt.Sprintf("CREATE DATABASE %s OWNER %[1]s", owner))
		return "postgres://" + owner + ":p@" + strings.Replace(address, "/postgres", "/"+owner, 1)
	}
	_, err := start(t, external("nocreaterole")).GrantReader(t.Context(), schemas.ReaderRequest{})
	require.ErrorContains(t, err, "grant it CREATEROLE")

	for _, database := range []string{"", external("createrole")} {
		ctx, f := t.Context(), start(t, database)
		f.Deploy("acme/web", "replicas: 0")
		f.awaitRows("SELECT count(*) FROM apps", "[[1]]")
		login, err := f.GrantReader(ctx, schemas.ReaderRequest{})
		require.NoError(t, err)
		again, _ := f.GrantReader(ctx, schemas.ReaderRequest{})
		require.Equal(t, login, again)
		conn, err := pgx.Connect(ctx, login.URL)
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close(ctx) })
		run := func(sql string) error { _, err := conn.Exec(ctx, sql); return err }
		var app string
		require.NoError(t, conn.QueryRow(ctx, "SELECT app FROM apps").Scan(&app))
		require.Equal(t, "web", app)
		for _, view := range postgres.Reports() {
			require.NoError(t, run("TABLE report."+view.Name))
		}
		require.NoError(t, run("SET default_transaction_read_only = off"))
		for _, sql := range []string{
			"TABLE projection.reader", "TABLE projection.usage_totals", "TABLE pg_authid", "SELECT projection.rank_traffic()",
			"DELETE FROM report.apps", "CREATE TABLE report.mine ()", "CREATE SCHEMA mine", "CREATE ROLE mine",
		} {
			require.ErrorContains(t, run(sql), "permission denied", sql)
		}

		rotated, err := f.GrantReader(ctx, schemas.ReaderRequest{Rotate: true})
		require.NoError(t, err)
		_, err = pgx.Connect(ctx, login.URL)
		require.ErrorContains(t, err, "password authentication failed")
		fresh, err := pgx.Connect(ctx, rotated.URL)
		require.NoError(t, err)
		require.NoError(t, fresh.Close(ctx))
		_, err = f.RevokeReader(ctx)
		require.NoError(t, err)
		_, err = pgx.Connect(ctx, rotated.URL)
		require.ErrorContains(t, err, "password authentication failed")
		require.ErrorContains(t, run("TABLE report.apps"), "permission denied")
	}
}
