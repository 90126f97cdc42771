package ingest_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/skerry-edge/skerry/internal/postgres"
	"github.com/skerry-edge/skerry/internal/server"
	"github.com/skerry-edge/skerry/internal/server/servertest"
	"github.com/skerry-edge/skerry/schemas"
)

var sampleDays = flag.Int("sample-days", int(server.DefaultSampleHistory/(24*time.Hour)), "how many days of samples BenchmarkReports makes")

const (
	readTarget = time.Second
	rollUp     = `
SELECT projection.roll_up(ARRAY (SELECT (tenant, app, site, isp, now() - interval '5 min', now(), 1000, 1 << 28, 1e7, 1e8)::projection.sample
  FROM projection.tasks WHERE ended_at IS NULL AND site LIKE $1))`
)

// BenchmarkReports reads each view of a large fleet's month whole, as a BI tool does, from a private Postgres.
func BenchmarkReports(b *testing.B) {
	ctx, config := b.Context(), servertest.Defaults(b)
	config.Postgres = servertest.Postgres(b)
	centre := servertest.Start(b, config)
	login, err := centre.GrantReader(ctx, schemas.ReaderRequest{})
	require.NoError(b, err)
	centre.Stop()
	owner, err := pgx.Connect(ctx, config.Postgres)
	require.NoError(b, err)
	defer func() { _ = owner.Close(ctx) }()
	reader, err := pgx.Connect(ctx, login.URL)
	require.NoError(b, err)
	defer func() { _ = reader.Close(ctx) }()
	timed := func(sql string, args ...any) time.Duration {
		started := time.Now()
		_, err := owner.Exec(ctx, sql, args...)
		require.NoError(b, err)
		return time.Since(started)
	}
	month, err := os.ReadFile("testdata/month.sql")
	require.NoError(b, err)
	// Nothing of this need outlast a crash.
	timed("ALTER SYSTEM SET fsync = off")
	timed("SELECT pg_reload_conf()")
	filled := timed(fmt.Sprintf("TRUNCATE projection.events; SET bench.sample_days = %d; %s; RESET ALL", *sampleDays, month)) + timed("VACUUM ANALYZE")
	var size string
	require.NoError(b, owner.QueryRow(ctx, "SELECT pg_size_pretty(pg_database_size(current_database()))").Scan(&size))
	fmt.Printf("filled %s in %s\n\n%-18s %10s %10s %10s %21s\n", size, filled.Round(time.Second), "VIEW", "ROWS", "WHOLE", "UNSENT", "ONE HOUR")

	// read gives the median of three, unless the first is far over the target.
	read := func(sql string) (rows int64, took time.Duration) {
		var times []time.Duration
		for len(times) == 0 || len(times) < 3 && times[0] < 3*readTarget {
			started := time.Now()
			done, err := reader.PgConn().ExecParams(ctx, sql, nil, nil, nil, nil).Close()
			require.NoError(b, err)
			rows, times = done.RowsAffected(), append(times, time.Since(started))
		}
		slices.Sort(times)
		return rows, times[len(times)/2]
	}
	for _, view := range postgres.Reports() {
		rows, whole := read("TABLE report." + view.Name)
		fmt.Printf("%-18s %10d %8.3f s", view.Name, rows, whole.Seconds())
		if whole > readTarget && view.Time != "" {
			_, unsent := read("EXPLAIN (ANALYZE, TIMING OFF) TABLE report." + view.Name)
			fmt.Printf(" %8.3f s", unsent.Seconds())
			// In this hour, tasks were being moved.
			from := time.Now().Add(-62 * time.Hour)
			rows, hour := read(fmt.Sprintf("SELECT * FROM report.%s WHERE %q BETWEEN '%s' AND '%s'", view.Name, view.Time, from.Format(time.RFC3339), from.Add(time.Hour).Format(time.RFC3339)))
			fmt.Printf(" %10d %8.3f s", rows, hour.Seconds())
		}
		if whole > readTarget {
			fmt.Printf("  over the target of %s", readTarget)
		}
		fmt.Println()
	}

	var circuits int
	var ranking time.Duration
	timed(rollUp, "site-0")
	for ranked := 1; ranked > 0; circuits += ranked {
		started := time.Now()
		require.NoError(b, owner.QueryRow(ctx, "SELECT projection.rank_traffic()").Scan(&ranked))
		ranking += time.Since(started)
	}
	fmt.Printf("\nadding one period of all tasks to the totals: %s\n", timed(rollUp, "%").Round(time.Millisecond))
	fmt.Printf("the percentiles of one tenant, site and ISP, with a full month: %s\n", (ranking / time.Duration(circuits)).Round(100*time.Microsecond))
}
