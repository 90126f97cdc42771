package ingest

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/skerry-edge/skerry/internal/core/report"
	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	pruneEvery = time.Hour
	// longHistory is the least that the audit trail and the totals of usage are kept.
	longHistory = 400 * 24 * time.Hour
	// periodMemory is how long after its last copy a period is known to have been counted. Its stream keeps it for less.
	periodMemory = 30 * 24 * time.Hour
	// A month's intervals are kept while a sample for it may still be sent, or wait in the stream.
	intervalMemory = report.MaxUsageSpan*2 + 15*24*time.Hour
)

// prunings are tables, and which of their rows go.
var prunings = []struct{ table, where string }{
	{"events", "time < @long OR time < @before AND NOT projection.audited(actor)"},
	{"cluster_requests", "time < @long"},
	{"tasks", "ended_at < @before"},
	{"updates", "received_at < @before"},
	{"moves", "placed_at < @before"},
	{"incidents", "resolved_at < @before"},
	// The level that was in force when history begins stays, unless it is that of no app.
	{"app_levels", `(tenant, app, record) IN (SELECT tenant, app, record FROM (
		SELECT *, lead(record) OVER (PARTITION BY tenant, app ORDER BY record) AS next FROM projection.app_levels WHERE time < @before) past
		WHERE next IS NOT NULL OR desired = 0 AND NOT EXISTS (
			SELECT FROM projection.app_levels l WHERE (l.tenant, l.app) = (past.tenant, past.app) AND l.record < past.record)
		ORDER BY record LIMIT 20000)`},
	{"task_usage", "period_end < @samples AND (received_at < @samples OR period_end < @before)"},
	{"line_usage", "period_end < @samples AND (received_at < @samples OR period_end < @before)"},
	{"usage_periods", "seen_at < @periods"},
	{"traffic_days", "day < @intervals AND NOT EXISTS (SELECT FROM projection.traffic_queue WHERE day < @intervals)"},
	{"usage_totals", "day < @totals"},
	{"app_totals", "day < @totals"},
	{"offers", "received_at < @before AND (site, node) NOT IN (SELECT site, node FROM projection.nodes)"},
	{"lists", "received_at < @before AND (site, node) NOT IN (SELECT site, node FROM projection.nodes)"},
}

func monthOf(t time.Time) time.Time { return time.Date(t.Year(), t.Month(), 1, 0, 0, 0, 0, time.UTC) }

// prune removes what is older than history, in steps short enough to hold up no other write, until ctx ends.
func prune(ctx context.Context, db *store, history, samples time.Duration) error {
	for wake.Sleep(ctx, min(samples, time.Minute)) {
		now := time.Now().UTC()
		long := now.Add(-max(history, longHistory))
		times := pgx.NamedArgs{
			"before": now.Add(-history), "samples": now.Add(-samples), "long": long,
			"periods": now.Add(-periodMemory), "intervals": monthOf(now.Add(-intervalMemory)), "totals": monthOf(long),
		}
		for _, p := range prunings {
			for more := true; more && ctx.Err() == nil; {
				var batch pgx.Batch
				table := "projection." + p.table
				batch.Queue("DELETE FROM "+table+" WHERE ctid = ANY (ARRAY (SELECT ctid FROM "+table+" WHERE "+p.where+" LIMIT 20000))", times).Exec(func(done pgconn.CommandTag) error {
					more = done.RowsAffected() > 0
					return nil
				})
				if err := db.write(context.WithoutCancel(ctx), &batch); err != nil {
					return err
				}
			}
		}
		wake.Sleep(ctx, min(samples, pruneEvery))
	}
	return ctx.Err()
}
