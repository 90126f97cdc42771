package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/skerry-edge/skerry/schemas"
)

// Behind waits for a checkpoint as a query does, and returns how many records the projection then lacks.
func (r *Reader) Behind(ctx context.Context, fresh Checkpoint) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, catchUpWait+connectTimeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, r.owner)
	if err != nil {
		return 0, unavailable(err)
	}
	defer func() { _ = conn.Close(ctx) }()
	var record uint64
	if err = awaitCheckpoint(ctx, conn, fresh); err == nil {
		err = conn.QueryRow(ctx, "SELECT position FROM projection.checkpoints WHERE stream = $1 AND life = $2", schemas.StreamEvents, fresh.Log).Scan(&record)
	}
	if err != nil {
		return 0, fmt.Errorf("%w: cannot read how far ingest has come: %w", ErrUnavailable, err)
	}
	return fresh.Record - min(record, fresh.Record), nil
}
