package ingest

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// Each new sample has a month's intervals sorted again. That gets a share
// of the time, and the longer a sample waits, the more are taken with it.
const (
	rankShare = 20
	rankGap   = 5 * time.Second
	rankPoll  = time.Second
)

// rankTraffic keeps the percentiles of bandwidth close behind the totals, until ctx ends.
func rankTraffic(ctx context.Context, write func(*pgx.Batch) error) error {
	for {
		var batch pgx.Batch
		var ranked int
		batch.Queue("SELECT projection.rank_traffic()").QueryRow(func(row pgx.Row) error { return row.Scan(&ranked) })
		started := time.Now()
		if err := write(&batch); err != nil {
			return err
		}
		var least time.Duration
		if ranked == 0 {
			least = rankPoll
		}
		if !rest(ctx, started, rankShare, least, rankGap) {
			return ctx.Err()
		}
	}
}
