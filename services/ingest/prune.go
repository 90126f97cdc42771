package ingest

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/skerry-edge/skerry/internal/wake"
)

const (
	pruneEvery = time.Hour
	// auditHistory is the least that the audit trail is kept.
	auditHistory = 400 * 24 * time.Hour
)

// prunings are tables, and which of their rows go.
var prunings = []struct{ table, where string }{
	{"events", "time < @audit OR time < @before AND NOT projection.audited(actor)"},
	{"cluster_requests", "time < @audit"},
	{"tasks", "ended_at < @before"},
	{"updates", "received_at < @before"},
	{"task_usage", "period_end < @before"},
	{"line_usage", "period_end < @before"},
	{"offers", "received_at < @before AND (site, node) NOT IN (SELECT site, node FROM projection.nodes)"},
	{"lists", "received_at < @before AND (site, node) NOT IN (SELECT site, node FROM projection.nodes)"},
}

// prune removes what is older than history, in steps short enough to hold up no other write, until ctx ends.
func prune(ctx context.Context, db *store, history time.Duration) error {
	for wake.Sleep(ctx, min(history, time.Minute)) {
		times := pgx.NamedArgs{"before": time.Now().Add(-history), "audit": time.Now().Add(-max(history, auditHistory))}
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
		wake.Sleep(ctx, min(history, pruneEvery))
	}
	return ctx.Err()
}
